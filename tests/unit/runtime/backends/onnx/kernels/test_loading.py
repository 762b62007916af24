"""A file loads, describes itself and answers with the kernels as it does without them."""

import gc
import logging

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose

from modelet.backends.onnx import sessions
from modelet.backends.onnx.backend import OnnxBackend
from modelet.errors import InvalidRequest, ModelLoadFailed
from tests.support.encoder_cases import SEQUENCE, tensors_for
from tests.support.encoders import write_encoder
from tests.support.kernels import ATTENTION, attention_inputs, model_of, normal
from tests.support.translated import Translated

INPUTS = attention_inputs() | {"x": normal(2, 6, 32)}
WEIGHTS = {"w": normal(32, 32) / 4, "wide": normal(32, 64) / 4}
INTEGERS = {"flat": [-1, 32], "first": [0], "zero": 0, "twice": 2, "ones": [1] * 2048}
PRODUCTS = "p = MatMul(x, w) y = MatMul(p, wide)"
# onnxruntime works out `count` as it loads, if it believes that it knows the shape.
MEAN = """
    p = MatMul(rows, w)
    shape = Shape(p)
    count = Gather(shape, zero)
    divisor = Cast<to = 1>(count)
    total = ReduceSum(p, first)
    y = Div(total, divisor)
"""
ON_KERNELS = "run on Modelet's AVX-512 kernels"


@pytest.fixture(autouse=True)
def whole_log(caplog):
    caplog.set_level(logging.INFO)


def a_model(text, weights=WEIGHTS):
    model = model_of(ATTENTION + text, INPUTS, weights, ["y", "attended"])
    for name, values in INTEGERS.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64(values), name))
    return model


def floats(name, shape):
    return onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)


def load(path):
    """What it says of itself, and a function that runs it."""
    files = OnnxBackend(path)
    cut = files.describe().whole
    loaded = files.load([cut], sessions.ONE_THREAD)
    return loaded.cuts[cut], lambda inputs=INPUTS: loaded.run(cut, [*inputs.values()], 0)[0]


@pytest.fixture
def compare(tmp_path, monkeypatch, caplog):
    def compare(model, *, is_fused=True, **saving):
        onnx.save(model, path := tmp_path / "model.onnx", **saving)
        info, run = load(path)
        monkeypatch.setenv("MODELET_STANDARD_KERNELS", "true")
        standard_info, standard_run = load(path)
        expected = standard_run()
        for file in tmp_path.iterdir():
            file.write_bytes(bytes(file.stat().st_size))
        gc.collect()

        assert caplog.text.count(ON_KERNELS) == is_fused
        assert info == standard_info
        assert_allclose(run(), expected, atol=1e-5)

    return compare


@pytest.mark.parametrize("least_bytes_outside", [None, 1024, 6000])
def test_weights_in_the_file_or_beside_it_reach_the_kernels_and_outlive_it(
    compare, least_bytes_outside
):
    saving = {
        "save_as_external_data": True,
        "location": "data",
        "size_threshold": least_bytes_outside,
    }

    compare(a_model(PRODUCTS), **saving if least_bytes_outside else {})


@pytest.mark.parametrize(
    "text",
    [
        """p = MatMul(x, w)
           y = Loop<body = b (int64 i, bool go, float[?, ?, ?] h) => (bool on, float[?, ?, ?] r) {
               on = Identity(go) r = Add(h, p)
           }>(twice, "", x)""",
        'p = MatMul(x, w) y = Clip(p, "", one) dead = Relu(x) unused, "" = Dropout(dead)',
        "p = Reshape(wide, all) s = SplitToSequence(p, ones) y = ConcatFromSequence<axis = 0>(s)",
        "g = com.microsoft.FastGelu(x) y = MatMul(g, wide)",
        "g = local.Double(x) y = MatMul(g, wide)",
    ],
    ids=["loop", "unused-nodes", "long-list-of-sizes", "contrib-operator", "function"],
)
def test_the_rest_of_a_graph_works_around_the_kernels(compare, text):
    model = a_model("all = Constant<value_ints = [-1]>() " + text)
    for domain in ("com.microsoft", "local"):
        model.opset_import.add(domain=domain, version=1)
    double = '<domain: "local", opset_import: ["": 20]> Double (a) => (b) { b = Add(a, a) }'
    model.functions.append(onnx.parser.parse_function(double))

    compare(model)


