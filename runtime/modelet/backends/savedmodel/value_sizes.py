"""Finds the outputs whose first dimension may follow a request's values, as a detector's does.

A sparse or ragged tensor has as many entries as its values decide, but carries its dense shape
along. What is made dense by that shape has a row for each row again.
"""

import re
from collections.abc import Sequence

from modelet.backends.savedmodel.program import Node, Port, Trace
from modelet.backends.traversal import upstream
from modelet.model import Cut
from modelet.tensors import TensorSpec

_SELECTING = re.compile(
    r"Where|Unique.*|NonMaxSuppression.*|DynamicPartition|ListDiff|RaggedRange|StringSplit.*"
    r"|Unicode(Decode|Split).*|.*SetOperation|Segment[A-Za-z]+|SparseSegment(Sum|Mean|SqrtN)"
)
# The positions of the inputs whose values are sizes.
_SIZES = {
    **dict.fromkeys(("BroadcastTo", "Reshape", "Tile", "TopKV2"), slice(1, 2)),
    **dict.fromkeys(("Slice", "StridedSlice"), slice(1, 3)),
    "Fill": slice(0, 1),
    "Range": slice(0, 3),
}
# The input that alone gives the first dimension.
_DENSE_SHAPE = {"Bincount": 1, "SparseToDense": 1, "ScatterNd": 2, "SparseTensorDenseMatMul": 2}
_DENSE_SHAPE |= {f"UnsortedSegment{kind}": 2 for kind in ("Sum", "Prod", "Min", "Max")}
_DENSE_SHAPE |= {f"SparseSegment{kind}WithNumSegments": 3 for kind in ("Sum", "Mean", "SqrtN")}


def value_sized(trace: Trace, nodes: Cut, inputs: Sequence[TensorSpec]) -> dict[int, str]:
    """By position, with the operation that is the cause."""
    pairs = zip(nodes.inputs, inputs, strict=True)
    fed = {trace.source(Port.of(name)) for name, spec in pairs if spec.shape != ()}

    def size_sources(port: Port) -> list[Port]:
        node = trace.nodes[port.node]
        given = list(map(trace.source, node.inputs))
        if node.op == "SparseReshape" and port.output:
            return given[1:]
        if node.op.startswith(("TensorScatter", "RaggedBincount")):
            return given[:1]
        return _first_size(node, trace) or given

    def value_sources(port: Port) -> list[Port]:
        node = trace.nodes[port.node]
        if node.op in ("Shape", "ShapeN", "Size", "Rank") or _part(node, port.output) == "shape":
            return []
        is_shape = node.op == "SparseReshape" and port.output
        return list(map(trace.source, node.inputs[1:] if is_shape else node.inputs))

    def cause(port: Port) -> str | None:
        node = trace.nodes[port.node]
        if part := _part(node, port.output):
            return node.op if part == "entries" else None
        sizes = _first_size(node, trace) or node.inputs[_SIZES.get(node.op, slice(0))]
        if any(each in fed for each in upstream(map(trace.source, sizes), value_sources)):
            return node.op
        return next((n.op for n in (node, *node.inner) if _SELECTING.fullmatch(n.op)), None)

    ends = (trace.source(Port.of(name)) for name in nodes.outputs)
    causes = (next(filter(None, map(cause, upstream([e], size_sources))), None) for e in ends)
    return {position: operation for position, operation in enumerate(causes) if operation}


def _part(node: Node, output: int) -> str | None:
    """For an operation that makes sparse tensors: whether this is their `entries` or `shape`."""
    if node.op.startswith("StringSplit"):
        return "shape" if output == 2 else "entries"
    if node.op not in ("ParseExample", "ParseExampleV2"):
        return None
    sparse, dense, ragged = (
        len(node.attr[key].list.type) if key in node.attr else 0
        for key in ("sparse_types", "Tdense", "ragged_value_types")
    )
    parts = [*["entries"] * 2 * sparse, *["shape"] * sparse, *[None] * dense, *["entries"] * ragged]
    return parts[output] if output < len(parts) else None


def _first_size(node: Node, trace: Trace) -> list[Port]:
    """The tensor whose first value is the node's first dimension, if the graph computes one."""
    position = 1 if node.op == "Reshape" else _DENSE_SHAPE.get(node.op)
    if node.op == "RaggedTensorToTensor":
        position = 3 if node.attr["row_partition_types"].list.s[0] == b"FIRST_DIM_SIZE" else None
    if node.op == "DenseBincount" and trace.maker(node.inputs[0]).op == "Reshape":
        position = 1  # It counts a flattened tensor, and not row by row.
    if position is None:
        return []
    port = trace.source(node.inputs[position])
    # This is how a length is set to a number of rows: min(rows, max(rows, anything)).
    if (least := trace.maker(port)).op == "Minimum":
        most = trace.maker(least.inputs[1])
        if most.op == "Maximum" and most.inputs[0] == least.inputs[0]:
            port = trace.source(least.inputs[0])
    while (maker := trace.maker(port)).op in ("Pack", "ConcatV2", "Cast", "Identity"):
        port = trace.source(maker.inputs[0])
    return [] if maker.op == "Const" and node.op == "Reshape" else [port]
