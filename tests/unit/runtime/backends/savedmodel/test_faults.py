"""Exports that load into TensorFlow, and yet could never answer, or not rightly."""

import asyncio
import os
import shutil

import numpy as np
import pytest

from modelet.backends.savedmodel import assets
from modelet.errors import InvalidRequest, ModelLoadFailed
from modelet.protocols.tensorflow import inference
from modelet.protos import message
from modelet.spec.tensorflow import TensorflowServing
from tests.support import savedmodels
from tests.support.in_process import manage, serve_in_process
from tests.support.savedmodels import runners, tf, v1

PAIRS = tf.TensorSpec([None, 2])


@pytest.fixture(autouse=True)
def no_waiting(monkeypatch):
    monkeypatch.setattr(assets, "_QUIET_SECONDS", 0)


def export(folder, function, spec=PAIRS, **tracked):
    signature = (lambda x: {"y": function(x)}, {"x": spec})
    return savedmodels.export(folder, {"serving_default": signature}, **tracked)


def test_keras_variables_that_are_not_restored_leave_the_good_version_serving(tmp_path):
    layer = tf.keras.layers.Dense(1, kernel_initializer="ones")
    net = tf.keras.Sequential([tf.keras.Input((2,)), layer])
    net.export(str(tmp_path / "1"), verbose=False)
    tf.saved_model.save(net, str(tmp_path / "2"))

    client = serve_in_process(tmp_path)

    assert client.answer("predict", instances=[[1, 2]]) == [[3]]
    failed = client.get("/v1/models/m").json()["model_version_status"][0]["status"]
    assert all(each in failed["error_message"] for each in ("kernel", "model.export"))


@pytest.mark.parametrize("use_resource", [False, True])
def test_a_variable_that_is_not_saved_is_found_without_a_run(tmp_path, use_resource):
    def build():
        x = v1.placeholder(tf.float32, [])
        local = [v1.GraphKeys.LOCAL_VARIABLES]
        total = v1.Variable(0.0, name="total", collections=local, use_resource=use_resource)
        return {"serving_default": ({"x": x}, {"y": tf.identity(v1.assign_add(total, x))})}

    with pytest.raises(ModelLoadFailed, match="no value for the variables 'total'"):
        runners(savedmodels.export_v1(tmp_path / "m", build))


def test_a_variable_may_be_left_for_a_signature_to_set(tmp_path):
    def build():
        x = v1.placeholder(tf.float32, [])
        kept = v1.Variable(0.0, collections=[v1.GraphKeys.LOCAL_VARIABLES], use_resource=False)
        return {
            "get": ({"x": x}, {"y": x + kept}),
            "set": ({"x": x}, {"y": tf.identity(v1.assign(kept, x))}),
        }

    client = serve_in_process(savedmodels.export_v1(tmp_path / "m", build))

    assert client.answer("predict", signature_name="set", inputs=2) == 2
    assert client.answer("predict", signature_name="get", inputs=3) == 5


def test_a_table_that_nothing_fills_fails_the_load(tmp_path):
    def forget(meta):
        meta.signature_def.pop("__saved_model_init_op", None)
        meta.collection_def.pop("saved_model_main_op", None)

    with pytest.raises(ModelLoadFailed, match=r"never fills the tables.*tables_initializer"):
        runners(savedmodels.edit(savedmodels.vocabulary(tmp_path / "m", version=1), forget))


@pytest.mark.parametrize("has_state", [False, True])
@pytest.mark.parametrize("cause", ["NHWC", "is not in", "No such file"])
def test_an_operation_that_fails_on_any_request_fails_the_load(tmp_path, cause, has_state):
    weights, at, count = tf.Variable([1.0, 2.0]), tf.Variable(7), tf.Variable(0.0)
    broken = {
        "NHWC": lambda x: tf.nn.conv2d(x, tf.ones([1, 1, 2, 2]), 1, "SAME", data_format="NCHW"),
        "is not in": lambda x: x + tf.gather(weights, at),
        "No such file": lambda x: x + tf.strings.to_number(tf.io.read_file(str(tmp_path / "no"))),
    }

    def function(x):
        return broken[cause](x) + (count.assign_add(1.0) if has_state else 0)

    folder = export(tmp_path, function, tf.TensorSpec([None, 2, 4, 4]), all=[weights, at, count])

    with pytest.raises(ModelLoadFailed, match=f"cannot compute.*{cause}"):
        manage(folder, inference={"merging": "Never"})


