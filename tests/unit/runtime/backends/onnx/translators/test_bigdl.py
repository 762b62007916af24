"""BigDL's and Analytics Zoo's files, against the answers of those libraries."""

import struct
from functools import cache

import numpy as np
import onnx
import onnxruntime
import pytest

from modelet.backends.onnx import open_model
from modelet.backends.onnx.sessions import start_sessions
from modelet.backends.onnx.translators.bigdl.network import LAYERS, Network
from modelet.errors import GpuUnavailable, InvalidRequest, ModelLoadFailed
from modelet.model import Hardware
from modelet.protos import message
from tests.support.bigdl import (
    module,
    recorded_answers,
    recorded_files,
    translate,
    write_bigdl,
    write_recorded,
)
from tests.support.paths import OTHER_FORMATS, ROOT
from tests.support.skips import skip_without

ANSWERED = [name.removesuffix(".json") for name in recorded_files() if name.endswith(".json")]


class Loaded:
    def __init__(self, source, folder=None, **cut):
        self.file = (folder or source.parent) / "built.onnx"
        translate(source, self.file)
        backend = open_model(self.file)
        self.described = backend.describe()
        self._cut = self.described.whole._replace(**cut)
        self._model = backend.load([self._cut], Hardware("cpu", workers=1, threads_per_worker=1))
        self.info = self._model.cuts[self._cut]
        self.graph = onnx.load(self.file, load_external_data=False).graph

    def run(self, *inputs):
        pairs = zip(inputs, self.info.inputs, strict=True)
        return self._model.run(self._cut, [np.array(x, spec.dtype) for x, spec in pairs], 0)


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    return cache(lambda name: Loaded(write_recorded(tmp_path_factory.mktemp(name), name)))


def refusal(source):
    with pytest.raises(ModelLoadFailed) as caught:
        translate(source, source.with_name("built.onnx"))
    assert not list(source.parent.glob("built.*"))
    return str(caught.value)


def parsed(name):
    return message("bigdl.Module").FromString(recorded_files()[f"{name}.model"])


def saved(folder, model):
    (folder / "m.model").write_bytes(model.SerializeToString())
    return folder / "m.model"


def assert_close(found, expected):
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("name", ANSWERED)
def test_a_batch_and_a_single_row_get_the_librarys_answers(loaded, name):
    model, answers = loaded(name), recorded_answers(name)
    several = model.run(*answers["inputs"])
    one = model.run(*(each[:1] for each in answers["inputs"]))

    assert model.info.row_dependence is None
    for batch, expected in zip(several, answers["several"], strict=True):
        assert batch.shape == np.shape(expected)
        assert_close(batch, expected)
    for alone, batch, expected in zip(one, several, answers["one"], strict=True):
        # BigDL may drop the axis of a single row, which must stay.
        assert alone.shape == (1, *batch.shape[1:])
        assert_close(alone.ravel(), np.ravel(expected))
    assert any(np.ptp(each, axis=0).max() > 1e-3 for each in several), "It ignores its inputs."


def test_every_layer_has_been_compared_with_the_library(tmp_path, monkeypatch):
    seen, apply = set(), Network.apply
    monkeypatch.setattr(Network, "apply", lambda n, m, x: seen.add(m.kind) or apply(n, m, x))
    for name in ANSWERED:
        translate(write_recorded(tmp_path, name), tmp_path / "built.onnx")
    assert seen == LAYERS.keys()


def test_the_guide_lists_every_layer():
    guide = (ROOT / "docs/migration/deeplearning4j-and-bigdl.md").read_text()
    names = {kind.rpartition(".")[2] for kind in LAYERS if "Internal" not in kind}
    assert {name for name in names if f"`{name}`" not in guide} == {"KerasIdentityWrapper"}


@pytest.mark.parametrize("name", ["lenet", "mlp-2.4", "zoo-keras-graph", "zoo-keras-sequential"])
def test_published_models_get_their_stored_answers(tmp_path, name):
    skip_without(folder := OTHER_FORMATS / "bigdl" / name)
    model = Loaded(folder / "model.model", tmp_path)
    assert_close(*model.run(np.load(folder / "input.npy")), np.load(folder / "output.npy"))
    assert model.info.row_dependence is None


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("bigdl-dense", {"input": (None, 4)}, ["output"]),
        ("bigdl-graph", {"z": (None, 3), "a": (None, None)}, ["score", "hidden"]),
        ("bigdl-classifier", {"input": (None, 1, None, None)}, ["output"]),
        ("bigdl-shared_weights", {"input_1": (None, 3), "input_2": (None, 3)}, ["output"]),
        ("zoo-neural_cf", {"input": (None, 2)}, ["output"]),
    ],
)
def test_inputs_have_the_models_order_and_the_shapes_that_it_shows(loaded, name, inputs, outputs):
    info = loaded(name).info
    assert [(spec.name, spec.shape) for spec in info.inputs] == list(inputs.items())
    assert [spec.name for spec in info.outputs] == outputs


