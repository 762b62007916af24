"""What is read of a SameDiff file, and which part of it is translated."""

import struct

import numpy as np
import onnx
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from modelet.errors import InvalidRequest, ModeletError
from tests.support.paths import OTHER_FORMATS
from tests.support.samediff import (
    SCALAR,
    SameDiff,
    Translated,
    flat_array,
    flatbuffer,
    refusal,
    trained_graph,
)
from tests.support.skips import skip_without

X = np.array([[1], [-2]], np.float32)
VALUES = np.random.default_rng(0).normal(size=(2, 3, 4)) * 50


def real(name):
    skip_without(path := OTHER_FORMATS / "samediff" / name)
    return path.read_bytes()


def shapes(specs):
    return {spec.name: spec.shape for spec in specs}


def test_a_real_file_gives_samediffs_answer(tmp_path):
    model = Translated(tmp_path, real("mlp-moon/model.fb"), "out")
    x, y = (np.load(OTHER_FORMATS / f"samediff/mlp-moon/{n}.npy") for n in ("input", "output"))

    assert_allclose(model.run(x)[0], y, atol=1e-6)
    assert (model.cut.inputs, model.info.row_dependence) == (("in",), None)
    onnx.checker.check_model(model.file, full_check=True)


def test_a_real_convolutional_network_runs(tmp_path):
    model = Translated(tmp_path, real("structure-only/cnn3d.fb"), "out")

    (y,) = model.run(np.zeros((3, 3, 8, 8, 8), np.float32))

    assert (y.shape, model.info.row_dependence) == ((3, 10), None)


def test_a_real_lstm_is_refused_by_name_and_what_follows_it_runs(tmp_path):
    data = real("structure-only/lstm.fb")

    assert "translate: 'lstmLayer' for 'lstmLayer'." in refusal(tmp_path, data, "out")
    model = Translated(tmp_path, data, "out", inputs=("reduce_mean",))
    assert model.run(np.ones((2, 7), np.float32))[0].shape == (2, 6)


@pytest.mark.parametrize("name", ["mlp-moon/model.fb", "structure-only/lstm.fb"])
def test_a_real_files_prediction_is_its_one_likely_output(tmp_path, name):
    assert refusal(tmp_path, real(name)).endswith("The likely ones are 'out'.")


def test_likely_outputs_come_before_a_loss_that_is_written_out_or_end_the_graph(tmp_path):
    graph = trained_graph()
    graph.add("subtract", "output", graph.add("identity", "label"), name="error")
    graph.losses.append(graph.add((5, 0, "reduce_mean"), "error"))
    graph.add("softmax", "product", name="scores")

    error = refusal(tmp_path, graph)

    assert error.endswith("The likely ones are 'output', 'scores'.")


def test_only_what_the_outputs_need_is_translated(tmp_path):
    graph = trained_graph(3)
    graph.variables[graph.variable("words", [1])][4][2] = ("b", 50)

    assert "'mean_sqerr_loss' for 'loss'" in refusal(tmp_path, graph, "loss")
    assert "'words' has the data type UTF8" in refusal(tmp_path, graph, "words")
    model = Translated(tmp_path, graph, "output", further_outputs=("weights", "input"))
    assert model.cut[:2] == (("input",), ("output", "weights", "input"))
    assert [each.tolist() for each in model.run(X)] == [[[3], [-6]], [[3]], [[1], [-2]]]


def test_inner_nodes_and_weights_can_be_fed_and_keep_their_shapes(tmp_path):
    model = Translated(tmp_path, trained_graph(3), "output", inputs=("bias", "product"))

    assert shapes(model.info.inputs) == {"bias": (1,), "product": (None, 1)}
    assert_array_equal(model.run(np.ones(1, np.float32), X)[0], X + 1)


def test_a_name_that_is_no_variable_is_refused_with_those_that_are_likely(tmp_path):
    assert refusal(tmp_path, trained_graph(), "out") == (
        "model.fb has no variable 'out'. Its placeholders are 'input', 'label', and its likely "
        "outputs 'output'."
    )


@pytest.mark.parametrize(
    ("operation", "named"),
    [
        ("lstmLayer", "'lstmLayer'"),
        ((SCALAR, 38, "relu"), "'relu' (type 10, number 38)"),
        ((20, 1, "dropout"), "'dropout' (type 20, number 1)"),
    ],
)
def test_an_unknown_operation_is_refused_by_name(tmp_path, operation, named):
    graph = trained_graph()
    graph.add("identity", graph.add(operation, "output", name="inner"), name="y")

    assert f"does not translate: {named} for 'inner'. Leave" in refusal(tmp_path, graph, "y")


def test_a_variable_without_an_array_is_refused_only_if_it_is_needed(tmp_path):
    graph = trained_graph(3)
    graph.variables["bias"][4] = None

    assert "The variable 'bias' has no stored array" in refusal(tmp_path, graph, "output")
    assert_array_equal(Translated(tmp_path, graph, "product").run(X)[0], 3 * X)


@pytest.mark.parametrize("byte_order", "<>")
@pytest.mark.parametrize(
    "values",
    [
        *(VALUES.astype(kind) for kind in "?edbhil"),
        np.abs(VALUES).astype("B"),
        np.asfortranarray(VALUES, "f"),
        VALUES.astype("f").transpose(1, 2, 0),
        np.float32(1.5),
    ],
)
def test_an_array_is_read_in_its_type_strides_and_byte_order(tmp_path, values, byte_order):
    graph = SameDiff(values.dtype if values.dtype.kind == "f" else np.float32)
    graph.add("identity", graph.variable("stored", values), name="y", dtype=values.dtype)
    graph.variables["stored"][4] = flat_array(values, byte_order)

    (y,) = Translated(tmp_path, graph, "y").run()

    assert_array_equal(y, values)
    assert y.dtype == (np.float32 if values.dtype == np.float16 else values.dtype)


