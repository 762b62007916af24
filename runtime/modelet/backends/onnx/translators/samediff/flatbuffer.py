"""Reads FlatBuffers by field number, and trusts no offset or count."""

import struct
from typing import Any

import numpy as np

from modelet.tensors import Tensor


class Damaged(Exception):
    """Its text says what is wrong with the file."""


class Buffer:
    def __init__(self, data: bytes) -> None:
        self._data = memoryview(data)
        # Many offsets can lead to one vector, which a small file could use to fill the memory.
        self._unread = len(data)

    def root(self) -> "Table":
        return Table(self, self.follow(0))

    def number(self, code: str, position: int) -> Any:
        return struct.unpack(f"<{code}", self._slice(position, struct.calcsize(f"<{code}")))[0]

    def follow(self, position: int) -> int:
        return position + int(self.number("I", position))

    def vector(self, position: int, item_size: int) -> memoryview:
        items = self._slice(position + 4, self.number("I", position) * item_size)
        self._unread -= len(items)
        if self._unread < 0:
            raise Damaged("its parts overlap")
        return items

    def text(self, position: int) -> str:
        try:
            return str(self.vector(position, 1), "utf-8")
        except UnicodeDecodeError:
            raise Damaged("a name is not UTF-8") from None

    def _slice(self, start: int, size: int) -> memoryview:
        if start < 0 or start + size > len(self._data):
            raise Damaged("it refers to bytes beyond its end")
        return self._data[start : start + size]


class Table:
    """A field that is absent reads as zero, or as empty. Codes are those of `struct`."""

    def __init__(self, buffer: Buffer, position: int) -> None:
        self._buffer, self._position = buffer, position
        self._fields = position - buffer.number("i", position)

    def number(self, field: int, code: str) -> int:
        place = self._place(field)
        return int(self._buffer.number(code, place)) if place else 0

    def numbers(self, field: int, code: str) -> Tensor:
        start, kind = self._start(field), np.dtype(f"<{code}")
        return np.frombuffer(self._buffer.vector(start, kind.itemsize) if start else b"", kind)

    def text(self, field: int) -> str:
        start = self._start(field)
        return self._buffer.text(start) if start else ""

    def texts(self, field: int) -> list[str]:
        return [self._buffer.text(start) for start in self._starts(field)]

    def table(self, field: int) -> "Table | None":
        start = self._start(field)
        return Table(self._buffer, start) if start else None

    def tables(self, field: int) -> list["Table"]:
        return [Table(self._buffer, start) for start in self._starts(field)]

    def _place(self, field: int) -> int:
        entry = 4 + 2 * field
        if entry >= self._buffer.number("H", self._fields):
            return 0
        offset: int = self._buffer.number("H", self._fields + entry)
        return self._position + offset if offset else 0

    def _start(self, field: int) -> int:
        place = self._place(field)
        return self._buffer.follow(place) if place else 0

    def _starts(self, field: int) -> list[int]:
        first, count = self._start(field) + 4, len(self.numbers(field, "I"))
        return [self._buffer.follow(first + 4 * index) for index in range(count)]