def test_weights_that_fit_no_input_of_the_declared_shape_fail_the_load(tmp_path):
    w = tf.Variable(tf.ones((4, 2)), shape=[None, None])
    folder = export(tmp_path, lambda x: tf.reshape(x, [-1, 3]) @ w, tf.TensorSpec([None, 3]), w=w)

    with pytest.raises(ModelLoadFailed, match=r"cannot compute.*size-incompatible"):
        manage(folder)


def test_a_model_that_refuses_made_up_inputs_loads(tmp_path):
    (tmp_path / "file").write_text("4")

    def checked(x):
        tf.debugging.assert_greater(x, 100.0)
        return x

    numbers, text = tf.TensorSpec([None]), tf.TensorSpec([], tf.string)
    cases = {
        "asserts": (checked, numbers, [101], [101]),
        "indexes": (lambda x: tf.gather([7], tf.cast(x, tf.int32) - 50), numbers, [50], [7]),
        "allocates": (
            lambda x: tf.ones([tf.cast((99 - x[0]) * 1e16, tf.int64)]),
            numbers,
            [99],
            [],
        ),
        "needs 300 rows": (
            lambda x: tf.matmul(x, tf.ones([300, 1]), transpose_a=True),
            tf.TensorSpec([None, 1]),
            [[1]] * 300,
            [[300]],
        ),
        "needs pairs of rows": (lambda x: tf.reshape(x, [-1, 4]), PAIRS, [[1, 1]] * 2, [[1] * 4]),
        "divides": (
            lambda x: 8 // (x // 2),
            tf.TensorSpec([None, 1], tf.int32),
            [[4]],
            [[4]],
        ),
        "parses": (lambda x: tf.strings.to_number(tf.strings.substr(x, 1, 1)), text, "#3", 3),
        "reads": (tf.io.read_file, text, str(tmp_path / "file"), "4"),
    }
    signatures = {
        name: (lambda x, function=function: {"y": function(x)}, {"x": spec})
        for name, (function, spec, _, _) in cases.items()
    }

    client = serve_in_process(savedmodels.export(tmp_path / "m", signatures))

    for name, (_, _, given, expected) in cases.items():
        assert client.answer("predict", signature_name=name, inputs=given) == expected


def test_trying_a_model_leaves_no_trace_in_its_state_or_in_files(tmp_path):
    count = tf.Variable(10.0)

    def counts(x):
        return tf.transpose(x) + count.assign_add(1.0)

    def writes(x):
        tf.io.write_file(str(tmp_path / "written"), "")
        return x

    client = serve_in_process(export(tmp_path / "a", counts, tf.TensorSpec(None), count=count))
    manage(export(tmp_path / "b", writes))

    assert client.answer("predict", inputs=[[0]]) == [[11]]
    assert "axis 1" in client.refusal("predict", instances=[[1, 2], [3, 4]])
    assert not (tmp_path / "written").exists()


def test_examples_do_not_get_each_others_scores(tmp_path):
    def straight(inputs):
        x = tf.io.parse_example(inputs, {"x": tf.io.FixedLenFeature([2], tf.float32)})["x"]
        return {"scores": x}

    def turned(inputs):
        return {"scores": tf.transpose(straight(inputs)["scores"])}

    specs = {"inputs": tf.TensorSpec([None], tf.string)}
    signatures = {"straight": (straight, specs), "turned": (turned, specs)}
    client = serve_in_process(savedmodels.export(tmp_path, signatures))
    examples = [{"x": [1.0, 2.0]}, {"x": [3.0, 4.0]}]
    request = message("tensorflow.serving.MultiInferenceRequest")()
    for name in signatures:
        task = request.tasks.add(method_name="tensorflow/serving/classify")
        task.model_spec.signature_name = name
    for each in examples:
        request.input.example_list.examples.add().features.feature["x"].float_list.value[:] = each[
            "x"
        ]
    reply = message("tensorflow.serving.MultiInferenceResponse")()
    model = client.manager.catalog.first

    results = client.answer("classify", signature_name="straight", examples=examples)

    assert results == [[["", 1], ["", 2]], [["", 3], ["", 4]]]
    assert "axis 1" in client.refusal("classify", signature_name="turned", examples=examples)
    with pytest.raises(InvalidRequest, match="axis 1"):
        asyncio.run(inference.multi_inference(model, request, reply, TensorflowServing()))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: tf.boolean_mask(x, x > 5),
        lambda x: tf.unique(tf.reshape(x, [-1]))[0],
        lambda x: tf.sort(tf.reshape(x, [-1]))[: tf.math.count_nonzero(x, dtype=tf.int32)],
        lambda x: tf.cond(x[0, 0] > 0, lambda: x[x > 5], lambda: x[:, 0]),
    ],
    ids=["mask", "unique", "slice", "branch"],
)
def test_an_output_whose_length_follows_the_values_is_not_split(tmp_path, function):
    client = serve_in_process(export(tmp_path, function, tf.TensorSpec([None, None])))

    client.call("predict", instances=[[6, 0], [8, 0]])

    assert "depends on the values" in client.refusal("predict", instances=[[6, 6], [0, 0]])


