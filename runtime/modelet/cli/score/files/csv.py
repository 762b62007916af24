"""CSV files, whose cells stay text until the model gives them a type."""

import csv
import logging
from collections.abc import Iterator
from io import BufferedReader, StringIO
from typing import Any, BinaryIO

import numpy as np

from modelet.cli.score.files.base import (
    BATCH_BYTES,
    Batch,
    Columns,
    Wanted,
    kept_places,
    mention_positions,
)
from modelet.cli.score.service import Layout
from modelet.errors import BadRow, InvalidRequest, listed, quoted, repeated
from modelet.protocols.csv.reader import Rows, Sheet
from modelet.protocols.csv.writer import CsvWriter
from modelet.serving.cells import CellReader, TableColumn

logger = logging.getLogger(__name__)


class CsvInput:
    unit = "Line"

    def __init__(self, file: BufferedReader, wanted: Wanted) -> None:
        layout = wanted.layout
        if layout.takes == "tensors":
            raise InvalidRequest(
                f"The model takes no table, but the tensors {listed(layout.inputs)}. Give them as "
                "lists, in a JSON Lines or Parquet file."
            )
        self._file, self._takes_objects = file, layout.takes == "objects"
        self._sheet = sheet = Sheet(
            file, layout.fields, has_header=wanted.has_header, spare=wanted.keep, allows_gaps=True
        )
        self._kept = kept_places(wanted.keep, sheet.header)
        pairs = zip(sheet.places, layout.fields, strict=True)
        fields = {place: field for place, field in pairs if place is not None}
        self._sent = list(fields) or _named_places(sheet.header)
        own = {place: " ".join(name.split()) for place, name in enumerate(sheet.header)}
        self._header = [(at in fields and fields[at].name) or own[at] for at in self._sent]
        if layout.fields and layout.fields[0].name is None:
            mention_positions(self._header)
        self._texts = [place for place, field in fields.items() if field.type == "string"]
        self._numbers = {
            place: CellReader([TableColumn("", _widest(fields[place].type), True)], [0])
            for place in sheet.numbers
            if wanted.output_holds != "text"
        }

    def batches(self) -> Iterator[Batch]:
        sheet, sent = self._sheet, self._sent
        for piece in sheet.pieces(BATCH_BYTES):
            self._mention_spaces(piece)
            rows: list[Any] = [[row[place] for place in sent] for row in piece.cells]
            if self._takes_objects:
                rows = [dict(zip(self._header, row, strict=True)) for row in rows]
            kept = {name: self._column(piece, place) for name, place in self._kept.items()}
            yield Batch(rows, piece.lines, kept, self._file.tell())
        if sheet.empty_rows:
            logger.warning("Rows without any value get no answer: %d.", sheet.empty_rows)

    def as_csv(self, rows: list[Any]) -> bytes:
        # With quotes, a row whose values are all missing is not an empty one.
        csv.writer(text := StringIO(), quoting=csv.QUOTE_ALL).writerows([self._header, *rows])
        return text.getvalue().encode()

    def _column(self, piece: Rows, place: int) -> list[Any]:
        """Only what the model takes as a number is one."""
        cells = [row[place] for row in piece.cells]
        if place not in self._numbers:
            return cells
        try:
            numbers = self._numbers[place].read(cells, 0, as_text=True).ravel().tolist()
        except BadRow as error:
            raise self._sheet.bad_cell(piece.lines[error.row], place, error.problem) from None
        return [each if each == each else None for each in numbers]

    def _mention_spaces(self, piece: Rows) -> None:
        """They cannot be dropped, as a model may have been trained with them."""
        for place in self._texts.copy():
            for line, row in zip(piece.lines, piece.cells, strict=True):
                if (cell := row[place]) != cell.strip():
                    problem = (
                        f"has spaces around {quoted(cell.strip()[:40])}. They count as part of the "
                        "text, here and in later rows."
                    )
                    logger.warning("%s", self._sheet.bad_cell(line, place, problem))
                    self._texts.remove(place)
                    break


def _widest(type_name: str | None) -> np.dtype[Any]:
    """So that a kept number is not rounded."""
    dtype = np.dtype(type_name)
    return np.dtype(np.float64) if dtype.kind == "f" else dtype


def _named_places(header: list[str]) -> list[int]:
    names = [name.strip() for name in header]
    if twice := repeated(filter(None, names)):
        raise InvalidRequest(f"The header has the column {listed(twice)} twice. Rename one.")
    # pandas leaves the first without a name, and a spreadsheet any after the last.
    if not all(",".join(names).strip(",").split(",")) or (len(names) > 1 and not names[1]):
        raise InvalidRequest(
            f"The first row must name the columns, but has {listed(header)}. Remove any title."
        )
    return [place for place, name in enumerate(names) if name]


class CsvOutput:
    def __init__(self, file: BinaryIO, layout: Layout, *, separator: str) -> None:
        self._file, self._writer = file, CsvWriter(layout.labels, separator)

    def write(self, columns: Columns) -> None:
        self._file.write(self._writer.write(columns).encode(errors="backslashreplace"))

    def finish(self) -> None:
        """It holds nothing back."""

    def close(self) -> None:
        """It holds nothing open."""
