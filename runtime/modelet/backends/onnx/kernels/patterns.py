"""Describes how a tensor is computed, and finds where a graph computes one so."""

import struct
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import onnx

from modelet.backends.onnx.graph import Graph

_COMMUTATIVE = ("Add", "Mul")


class Op:
    """A standard operator, with no attributes but these.

    Each lists the values that it may have, with None for absent. An empty list allows any.
    """

    def __init__(self, kind: str, *inputs: "Pattern", **attributes: Sequence[object]) -> None:
        self.kind, self.inputs, self.attributes = kind, inputs, attributes


@dataclass(frozen=True)
class AnyOf:
    choices: Sequence["Pattern"]


# A string matches any tensor, and the same one wherever it stands. A number matches that constant.
Pattern = Op | AnyOf | str | float
# The tensor that each string stands for.
Match = Mapping[str, str]


def matches(graph: Graph, pattern: Pattern, tensor: str, found: Match) -> Iterator[Match]:
    """Every way in which it matches, given what has been `found` so far."""
    if isinstance(pattern, str):
        if found.get(pattern, tensor) == tensor:
            yield {**found, pattern: tensor}
    elif isinstance(pattern, AnyOf):
        for choice in pattern.choices:
            yield from matches(graph, choice, tensor, found)
    elif not isinstance(pattern, Op):
        if scalar(graph, tensor) == float(np.float32(pattern)):
            yield found
    elif (node := graph.producers.get(tensor)) and _is_such_a_node(node, pattern):
        for inputs in permutations(node.input) if pattern.kind in _COMMUTATIVE else [node.input]:
            yield from _all_match(graph, [*zip(pattern.inputs, inputs, strict=True)], found)


def _all_match(graph: Graph, pairs: Sequence[tuple[Pattern, str]], found: Match) -> Iterator[Match]:
    if not pairs:
        yield found
        return
    for more in matches(graph, *pairs[0], found):
        yield from _all_match(graph, pairs[1:], more)


def _is_such_a_node(node: onnx.NodeProto, pattern: Op) -> bool:
    if node.op_type != pattern.kind or node.domain not in ("", "ai.onnx"):
        return False
    given = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    return (
        (len(node.input), len(node.output)) == (len(pattern.inputs), 1)
        and given.keys() <= pattern.attributes.keys()
        and all(
            not allowed or given.get(name) in allowed
            for name, allowed in pattern.attributes.items()
        )
    )


def constant(graph: Graph, tensor: str) -> onnx.TensorProto | None:
    """If it is float32, and no request can replace it."""
    node, name = graph.origin(tensor, through=("Identity",))
    if node and node.op_type == "Constant":
        stored = next((each.t for each in node.attribute if each.name == "value"), None)
    else:
        stored = None if node or name in graph.defaulted else graph.weights.get(name)
    return stored if stored and stored.data_type == onnx.TensorProto.FLOAT else None


def scalar(graph: Graph, tensor: str) -> float | None:
    stored = constant(graph, tensor)
    if not stored or stored.dims not in ([], [1]):
        return None
    values = (
        struct.unpack("<f", stored.raw_data) if len(stored.raw_data) == 4 else stored.float_data
    )
    return float(values[0]) if len(values) == 1 else None
