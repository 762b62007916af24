import asyncio
import hashlib
import random

import ml_dtypes
import numpy as np
import onnx
import pytest

from modelet.errors import InvalidSignature, InvalidSpec, ModelLoadFailed, StartupError
from modelet.loading import warmup
from tests.support.in_process import manage
from tests.support.models import HALF_PLUS_TWO, identity, parse
from tests.support.paths import ROOT

IRIS = (ROOT / "examples/iris/model.onnx").read_bytes()


def load_path(path, **fields):
    return manage(path, **fields).catalog.first


def changed(*, ir_version=9, opset=20, operator="Mul"):
    model = parse(HALF_PLUS_TWO)
    model.ir_version, model.opset_import[0].version = ir_version, opset
    model.graph.node[0].op_type = operator
    return model.SerializeToString()


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", ["0 bytes", "not an ONNX model"]),
        (IRIS[:300], ["not an ONNX model", "cut short"]),
        (b"version https://git-lfs.github.com/spec/v1\n", ["git lfs pull"]),
        (b"\n<!DOCTYPE html>", ["web page"]),
        (changed(ir_version=99), ["IR version 99", "lower opset and IR version"]),
        (changed(opset=99), ["99", "lower opset"]),
        (changed(operator="Mystery"), ["Mystery", "standard operators"]),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_a_bad_file_gets_its_cause_and_remedy(tmp_path, content, words):
    (tmp_path / "bad.onnx").write_bytes(content)
    with pytest.raises(ModelLoadFailed) as raised:
        load_path(tmp_path / "bad.onnx")
    message = str(raised.value)
    assert all(word in message for word in ["bad.onnx", *words]), message
    assert "::" not in message


def test_a_damaged_file_loads_or_is_explained(tmp_path):
    dice, refused = random.Random(0), 0
    for _ in range(400):
        content = bytearray(IRIS)
        content[dice.randrange(len(content))] = dice.randrange(256)
        (tmp_path / "model.onnx").write_bytes(content)
        try:
            load_path(tmp_path / "model.onnx")
        except StartupError:
            refused += 1
    assert 0 < refused < 400


def test_an_output_that_is_no_tensor_must_be_left_out(load):
    graph = "(float[N] x) => (seq(float[N]) s, float[N] y) { s = SequenceConstruct(x) y = Neg(x) }"
    with pytest.raises(InvalidSignature, match=r"'s' is a seq.*orderedOutputNodes"):
        load(graph)
    assert list(load(graph, orderedOutputNodes=["y"]).positional.outputs) == ["y"]


@pytest.mark.parametrize(
    ("given", "gives"), [("bfloat16", "bfloat16"), ("float", "bfloat16"), ("bfloat16", "float")]
)
def test_bfloat16_goes_in_and_comes_out(load, given, gives):
    dtypes = {"bfloat16": ml_dtypes.bfloat16, "float": np.float32}
    to = onnx.TensorProto.DataType.Value(gives.upper())
    model = load(f"({given}[N] x) => ({gives}[N] y) {{ y = Cast<to = {to}>(x) }}")
    every_other = np.array([1.5, 0, -(2.0**100), 0], dtypes[given])[::2]
    (y,) = asyncio.run(model.positional.batcher.runner.run([every_other], 0))
    assert (y.dtype, y.tolist()) == (dtypes[gives], [1.5, -(2.0**100)])


@pytest.mark.parametrize(
    ("graph", "words"),
    [
        (identity("float8e4m3fn"), "float8e4m3fn"),
        ("(string[N] x) => (bfloat16[N] y) { y = Cast<to = 16>(x) }", "bfloat16 output"),
    ],
)
def test_a_type_that_cannot_be_carried_is_refused_at_load(load, graph, words):
    with pytest.raises(InvalidSignature, match=words):
        load(graph)


def test_a_loop_that_never_ends_on_made_up_inputs_still_loads(serve, monkeypatch):
    monkeypatch.setattr(warmup, "_DEADLINE_SECONDS", 0.1)
    client = serve("""(float x) => (float y) <bool go = {1}, float one = {1}> {
        y = Loop("", go, x) <body = body (int64 i, bool on, float v) => (bool next, float w)
        <float zero = {0}> {
            w = Sub(v, one)
            done = Equal(w, zero)
            next = Not(done)
        }>
    }""")
    assert client.answer("predict", inputs=3) == 0
    assert "made-up inputs" in client.manager.catalog.first.positional.batcher.why_not_merged


