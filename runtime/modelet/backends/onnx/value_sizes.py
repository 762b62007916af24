"""Finds the outputs whose first dimension may follow a request's values, as a detector's does."""

from collections.abc import Collection, Iterable, Sequence

import onnx

from modelet.backends.onnx.graph import Graph, reads
from modelet.backends.traversal import upstream

_SELECTING = {"Compress", "NonMaxSuppression", "NonZero", "Unique"}
# The positions of the inputs whose values are sizes.
_SIZES = {
    **dict.fromkeys(("ConstantOfShape", "Loop"), slice(0, 1)),
    **dict.fromkeys(("Expand", "Pad", "Reshape", "Split", "Tile", "TopK"), slice(1, 2)),
    "Range": slice(0, 3),
    "Slice": slice(1, 3),
}


def value_sized(graph: Graph, outputs: Sequence[str], fed: Collection[str]) -> dict[int, str]:
    """By position, with the operator that is the cause. `fed` has the inputs that hold rows."""

    def value_sources(name: str) -> Iterable[str]:
        node = graph.producers.get(name)
        return reads(node) if node and node.op_type not in ("Shape", "Size") else ()

    def size_sources(name: str) -> Iterable[str]:
        node = graph.producers.get(name)
        if node and node.op_type.startswith("Scatter"):
            return node.input[:1]
        return (_first_size(node, graph) or reads(node)) if node else ()

    def cause(name: str) -> str | None:
        if not (node := graph.producers.get(name)):
            return None
        sizes = _first_size(node, graph) or node.input[_SIZES.get(node.op_type, slice(0))]
        if any(each in fed for each in upstream(sizes, value_sources)):
            return str(node.op_type)
        return next((n.op_type for n in graph.within(node) if n.op_type in _SELECTING), None)

    causes = (next(filter(None, map(cause, upstream([n], size_sources))), None) for n in outputs)
    return {position: operator for position, operator in enumerate(causes) if operator}


def _first_size(node: onnx.NodeProto, graph: Graph) -> list[str]:
    """The tensor that alone gives a Reshape its first dimension, if the graph computes one."""
    if node.op_type != "Reshape" or len(node.input) < 2:
        return []
    maker, name = graph.origin(node.input[1], through=("Concat", "Cast", "Unsqueeze", "Identity"))
    return [name] if maker and maker.op_type != "Constant" else []