@pytest.mark.parametrize("name", ["bigdl-classifier", "bigdl-graph", "bigdl-text", "zoo-neural_cf"])
def test_warm_up_is_given_sizes_and_ids_that_the_model_takes(loaded, name):
    model = loaded(name)
    first, *_ = model.run(*model.described.examples.values())
    assert len(first) == 3


def test_a_size_that_was_left_open_is_still_checked(loaded):
    with pytest.raises(InvalidRequest, match="cannot run on these inputs"):
        loaded("bigdl-classifier").run(np.ones((1, 1, 10, 6)))  # Twice as many values as fit.


def test_a_sequence_may_have_any_length(loaded):
    model, answers = loaded("bigdl-recurrent"), recorded_answers("bigdl-recurrent")
    states, *_ = model.run(np.array(answers["inputs"][0])[:, :2])
    assert_close(states, np.array(answers["several"][0])[:, :2])
    with pytest.raises(InvalidRequest, match="at least 1 on axis 1"):
        model.run(np.ones((1, 0, 3)))


def test_a_layer_can_be_an_output_or_an_input(tmp_path):
    source, answers = write_recorded(tmp_path, "bigdl-dense"), recorded_answers("bigdl-dense")
    (hidden,) = Loaded(source, outputs=("hidden",)).run(*answers["inputs"])
    (tmp_path / "rest").mkdir()
    rest = Loaded(source, tmp_path / "rest", inputs=("hidden",))

    assert hidden.shape == (3, 5)
    assert_close(rest.run(hidden), answers["several"])


def test_a_name_that_two_layers_have_names_neither(tmp_path):
    model = parsed("bigdl-dense")
    model.children[0].name = "hidden"
    assert "hidden" not in {node.output[0] for node in Loaded(saved(tmp_path, model)).graph.node}


def test_shared_weights_are_stored_once(loaded):
    initializers = loaded("bigdl-shared_weights").graph.initializer
    assert [list(each.dims) for each in initializers if each.external_data] == [[2, 3], [2]]


def test_float64_stays_so_where_it_can_and_otherwise_says_so(loaded):
    dense, convolving = loaded("bigdl-dense_float64"), loaded("bigdl-classifier_float64")
    assert (dense.info.outputs[0].dtype, dense.graph.doc_string) == (np.float64, "")
    assert convolving.info.outputs[0].dtype == np.float32
    assert "runs in float32" in convolving.graph.doc_string


@pytest.mark.parametrize("name", ["bigdl-activations", "bigdl-shapes", "zoo-neural_cf"])
def test_all_but_windows_and_cells_can_run_in_float64(tmp_path, name):
    stored, answers = parsed(name), recorded_answers(name)
    stored.attributes["module_numerics"].array.texts[:] = ["Double"]
    results = Loaded(saved(tmp_path, stored)).run(*answers["inputs"])
    for result, expected in zip(results, answers["several"], strict=True):
        assert result.dtype == np.float64
        assert_close(result, expected)


def test_a_gate_runs_in_float64(tmp_path):
    branches = module("ConcatTable", module("Identity"), module("Sigmoid"))
    gated = module("Sequential", branches, module("CMulTable"))
    gated.attributes["module_numerics"].array.texts.append("Double")
    (result,) = Loaded(saved(tmp_path, gated)).run([[1, -1000]])
    np.testing.assert_allclose(result, [[1 / (1 + np.exp(-1)), 0]], atol=1e-14, rtol=0)


