"""Writes Keras files and frozen graphs."""

import json

import numpy as np

from tests.support.savedmodels import tf, v1

# After the backend's settings.
# isort: split
import keras


def write_keras(file):
    """It answers [[21]] to [[1, 2]]."""
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.set_weights([np.array([[1], [10]]), np.zeros(1)])
    model.save(file)
    return file


def write_frozen(file, build, **meta):
    """`build` makes the graph's nodes. `meta` goes to graph_meta.json."""
    with tf.Graph().as_default() as graph:
        build()
    file.write_bytes(graph.as_graph_def().SerializeToString())
    if meta:
        file.with_name("graph_meta.json").write_text(json.dumps(meta))
    return file


def write_tfnet(folder):
    """As Analytics Zoo exports one. It answers [[21]] to [[1, 2]]."""

    def build():
        tf.matmul(v1.placeholder(tf.float32, [None, 2], "x"), [[1.0], [10.0]], name="y")

    names = {"input_names": ["x:0"], "output_names": ["y:0"]}
    return write_frozen(folder / "frozen_inference_graph.pb", build, **names)
