"""Reads a long JSON body a piece at a time, with the parser of short ones.

A list or an object that is longer than a piece is cut at its own commas. A list's pieces are not
kept as Python objects, which can take thirty times their text.
"""

import json
import re
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest, TooLarge, quoted
from modelet.limits import LIMITS
from modelet.lists import MAX_OBJECTS, LongList, Packed, charge_objects
from modelet.offload import PIECE_BYTES
from modelet.protocols.json.packed import pack
from modelet.tensors import Tensor

Parse = Callable[[bytes, int], Any]
"""Takes a piece, and how deep in the body it lies."""

_BOM = b"\xef\xbb\xbf"
_QUOTE, _OPENING, _CLOSING = b'"{}'
_SPACE = re.compile(rb"[ \t\r\n]{0,65536}")
_WORD = re.compile(rb"[^ \t\r\n,\]}]{0,65536}")
# It stops short of an escape that is cut off, and of half a surrogate pair whose other half may be.
# It needs no possessive repeat, which Python got wrong before 3.11.5, as it cannot fail to match.
_CHARACTERS = re.compile(
    rb'(?:[^"\\]+|\\[^u]|\\u(?![dD][89abAB]).{4}|\\u.{4}(?=.{6})(?:\\u[dD][c-fC-F]..)?)*',
    re.DOTALL,
)
# Numbers that take more than this many times their text are read again when they are needed.
_KEPT_GROWTH = 3


class LongReader:
    def __init__(self, body: memoryview, parse: Parse) -> None:
        self._body = body
        self._parse = parse
        self._position = len(_BOM) if body[: len(_BOM)] == _BOM else 0
        self._objects = 0

    def read(self, *, ignore_trailing: bool) -> object:
        document = self._value(0)
        if not ignore_trailing and self._peek():
            raise self._invalid("Extra data")
        return document

    def _value(self, depth: int) -> object:
        first = self._peek()
        if first == b'"':
            return self._string()
        if first not in (b"[", b"{"):
            word = _WORD.match(self._body, start := self._position)
            assert word
            self._position = word.end()
            return self._parsed(b" " + word[0], start - 1, depth)
        if depth >= LIMITS.json_depth:
            raise too_deep()
        return self._list(depth) if first == b"[" else self._object(depth)

    def _list(self, depth: int) -> list[Any] | LongList:
        parts: list[Callable[[], list[Any] | Packed]] = []
        length = 0
        while self._has_more(b"]", is_first=not parts):
            if piece := self._piece():
                read = partial(self._items, *piece, depth)
                items = read()
                if type(items) is Packed:
                    numbers, (start, end) = _narrowed(items.numbers), piece
                    if numbers.nbytes <= _KEPT_GROWTH * (end - start):
                        take(numbers.nbytes)
                        unpack = partial(self._lists, start, end, depth)  # Which keeps no copy.
                        read = partial(_kept, Packed(numbers, unpack))
            else:
                read = partial(_kept, items := [self._value(depth + 1)])
            take(1024)
            parts.append(read)
            length += len(items)
        return LongList(length, lambda: (read() for read in parts)) if parts else []

    def _object(self, depth: int) -> dict[str, Any]:
        whole: dict[str, Any] = {}
        while self._has_more(b"}", is_first=not whole):
            if piece := self._piece():
                start, end = piece
                members = self._parsed(b"{%b}" % bytes(self._body[start:end]), start - 1, depth)
                self._objects += charge_objects(members)
                if self._objects > MAX_OBJECTS:
                    raise TooLarge(
                        f"The body's objects hold over {MAX_OBJECTS} values. Send fewer."
                    )
            else:
                if self._peek() != b'"':
                    raise self._invalid("Expecting property name enclosed in double quotes")
                key = self._string()
                if self._peek() != b":":
                    raise self._invalid("Expecting ':' delimiter")
                self._position += 1
                members = {key: self._value(depth + 1)}
            if twice := whole.keys() & members.keys():
                raise self._invalid(f"an object has the key {quoted(min(twice))} twice")
            whole |= members
        return whole

    def _string(self) -> str:
        body, parts = self._body, []
        self._position += 1
        while bytes(body[self._position : self._position + 1]) != b'"':
            start = self._position
            stop = start + PIECE_BYTES
            while start + PIECE_BYTES - 3 < stop < len(body) and body[stop] & 0xC0 == 0x80:
                stop -= 1  # Within a character.
            text = bytes(body[start:stop])
            if b"\\" in text:
                # Spaces stand for what follows the body, so that a last escape is not held back.
                whole = _CHARACTERS.match(text + b" " * 6 * (stop >= len(body)))
                text = text[: whole.end() if whole else 0]
            else:
                text = text.partition(b'"')[0]
            if not text:
                raise self._invalid("Unterminated string")
            parts.append(self._parsed(b'"%b"' % text, start - 1, 0))
            take(2 * len(text) if parts[-1].isascii() else 8 * len(text))
            self._position += len(text)
        self._position += 1
        if not all(part.isascii() for part in parts):  # One wide character widens all the others.
            take(3 * sum(map(len, parts)))
        return "".join(parts)

    def _has_more(self, closing: bytes, *, is_first: bool) -> bool:
        """Steps past the opening bracket, a comma, or the closing bracket."""
        self._position += is_first
        mark = self._peek()
        if mark == closing:
            self._position += 1
            return False
        if not is_first:
            if mark != b",":
                raise self._invalid("Expecting ',' delimiter")
            self._position += 1
        if self._peek() in (b"", b",", b"]", b"}"):
            raise self._invalid("Expecting value")
        return True

    def _piece(self) -> tuple[int, int] | None:
        """Steps past as many whole items as fit in a piece. None if the first does not."""
        start = self._position
        self._position += _whole_items(bytes(self._body[start : start + PIECE_BYTES]))
        return (start, self._position) if self._position > start else None

    def _items(self, start: int, end: int, depth: int) -> list[Any] | Packed:
        text = b"[%b]" % bytes(self._body[start:end])
        packed = None if b'"' in text or b"{" in text else pack(text)
        if packed is None or depth + packed.numbers.ndim > LIMITS.json_depth:
            return self._lists(start, end, depth)
        return packed

    def _lists(self, start: int, end: int, depth: int) -> list[Any]:
        return list(self._parsed(b"[%b]" % bytes(self._body[start:end]), start - 1, depth))

    def _parsed(self, text: bytes, start: int, depth: int) -> Any:
        take(0)  # Which stops the work if its caller has gone.
        try:
            return self._parse(text, depth)
        except InvalidRequest as error:
            if not isinstance(cause := error.__cause__, json.JSONDecodeError):
                raise
            ahead = len(text) - len(cause.doc[cause.pos :].encode())
            self._position = start + ahead
            raise self._invalid(cause.msg.removesuffix(" at")) from cause

    def _peek(self) -> bytes:
        """Steps past any spaces."""
        while (space := _SPACE.match(self._body, self._position)) and space.end() > self._position:
            self._position = space.end()
        return bytes(self._body[self._position : self._position + 1])

    def _invalid(self, cause: str) -> InvalidRequest:
        return InvalidRequest(f"Cannot parse the body as JSON: {cause} at byte {self._position}.")


