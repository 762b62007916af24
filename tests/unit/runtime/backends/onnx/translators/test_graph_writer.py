"""A graph keeps its model's float type where onnxruntime can, and says so where it cannot."""

import numpy as np
import onnx
import onnxruntime
import pytest

from modelet.backends.onnx.translators.graph_writer import build_graph

TINY = 2.0**-40  # Lost in a float32 sum with 1.


def built(tmp_path, stored, operator):
    def build(graph):
        x = graph.input("x", graph.float_type, ["rows", 1])
        moved = graph.node("Add", x, graph.weight("w", np.array([TINY], stored)))
        graph.output(graph.node(operator, graph.node("Add", moved, TINY)), "y", ["rows", 1])

    target = tmp_path / "model.onnx"
    build_graph(target, stored, build)
    return onnxruntime.InferenceSession(target), onnx.load(target).graph.doc_string


@pytest.mark.parametrize("stored", ["<f8", ">f8"])
def test_float64_weights_and_constants_keep_their_digits(tmp_path, stored):
    session, notes = built(tmp_path, stored, "Relu")

    assert session.run(None, {"x": np.ones((1, 1))})[0].item() == 1 + 2 * TINY
    assert notes == ""


@pytest.mark.parametrize(
    ("stored", "note"),
    [
        (">f8", "The model is float64, but runs in float32, as onnxruntime has no float64 Elu.\n"),
        (">f2", "The model is float16, and runs in float32.\n"),
        (">f4", ""),
    ],
)
def test_a_model_that_runs_in_another_type_says_so(tmp_path, stored, note):
    session, notes = built(tmp_path, stored, "Elu")

    assert session.run(None, {"x": np.ones((1, 1), np.float32)})[0].item() == 1
    assert notes == note
