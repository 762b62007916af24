"""A table's rows and columns as callers send them, which are read a piece at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest, quoted
from modelet.lists import LISTS, AnyList, LongList, Packed, as_list
from modelet.offload import PIECE_VALUES, leave_loop, slices
from modelet.serving.cells import CellReader
from modelet.tensors import Tensor, format_shape
from modelet.values import is_b64


def row_pieces(items: AnyList, width: int) -> Iterator[tuple[int, list[Any] | Packed]]:
    """Each with the number of its first row."""
    if type(items) is list and len(items) * width <= PIECE_VALUES:
        yield 0, items
        return
    if len(items) * width > PIECE_VALUES:
        leave_loop()
    start = 0
    for part in items.parts() if isinstance(items, LongList) else [items]:
        if isinstance(part, Packed):
            yield start, part
        else:
            yield from ((start + at.start, part[at]) for at in slices(len(part), len(part) * width))
        start += len(part)


def as_cells(column: AnyList | Tensor) -> list[Any]:
    return column.ravel().tolist() if isinstance(column, np.ndarray) else as_list(column)


def fill_column(target: Tensor, cells: AnyList | Tensor, reader: CellReader, as_text: bool) -> None:
    for start, part in _column_parts(cells, reader, as_text):
        if part.dtype.hasobject:
            take(sum(map(len, part.flat)))
        target[start : start + len(part)] = part


def _column_parts(
    cells: AnyList | Tensor, reader: CellReader, as_text: bool
) -> Iterator[tuple[int, Tensor]]:
    if isinstance(cells, np.ndarray):
        for at in slices(len(cells), len(cells)):
            yield at.start, reader.read_array(cells[at].reshape(-1, 1), at.start, as_text)
        return
    for start, piece in row_pieces(cells, 1):
        if not isinstance(piece, Packed):
            yield start, reader.read(piece, start, as_text)
        elif reader.dtype.kind == "f" and piece.numbers.shape[1:] in ((), (1,)):
            yield start, reader.read_array(piece.numbers.reshape(-1, 1), start)
        else:
            yield start, reader.read(piece.unpack(), start)


def aligned_columns(columns: dict[str, Any]) -> dict[str, AnyList | Tensor]:
    """pandas' `to_dict` gives each column as an object, whose keys are the rows' labels."""
    aligned: dict[str, AnyList | Tensor] = {}
    labels = None
    for name, cells in columns.items():
        if isinstance(cells, np.ndarray):
            if not cells.ndim or cells.shape[1:] not in ((), (1,)):
                raise InvalidRequest(
                    f"Column {quoted(name)} must have shape [rows] or [rows, 1], but has "
                    f"{format_shape(cells.shape)}."
                )
            aligned[name] = cells
        elif is_object(cells):
            labels = cells.keys() if labels is None else labels
            if cells.keys() != labels:
                raise InvalidRequest(f"Column {quoted(name)} has other row labels than the rest.")
            take(8 * len(cells))
            aligned[name] = [cells[label] for label in labels]
        else:
            aligned[name] = cells if isinstance(cells, LISTS) else [cells]
    return aligned


def is_object(value: object) -> bool:
    return type(value) is dict and not is_b64(value)


def is_column(value: object) -> bool:
    return isinstance(value, LISTS) or is_object(value)
