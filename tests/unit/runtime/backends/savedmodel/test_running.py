"""What a loaded SavedModel answers, and how it refuses."""

import gc
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

from modelet.backends.savedmodel.backend import SavedModelBackend
from modelet.errors import InferenceFailed, InvalidRequest, InvalidSignature
from modelet.model import Cut, Hardware
from modelet.tensors import STRING
from tests.support import savedmodels
from tests.support.in_process import serve_in_process
from tests.support.paths import ROOT
from tests.support.savedmodels import runners, tf, v1
from tests.support.waiting import eventually

CPU = Hardware("cpu", workers=1, threads_per_worker=1)
NUMBERS = ["bool", "float16", "float32", "float64", "bfloat16", "complex64", "complex128"]
NUMBERS += [f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64)]


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    return savedmodels.half_plus_two_v1(tmp_path_factory.mktemp("old") / "m")


@pytest.fixture(scope="module")
def new(tmp_path_factory):
    return savedmodels.half_plus_two(tmp_path_factory.mktemp("new") / "m")


@pytest.fixture(scope="module", params=["old", "new"])
def either(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def identities(tmp_path_factory):
    signatures = {
        dtype: (lambda x: {"y": tf.identity(x)}, {"x": tf.TensorSpec(None, dtype)})
        for dtype in [*NUMBERS, "string"]
    }
    return runners(savedmodels.export(tmp_path_factory.mktemp("identities"), signatures))


def floats(values):
    return np.array(values, np.float32)


def run(folder, cut, *tensors):
    results = SavedModelBackend(folder).load([cut], CPU).run(cut, tensors, 0)
    return [result.tolist() for result in results]


@pytest.mark.parametrize("shape", [(), (3,), (2, 2), (0, 1)])
def test_the_operations_decide_which_shapes_are_taken(either, shape):
    runner = runners(either)["serving_default"]

    (y,) = runner.run([np.full(shape, 4, np.float32)], 0)

    assert runner.inputs[0].shape == (None, 1)
    np.testing.assert_array_equal(y, np.full(shape, 4, np.float32), strict=True)


def test_predict_classify_and_regress_answer_over_http(either):
    client = serve_in_process(either)
    examples = [{"x": 1.0}, {"x": 4.0}]

    assert client.answer("predict", instances=[1, 4]) == [2.5, 4]
    assert client.answer("regress", signature_name="regress_x_to_y", examples=examples) == [2.5, 4]
    assert client.answer("classify", signature_name="classify_x_to_y", examples=examples) == [
        [["", 2.5]],
        [["", 4]],
    ]


@pytest.mark.parametrize("dtype", NUMBERS)
def test_numbers_come_back_as_arrays_of_their_own_type(identities, dtype):
    grid = np.arange(6).reshape(2, 3).astype(dtype)
    read_only = np.frombuffer(grid.tobytes(), dtype)

    for tensor in (grid, grid.T, read_only, np.array(1, dtype)):
        (result,) = identities[dtype].run([tensor], 0)
        assert type(result) is np.ndarray
        np.testing.assert_array_equal(result, tensor, strict=True)


@pytest.mark.parametrize("strings", [b"end\0", b"", [b"\xff", b"a\0\0"], [[b""]], []])
def test_strings_come_back_as_arrays_of_the_same_bytes(identities, strings):
    (result,) = identities["string"].run([np.array(strings, STRING)], 0)

    assert (type(result), result.dtype, result.tolist()) == (np.ndarray, STRING, strings)


def test_a_run_changes_neither_its_input_nor_an_earlier_result(tmp_path):
    def build():
        total = v1.Variable(np.zeros(4096, np.float32), use_resource=False)
        x = v1.placeholder(tf.float32)
        return {
            "add": ({"x": x}, {"total": v1.assign_add(total, x * 2)}),
            "set": ({"x": x}, {"total": v1.assign(total, x)}),
        }

    loaded = runners(savedmodels.export_v1(tmp_path / "m", build))
    ones = np.ones(4096, np.float32)

    results = [loaded[name].run([ones], 0)[0] for name in ("set", "add", "add")]

    assert [set(each) for each in (ones, *results)] == [{1}, {1}, {3}, {5}]


def test_signatures_share_one_copy_of_the_variables(tmp_path):
    loaded = runners(savedmodels.counter(tmp_path))

    loaded["incr_counter"].run([], 0)
    loaded["incr_counter_by"].run([floats(2)], 0)

    assert loaded["get_counter"].run([], 0) == [3]
    assert SavedModelBackend(tmp_path).describe().whole is None


def test_types_come_from_the_tensors_and_not_from_the_declaration(tmp_path):
    def lie(meta):
        info = meta.signature_def["regress_x_to_y"].inputs["inputs"]
        info.dtype = tf.float32.as_datatype_enum
        info.ClearField("tensor_shape")

    folder = savedmodels.edit(savedmodels.half_plus_two_v1(tmp_path / "m"), lie)

    assert str(runners(folder)["regress_x_to_y"].inputs[0]) == "string of any shape"


def test_defaults_and_the_init_signature_are_reported(new):
    info = SavedModelBackend(new).describe()
    signatures = info.signatures

    assert info.definitions.keys() - signatures.keys() == {"__saved_model_init_op"}
    np.testing.assert_array_equal(
        signatures["serving_default"].defaults["x"], floats([[0]]), strict=True
    )


def test_the_whole_model_is_serving_default_ordered_by_alias(tmp_path):
    def build():
        first, second = (v1.placeholder(tf.float32, name=name) for name in ("first", "second"))
        outputs = {"z": tf.add(first, second, "plus"), "y": tf.subtract(first, second, "sub")}
        return {"serving_default": ({"b": first, "a": second}, outputs)}

    backend = SavedModelBackend(savedmodels.export_v1(tmp_path / "m", build))

    assert backend.describe().whole == Cut(("second:0", "first:0"), ("sub:0", "plus:0"))


@pytest.mark.parametrize("name", ["x", "serving_default_x", "serving_default_x:0"])
def test_a_node_is_named_by_its_alias_or_its_tensor(new, name):
    assert run(new, Cut((name,), ("y",)), floats([2])) == [[3]]


def test_an_alias_wins_over_a_node_unless_the_output_is_numbered(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, name="x")
        return {"serving_default": ({"x": x}, {"y": tf.add(x, 1, name="y") * 10})}

    folder = savedmodels.export_v1(tmp_path / "m", build)

    assert run(folder, Cut(("x",), ("y", "y:0")), floats(1)) == [20, 2]


def test_inner_repeated_and_fed_nodes_can_be_outputs(old):
    assert run(old, Cut(("x",), ("half", "x", "half:0")), floats(3)) == [1.5, 3, 1.5]
    assert run(old, Cut(("x",), ("x",)), floats(3)) == [3]


@pytest.mark.parametrize(
    ("cut", "words"),
    [
        (Cut(("x",), ("halfe",)), "no node 'halfe'. Did you mean 'half'.*'y:0'"),
        (Cut(("x",), ("y:1",)), "no node 'y:1'"),
        (Cut((), ("y",)), "need 'tf_example:0'"),
        (Cut(("x", "x:0"), ("y",)), "'x:0' is fed more than once"),
    ],
)
def test_a_cut_that_cannot_run_is_explained(old, cut, words):
    with pytest.raises(InvalidSignature, match=words):
        SavedModelBackend(old).check(cut)


@pytest.mark.parametrize(
    ("function", "dtype", "given", "cause"),
    [
        (lambda x: x @ tf.ones([3, 2]), "float32", [[1, 2]], "size-incompatible"),
        (lambda x: tf.gather([1, 2], x), "int32", [5], r"5 is not in \[0, 2\)"),
        (lambda x: tf.debugging.check_numerics(x, "not finite"), "float32", np.nan, "not finite"),
        (lambda x: tf.strings.to_number(x), "string", [b"\xff\xfe"], "convert string"),
        (lambda x: tf.io.decode_compressed(x, "GZIP"), "string", [b"plain"], "inflate"),
        (
            lambda x: tf.function(tf.add, jit_compile=True, autograph=False)(x, [1.0, 2, 3]),
            "float32",
            [1, 2],
            r"Incompatible shapes: \[\d\] vs. \[\d\]$",
        ),
    ],
)
def test_a_refusal_gives_the_cause_and_no_trace(tmp_path, function, dtype, given, cause):
    folder = savedmodels.function_of(tmp_path, function, x=tf.TensorSpec(None, dtype))
    runner = runners(folder)["serving_default"]

    with pytest.raises(InvalidRequest, match=cause) as refusal:
        runner.run([np.array(given, runner.inputs[0].dtype)], 0)

    assert not any(noise in str(refusal.value) for noise in (".py", "{{", "\n", "Stack trace"))


def test_a_refusal_names_the_callers_aliases_with_both_shapes(tmp_path):
    spec = tf.TensorSpec([None, 3])
    folder = savedmodels.function_of(tmp_path, lambda x: x @ tf.ones([3, 2]), x=spec)
    renamed = {"name": "renamed", "inputs": [{"name": "sizes", "node": "serving_default_x:0"}]}
    client = serve_in_process(folder, signatures=[renamed])

    for name, alias in (("serving_default", "x"), ("renamed", "sizes")):
        message = client.refusal("predict", signature_name=name, instances=[[1, 2]])
        shapes = "has shape [1, 2], and is declared as float32 of shape [any, 3]"
        assert f"Input '{alias}' {shapes}. The cause: Matrix size-incompatible" in message
        assert "serving_default_x" not in message


def test_running_out_of_memory_is_the_models_failure(tmp_path):
    spec = tf.TensorSpec([None], tf.int64)
    folder = savedmodels.function_of(tmp_path, lambda x: tf.fill(x, 1.0), x=spec)

    with pytest.raises(InferenceFailed, match="OOM"):
        runners(folder)["serving_default"].run([np.array([2**58])], 0)


def test_a_branch_that_cannot_run_on_the_cpu_is_the_models_failure(tmp_path):
    def branch(x):
        return tf.cond(x > 0, lambda: tf.raw_ops.NcclReduce(input=[x], reduction="sum"), lambda: x)

    runner = runners(savedmodels.function_of(tmp_path, branch, x=tf.TensorSpec([])))

    with pytest.raises(InferenceFailed, match="NcclReduce"):
        runner["serving_default"].run([floats(1)], 0)


def threads():
    return {task.name for task in Path("/proc/self/task").iterdir()}


def test_a_model_that_is_dropped_frees_all_it_had(new):
    runners(new)  # The first session also starts threads that TensorFlow keeps.
    backend = SavedModelBackend(new)
    before, info = threads(), backend.describe()
    loaded = backend.load([info.whole], Hardware("cpu", 1, 3))
    kept = info, loaded.cuts, loaded.run(info.whole, [floats([1])], 0)
    own_threads = threads() - before
    loaded.run(Cut(info.whole.inputs, info.whole.outputs * 2), [floats([1])], 0)
    session = loaded._calls.session
    objects = [weakref.ref(each) for each in (backend, session, session.graph)]

    del backend, session, loaded
    gc.collect()

    assert len(own_threads) == 6, "three between operations and three within them"
    assert [each() for each in objects] == [None] * 3
    eventually(lambda: not own_threads & threads())
    assert kept[2] == [2.5]


def test_loading_and_a_bad_request_print_nothing(new):
    script = (
        "import pathlib, sys; from tests.support.in_process import serve_in_process\n"
        "serve_in_process(pathlib.Path(sys.argv[1])).refusal("
        "'regress', signature_name='regress_x_to_y', examples=[{'x': 1}])"
    )
    environment = {"ORT_DISABLE_TELEMETRY": "1", "PYTHONPATH": str(ROOT)}

    done = subprocess.run(
        [sys.executable, "-c", script, new], capture_output=True, text=True, env=environment
    )

    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
