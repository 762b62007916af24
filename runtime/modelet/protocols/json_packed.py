"""Parses JSON that is mostly numbers, without making a Python object of each.

This only ever gives what the ordinary parser would, or gives up. Refusals are left to that one.
"""

import math
from itertools import chain
from typing import Any

import simdjson

from modelet.serving.values import MAX_RANK, Packed

_MIN_PACKED = 64
_MAX_KEYS = 32  # Looking one up takes time in proportion to their number.
_MAX_DEPTH = 8
# Taking the document apart here is slow, and pays only if tensors make up nearly all of it.
_FREE_STEPS = 32
_BYTES_A_STEP = 256


class _GiveUp(Exception):
    pass


def parse_packed(body: bytes) -> Any:
    """The document, in which a key's long, rectangular lists of numbers are `Packed`. Or None."""
    try:
        root = simdjson.Parser().parse(body)
    except (ValueError, RuntimeError):
        return None
    walk = _Walk(steps=_FREE_STEPS + len(body) // _BYTES_A_STEP)
    try:
        document = walk.convert(root, depth=0)
    except _GiveUp:
        return None
    # simdjson would flatten a list that hides among the numbers. Here its bracket is one too many.
    brackets = len(body) - len(body.replace(b"[", b""))
    return document if brackets == walk.lists else None


class _Walk:
    def __init__(self, steps: int) -> None:
        self.lists = 0
        self._steps = steps

    def convert(self, value: Any, depth: int) -> object:
        kind = type(value)
        if kind is not simdjson.Object and kind is not simdjson.Array:
            return value
        self._steps -= len(value)
        if self._steps < 0 or depth > _MAX_DEPTH:
            raise _GiveUp
        if kind is simdjson.Array:
            self.lists += 1
            return [self.convert(each, depth + 1) for each in value]
        keys = list(value)
        # A lookup finds the first of two equal keys, and reads a key only as far as a NUL.
        if len(keys) > _MAX_KEYS or len(set(keys)) < len(keys) or "\0" in "".join(keys):
            raise _GiveUp
        members = ((key, value[key]) for key in keys)
        return {key: self._pack(each) or self.convert(each, depth + 1) for key, each in members}

    def _pack(self, array: Any) -> Packed | None:
        shape: list[int] = []
        first = array
        while type(first) is simdjson.Array and len(first) and len(shape) < MAX_RANK:
            shape.append(len(first))
            first = first[0]
        if type(first) not in (int, float) or math.prod(shape) < _MIN_PACKED:
            return None
        level = [array]
        self.lists += 1
        for size in shape[1:]:
            level = list(chain.from_iterable(level))
            if set(map(type, level)) != {simdjson.Array} or set(map(len, level)) != {size}:
                raise _GiveUp
            self.lists += len(level)
        return Packed(tuple(shape), array.as_buffer, array.as_list)