@pytest.mark.parametrize(
    ("name", "row", "expected"),
    [
        ("bigdl-recommender", [0, 1], "id 0 in column 0, but the model takes those from 1 to 4"),
        ("bigdl-recommender", [1, 7], "id 7 in column 1, but the model takes those from 1 to 6"),
        ("bigdl-recommender", [np.nan, 1], "id nan in column 0"),
        ("zoo-neural_cf", [5, 1], "id 5 in column 0, but the model takes those from 0 to 4"),
        ("zoo-neural_cf", [1, -1], "id -1 in column 1, but the model takes those from 0 to 6"),
        ("zoo-text_classifier", [1, 1, 1, 1, 1, 1e30], "but the model takes those from 0 to 3"),
    ],
)
def test_an_id_out_of_range_is_an_error_also_in_the_exported_graph(loaded, name, row, expected):
    with pytest.raises(InvalidRequest, match=expected):
        loaded(name).run([row])
    session = onnxruntime.InferenceSession(loaded(name).file)
    with pytest.raises(Exception, match="out of data bounds"):
        session.run(None, {"input": np.float32([row])})


def test_ids_that_layers_compute_are_checked_on_the_cpu_and_kept_off_a_gpu(tmp_path, monkeypatch):
    stored = parsed("bigdl-recommender")
    wrapped = module("Sequential", module("Abs"), stored)
    wrapped.attributes["global_storage"].CopyFrom(stored.attributes["global_storage"])
    model = Loaded(saved(tmp_path, wrapped))
    (tmp_path / "traced").mkdir()
    traced = Loaded(write_recorded(tmp_path, "bigdl-recommender"), tmp_path / "traced")
    gpu = Hardware("cuda", workers=1, threads_per_worker=1)
    cpu = Hardware("cpu", workers=1, threads_per_worker=1)
    monkeypatch.setattr(
        "modelet.backends.onnx.backend.start_sessions",
        lambda source, path, hardware: start_sessions(source, path=path, hardware=cpu),
    )
    monkeypatch.setattr("modelet.backends.onnx.backend.left_to_cpu", lambda sessions: ())

    with pytest.raises(InvalidRequest):
        model.run([[1, 7]])
    with pytest.raises(GpuUnavailable, match=r"LookupTable .* would answer with zeros"):
        open_model(model.file).load([model.described.whole], gpu)
    assert open_model(traced.file).load([traced.described.whole], gpu).cuts


def test_each_column_of_ids_has_its_own_range(loaded):
    (scores,) = loaded("zoo-neural_cf").run([[0, 6], [4, 0]])
    assert_close(scores.sum(axis=1), [1, 1])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("bigdl-peephole", "'com.intel.analytics.bigdl.dllib.nn.LSTMPeephole', which Modelet"),
        ("bigdl-overwriting", "works in place on a tensor that is also used elsewhere"),
        ("bigdl-repeated_steps", "comes straight after a RepeatVector"),
    ],
)
def test_what_would_not_get_the_librarys_answer_is_refused(tmp_path, name, expected):
    assert expected in refusal(write_recorded(tmp_path, name))


