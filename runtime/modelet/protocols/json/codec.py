"""JSON with tensors in it, including the numbers that JSON has no spelling for."""

import base64
import json
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import orjson

from modelet.errors import InvalidRequest, quoted
from modelet.limits import LIMITS
from modelet.protocols.json.packed import (
    cut_out_lists,
    has_minus_zero,
    is_worth_packing,
    put_back_lists,
    read_integer,
)
from modelet.spec.base import finite_float
from modelet.tensors import STRING, Tensor
from modelet.values import Dialect, describe, is_plain

_N = ord("n")
_NOT_TEXT = "it is not UTF-8 text. Save it as UTF-8"

_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_BRACES_AS_BRACKETS = bytes.maketrans(b"{}", b"[]")
_SMALL_BYTES, _WINDOW_BYTES = 2**14, 2**20


def parse_object(
    body: bytes, *, ignore_trailing: bool = False, packing: bool = False
) -> dict[str, Any]:
    """With `packing`, a key's value may be `Packed` in place of a list."""
    document = None
    if packing and is_worth_packing(body):
        document = _parse_packed(body, ignore_trailing)
    if document is None:
        document = _parse(body, ignore_trailing)
    if type(document) is not dict:
        raise InvalidRequest(f"The body must be a JSON object, but is {describe(document)}.")
    return document


def parse_value(body: bytes) -> object:
    return _parse(body, ignore_trailing=False)


def dump(document: object) -> bytes:
    """Tensors in `document` must have come through `jsonable` or `jsonable_rows`."""
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def jsonable(tensor: Tensor, dialect: Dialect) -> object:
    """Floats get the shortest digits that read back as the same value."""
    dtype = tensor.dtype
    if not is_plain(dtype):
        raise InvalidRequest(f"An output is {dtype}, which JSON cannot carry. Ask for binary.")
    if dtype.hasobject:
        return map_strings(tensor, text_or_b64)
    if not tensor.size:
        return tensor.tolist()
    if not tensor.ndim:
        text = dump(_for_orjson(tensor)[()])
    else:
        text = dump(tensor if tensor.flags.c_contiguous else _for_orjson(tensor))
    # orjson writes each non-finite value as null, and numbers have no other "n".
    if _N in text:
        *pieces, last = text.split(b"null")
        quote = '"' if dialect.non_finite_as_words else ""
        values = tensor[~np.isfinite(tensor)].tolist()
        words = (f"{quote}{json.dumps(value)}{quote}".encode() for value in values)
        text = b"".join(map(bytes.__add__, pieces, words)) + last
    elif len(text) < 1024:
        text = bytes(memoryview(text))  # What orjson returns keeps 4 KiB, however short it is.
    return orjson.Fragment(text)


def jsonable_rows(tensor: Tensor, dialect: Dialect) -> Iterable[object]:
    if tensor.dtype != STRING and is_plain(tensor.dtype) and tensor.size and _all_finite(tensor):
        return _for_orjson(tensor)
    return [jsonable(tensor[row, ...], dialect) for row in range(len(tensor))]


def map_strings(strings: Tensor, convert: Callable[[bytes], object]) -> Any:
    """Nested lists of the converted elements."""
    return np.array(list(map(convert, strings.flat)), object).reshape(strings.shape).tolist()


def b64(value: bytes) -> object:
    return {"b64": base64.b64encode(value).decode()}


def text_or_b64(value: bytes) -> object:
    try:
        return value.decode()
    except UnicodeError:
        return b64(value)


def _for_orjson(tensor: Tensor) -> Tensor:
    """numpy has two types for a 64-bit integer, and orjson knows the scalars of only one."""
    return np.asarray(tensor, order="C").view(tensor.dtype.str)


def _all_finite(tensor: Tensor) -> bool:
    return tensor.dtype.kind != "f" or bool(np.isfinite(tensor).all())


def _parse_packed(body: bytes, ignore_trailing: bool) -> object:
    """None leaves it to a parse of the whole body, whose errors have the right positions."""
    rest, packs = cut_out_lists(body)
    if not packs:
        return None
    try:
        document = _parse(rest, ignore_trailing)
    except InvalidRequest:
        return None
    return document if put_back_lists(document, packs) else None


def _parse(body: bytes, ignore_trailing: bool) -> object:
    require_shallow(body)
    if has_minus_zero(body):
        return _parse_slowly(body, ignore_trailing, read_integer)
    try:
        document = orjson.loads(body)
        if not _may_repeat_a_key(body, document):
            return document
    except orjson.JSONDecodeError:
        pass
    # orjson is several times faster, but knows no NaN, byte-order mark or trailing bytes, and
    # drops repeated keys.
    return _parse_slowly(body, ignore_trailing, int)


def _may_repeat_a_key(body: bytes, document: object) -> bool:
    """Each key has a colon, so a body with no other colons lost none. Tensors are not walked."""
    colons = len(body) - len(body.replace(b":", b""))  # Which is faster than `count`.
    pending = document.copy() if type(document) is list else [document]
    for holder in pending:
        if type(holder) is dict:
            colons -= len(holder)
            if not colons:
                return False
            for value in holder.values():
                if type(value) is dict:
                    pending.append(value)
                elif type(value) is list and value and type(value[0]) is dict:
                    pending += value
    return colons > 0


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    """TensorFlow Serving takes the first of two, and most parsers the last."""
    unique = dict(pairs)
    if len(unique) < len(pairs):
        ((key, _),) = Counter(key for key, _ in pairs).most_common(1)
        raise ValueError(f"an object has the key {quoted(key)} twice")
    return unique


def _parse_slowly(body: bytes, ignore_trailing: bool, parse_int: Callable[[str], int]) -> object:
    decoder = json.JSONDecoder(
        parse_float=finite_float, parse_int=parse_int, object_pairs_hook=_unique_keys
    )
    try:
        text = body.decode("utf-8-sig", "surrogateescape" if ignore_trailing else "strict")
        text = text.lstrip(" \t\r\n")
        if not ignore_trailing:
            return decoder.decode(text)
        document, end = decoder.raw_decode(text)
        text[:end].encode()  # Only what follows the object may be other than UTF-8.
        return document
    except UnicodeError as error:
        raise InvalidRequest(f"Cannot parse the body as JSON: {_NOT_TEXT}.") from error
    except ValueError as error:
        cause = _NOT_TEXT if b"\0" in body[:4] else str(error) if body else "it is empty"
        raise InvalidRequest(f"Cannot parse the body as JSON: {cause}.") from error


def require_shallow(body: bytes) -> None:
    """Refuses JSON that is nested too deeply, before anything recurses into it."""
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