@pytest.mark.parametrize("mode", ["int", "multi_hot", "tf_idf"])
def test_a_text_vectoriser_has_a_row_for_each_row(tmp_path, mode):
    layer = tf.keras.layers.TextVectorization(output_mode=mode)
    layer.adapt(["a b c", "a b", "a"])
    texts = ["a", "", "b c c"]
    folder = export(tmp_path, layer, tf.TensorSpec([None], tf.string), layer=layer)

    answer = serve_in_process(folder).answer("predict", instances=texts)

    np.testing.assert_allclose(answer, layer(texts), rtol=1e-5)
    assert not runners(folder)["serving_default"].value_sized


@pytest.mark.parametrize(
    ("look_up", "is_value_sized"),
    [(tf.nn.safe_embedding_lookup_sparse, False), (tf.nn.embedding_lookup_sparse, True)],
)
def test_a_sparse_lookup_has_a_row_for_each_row(tmp_path, look_up, is_value_sized):
    def embed(x):
        return look_up(tf.constant([[0.0], [1], [2], [3]]), tf.sparse.from_dense(x + 1), None)

    folder = export(tmp_path, embed, tf.TensorSpec([None, 2], tf.int64))

    assert serve_in_process(folder).answer("predict", instances=[[0, 2], [2, -1]]) == [[2], [3]]
    assert bool(runners(folder)["serving_default"].value_sized) == is_value_sized


def test_sparse_features_of_examples_are_told_from_dense_ones(tmp_path):
    def parse(inputs):
        sparse, dense = tf.io.VarLenFeature(tf.float32), tf.io.FixedLenFeature([], tf.float32)
        found = tf.io.parse_example(inputs, {"a": sparse, "b": sparse, "c": dense})
        return {"c": found["c"], "flat": found["b"].values, "full": tf.sparse.to_dense(found["b"])}

    savedmodels.function_of(tmp_path, parse, inputs=tf.TensorSpec([None], tf.string))

    assert runners(tmp_path)["serving_default"].value_sized == {1: "ParseExampleV2"}


@pytest.fixture(scope="module")
def sized_vocabulary(tmp_path_factory):
    folder = tmp_path_factory.mktemp("vocabulary")
    (folder / "words.txt").write_text("a\nb\nc\n")
    index = tf.lookup.TextFileIndex
    columns = (tf.string, index.WHOLE_LINE, tf.int64, index.LINE_NUMBER)
    lines = tf.lookup.TextFileInitializer(str(folder / "words.txt"), *columns, vocab_size=3)
    table = tf.lookup.StaticHashTable(lines, -1)
    return export(folder / "m", table.lookup, tf.TensorSpec([None], tf.string), table=table)


@pytest.mark.parametrize(
    ("content", "cause"),
    [(b"", "is empty"), (b"a\nb\n\0\0", "zero bytes"), (b"a\n", "expected 3 but got 1")],
)
def test_a_vocabulary_that_is_not_all_there_fails_the_load(
    sized_vocabulary, tmp_path, content, cause
):
    folder = shutil.copytree(sized_vocabulary, tmp_path / "m")
    (folder / "assets/words.txt").write_bytes(content)

    with pytest.raises(ModelLoadFailed, match=f"{cause}.*half copied"):
        runners(folder)


@pytest.mark.parametrize("version", [1, 2])
def test_an_asset_that_is_still_growing_fails_the_load(tmp_path, monkeypatch, version):
    folder = savedmodels.vocabulary(tmp_path / "m", version=version)
    words = folder / "assets/words.txt"
    size = words.stat().st_size
    monkeypatch.setattr(assets, "sleep", lambda _: os.truncate(words, size + 1))

    with pytest.raises(ModelLoadFailed, match=r"'words\.txt' is still being written"):
        runners(folder)
