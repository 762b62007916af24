"""Makes one vector of a row's real tokens, in each of Sentence Transformers' modes."""

import math

from onnx import TensorProto

from modelet.backends.onnx.translators.graph_writer import GraphWriter
from modelet.backends.onnx.translators.transformers.tokens import MASK


def pool(graph: GraphWriter, x: str, mode: str) -> str:
    """From [rows, tokens, size] to [rows, size]. Padding may be on either side."""
    if mode == "max":
        is_real = graph.node("Cast", graph.node("Unsqueeze", MASK, [2]), to=TensorProto.BOOL)
        return graph.node("ReduceMax", graph.node("Where", is_real, x, -math.inf), [1], keepdims=0)

    # The others are weighted sums.
    weights = mask = graph.node("Cast", MASK, to=TensorProto.FLOAT)
    if mode in ("cls", "lasttoken"):
        counts = graph.node("CumSum", mask, 1, reverse=int(mode == "lasttoken"))
        weights = graph.node("Where", graph.node("Equal", counts, 1.0), mask, 0.0)
    elif mode == "weightedmean":
        has_begun = graph.node("Min", graph.node("CumSum", mask, 1), 1.0)
        weights = graph.node("Mul", graph.node("CumSum", has_begun, 1), mask)
    total = graph.node("Max", graph.node("ReduceSum", weights, [1]), 1e-9)
    if mode == "mean_sqrt_len_tokens":
        total = graph.node("Sqrt", total)
    x = graph.node("MatMul", graph.node("Unsqueeze", weights, [1]), x)
    return graph.node("Div", graph.node("Squeeze", x, [1]), total)
