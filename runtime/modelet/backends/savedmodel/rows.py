"""Proves, where it can, that no row of an output depends on another row of the inputs."""

import math
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

import tensorflow as tf

from modelet.backends.savedmodel.program import FED, Node, Port, Trace
from modelet.backends.savedmodel.row_rules import RULES, Fixed, Rows, Value
from modelet.errors import quoted
from modelet.model import Cut
from modelet.tensors import Shape, TensorSpec

_MAX_INTEGERS = 64  # Enough for any list of axes or paddings.
_REFUSE_SOME_VALUES = ("FloorDiv", "FloorMod", "Pow")


def row_dependence(trace: Trace, nodes: Cut, inputs: Sequence[TensorSpec]) -> str | None:
    """For a run that has no state."""
    if not inputs or not all(spec.has_rows for spec in inputs):
        return "Not every input has a first dimension of variable size"
    try:
        firsts = _walk(trace, nodes, inputs)
    except CycleError:
        return "The graph has a loop, which is not known to keep rows apart"
    for name, value in firsts.items():
        if value is None:
            where = quoted(name.rpartition(">")[2])
            return (
                f"The operation {trace.nodes[name].op} at {where} is not known to keep rows apart"
            )
    for name in nodes.outputs:
        if not isinstance(_value_at(trace.source(Port.of(name)), firsts), Rows):
            return f"The output {quoted(name)} does not have a row for each input row"
    return None


def steady_nodes(trace: Trace, nodes: Cut, inputs: Sequence[TensorSpec]) -> frozenset[str]:
    """Those that, if they fail on one row of the declared shape, fail on any values and any
    number of rows. For a run that has no state, and by the names that TensorFlow's errors give."""
    if not all(s.shape and s.has_rows and s.shape[1:] and all(s.shape[1:]) for s in inputs):
        return frozenset()
    try:
        firsts = _walk(trace, nodes, inputs)
    except CycleError:
        return frozenset()
    steady, others = set[str](), set[str]()
    fed: dict[str, set[str]] = {}
    for name, value in firsts.items():
        node = trace.nodes[name]
        upstream = [fed[trace.source(port).node] for port in node.inputs]
        fed[name] = {name} if node.op == FED else set[str]().union(*upstream)
        # Two inputs need not have as many rows as each other, unless an operation has joined them.
        takes_others_rows = node.op == "Reshape" and upstream[1] - upstream[0]
        is_steady = value and node.op not in _REFUSE_SOME_VALUES and not takes_others_rows
        names = (each.name.rpartition(">")[2] for each in (node, *node.inner))
        (steady if is_steady else others).update(names)
    return frozenset(steady - others)


def _walk(trace: Trace, nodes: Cut, inputs: Sequence[TensorSpec]) -> dict[str, Value | None]:
    """What is proven of each node's first output, inputs first. Raises CycleError."""
    sources = {name: list(map(trace.source, node.inputs)) for name, node in trace.nodes.items()}
    edges = {name: [port.node for port in ports] for name, ports in sources.items()}
    firsts: dict[str, Value | None] = {}
    declared = {name: _declared_shape(node) for name, node in trace.nodes.items()}
    for name, spec in zip(nodes.inputs, inputs, strict=True):
        declared[trace.source(Port.of(name)).node] = spec.shape
    for name in TopologicalSorter(edges).static_order():
        value = _apply(trace.nodes[name], [_value_at(port, firsts) for port in sources[name]])
        if isinstance(value, Rows) and value.counted_at == name:
            before = next(p.node for p in sources[name] if isinstance(firsts[p.node], Rows))
            value = value if _same_row_size(declared[before], declared[name]) else None
        firsts[name] = value
    return firsts


def _value_at(port: Port, firsts: Mapping[str, Value | None]) -> Value | None:
    """Rules speak only of a node's first output."""
    first = firsts[port.node]
    return first if not port.output else Fixed(None) if isinstance(first, Fixed) else None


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
