"""Several runs in one call: of a request's rows, a few at a time, or of several requests."""

from collections.abc import Callable, Sequence
from itertools import zip_longest

import numpy as np

from modelet.errors import InferenceFailed, RequestError
from modelet.model import Apart, Interrupt, RowsLost, Split
from modelet.tensors import Tensor


def run_in_pieces(
    run: Callable[[Sequence[Tensor]], list[Tensor]],
    tensors: Sequence[Tensor],
    split: Split,
    names: Sequence[str],
    interrupt: Interrupt,
) -> list[Tensor]:
    """`names` are those of the outputs."""
    whole: list[Tensor] = []
    given = list(zip_longest(tensors, split.has_rows))
    for start in range(0, split.rows, split.size):
        _require_wanted(interrupt)
        stop = min(start + split.size, split.rows)
        try:
            outputs = run([each[start:stop] if has_rows else each for each, has_rows in given])
        except RequestError as error:
            first, last = split.first_row + start, split.first_row + stop - 1
            rows = f"row {first}" if first == last else f"rows {first} to {last}"
            error.args = (f"{error} This was the run of {rows}.",)
            raise
        whole = whole or room_for_rows(outputs, split.rows)
        put_rows(whole, outputs, start, stop, names)
    return whole


def room_for_rows(outputs: Sequence[Tensor], rows: int) -> list[Tensor]:
    return [np.empty((rows, *each.shape[1:]), each.dtype) for each in outputs]


def put_rows(
    whole: Sequence[Tensor], outputs: Sequence[Tensor], start: int, stop: int, names: Sequence[str]
) -> None:
    for name, target, output in zip(names, whole, outputs, strict=True):
        if output.shape[:1] != (stop - start,):
            raise RowsLost.of(name)
        if output.shape[1:] != target.shape[1:]:
            raise RowsLost(f"The shape of the output {name!r} changes with the rows")
        target[start:stop] = output


def run_apart(
    run: Callable[[Sequence[Tensor]], list[Tensor]],
    tensors: Sequence[Tensor],
    apart: Apart,
    interrupt: Interrupt,
) -> list[Tensor]:
    outputs, width = [], len(tensors) // apart.requests
    for start in range(0, len(tensors), width):
        _require_wanted(interrupt)
        outputs += run(tensors[start : start + width])
    return outputs


def _require_wanted(interrupt: Interrupt) -> None:
    if interrupt.is_set:
        raise InferenceFailed("The run was interrupted.")