def test_sparse_weights_and_nodes_out_of_order_work(compare):
    model = a_model(PRODUCTS, {"wide": WEIGHTS["wide"]})
    parts = map(onnx.numpy_helper.from_array, (normal(3), np.int64([0, 5, 77])), ("w", "at"))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [32, 32]))
    model.graph.node.insert(0, model.graph.node.pop())

    compare(model)


def test_sizes_of_minus_one_are_not_multiplied_into_a_size_of_one(compare):
    model = a_model("rows = Reshape(x, flat)" + MEAN)
    model.graph.input[-1].CopyFrom(floats("x", [-1, -1, 32]))

    compare(model)


@pytest.mark.parametrize("tensor", ["rows", "p"])
def test_a_shape_that_the_file_states_wrongly_is_not_believed(compare, tensor):
    model = a_model("rows = Reshape(x, flat)" + MEAN)
    model.graph.input[-1].CopyFrom(floats("x", [2, 6, 32]))
    model.graph.value_info.append(floats(tensor, [1, 32]))

    compare(model)


@pytest.mark.parametrize("shape", [[], [1, 5, 64], ["rows", "tokens", "size"]])
def test_an_output_is_described_alike_whatever_the_file_declares(compare, shape):
    model = a_model(PRODUCTS)
    model.graph.output[0].CopyFrom(floats("y", shape))

    compare(model)


def test_a_quantised_model_is_left_to_onnxruntime(compare):
    model = a_model("w = DequantizeLinear(codes, tiny) y = MatMul(x, w)", {})
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones((32, 32), "i1"), "codes"))

    compare(model, is_fused=False)


def test_a_model_loads_even_if_the_kernels_do_not(compare, monkeypatch, tmp_path, caplog):
    monkeypatch.setattr(sessions, "LIBRARY", tmp_path / "missing.so")

    compare(a_model(PRODUCTS), is_fused=False)

    assert "Trying onnxruntime's kernels" in caplog.text


def test_inputs_that_a_kernel_refuses_are_the_request_s_fault(tmp_path):
    onnx.save(a_model(PRODUCTS), tmp_path / "model.onnx")
    _, run = load(tmp_path / "model.onnx")

    with pytest.raises(InvalidRequest, match="do not fit each other"):
        run(INPUTS | {"key": normal(3, 5, 3, 4)})


@pytest.mark.parametrize("length", [4096, 3 * 4096])
def test_a_weight_of_the_wrong_length_is_refused(length, tmp_path):
    model = a_model(PRODUCTS)
    next(each for each in model.graph.initializer if each.name == "wide").raw_data = bytes(length)
    onnx.save(model, tmp_path / "model.onnx")

    with pytest.raises(ModelLoadFailed, match=r"cannot load model\.onnx"):
        load(tmp_path / "model.onnx")


@pytest.mark.parametrize(
    ("head", "nodes"),
    [("Model", []), (SEQUENCE, []), (SEQUENCE, ["last_hidden_state", "embeddings"])],
)
@pytest.mark.parametrize("family", ["bert", "distilbert", "roberta", "mpnet"])
def test_a_built_graph_answers_and_describes_itself_alike_on_either_kernels(
    family, head, nodes, tmp_path, monkeypatch, caplog
):
    folders = [write_encoder(tmp_path / name, family, head) for name in ("ours", "standard")]
    tensors = tensors_for(folders[0])

    ours = Translated(folders[0], *nodes)
    monkeypatch.setenv("MODELET_STANDARD_KERNELS", "true")
    standard = Translated(folders[1], *nodes)

    assert caplog.text.count(ON_KERNELS) == 1
    assert ours.info == standard.info
    assert_allclose(ours.run(tensors), standard.run(tensors), atol=1e-5)
