"""Finds the inputs that must not be empty, as onnxruntime would end the process or hang."""

from collections.abc import Collection, Iterable, Iterator

import onnx

from modelet.backends.base import Cut
from modelet.backends.onnx.graph import Graph

# Found by giving each of ONNX's operator cases, and common fused operators, a dimension of 0.
# MultiHeadAttention is left out: it fails only on a width of 0, and needs to take an empty cache.
_FRAGILE = {
    *("GRU", "LSTM", "DynamicQuantizeLSTM", "CausalConvWithState"),
    *("ConvTranspose", "InstanceNormalization", "STFT"),
}


def inputs_needing_values(model: onnx.ModelProto, fed: Collection[str]) -> dict[str, str]:
    """Each of `fed` that leads to a fragile operator, with that operator's name."""
    functions = {(each.domain, each.name, each.overload): each for each in model.functions}
    reached: dict[str, list[str]] = {}
    for node in model.graph.node:
        if operator := next(_fragile([node], dict(functions)), None):
            reached.setdefault(operator, []).extend(node.output)
    return {
        name: operator
        for operator, outputs in reached.items()
        for name in Graph(model).needed(Cut((), tuple(outputs))).intersection(fed)
    }


def _fragile(
    nodes: Iterable[onnx.NodeProto], unseen: dict[tuple[str, str, str], onnx.FunctionProto]
) -> Iterator[str]:
    for node in nodes:
        if node.op_type in _FRAGILE:
            yield node.op_type
        for attribute in node.attribute:
            if (node.op_type, attribute.name) == ("Unique", "axis"):
                yield node.op_type
            elif attribute.HasField("g"):
                yield from _fragile(attribute.g.node, unseen)
        if function := unseen.pop((node.domain, node.op_type, node.overload), None):
            yield from _fragile(function.node, unseen)
