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
    return [
        tensor[picked] if spec and spec.has_rows and tensor.shape[:1] == (rows,) else tensor
        for spec, tensor in zip_longest(runner.inputs, tensors)  # Optional ones follow.
    ], len(picked)


def passes_for_rows(output: Tensor, axis: int | None, rows: int) -> bool:
    """Whether a caller would take the entries of the first dimension for its rows, and be wrong."""
    if axis is None:
        return rows > 1 and output.shape[:1] == (rows,)
    return axis > 0 and not (rows == 1 and output.shape[:1] == (1,))


def not_by_row(name: str, output: Tensor, axis: int | None, remedy: str) -> InvalidRequest:
    where = f"the rows are along its axis {axis}" if axis else "it has no entry for each row"
    return InvalidRequest(
        f"The output {name!r} of shape {format_shape(output.shape)} cannot be split by row, as "
        f"{where}. {remedy}"
    )
