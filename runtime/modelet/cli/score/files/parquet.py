"""Parquet files, through pyarrow."""

import datetime
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from decimal import Decimal
from io import BufferedReader
from os import fstat
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from modelet.cli.score.files.base import (
    BATCH_BYTES,
    Batch,
    Columns,
    Wanted,
    is_by_position,
    kept_places,
    mention_positions,
    sent_places,
)
from modelet.cli.score.service import Layout
from modelet.errors import InvalidRequest, quoted
from modelet.protocols.json.codec import b64

_GROUP_BYTES, _GROUP_ROWS = 2**24, 2**16


class ParquetInput:
    unit = "Row"

    def __init__(self, file: BufferedReader, wanted: Wanted) -> None:
        with _reading():
            # Without these, it would hold a whole row group, which may be the whole file.
            self._parquet = pq.ParquetFile(file, pre_buffer=False, buffer_size=2**16)
        self._size = fstat(file.fileno()).st_size
        schema = self._parquet.schema_arrow
        # pandas stores a frame's index as a column, which is none of a model's.
        header = [name for name in schema.names if not name.startswith("__index_level_")]
        self._sent = {name: header[at] for name, at in sent_places(wanted, header).items()}
        if is_by_position(wanted, self._sent):
            mention_positions(list(self._sent.values()))
        self._kept = {name: header[at] for name, at in kept_places(wanted.keep, header).items()}
        self._keeps_arrow = wanted.output_holds == "arrow"

    def batches(self) -> Iterator[Batch]:
        names = list(dict.fromkeys([*self._sent.values(), *self._kept.values()]))
        total, done = self._parquet.metadata.num_rows, 0
        row_bytes = max(4 * len(names), self._size // max(total, 1))
        size = max(1, BATCH_BYTES // row_bytes)
        with _reading():
            for batch in self._parquet.iter_batches(size, columns=names, use_threads=False):
                cells = zip(*(_as_json(batch[each]) for each in self._sent.values()), strict=True)
                rows = [dict(zip(self._sent, row, strict=True)) for row in cells]
                kept = {
                    name: batch[own] if self._keeps_arrow else _as_json(batch[own])
                    for name, own in self._kept.items()
                }
                lines = range(done + 1, (done := done + len(rows)) + 1)
                yield Batch(rows, lines, kept, self._size * done // total)

    def as_csv(self, rows: list[Any]) -> None:
        return None


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, ValueError, OverflowError) as error:
        raise InvalidRequest(f"It cannot be read as Parquet: {str(error).rstrip('.')}.") from error


def _as_json(array: Any) -> list[Any]:
    values: list[Any] = array.to_pylist()
    is_plain = set(map(type, values)) <= {int, float, str, bool, type(None)}
    return values if is_plain else list(map(_plain, values))


def _plain(value: object) -> object:
    match value:
        case None | int() | float() | str():
            return value
        case list() | tuple():
            return list(map(_plain, value))
        case dict():
            return {key: _plain(each) for key, each in value.items()}
        case bytes():
            return b64(value)
        case Decimal() if value.as_tuple().exponent == 0:
            return int(value)
        case Decimal():
            return float(value)
        case datetime.date() | datetime.time():
            return value.isoformat()
        case _:
            return str(value)


class ParquetOutput:
    """A column's type is the model's, or the input's, or else that of its first row group."""

    def __init__(self, file: BinaryIO, layout: Layout) -> None:
        self._file, self._types = file, layout.output_types
        self._writer: Any = None
        self._held: list[Any] = []
        self._rows = self._bytes = 0

    def write(self, columns: Columns) -> None:
        table = pa.table({name: self._array(name, values) for name, values in columns.items()})
        self._held.append(table)
        self._rows, self._bytes = self._rows + len(table), self._bytes + table.nbytes
        if self._rows >= _GROUP_ROWS or self._bytes >= _GROUP_BYTES:
            self._write_group()

    def finish(self) -> None:
        if self._held:
            self._write_group()
        self._writer.close()

    def close(self) -> None:
        """Or pyarrow would, once the file is gone."""
        if self._writer:
            with suppress(OSError, pa.ArrowException):
                self._writer.close()
            self._writer.is_open = False

    def _array(self, name: str, values: Any) -> Any:
        if isinstance(values, pa.Array):
            return values
        with _fitting(f"The values of {quoted(name)}"):
            if name not in self._types:
                return pa.array(values)
            kind, inner = pa.type_for_alias(self._types[name]), values[0]
            while type(inner) is list:
                kind, inner = pa.list_(kind), next(iter(inner), None)
            return pa.array(values, kind)

    def _write_group(self) -> None:
        with _fitting("The values of a column"):
            earlier = [self._writer.schema.empty_table()] if self._writer else []
            group = pa.concat_tables([*earlier, *self._held], promote_options="permissive")
            if self._writer:
                group = group.cast(self._writer.schema)
        self._writer = self._writer or pq.ParquetWriter(self._file, group.schema)
        self._writer.write_table(group)
        self._held, self._rows, self._bytes = [], 0, 0


@contextmanager
def _fitting(what: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OverflowError, UnicodeError) as error:
        raise InvalidRequest(
            f"{what} fit no one type of Parquet's: {str(error).rstrip('.')}. Write JSON Lines."
        ) from error
