"""Tells which dimension of each output holds the rows, as the first may only have their size."""

from collections.abc import Sequence
from itertools import zip_longest

import numpy as np

from modelet.errors import InvalidRequest
from modelet.model import Runner
from modelet.tensors import Tensor, format_shape

# For each output. None where no dimension has an entry for each row.
RowAxes = tuple[int | None, ...]


def seen_axes(
    outputs: Sequence[Tensor], rows: int, others: Sequence[Tensor], other_rows: int
) -> RowAxes:
    """From two runs of different numbers of rows: the dimension that follows that number."""

    def axis(one: Tensor, other: Tensor) -> int | None:
        sizes = list(zip(one.shape, other.shape, strict=False))
        return sizes.index((rows, other_rows)) if (rows, other_rows) in sizes else None

    return tuple(map(axis, outputs, others))


def declared_axes(runner: Runner, outputs: Sequence[Tensor]) -> RowAxes:
    """For where no second run can be made. A declaration that the output belies is passed over."""
    return tuple(
        None if not spec.has_rows and spec.declares(output.shape) else 0
        for spec, output in zip(runner.outputs, outputs, strict=True)
    )


def has_declared_ranks(runner: Runner, tensors: Sequence[Tensor]) -> bool:
    """What is seen of a request of another rank says nothing of other callers'."""
    pairs = zip(runner.inputs, tensors, strict=False)
    return all(spec.shape is not None and len(spec.shape) == each.ndim for spec, each in pairs)


def with_other_rows(
    runner: Runner, tensors: Sequence[Tensor], rows: int
) -> tuple[list[Tensor], int]:
    """A few of the same rows, and how many. Never one, as a model may squeeze that away."""
    picked = np.arange(3 if rows == 2 else 2) % rows
    return with_rows(runner, tensors, rows, picked), len(picked)


def with_rows(runner: Runner, tensors: Sequence[Tensor], rows: int, picked: Tensor) -> list[Tensor]:
    """The same request, with only these of its rows."""
    is_fixed = not any(spec.has_rows for spec in runner.inputs)
    return [
        each[picked] if spec and (spec.has_rows or is_fixed) and each.shape[:1] == (rows,) else each
        for spec, each in zip_longest(runner.inputs, tensors)  # Optional ones follow.
    ]


def moved_axis(output: Tensor, moved: Tensor | None, rows: int) -> tuple[int | None, bool]:
    """For where the number of rows cannot vary: the axis, and whether it holds for any values.

    `moved` is the output once each row has moved one place on, if such a run could be made.
    """
    sized = [axis for axis, size in enumerate(output.shape) if size == rows]
    if moved is not None:
        following = [axis for axis in sized if agree(np.roll(output, 1, axis), moved)]
        has_changed = not agree(output, moved)
        if following or not has_changed:
            return next(iter(following), None), not sized or (has_changed and len(following) == 1)
    # Rows may depend on their order, as the steps of a sequence do.
    return (0 if sized == [0] else None), False


def is_own_entry(output: Tensor, row: int, alone: Tensor) -> bool:
    """Whether a row that ran alone gave just its entry, which may be padded to its neighbours'."""
    alone = alone[None] if alone.ndim < output.ndim else alone  # One row may be squeezed away.
    if alone.ndim != output.ndim or len(alone) != 1:
        return False
    return agree(alone, output[row : row + 1][tuple(map(slice, alone.shape))])


def agree(one: Tensor, other: Tensor, tolerance: float = 1e-5) -> bool:
    """Kernels sum in another order for another batch, so floats need only be close."""
    if one.dtype.kind != "f" or one.shape != other.shape:
        return np.array_equal(one, other)
    tolerance = max(tolerance, 8 * float(np.finfo(one.dtype).eps))
    scale = float(np.abs(one[np.isfinite(one)]).max(initial=0))
    return np.allclose(one, other, rtol=0, atol=tolerance * scale + 1e-6, equal_nan=True)


def passes_for_rows(output: Tensor, axis: int | None, rows: int) -> bool:
    """Whether a caller would take the entries of the first dimension for its rows, and be wrong."""
    if axis is None:
        return rows > 1 and output.shape[:1] == (rows,)
    return axis > 0 and not (rows == 1 and output.shape[:1] == (1,))


def not_by_row(name: str, output: Tensor, cause: int | str | None, remedy: str) -> InvalidRequest:
    """`cause` is the axis of the rows, or the operator that makes the length follow the values."""
    if isinstance(cause, str):
        why = f"the number or order of its entries depends on the values, through {cause}"
    else:
        why = f"the rows are along its axis {cause}" if cause else "it has no entry for each row"
    return InvalidRequest(
        f"The output {name!r} of shape {format_shape(output.shape)} cannot be split by row, as "
        f"{why}. {remedy}"
    )
