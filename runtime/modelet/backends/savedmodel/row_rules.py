"""How each known operation treats rows. A rule gives None unless they are sure to stay apart.

A request may have any shape, whatever the model declares. So no rule trusts a declared rank: it
knows only what the operations before it would have refused.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from modelet.backends.savedmodel.program import Node
from modelet.tensors import Shape


@dataclass(frozen=True)
class Fixed:
    """A tensor that no request affects."""

    shape: Shape | None
    integers: Any = None
    """The values of a small constant, as nested lists."""


@dataclass(frozen=True)
class Rows:
    """A tensor of which each row depends only on that row of the inputs."""

    rank: int
    plus: str = ""
    """Names an unknown number of further dimensions, where there may be some."""
    counted_at: str = ""
    """A node that changes the number of rows if the request has an undeclared shape.

    Whoever splits a merged result sees that, unless a second such node changes the number back.
    """

    def spares_rows(self, axes: Any) -> bool:
        axes = [axes] if isinstance(axes, int) else axes
        return axes is not None and all(axis > 0 or 0 > axis > -self.rank for axis in axes)


@dataclass(frozen=True)
class ShapeOf:
    rows: Rows


@dataclass(frozen=True)
class CountOf:
    rows: Rows


Value = Fixed | Rows | ShapeOf | CountOf
Rule = Callable[[Node, Sequence[Value]], Value | None]


def _elementwise(node: Node, values: Sequence[Value]) -> Value | None:
    """Broadcasting aligns the last dimensions, so the rows must be in the widest operand."""
    varying = {value for value in values if not isinstance(value, Fixed)}
    shapes = [value.shape for value in values if isinstance(value, Fixed)]
    rows = varying.pop()
    if varying or not isinstance(rows, Rows):
        return None
    for shape in shapes:
        if shape is None or (len(shape) >= rows.rank and shape[:1] not in ((), (1,))):
            return None
        if len(shape) > max(rows.rank, 1):
            if rows.counted_at or not rows.plus:
                return None
            rows = Rows(len(shape), plus=node.name, counted_at=node.name)
    return rows


def _layer(rank: int) -> Rule:
    """An operation that takes only this rank, and slides its weights over each row."""

    def rule(node: Node, values: Sequence[Value]) -> Value | None:
        rows = _first(values)
        return rows and replace(rows, rank=rank, plus="")

    return rule


def _product(node: Node, values: Sequence[Value]) -> Value | None:
    return None if _flag(node, "transpose_a") else _layer(2)(node, values)


def _along_channels(node: Node, values: Sequence[Value]) -> Value | None:
    rows = _first(values)
    return rows if rows and rows.rank > 1 else None


def _batch_norm(node: Node, values: Sequence[Value]) -> Value | None:
    return None if _flag(node, "is_training", default=True) else _first(values)


def _reduce(node: Node, values: Sequence[Value]) -> Value | None:
    match values:
        case [Rows() as rows, Fixed(_, axes)] if rows.spares_rows(axes):
            lost = 1 if isinstance(axes, int) else len(axes)
            return rows if _flag(node, "keep_dims") else replace(rows, rank=rows.rank - lost)
    return None


def _concatenate(node: Node, values: Sequence[Value]) -> Value | None:
    match values:
        case [Rows() as rows, *others, Fixed(_, axis)] if rows.spares_rows(axis):
            alike = (isinstance(v, Rows) and v.counted_at == rows.counted_at for v in others)
            return rows if all(alike) else None
    return None


def _expand(node: Node, values: Sequence[Value]) -> Value | None:
    match values:
        case [Rows() as rows, Fixed(_, axis)]:
            expanded = replace(rows, rank=rows.rank + 1)
            return expanded if expanded.spares_rows(axis) else None
    return None


def _squeeze(node: Node, values: Sequence[Value]) -> Value | None:
    rows, given = _first(values), node.attr.get("squeeze_dims")
    axes = list(given.list.i) if given else []
    # Only one axis, as TensorFlow lets two of them name the same dimension.
    if rows and len(axes) == 1 and rows.spares_rows(axes):
        return replace(rows, rank=rows.rank - 1)
    return None


def _pad(node: Node, values: Sequence[Value]) -> Value | None:
    match values:
        case [_, Fixed(_, [[0, 0], *others]), *_]:
            return _layer(1 + len(others))(node, values)
    return None


def _reshape(node: Node, values: Sequence[Value]) -> Value | None:
    match values:
        case [Rows() as rows, ShapeOf(like)] if like.counted_at == rows.counted_at:
            return like
        case [Rows(counted_at=""), Fixed(_, [-1, *sizes])]:
            return Rows(1 + len(sizes), counted_at=node.name)
    return None


def _shape(node: Node, values: Sequence[Value]) -> Value | None:
    rows = _first(values)
    return rows and ShapeOf(rows)


def _first_size(node: Node, values: Sequence[Value]) -> Value | None:
    masks = {name: value.i for name, value in node.attr.items() if "mask" in name and value.i}
    match values:
        case [ShapeOf(rows), Fixed(_, [0]), Fixed(_, [1]), Fixed(_, [1])]:
            return CountOf(rows) if masks == {"shrink_axis_mask": 1} else None
    return None


def _new_shape(node: Node, values: Sequence[Value]) -> Value | None:
    match values:
        case [CountOf(rows), *sizes] if all(isinstance(size, Fixed) for size in sizes):
            return ShapeOf(replace(rows, rank=len(values), plus=""))
    return None


def _first(values: Sequence[Value]) -> Rows | None:
    first, *others = values
    return first if isinstance(first, Rows) and all(isinstance(v, Fixed) for v in others) else None


def _flag(node: Node, name: str, *, default: bool = False) -> bool:
    """Exports leave out an attribute that has its default."""
    return bool(node.attr[name].b) if name in node.attr else default


_NAMES: dict[Rule, str] = {
    _elementwise: (
        "Identity StopGradient Cast Abs Neg Sign Floor Ceil Round Square Sqrt Rsqrt Reciprocal Exp "
        "Expm1 Log Log1p Sin Cos Tanh Erf Erfc Sigmoid Relu Relu6 LeakyRelu Elu Selu Softplus "
        "Softsign IsNan IsFinite Add AddV2 Sub Mul RealDiv DivNoNan FloorDiv FloorMod Pow Maximum "
        "Minimum SquaredDifference Equal NotEqual Less LessEqual Greater GreaterEqual LogicalAnd "
        "LogicalOr LogicalNot SelectV2"
    ),
    _product: "MatMul",
    _layer(4): "Conv2D DepthwiseConv2dNative MaxPool AvgPool",
    _layer(5): "Conv3D MaxPool3D AvgPool3D",
    _along_channels: "BiasAdd Softmax LogSoftmax",
    _batch_norm: "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3",
    _reduce: "Sum Mean Prod Max Min All Any ArgMax ArgMin",
    _concatenate: "ConcatV2",
    _expand: "ExpandDims",
    _squeeze: "Squeeze",
    _pad: "Pad PadV2",
    _reshape: "Reshape",
    _shape: "Shape",
    _first_size: "StridedSlice",
    _new_shape: "Pack",
}
RULES = {op: rule for rule, ops in _NAMES.items() for op in ops.split()}
