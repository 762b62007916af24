"""Finds the inputs that must not be empty, as onnxruntime would end the process or hang."""

from collections.abc import Collection

import onnx

from modelet.backends.onnx.graph import Graph
from modelet.model import Cut

# Found by giving each of ONNX's operator cases, and common fused operators, a dimension of 0.
# MultiHeadAttention is left out: it fails only on a width of 0, and needs to take an empty cache.
_FRAGILE = {
    *("GRU", "LSTM", "DynamicQuantizeLSTM", "CausalConvWithState"),
    *("ConvTranspose", "InstanceNormalization", "STFT"),
}


def inputs_needing_values(graph: Graph, fed: Collection[str]) -> dict[str, str]:
    """Each of `fed` that leads to a fragile operator, with that operator's name."""
    reached: dict[str, list[str]] = {}
    for node in graph.model.graph.node:
        if fragile := next(filter(_is_fragile, graph.within(node)), None):
            reached.setdefault(fragile.op_type, []).extend(node.output)
    return {
        name: operator
        for operator, outputs in reached.items()
        for name in graph.needed(Cut((), tuple(outputs))).intersection(fed)
    }


def _is_fragile(node: onnx.NodeProto) -> bool:
    has_axis = any(attribute.name == "axis" for attribute in node.attribute)
    return node.op_type in _FRAGILE or (node.op_type == "Unique" and has_axis)
