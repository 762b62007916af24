"""Refuses JSON that is nested too deeply, before anything recurses into it."""

import numpy as np

from modelet.errors import InvalidRequest
from modelet.limits import LIMITS

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_SMALL_BYTES, _WINDOW_BYTES = 2**14, 2**20


def require_shallow(body: bytes) -> None:
    limit = LIMITS.json_depth
    # Removing is the quickest way to count, and a small body seldom has that many.
    if (
        len(body) < _SMALL_BYTES
        and len(body) - len(body.replace(b"[", b"").replace(b"{", b"")) <= limit
    ):
        return
    if b"\\" in body:
        body = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = body.translate(_BRACES_AS_BRACKETS, _NOT_STRUCTURE)
    if len(marks) <= limit:
        return
    # Most are rows and keys. Leaving out the innermost lists takes at most one level.
    is_plainly_shallow = marks.replace(b'""', b"").replace(b"[]", b"").count(b"[") < limit
    if not is_plainly_shallow and _depth(marks) > limit:
        raise InvalidRequest(
            f"Cannot parse the body as JSON: it is nested too deeply, over {limit} levels "
            "(spec.limits.maxJsonDepth)."
        )


def _depth(marks: bytes) -> int:
    deepest = depth = quotes = 0
    for start in range(0, len(marks), _WINDOW_BYTES):
        window = np.frombuffer(marks[start : start + _WINDOW_BYTES], np.uint8)
        quotes_so_far = quotes + np.cumsum(window == ord('"'))
        steps = (window == ord("[")).astype(np.int8) - (window == ord("]"))
        depths = depth + np.cumsum(np.where(quotes_so_far % 2, 0, steps))
        deepest = max(deepest, int(depths.max()))
        depth, quotes = int(depths[-1]), int(quotes_so_far[-1])
    return deepest
