"""Proves, where it can, that no row of an output depends on another row of the inputs."""

import math
from collections.abc import Sequence
from graphlib import CycleError, TopologicalSorter

import tensorflow as tf

from modelet.backends.savedmodel.program import FED, Node, Port, Trace
from modelet.backends.savedmodel.row_rules import RULES, Fixed, Rows, Value
from modelet.errors import quoted
from modelet.model import Cut
from modelet.tensors import Shape, TensorSpec

_MAX_INTEGERS = 64  # Enough for any list of axes or paddings.


def row_dependence(trace: Trace, nodes: Cut, inputs: Sequence[TensorSpec]) -> str | None:
    """For a run that has no state."""
    if not inputs or not all(spec.has_rows for spec in inputs):
        return "Not every input has a first dimension of variable size"
    sources = {name: list(map(trace.source, node.inputs)) for name, node in trace.nodes.items()}
    edges = {name: [port.node for port in ports] for name, ports in sources.items()}
    try:
        order = list(TopologicalSorter(edges).static_order())
    except CycleError:
        return "The graph has a loop, which is not known to keep rows apart"

    firsts: dict[str, Value] = {}
    declared = {name: _declared_shape(node) for name, node in trace.nodes.items()}
    for name, spec in zip(nodes.inputs, inputs, strict=True):
        declared[trace.source(Port.of(name)).node] = spec.shape

    def value_at(port: Port) -> Value | None:
        """Rules speak only of a node's first output."""
        first = firsts[port.node]
        return first if not port.output else Fixed(None) if isinstance(first, Fixed) else None

    for name in order:
        node = trace.nodes[name]
        value = _apply(node, [value_at(port) for port in sources[name]])
        if isinstance(value, Rows) and value.counted_at == name:
            before = next(p.node for p in sources[name] if isinstance(firsts[p.node], Rows))
            value = value if _same_row_size(declared[before], declared[name]) else None
        if value is None:
            where = quoted(name.rpartition(">")[2])
            return f"The operation {node.op} at {where} is not known to keep rows apart"
        firsts[name] = value
    for name in nodes.outputs:
        if not isinstance(value_at(trace.source(Port.of(name))), Rows):
            return f"The output {quoted(name)} does not have a row for each input row"
    return None


def _apply(node: Node, given: Sequence[Value | None]) -> Value | None:
    if node.op == FED:
        return Rows(1, plus=node.name)
    values = [value for value in given if value]
    if len(values) < len(given):
        return None
    if all(isinstance(value, Fixed) for value in values):
        return values[0] if node.op == "Identity" else _fixed(node)
    return RULES[node.op](node, values) if node.op in RULES else None


def _fixed(node: Node) -> Fixed:
    if node.op == "Const":
        tensor = node.attr["value"].tensor
        shape = tuple(dimension.size for dimension in tensor.tensor_shape.dim)
        small = tensor.dtype in (tf.int32, tf.int64) and math.prod(shape) <= _MAX_INTEGERS
        return Fixed(shape, tf.make_ndarray(tensor).tolist() if small else None)
    return Fixed(_declared_shape(node))


def _declared_shape(node: Node) -> Shape | None:
    shapes = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else ()
    if not shapes or shapes[0].unknown_rank:
        return None
    return tuple(each.size if each.size >= 0 else None for each in shapes[0].dim)


def _same_row_size(*shapes: Shape | None) -> bool:
    if not all(shape and shape[0] is None and all(shape[1:]) for shape in shapes):
        return False
    return len({math.prod(filter(None, shape or ())) for shape in shapes}) == 1
