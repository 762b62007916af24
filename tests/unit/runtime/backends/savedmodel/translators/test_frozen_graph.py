"""A frozen GraphDef becomes a SavedModel."""

import numpy as np
import pytest

from modelet.backends.savedmodel import open_model
from modelet.backends.savedmodel.translators.frozen_graph import translate
from modelet.errors import InvalidSignature, ModelLoadFailed
from modelet.model import Cut, Hardware, TranslationOptions
from tests.support.savedmodels import tf, v1
from tests.support.tensorflow_files import write_frozen

META = {"input_names": ["b:0", "a:0"], "output_names": ["less:0", "double:0"]}


def two_inputs():
    a, b = (v1.placeholder(tf.float32, [None], name) for name in "ab")
    tf.subtract(tf.multiply(a, 2, "double"), b, "less")
    tf.multiply(v1.Variable(1.0, name="rate"), v1.placeholder(tf.float32, [], "label"), "loss")


def opened(file, **options):
    translate(file, built := file.with_name("built"), TranslationOptions(**options))
    return open_model(built)


def answers(backend, *tensors):
    cut = backend.describe().whole
    outputs = backend.load([cut], Hardware("cpu", 1, 1)).run(cut, tensors, 0)
    return [each.tolist() for each in outputs]


def test_graph_meta_gives_the_nodes_and_their_order(tmp_path):
    backend = opened(write_frozen(tmp_path / "net.pb", two_inputs, **META))

    assert answers(backend, np.float32([1]), np.float32([10])) == [[19], [20]]
    assert [*backend.describe().signatures["serving_default"].inputs] == ["a", "b"]


@pytest.mark.parametrize(
    ("meta", "options", "whole"),
    [
        (META, {"outputs": ("less",)}, Cut(("b:0", "a:0"), ("less:0",))),
        ({}, {"outputs": ("double",)}, Cut(("a:0",), ("double:0",))),
        ({}, {"inputs": ("rate",), "further_outputs": ("less",)}, None),
    ],
)
def test_the_spec_comes_first(tmp_path, meta, options, whole):
    file = write_frozen(tmp_path / "net.pb", two_inputs, **meta)

    assert opened(file, **options).describe().whole == whole


def test_its_tables_are_filled(tmp_path):
    def build():
        table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(["a"], [7]), 0)
        tf.identity(table.lookup(v1.placeholder(tf.string, [None], "word")), "number")
        v1.tables_initializer()

    backend = opened(write_frozen(tmp_path / "net.pb", build), outputs=("number",))

    assert answers(backend, np.array([b"a", b"b"], object)) == [[7, 0]]


@pytest.mark.parametrize(
    ("meta", "outputs", "words"),
    [
        ({}, (), "orderedOutputNodes.*placeholders are 'a', 'b', 'label'.*'less'"),
        ({}, ("less",), "need the inputs 'a', 'b'.*orderedInputNodes"),
        ({}, ("doubel",), "no node 'doubel'"),
        ({}, ("loss",), "not frozen.*'rate'.*convert_variables_to_constants"),
        ({"input_names": "a", "output_names": ["less"]}, (), "graph_meta.json must be"),
    ],
)
def test_what_cannot_be_served_is_explained(tmp_path, meta, outputs, words):
    file = write_frozen(tmp_path / "net.pb", two_inputs, **meta)

    with pytest.raises((InvalidSignature, ModelLoadFailed), match=words):
        opened(file, outputs=outputs)


def test_a_file_that_is_cut_short_is_called_so(tmp_path):
    file = write_frozen(tmp_path / "net.pb", two_inputs, **META)
    file.write_bytes(file.read_bytes()[:100])

    with pytest.raises(ModelLoadFailed, match="damaged or cut short"):
        opened(file)