def too_deep() -> InvalidRequest:
    return InvalidRequest(
        f"Cannot parse the body as JSON: it is nested too deeply, over {LIMITS.json_depth} levels "
        "(spec.limits.maxJsonDepth)."
    )


def _narrowed(numbers: Tensor) -> Tensor:
    """Most whole numbers, such as pixels and tokens, are short."""
    if numbers.dtype.kind != "i":
        return numbers
    short = numbers.astype(np.int16)
    return short if np.array_equal(short, numbers) else numbers


def _kept(items: list[Any] | Packed) -> list[Any] | Packed:
    return items


def _whole_items(text: bytes) -> int:
    """Where the bracket around the items that `text` begins with closes, or else its last comma."""
    if not any(mark in text for mark in b'[]{}"'):  # Most of a flat list of numbers.
        return max(0, text.rfind(b","))
    if b"\\" in text:
        text = text.replace(b"\\\\", b"__").replace(b'\\"', b"__")
    codes = np.frombuffer(text, np.uint8)
    folded = codes | 0x20  # Which turns brackets into braces.
    places = np.flatnonzero((folded == _OPENING) | (folded == _CLOSING) | (codes == _QUOTE))
    marks = folded[places]
    in_string = np.cumsum(marks == _QUOTE) % 2 == 1
    steps = (marks == _OPENING).astype(np.int8) - (marks == _CLOSING)
    depths = np.cumsum(np.where(in_string, 0, steps))
    if (depths < 0).any():
        return int(places[np.argmax(depths < 0)])
    # The stretches between marks, of which those outside any item may have our comma.
    starts, ends = np.append(0, places), np.append(places, len(text))
    for index in np.flatnonzero(np.append(True, (depths == 0) & ~in_string))[::-1]:
        if (comma := text.rfind(b",", starts[index], ends[index])) >= 0:
            return comma
    return 0
