"""Follows small tensors element by element, since exporters compute shapes inside the graph."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.indexing import positions, slices
from modelet.backends.onnx.rows.sizes import Product, product, quotient, row_degree, unknown_size
from modelet.backends.onnx.rows.tensors import Element, Elements, NotProven, constant

USES_ROW_COUNT = "computes with the number of rows"


def elements_of(node: Node, shape: tuple[int, ...]) -> Elements | None:
    """The elements of the node's result, which has this shape; None where they are not followed."""
    if node.operator in _ARITHMETIC:
        operands = map(node.elements, node.inputs)
        result = np.frompyfunc(lambda *values: _compute(node, values), len(node.inputs), 1)(
            *operands
        )
    elif node.operator in _MOVES:
        result = _MOVES[node.operator](node, shape)
    else:
        return None
    return np.array(result, dtype=object).reshape(shape)


def _compute(node: Node, values: tuple[Element, ...]) -> Element:
    result = _ARITHMETIC[node.operator](node, *values)
    if result is None and any(map(row_degree, values)):
        raise NotProven(USES_ROW_COUNT)
    return result


def _is_length(value: Element) -> bool:
    return isinstance(value, Product) or (isinstance(value, int) and value >= 0)


def _integer(function: Callable[..., int], *values: Element) -> int | None:
    """None unless the operands are integers and the result overflows no type that is followed."""
    if all(isinstance(value, int) for value in values) and abs(result := function(*values)) < 2**31:
        return result
    return None


def _are_symbolic_lengths(left: Element, right: Element) -> bool:
    return _is_length(left) and _is_length(right) and Product in (type(left), type(right))


def _add(node: Node, left: Element, right: Element) -> Element:
    if not _are_symbolic_lengths(left, right):
        return _integer(operator.add, left, right)
    if 0 in (left, right):
        return left or right
    return None if row_degree(left) or row_degree(right) else unknown_size()


def _multiply(node: Node, left: Any, right: Any) -> Element:
    if _are_symbolic_lengths(left, right):
        return product([left, right])
    return _integer(operator.mul, left, right)


def _divide(node: Node, left: Any, right: Any) -> Element:
    if not (_is_length(left) and _is_length(right)) or right == 0:
        return None
    return _integer(operator.floordiv, left, right) or quotient(left, right)


def _modulo(node: Node, left: Any, right: Any) -> Element:
    # With fmod the sign follows the dividend, which Python's does not.
    return None if node.attribute("fmod") or right == 0 else _integer(operator.mod, left, right)


def _equal(node: Node, left: Element, right: Element) -> Element:
    if not isinstance(left, int | Product) or not isinstance(right, int | Product):
        return None
    if _is_length(left) != _is_length(right):
        return False
    return True if left == right else _integer(operator.eq, left, right)


def _cast(node: Node, value: Element) -> Element:
    if node.attribute("to") == TensorProto.BOOL:
        return _integer(bool, value)
    if node.attribute("to") not in (TensorProto.INT32, TensorProto.INT64):
        return None
    is_kept = isinstance(value, int) and node.attribute("to") == TensorProto.INT64
    return value if is_kept or isinstance(value, Product) else _integer(int, value)


_ARITHMETIC: dict[str, Callable[..., Element]] = {
    "Add": _add,
    "Cast": _cast,
    "Div": _divide,
    "Equal": _equal,
    "Mod": _modulo,
    "Mul": _multiply,
    "Not": lambda node, value: _integer(operator.not_, value),
    "Sub": lambda node, left, right: _integer(operator.sub, left, right),
    "Where": lambda node, test, yes, no: (yes if test else no) if isinstance(test, int) else None,
}


def _lengths(node: Node, shape: tuple[int, ...]) -> Any:
    # A length is only a number: `product` forgets how the rows lie on the axis.
    return [
        product([size]) for size in node.shape()[node.attribute("start") : node.attribute("end")]
    ]


def _slice(node: Node, shape: tuple[int, ...]) -> Any:
    elements = node.elements(0)
    for axis, part in slices(node).items():
        if (taken := positions(elements.shape[axis], part)) is None:
            raise NotProven(USES_ROW_COUNT)
        elements = elements.take(np.array(taken, dtype=int), axis)
    return elements


def _filled(node: Node, shape: tuple[int, ...]) -> Any:
    value = node.attribute("value")
    elements = None if value is None else constant(value).elements
    return np.full(shape, None if elements is None else elements.item(), dtype=object)


_MOVES: dict[str, Callable[[Node, tuple[int, ...]], Any]] = {
    **dict.fromkeys(
        ["Flatten", "Identity", "Reshape", "Squeeze", "Unsqueeze"], lambda node, _: node.elements(0)
    ),
    "Concat": lambda node, _: np.concatenate(
        [node.elements(position) for position in node.inputs], node.attribute("axis")
    ),
    "ConstantOfShape": _filled,
    "Expand": lambda node, shape: np.broadcast_to(node.elements(0), shape),
    "Gather": lambda node, _: node.elements(0).take(
        np.array(node.integers("indices", 1), dtype=int), node.attribute("axis", 0)
    ),
    "Shape": _lengths,
    "Size": lambda node, _: product(node.shape()),
    "Slice": _slice,
    "Transpose": lambda node, _: node.elements(0).transpose(node.attribute("perm")),
}
