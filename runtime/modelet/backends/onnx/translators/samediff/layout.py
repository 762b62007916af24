"""Operations that move values, and compute none."""

import numpy as np
from onnx import TensorProto

from modelet.backends.onnx.translators.samediff.step import Step

_C_ORDER, _F_ORDER = -ord("c"), -ord("f")


def reshape(step: Step) -> str:
    x, first = step.operand(0), step.integer(0, _C_ORDER)
    if first == _F_ORDER:
        raise step.refusal("its order is 'f'")
    if step.count > 1:
        step.integer(0, _C_ORDER, among=[_C_ORDER])
        sizes = step.stored_integers(1)
    else:
        sizes = step.integers_from(1 if first == _C_ORDER else 0)
    # To ONNX, 0 means the input's own size.
    if not all(size == -1 or 0 < size < 2**31 for size in sizes):
        raise step.refusal(f"its shape is {sizes[:9]}")
    return step.node("Reshape", x, np.array(sizes, np.int64))


def permute(step: Step) -> str:
    x = step.operand(0)
    rank = len(step.shape(x))
    order = step.axes(step.listed_integers(), rank) or list(reversed(range(rank)))
    if len(order) != rank:
        raise step.refusal(f"it orders {len(order)} of {rank} axes")
    return step.node("Transpose", x, perm=order) if order else x


def squeeze(step: Step) -> str:
    """An axis that is named but is longer than 1 stays."""
    x = step.operand(0)
    shape = step.shape(x)
    axes = step.axes(step.listed_integers(), len(shape))
    if not axes:
        axes = [axis for axis in range(len(shape)) if step.size(x, axis) == 1]
    axes = [axis for axis in axes if shape[axis] == 1 or isinstance(shape[axis], str)]
    return step.node("Squeeze", x, axes) if axes else x


def expand_dims(step: Step) -> str:
    if len(axes := step.listed_integers()) != 1:
        raise step.refusal(f"it has {len(axes)} axes")
    return step.node("Unsqueeze", step.operand(0), axes)


def concat(step: Step) -> str:
    count, axes = step.count, [step.integer(0, 0 if step.flag(0, default=False) else None)]
    if step.flag(0, default=False):  # The last input is the axis.
        count -= 1
        axes = step.stored_integers(max(count, 1))
    if len(axes) != 1:
        raise step.refusal(f"it has {len(axes)} axes")
    return step.node("Concat", *map(step.operand, range(count)), axis=axes[0])


def stack(step: Step) -> str:
    axis = step.integer(0, 0)
    parts = [step.node("Unsqueeze", step.operand(index), [axis]) for index in range(step.count)]
    return step.node("Concat", *parts, axis=axis)


def gather(step: Step) -> str:
    """ONNX counts a negative index from the end, where ND4J has no answer."""
    table, axes = step.operand(0), [step.integer(0, 0)]
    step.flag(0, default=False)  # Whether to check the indices.
    if step.count > 2 and len(axes := step.stored_integers(2)) != 1:
        raise step.refusal(f"it has {len(axes)} axes")
    (axis,) = step.axes(axes, len(step.shape(table)))
    if step.count > 1 and step.network.array(step.operation.inputs[1]) is None:
        return step.node("Gather", table, _guarded(step, table, axis), axis=axis)
    listed = step.stored_integers(1) if step.count > 1 else step.integers_from(1)
    # Releases differ on whether one index among the arguments keeps its axis.
    if min(listed, default=-1) < 0 or (step.count == 1 and len(listed) == 1):
        raise step.refusal(f"its indices are {listed[:9]}")
    return step.node("Gather", table, _indices(step) if step.count > 1 else listed, axis=axis)


def _guarded(step: Step, table: str, axis: int) -> str:
    indices, size = _indices(step), step.shape(table)[axis]
    if isinstance(size, int) and step.network.hold_below(indices, size):
        return indices
    return step.node("Where", step.node("Less", indices, 0), 2**62, indices)


def _indices(step: Step) -> str:
    kind, _ = step.network.declared(indices := step.operand(1))
    if kind.kind not in "iu":
        raise step.refusal(f"its indices are {kind.name}")
    return step.node("Cast", indices, to=TensorProto.INT64)