def test_an_unknown_ordered_node_lists_the_real_ones(load):
    with pytest.raises(InvalidSignature, match=r"no node 'z'.*'x'.*'y'.*'halved'"):
        load(HALF_PLUS_TWO, orderedOutputNodes=["z"])


def test_weights_listed_as_inputs_are_not_asked_for(serve):
    model = parse(HALF_PLUS_TWO)
    model.graph.input.append(onnx.helper.make_tensor_value_info("two", onnx.TensorProto.FLOAT, []))
    assert serve(model).answer("predict", instances=[2]) == [[3]]


def test_a_cut_keeps_what_a_branch_reads_from_around_it(serve):
    graph = """(float[N] x, bool flip) => (float[N] y, float[N] z) {
        negated = Neg(x)
        y = If(flip) <
            then_branch = yes () => (float[N] a) { a = Identity(negated) },
            else_branch = no () => (float[N] b) { b = Identity(x) }
        >
        z = Abs(x)
    }"""
    client = serve(graph, orderedOutputNodes=["y"])
    assert client.answer("predict", inputs={"x": [1], "flip": True}) == [-1]


def test_feeding_one_output_of_a_node_leaves_its_others_computed(serve):
    graph = """(float[N, 2] x) => (float[N, 1] y) {
        left, right = Split<axis = 1, num_outputs = 2>(x)
        y = Add(left, right)
    }"""
    client = serve(graph, orderedInputNodes=["x", "left"])
    assert client.answer("predict", instances=[{"x": [1, 2], "left": 10}]) == [[12]]


class TestSideFiles:
    @pytest.fixture
    def path(self, tmp_path):
        model = parse("(float[N, 300] x) => (float[N, 300] y) { sum = Add(x, w) y = Neg(sum) }")
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.full(300, 5, "f"), "w"))
        onnx.save(model, tmp_path / "m.onnx", save_as_external_data=True, location="m.data")
        return tmp_path / "m.onnx"

    @pytest.mark.parametrize(("node", "expected"), [("y", -5), ("sum", 5)])
    def test_weights_are_found_beside_the_model(self, path, node, expected):
        runner = load_path(path, orderedOutputNodes=[node]).positional.batcher.runner
        assert asyncio.run(runner.run([np.zeros((1, 300), "f")], 0))[0][0, 0] == expected

    def test_overwriting_one_leaves_a_running_model_as_it_was(self, path):
        runner = load_path(path).positional.batcher.runner
        with path.with_name("m.data").open("r+b") as weights:
            weights.write(np.full(300, 9, "f").tobytes())
        assert asyncio.run(runner.run([np.zeros((1, 300), "f")], 0))[0][0, 0] == -5

    def test_one_that_a_constant_node_uses_is_found_too(self, tmp_path):
        model = parse("(float[N, 300] x) => (float[N, 300] y) { y = Add(x, w) }")
        value = onnx.numpy_helper.from_array(np.ones(300, "f"), "w")
        model.graph.node.insert(0, onnx.helper.make_node("Constant", [], ["w"], value=value))
        options = {"save_as_external_data": True, "convert_attribute": True, "location": "w.data"}
        onnx.save(model, tmp_path / "c.onnx", **options)
        (tmp_path / "w.data").unlink()
        with pytest.raises(ModelLoadFailed, match=r"'w\.data', which must be beside it"):
            load_path(tmp_path / "c.onnx")

    def test_one_outside_the_folder_is_refused(self, path):
        (path.parent / "inner").mkdir()
        model = onnx.load(path, load_external_data=False)
        model.graph.initializer[0].external_data[0].value = "../m.data"
        (path.parent / "inner/m.onnx").write_bytes(model.SerializeToString())
        with pytest.raises(ModelLoadFailed, match="outside its folder"):
            load_path(path.parent / "inner/m.onnx")

    def test_a_missing_one_is_named(self, path):
        path.with_name("m.data").unlink()
        with pytest.raises(ModelLoadFailed, match=r"m\.data"):
            load_path(path)

    def test_a_digest_that_would_not_cover_them_is_refused(self, path):
        with pytest.raises(InvalidSpec, match=r"not its weights in 'm\.data'"):
            load_path(path, digest=f"sha256:{hashlib.sha256(path.read_bytes()).hexdigest()}")
