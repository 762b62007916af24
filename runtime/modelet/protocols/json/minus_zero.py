"""Finds JSON's `-0`, which Go and jq write for a float, and which parsers read as the integer 0."""

import re

import numpy as np

from modelet.values import MINUS_ZERO

_MINUS_ZERO = re.compile(rb"-0(?![\w.])(?<!\w-0)")
_MINUS, _ZERO, _POINT, _NINE = b"-0.9"
# From this size on, numpy is faster than the pattern. A window stays in the cache.
_MANY_BYTES, _WINDOW_BYTES = 2**13, 2**16


def has_minus_zero(text: bytes) -> bool:
    """It may also be true for a `-0` in a string."""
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
    for start in range(0, len(text) - 2, _WINDOW_BYTES):
        codes = np.frombuffer(text, np.uint8, offset=start)[: _WINDOW_BYTES + 2]
        then_ends = codes[2:] - _POINT > _NINE - _POINT  # No point or digit, as lower codes wrap.
        if np.count_nonzero((codes[:-2] == _MINUS) & (codes[1:-1] == _ZERO) & then_ends):
            return True
    return text.endswith(b"-0")
