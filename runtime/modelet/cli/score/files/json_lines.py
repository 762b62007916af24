"""Files with one JSON value on each line."""

import json
from collections.abc import Iterator
from functools import lru_cache
from io import BufferedReader
from typing import Any, BinaryIO

from modelet.cli.score.files.base import (
    BATCH_BYTES,
    Batch,
    Columns,
    Wanted,
    is_by_position,
    kept_places,
    sent_places,
)
from modelet.cli.score.service import Layout
from modelet.errors import InvalidRequest
from modelet.limits import LIMITS
from modelet.lists import unpacked
from modelet.offload import PIECE_BYTES
from modelet.protocols.csv.lines import read_lines
from modelet.protocols.json.codec import parse_value
from modelet.values import describe


class JsonLinesInput:
    unit = "Line"

    def __init__(self, file: BufferedReader, wanted: Wanted) -> None:
        self._file, self._wanted = file, wanted
        self._places = lru_cache(maxsize=64)(self._find_places)

    def batches(self) -> Iterator[Batch]:
        rows: list[Any] = []
        lines: list[int] = []
        kept: list[list[Any]] = []
        size = 0
        for number, line in enumerate(read_lines(self._file, LIMITS.body_bytes), start=1):
            if line.isspace():
                continue
            if size > BATCH_BYTES:
                yield self._batch(rows, lines, kept)
                rows, lines, kept, size = [], [], [], 0
            try:
                row, own = self._read(line)
            except InvalidRequest as error:
                raise InvalidRequest(f"Line {number}: {error}") from error
            rows.append(row)
            lines.append(number)
            kept.append(own)
            size += len(line)
        if rows:
            yield self._batch(rows, lines, kept)

    def as_csv(self, rows: list[Any]) -> None:
        return None

    def _batch(self, rows: list[Any], lines: list[int], kept: list[list[Any]]) -> Batch:
        columns = dict(zip(self._wanted.keep, map(list, zip(*kept, strict=True)), strict=True))
        return Batch(rows, lines, columns, self._file.tell())

    def _read(self, line: str) -> tuple[object, list[Any]]:
        """What is sent of it, and what is kept."""
        try:
            value: Any = parse_value(text := line.rstrip().encode())
        except InvalidRequest as error:
            cause = str(error).replace("Cannot parse the body as JSON", "It is not one JSON value")
            raise InvalidRequest(cause.replace("line 1 column", "column")) from error
        if len(text) > PIECE_BYTES:
            value = unpacked(value)
        if type(value) is not dict:
            if self._wanted.keep:
                raise InvalidRequest(f"--keep needs an object, but it is {describe(value)}.")
            return value, []
        (sent, kept), cells = self._places(tuple(value)), list(value.values())
        return {name: cells[at] for name, at in sent.items()}, [cells[at] for at in kept.values()]

    def _find_places(self, keys: tuple[str, ...]) -> tuple[dict[str, int], dict[str, int]]:
        sent = sent_places(self._wanted, keys)
        if is_by_position(self._wanted, sent) and not sent.keys() <= set(keys):
            raise InvalidRequest(
                "The model knows no names for its columns, and an object's keys have no order. "
                "Write each row as a list."
            )
        return sent, kept_places(self._wanted.keep, keys)


class JsonLinesOutput:
    def __init__(self, file: BinaryIO, layout: Layout) -> None:
        self._file = file
        self._encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode

    def write(self, columns: Columns) -> None:
        rows = zip(*columns.values(), strict=True)
        text = "".join(self._encode(dict(zip(columns, row, strict=True))) + "\n" for row in rows)
        self._file.write(text.encode(errors="backslashreplace"))

    def finish(self) -> None:
        """It holds nothing back."""

    def close(self) -> None:
        """It holds nothing open."""