@pytest.mark.parametrize(
    "name",
    [
        "com.example.ReLU",
        "com.intel.analytics.bigdl.nn.quantized.Linear",
        "com.intel.analytics.zoo.pipeline.api.keras.layers.GetShape",
    ],
)
def test_an_unknown_class_is_refused_by_name(tmp_path, name):
    model = parsed("bigdl-dense")
    model.children[2].class_name = name
    assert f"The layer 'hidden' is a {name!r}" in refusal(saved(tmp_path, model))


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (module("Tanh", slope=2.0), "has the attribute 'slope'"),
        (module("Reshape", size=[4], batchMode=1), "has batchMode = false"),
        (module("SoftMax", pos=2), "has pos = 2"),
        (module("Select", dimension=2, index=0), "has index = 0"),
        (module("Select", dimension=1, index=1), "would work across the rows of a batch"),
        (module("Transpose", size=1, permutation_0=[1, 2]), "would work across the rows"),
        (module("Narrow", dimension=2, offset=1), "has no valid attribute 'length'"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(tmp_path, layer, expected):
    assert expected in refusal(saved(tmp_path, module("Sequential", layer)))


def test_a_view_that_makes_several_rows_of_one_is_refused(tmp_path):
    model = parsed("bigdl-dense")
    model.children.append(module("View", sizes=[1]))
    assert "does not end with one entry for each row" in refusal(saved(tmp_path, model))


@pytest.mark.parametrize("owner", [lambda model: model, lambda model: model.children[2]])
def test_every_parameter_must_be_used(tmp_path, owner):
    model = parsed("bigdl-dense")
    owner(model).parameters.add(sizes=[1], strides=[1], offset=1).storage.id = 5
    assert "has a parameter of unknown use" in refusal(saved(tmp_path, model))


@pytest.mark.parametrize(
    "view", [{"offset": 0}, {"offset": 2**30}, {"strides": [2**30, 1]}, {"strides": [-4, 1]}]
)
def test_a_parameter_must_lie_within_the_weights(tmp_path, view):
    model = parsed("bigdl-dense")
    weight = model.children[0].parameters[0]
    weight.ClearField(*view)
    weight.MergeFrom(type(weight)(**view))
    assert "lies outside the stored weights" in refusal(saved(tmp_path, model))


def test_a_cycle_is_refused(tmp_path):
    model = parsed("bigdl-graph")
    next(each for each in model.children if each.name == "hidden").predecessors.append("score")
    assert "has a cycle through" in refusal(saved(tmp_path, model))


def test_deep_nesting_is_refused(tmp_path):
    model = inner = module("Sequential")
    for _ in range(300):
        inner = inner.children.add(class_name=model.class_name)
    assert "nested too deeply" in refusal(saved(tmp_path, model))


def test_tables_that_double_at_each_layer_are_refused(tmp_path):
    doubling = module("ConcatTable", module("Identity"), module("Identity"))
    assert "more than 4096" in refusal(saved(tmp_path, module("Sequential", *[doubling] * 60)))


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    source = write_bigdl(tmp_path / "m.model")
    whole = source.read_bytes()
    for length in range(len(whole)):
        source.write_bytes(whole[:length])
        assert "cut off" in refusal(source)


def test_java_serialisation_is_never_read(tmp_path):
    (tmp_path / "m.model").write_bytes(b"\xac\xed\x00\x05sr\x00\x27com.intel.analytics.bigdl")
    assert "save it with `saveModule`" in refusal(tmp_path / "m.model")


def test_a_weight_file_may_have_any_name_and_that_of_the_model_wins(tmp_path):
    source = write_bigdl(tmp_path / "m.model", 2.0, tmp_path / "weights")
    assert Loaded(source).run([[1]]) == [2]
    write_bigdl(source, 3.0, tmp_path / "m.bin")
    assert Loaded(source).run([[1]]) == [3]


def test_a_weight_file_that_is_missing_or_one_of_several_is_not_guessed(tmp_path):
    source = write_bigdl(tmp_path / "m.model", 1.0, tmp_path / "first.bin")
    write_bigdl(source, 2.0, tmp_path / "second.bin")
    assert "could be in first.bin or in second.bin" in refusal(source)
    for each in tmp_path.glob("*.bin"):
        each.unlink()
    assert "Put that file beside it, as m.bin" in refusal(source)


@pytest.mark.parametrize("weights", ["later.bin", "weights"])
def test_the_weights_of_another_checkpoint_are_not_taken_for_those_that_are_missing(
    tmp_path, weights
):
    source = write_bigdl(tmp_path / "m.model", 1.0, lost := tmp_path / "m.bin")
    write_bigdl(tmp_path / "later.model", 2.0, tmp_path / weights)
    lost.unlink()
    assert "Put that file beside it, as m.bin" in refusal(source)


def test_another_models_weight_file_is_refused(tmp_path):
    source = write_recorded(tmp_path, "bigdl-dense_weight_file")
    write_bigdl(tmp_path / "other.model", 1.0, source.with_suffix(".bin"))
    assert "the weight file beside it is another model's" in refusal(source)


@pytest.mark.parametrize(
    "damage",
    [lambda b: b[:4], lambda b: b[:-1], lambda b: b[:20] + struct.pack(">f", 9) + b[24:]],
)
def test_a_damaged_weight_file_is_refused(tmp_path, damage):
    source = write_bigdl(tmp_path / "m.model", 1.0, weights := tmp_path / "m.bin")
    weights.write_bytes(damage(weights.read_bytes()))
    assert "m.bin is cut off or damaged" in refusal(source)


@pytest.mark.parametrize(
    ("pooling", "settings", "expected"),
    [
        ("SpatialMaxPooling", {}, 0),
        ("SpatialAveragePooling", {"ceilMode": False, "countIncludePad": False}, -2),
    ],
)
def test_pooling_counts_the_zeros_of_a_padding_layer(tmp_path, pooling, settings, expected):
    """onnxruntime must not make them the pooling's own padding, which is left out."""
    padding = module("SpatialZeroPadding", padLeft=1, padRight=1, padTop=0, padBottom=0)
    pooled = module(pooling, kW=2, kH=1, dW=1, dH=1, padW=0, padH=0, **settings)
    model = Loaded(saved(tmp_path, module("Sequential", padding, pooled)))
    assert_close(*model.run([[[[-4]]]]), [[[[expected, expected]]]])
