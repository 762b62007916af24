"""Exports that must load, and those that must not."""

import shutil

import numpy as np
import pytest
from google.protobuf import text_format

from modelet.errors import ModelLoadFailed
from modelet.tensors import STRING
from tests.support import savedmodels
from tests.support.savedmodels import SavedModel, runners, tf, v1

DATA = "variables/variables.data-00000-of-00001"


@pytest.fixture(scope="module", params=["half_plus_two_v1", "half_plus_two"])
def original(request, tmp_path_factory):
    return getattr(savedmodels, request.param)(tmp_path_factory.mktemp("original") / "m")


@pytest.fixture
def copy(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


def answer(folder, tensor):
    return runners(folder)["serving_default"].run([tensor], 0)[0].tolist()


def rename_op(folder, old, new):
    def change(meta):
        functions = meta.graph_def.library.function
        for node in (*meta.graph_def.node, *(n for each in functions for n in each.node_def)):
            node.op = new if node.op == old else node.op

    return savedmodels.edit(folder, change)


@pytest.mark.parametrize("version", [1, 2])
def test_tables_are_filled_from_the_exports_own_assets(tmp_path, version):
    folder = savedmodels.vocabulary(tmp_path / "m", version=version)

    assert answer(folder, np.array([b"two", b"ten"], STRING)) == [2, -1]

    (folder / "assets/words.txt").unlink()
    with pytest.raises(ModelLoadFailed, match=r"assets lacks 'words\.txt'"):
        runners(folder)


def test_the_legacy_init_op_is_run(tmp_path):
    def age(meta):
        meta.signature_def.pop("__saved_model_init_op", None)
        meta.collection_def["legacy_init_op"].node_list.value.append("init_all_tables")
        meta.collection_def.pop("saved_model_main_op", None)

    folder = savedmodels.edit(savedmodels.vocabulary(tmp_path / "m", version=1), age)

    assert answer(folder, np.array([b"one"], STRING)) == [1]


def test_a_text_export_loads(copy):
    binary = copy / "saved_model.pb"
    text = text_format.MessageToString(SavedModel.FromString(binary.read_bytes()))
    (copy / "saved_model.pbtxt").write_text(text)
    binary.unlink()

    assert answer(copy, np.array(2, np.float32)) == 3


def test_the_folders_name_may_have_spaces_and_accents(copy):
    assert answer(copy.rename(copy.with_name("a b é")), np.array(2, np.float32)) == 3


def test_a_graph_that_was_pinned_to_a_gpu_runs_on_the_cpu(copy):
    def pin(meta):
        functions = meta.graph_def.library.function
        for node in meta.graph_def.node:
            node.device = "/job:worker/device:GPU:1"
        for node in (node for each in functions for node in each.node_def):
            node.device = "/device:GPU:1"

    assert answer(savedmodels.edit(copy, pin), np.array(2, np.float32)) == 3


def test_a_model_without_variables_needs_no_folder_for_them(tmp_path):
    shutil.rmtree(savedmodels.identity(tmp_path) / "variables")

    assert answer(tmp_path, np.array(2, np.float32)) == 2


@pytest.mark.parametrize("name", ["variables/variables.index", DATA])
def test_a_missing_file_fails_the_load(copy, name):
    (copy / name).unlink()

    with pytest.raises(ModelLoadFailed, match=f"{name}.*half copied"):
        runners(copy)


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index", DATA])
@pytest.mark.parametrize("length", [0, 2, 6])
def test_a_file_that_is_cut_short_fails_the_load(copy, name, length):
    (copy / name).write_bytes((copy / name).read_bytes()[:length])

    with pytest.raises(ModelLoadFailed, match="half copied"):
        runners(copy)


def test_variables_that_are_allocated_but_not_yet_written_fail_the_load(copy):
    (copy / DATA).write_bytes(bytes((copy / DATA).stat().st_size))

    with pytest.raises(ModelLoadFailed, match=r"(?i)checksum"):
        runners(copy)


def test_without_the_serve_tag_the_existing_tags_are_listed(tmp_path):
    def build():
        x = v1.placeholder(tf.float32)
        return {"serving_default": ({"x": x}, {"y": -x})}

    folder = savedmodels.export_v1(tmp_path / "m", build, tags=["train", "gpu"])

    with pytest.raises(ModelLoadFailed, match="the tags 'gpu,train'"):
        runners(folder)


@pytest.mark.parametrize(
    ("op", "library"),
    [
        ("SentencepieceTokenizeOp", "TensorFlow Text"),
        ("TFText>FastWordpieceTokenizeWithOffsets", "TensorFlow Text"),
        ("SimpleMLInferenceOpWithHandle", "TensorFlow Decision Forests"),
        ("OurOwnOp", "a custom library"),
    ],
)
def test_a_missing_operation_is_named_with_its_library(copy, op, library):
    with pytest.raises(ModelLoadFailed, match=f"'{op}', from {library}"):
        runners(rename_op(copy, "Mul", op))


def test_a_missing_operation_is_found_inside_a_branch(tmp_path):
    def branch(x):
        return tf.cond(x > 0, lambda: tf.sin(x), lambda: x)

    folder = savedmodels.function_of(tmp_path, branch, x=tf.TensorSpec([]))

    with pytest.raises(ModelLoadFailed, match="'CaseFoldUTF8', from TensorFlow Text"):
        runners(rename_op(folder, "Sin", "CaseFoldUTF8"))


def test_an_operation_that_only_an_unused_function_needs_does_no_harm(tmp_path):
    train = tf.function(lambda x: tf.sin(x), input_signature=[tf.TensorSpec([])], autograph=False)
    serve = (lambda x: {"y": -x}, {"x": tf.TensorSpec([])})
    folder = savedmodels.export(tmp_path, {"serving_default": serve}, train=train)

    assert b"OurOwnOp" in (rename_op(folder, "Sin", "OurOwnOp") / "saved_model.pb").read_bytes()
    assert answer(folder, np.array(2, np.float32)) == -2


@pytest.mark.parametrize("callback", [tf.py_function, tf.numpy_function])
def test_a_python_callback_is_refused(tmp_path, callback):
    spec = tf.TensorSpec([])
    folder = savedmodels.function_of(tmp_path, lambda x: callback(abs, [x], tf.float32), x=spec)

    with pytest.raises(ModelLoadFailed, match=r"calls Python code through '\w*PyFunc'"):
        runners(folder)


def test_an_operation_with_no_kernel_for_the_cpu_fails_the_load(tmp_path):
    def only_for_gpus(x):
        return tf.raw_ops.NcclReduce(input=[x], reduction="sum")

    folder = savedmodels.function_of(tmp_path, only_for_gpus, x=tf.TensorSpec([None]))

    with pytest.raises(ModelLoadFailed, match="NcclReduce"):
        runners(folder)


@pytest.mark.parametrize("name", ["m[1]", "a\\b"])
def test_a_path_that_reads_as_a_pattern_is_named_as_the_cause(original, tmp_path, name):
    folder = shutil.copytree(original, tmp_path / name / "m")

    with pytest.raises(ModelLoadFailed, match="square brackets or a backslash") as failure:
        runners(folder)

    assert "half copied" not in str(failure.value)
