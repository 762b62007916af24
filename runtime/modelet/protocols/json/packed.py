"""Reads the lists of numbers in a piece of JSON, without making a Python object of each.

A list is cut out only if it is valid JSON and rectangular. All else stays in the body, for the
ordinary parser to read or refuse.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any

import numpy as np
import orjson

from modelet.lists import Packed
from modelet.tensors import Tensor
from modelet.values import MAX_RANK, MINUS_ZERO

# Below these, setting simdjson up takes longer than orjson needs.
_MIN_BYTES, _MIN_NUMBERS = 2048, 512
_SMALL_BYTES, _SAMPLE_BYTES = 2**14, 512
_FREE_STRINGS = 32
_VALUE_IS_NUMBERS = re.compile(rb"\s*:\s*(\[[\s\[]*)[-\d]")

_MINUS_ZERO = re.compile(rb"-0(?![\w.])(?<!\w-0)")
_MINUS, _ZERO, _POINT, _NINE = b"-0.9"
# From this size on, numpy is faster than the pattern. A window stays in the cache.
_MANY_BYTES, _SCAN_BYTES = 2**13, 2**16


def is_worth_packing(body: bytes) -> bool:
    """A small body is judged by how many numbers its start has for its size."""
    size = len(body)
    if size < _MIN_BYTES:
        return False
    commas = body.count(b",", 0, _SAMPLE_BYTES)
    return size >= _SMALL_BYTES or commas * size / _SAMPLE_BYTES >= _MIN_NUMBERS


def cut_out_lists(body: bytes) -> tuple[bytes, dict[str, Packed]]:
    """The body with a string in place of each list, and the lists by those strings."""
    kept, packs, position = [], {}, 0
    for start, end in _candidates(body):
        if packed := pack(body[start:end]):
            # No string in a body without a backslash can hold a NUL.
            kept += [body[position:start], b'"\\u0000%d"' % start]
            packs[f"\0{start}"] = packed
            position = end
    return b"".join([*kept, body[position:]]), packs


def put_back_lists(document: object, packs: dict[str, Packed]) -> bool:
    """Whether each has found its place. Lists of anything but objects are not searched."""
    pending = document.copy() if type(document) is list else [document]
    for holder in pending:
        if type(holder) is dict:
            for key, value in holder.items():
                kind = type(value)
                if kind is str and value in packs:
                    holder[key] = packs.pop(value)
                elif kind is dict:
                    pending.append(value)
                elif kind is list and value and type(value[0]) is dict:
                    pending += value
    return not packs


def _candidates(body: bytes) -> Iterator[tuple[int, int]]:
    """Long stretches after a key that hold no string and no object."""
    if b"\\" in body:
        return  # Without escapes, every other quote ends a string.
    find = body.find
    opening = find(b'"')
    # Searching pays only where there are few strings for the size.
    for _ in range(_FREE_STRINGS + len(body) // 512):
        if opening < 0 or not (after := find(b'"', opening + 1) + 1):
            return
        opening = find(b'"', after)
        limit = len(body) if opening < 0 else opening
        if limit - after >= _MIN_BYTES and (value := _VALUE_IS_NUMBERS.match(body, after)):
            brace = find(b"}", after, limit)
            if end := body.rfind(b"]", after, limit if brace < 0 else brace) + 1:
                yield value.start(1), end


def pack(text: bytes) -> Packed | None:
    """`text` is a list with no string and no object in it."""
    try:
        numbers = _read(text)
        # Most lists have no minus or no zero, which is quicker to see.
        if _MINUS in text and np.count_nonzero(numbers) < numbers.size and has_minus_zero(text):
            numbers = _read(spell_as_floats(text))
            return Packed(numbers, lambda: json.loads(text, parse_int=read_integer))
    except (TypeError, ValueError, RuntimeError, IndexError):  # simdjson raises them all.
        return None
    return Packed(numbers, lambda: orjson.loads(text))


def _read(text: bytes) -> Tensor:
    import simdjson  # A megabyte, which a server of small requests never needs.

    array: Any = simdjson.Parser().parse(text)
    if text.find(b"[", 1) < 0:
        return _numbers(array, first=array[0])
    shape, first = [], array
    while type(first) is simdjson.Array:
        shape.append(len(first))
        first = first[0]
    level, lists = [array], 1
    for size in shape[1:]:
        level = list(chain.from_iterable(level))
        if set(map(type, level)) != {simdjson.Array} or set(map(len, level)) != {size}:
            raise ValueError("ragged")
        lists += len(level)
    # simdjson would flatten a list that hides among the numbers. Here its bracket is one too many.
    if len(shape) > MAX_RANK or lists != len(text) - len(text.replace(b"[", b"")):
        raise ValueError("too deep")
    return _numbers(array, first=first).reshape(shape)


def _numbers(array: Any, *, first: object) -> Tensor:
    if type(first) is int:
        try:
            return np.frombuffer(array.as_buffer(of_type="i"), np.int64)
        except (TypeError, ValueError):
            pass
    return np.frombuffer(array.as_buffer(of_type="d"), np.float64)


def has_minus_zero(text: bytes) -> bool:
    """Go and jq write `-0` for a float, and parsers read it as the integer 0.

    It may also be true for a `-0` in a string.
    """
    if _MINUS not in text:
        return False
    if len(text) >= _MANY_BYTES and not _may_have_one(text):
        return False
    return _MINUS_ZERO.search(text) is not None


def read_integer(literal: str) -> int:
    return MINUS_ZERO if literal == "-0" else int(literal)


def spell_as_floats(numbers: bytes) -> bytes:
    """For lists of numbers only. It makes invalid JSON of an exponent of `-0`."""
    for end in b",] \t\r\n":
        numbers = numbers.replace(b"-0%c" % end, b"-0.0%c" % end)
    return numbers


def _may_have_one(text: bytes) -> bool:
    for start in range(0, len(text) - 2, _SCAN_BYTES):
        codes = np.frombuffer(text, np.uint8, offset=start)[: _SCAN_BYTES + 2]
        then_ends = codes[2:] - _POINT > _NINE - _POINT  # No point or digit, as lower codes wrap.
        if np.count_nonzero((codes[:-2] == _MINUS) & (codes[1:-1] == _ZERO) & then_ends):
            return True
    return text.endswith(b"-0")