def test_a_change_of_precision_and_dropout_are_noted(tmp_path):
    graph = trained_graph(dtype=np.float16)
    graph.add("cast", "output", name="wide", integers=[5], dtype=np.float32)
    graph.add((20, 2, "dropout_inverted"), "wide", name="dropped", dtype=np.float32)

    assert Translated(tmp_path, graph, "output").notes == [
        "The model is float16, and runs in float32."
    ]
    parts, dropout = Translated(tmp_path, graph, "dropped").notes
    assert parts == "The model's float16 parts run in float32."
    assert dropout.startswith("Dropout is left out.")


def test_a_declared_batch_size_is_kept_only_if_the_graph_relies_on_it(tmp_path):
    graph = SameDiff()
    graph.add("softmax", graph.placeholder("x", [8, 2]), name="free")
    graph.add("add", "free", np.ones((8, 2)), name="bound")

    assert shapes(Translated(tmp_path, graph, "free").info.inputs) == {"x": (None, 2)}
    assert shapes(Translated(tmp_path, graph, "bound").info.inputs) == {"x": (8, 2)}


def test_a_placeholder_needs_a_shape_only_where_an_operation_counts_axes(tmp_path):
    graph = trained_graph(3)
    graph.variables["input"][3] = None
    graph.add("transpose", "output", name="turned")

    assert "as an input declares no shape" in refusal(tmp_path, graph, "turned")
    assert_array_equal(Translated(tmp_path, graph, "output").run(X)[0], 3 * X)


def test_an_index_outside_its_table_never_gets_another_entry(tmp_path):
    graph, table = SameDiff(), VALUES[0]
    graph.add("cast", graph.placeholder("x", [-1]), name="ids", integers=[9], dtype=np.int32)
    graph.add("gather", table, "ids", name="direct")
    twice = graph.add("concat", "ids", "ids", integers=[0], dtype=np.int32)
    graph.add("gather", table, twice, name="computed")

    model = Translated(tmp_path, graph, "direct")
    assert_allclose(model.run(np.array([2, 0], "f"))[0], table[[2, 0]], rtol=1e-6)
    assert model.info.row_dependence is None
    for index in (-1, 3):
        with pytest.raises(InvalidRequest, match="takes those from 0 to 2"):
            model.run(np.array([index], "f"))
    model = Translated(tmp_path, graph, "computed")
    assert_allclose(model.run(np.array([1], "f"))[0], table[[1, 1]], rtol=1e-6)
    with pytest.raises(ModeletError, match="out of data bounds"):
        model.run(np.array([-1], "f"))


@pytest.mark.parametrize(("start", "suffix"), [(b"SDNB\0\0\0\1", ".sdnb"), (b"PK\3\4", ".sdz")])
def test_a_newer_container_is_refused_with_the_remedy(tmp_path, start, suffix):
    error = refusal(tmp_path, start + bytes(64), "out")

    assert f"SameDiff's {suffix} container" in error
    assert "asFlatFile" in error


def test_a_file_that_is_cut_off_anywhere_is_refused(tmp_path):
    data = bytes(trained_graph())

    for size in [*range(0, len(data), 29), len(data) - 2]:
        assert "model.fb is cut off, damaged or" in refusal(tmp_path, data[:size], "output")


@pytest.mark.parametrize(
    ("edit", "reason"),
    [
        (lambda v, n: v["bias"][4].update({0: np.array([1, 2**60, 1, 0, 1, 99])}), "has 4 bytes"),
        (lambda v, n: v["bias"][4].update({0: np.array([3, 1, 1])}), "no valid shape"),
        (lambda v, n: v["bias"][4].update({3: ("b", 2)}), "byte order"),
        (
            lambda v, n: v["bias"][4].update({0: np.array([1, 2, 5, 0, 1, 99]), 2: ("b", 3)}),
            "has strides [5]",
        ),
        (lambda v, n: v["bias"].update({1: "weights"}), "the same name"),
        (lambda v, n: n[0].update({6: [{0: ("i", 99)}]}), "a variable that is not there"),
        (lambda v, n: n[0].update({15: ["output"]}), "computed twice"),
        (lambda v, n: n[0][6].append(v["output"][0]), "depends on its own result"),
        (lambda v, n: n.clear(), "it has no operations"),
    ],
)
def test_a_damaged_file_is_refused(tmp_path, edit, reason):
    graph = trained_graph()
    edit(graph.variables, graph.nodes)

    error = refusal(tmp_path, graph, "output")

    assert "is cut off, damaged or no SameDiff file" in error
    assert reason in error


def test_offsets_that_share_one_long_name_cannot_fill_the_memory(tmp_path):
    data = bytearray(flatbuffer({5: ["x" * 999] + [""] * 9}))
    first, name = data.index(struct.pack("<I", 10), 20) + 4, data.index(b"xxx") - 4
    for place in range(first, first + 40, 4):
        struct.pack_into("<I", data, place, name - place)

    assert "its parts overlap" in refusal(tmp_path, data, "output")
