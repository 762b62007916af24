"""Reads a CSV, as programs and spreadsheets write it, into rows of text."""

import csv
from collections.abc import Collection, Iterator, Sequence
from io import BufferedReader
from itertools import chain
from typing import NamedTuple

from modelet.budget import take
from modelet.errors import InvalidRequest, quoted
from modelet.protocols.csv.fields import Field, find_fields, folded
from modelet.protocols.csv.header import find_start, is_padded, refuse_numbers
from modelet.protocols.csv.lines import read_lines, too_long
from modelet.protocols.csv.numbers import DecimalMark, UnclearNumber

CELLS_GROWTH = 48
"""How many times its text a row can take as cells."""
LONGEST_ROW = 2**20
"""In characters. Its cells are made in one call, which holds the GIL."""
PIECE_CHARACTERS = 2**15
_HEAD_LINES = 50
_TOTALS = {"total", "totals", "total:", "grand_total", "sum", "summe", "gesamt", "totale", "totaal"}


class Rows(NamedTuple):
    lines: list[int]
    """Where each starts."""
    cells: list[list[str]]


class Sheet:
    """All of its errors are an InvalidRequest."""

    def __init__(
        self,
        file: BufferedReader,
        fields: Sequence[Field],
        *,
        has_header: bool | None = None,
        spare: Collection[str] = (),
        allows_gaps: bool = False,
    ) -> None:
        """With no `fields`, any columns will do. `spare` is as for `find_fields`.

        A row of bare separators may be a spreadsheet's empty row, or one whose values are all
        missing. With `allows_gaps`, it is passed over even where rows follow it.
        """
        lines = read_lines(file, LONGEST_ROW)
        head = _head(lines)
        self._charged = sum(map(len, head))
        take(self._charged * CELLS_GROWTH)
        start = find_start(head, fields, has_header is not False)
        self._line, self._separator = start.skipped, start.separator
        self._allows_gaps = allows_gaps
        self._row_length, self._has_quote = 0, False
        self._reader = csv.reader(
            self._counted(chain(head[start.skipped :], lines)),
            delimiter=start.separator,
            skipinitialspace=is_padded(head, start, fields),
            strict=True,
        )
        self.empty_rows = 0
        """How many of bare separators have been passed over."""
        is_named = bool(fields and fields[0].name is not None)
        if has_header is False:
            self.header = [str(place) for place in range(len(start.cells))]
            if is_named and len(fields) == len(self.header):
                self.header = [each.name or "" for each in fields]
        else:
            self.header = self._next_row() or []
            if has_header is None and not is_named:
                refuse_numbers(self.header)
        self.places = find_fields(fields, self.header, spare) if fields else []
        """Of each field, or None if it takes its default."""
        pairs = zip(fields, self.places, strict=True)
        self.numbers = [place for field, place in pairs if field.is_number and place is not None]
        """The places of the columns that the model takes as numbers."""

    def pieces(self, characters: int = PIECE_CHARACTERS) -> Iterator[Rows]:
        """None is empty. Each row is as wide as the header, and its numbers have decimal points."""
        mark = DecimalMark()
        for rows in self._pieces(characters):
            if self._separator != ",":
                try:
                    mark.make_points(rows.cells, self.numbers)
                except UnclearNumber as error:
                    raise self.bad_cell(rows.lines[error.row], error.place, str(error)) from None
            yield rows

    def bad_cell(self, line: int, place: int, problem: str) -> InvalidRequest:
        return InvalidRequest(f"Line {line}, column {quoted(self.header[place])} {problem}")

    def _pieces(self, characters: int) -> Iterator[Rows]:
        rows, size, width, gap = Rows([], []), 0, len(self.header), 0
        earlier: list[str] = []
        last: list[str] = []
        while True:
            line = self._line + 1
            if (cells := self._next_row()) is None:
                break
            if not self._has_quote and not "".join(cells).strip():
                take(0)  # Which stops the work if its caller has gone.
                if len(cells) > 1 or width == 1:  # A lone empty cell is saved as an empty line.
                    self.empty_rows += 1
                    gap = gap or line
                continue
            if gap and not self._allows_gaps:
                raise InvalidRequest(
                    f"Line {gap} {'has only separators' if width > 1 else 'is empty'}, so it is "
                    'unclear whether it gets an answer. Remove it, or write "" in one cell for a '
                    "row whose values are all missing."
                )
            if len(cells) != width:
                cells = self._fitted(cells, line)
            if size > characters:
                yield rows
                rows, size = Rows([], []), 0
            rows.lines.append(line)
            rows.cells.append(cells)
            size += self._row_length
            earlier, last = last, cells
        if earlier and folded(last[0]) in _TOTALS and last[0] != earlier[0]:
            raise InvalidRequest(
                f"Line {rows.lines[-1]} starts with {quoted(last[0])}, like a spreadsheet's row of "
                "totals. Remove it, or move it up if it is data."
            )
        if rows.cells:
            yield rows

    def _fitted(self, cells: list[str], line: int) -> list[str]:
        """A header may end in separators that the rows lack."""
        width = len(self.header)
        if len(cells) < width and not "".join(self.header[len(cells) :]).strip():
            return cells + [""] * (width - len(cells))
        remedy = (
            f"Put quotes around a cell that holds {self._separator!r}."
            if len(cells) > width
            else "Give it a separator for each empty cell, or remove it if it is no data."
        )
        raise InvalidRequest(
            f"Line {line} has {len(cells)} cells, but the table has {width} columns. {remedy}"
        )

    def _next_row(self) -> list[str] | None:
        self._first_line, self._row_length, self._has_quote = self._line + 1, 0, False
        try:
            return next(self._reader, None)
        except csv.Error as error:
            raise InvalidRequest(
                f"Line {self._first_line} is not valid CSV: {error}. Check its quotes."
            ) from error

    def _counted(self, lines: Iterator[str]) -> Iterator[str]:
        for line in lines:
            self._line += 1
            self._row_length += len(line)
            self._has_quote = self._has_quote or '"' in line
            if self._row_length > LONGEST_ROW:
                raise too_long(self._first_line, LONGEST_ROW)
            if self._row_length > self._charged:
                take((self._row_length - self._charged) * CELLS_GROWTH)
                self._charged = self._row_length
            yield line


def _head(lines: Iterator[str]) -> list[str]:
    head, size = [], 0
    for line in lines:
        head.append(line)
        if (size := size + len(line)) > PIECE_CHARACTERS or len(head) == _HEAD_LINES:
            break
    return head
