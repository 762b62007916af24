"""JSON with tensors in it, including the numbers that JSON has no spelling for."""

import base64
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import orjson

from modelet.budget import take
from modelet.errors import InvalidRequest, quoted
from modelet.limits import LIMITS
from modelet.offload import (
    PIECE_BYTES,
    PIECE_VALUES,
    collected,
    joined,
    leave_loop,
    slices,
    values_in,
)
from modelet.protocols.json.long import LongReader, too_deep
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
# Digits and minus become 0, a point stays, and all else becomes a space.
_AS_ZEROS = re.sub(rb"[^0.]", b" ", re.sub(rb"[-\d]", b"0", bytes(range(256))))
_BEYOND_64_BITS = b" " + b"0" * 20
_SMALL_BYTES = 2**14
# How many times its text a parsed body can take, and a string on its way into JSON.
_PARSED_GROWTH, _STRING_GROWTH = 32, 10


class LongText:
    """JSON that was written a piece at a time, and that `dump` puts in its place."""

    def __init__(self, pieces: list[bytes]) -> None:
        self.pieces = pieces


def parse_object(
    body: bytes | memoryview, *, ignore_trailing: bool = False, packing: bool = False
) -> dict[str, Any]:
    """A long list is a `LongList`. With `packing`, a key's value may also be `Packed`."""
    document = _parse_any(body, ignore_trailing, packing)
    if type(document) is not dict:
        raise InvalidRequest(f"The body must be a JSON object, but is {describe(document)}.")
    return document


def parse_value(body: bytes | memoryview) -> object:
    """A long list is a `LongList`."""
    keep_parsed(body)
    return _parse_any(body, ignore_trailing=False, packing=False)


def keep_parsed(body: bytes | memoryview) -> None:
    """Charges a request that holds on to its parsed body, or to a piece of it, while it waits."""
    take(min(len(body), PIECE_BYTES) * _PARSED_GROWTH)


def dump(document: object) -> bytes:
    """Tensors in `document` must have come through `jsonable` or `jsonable_rows`."""
    try:
        return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)
    except orjson.JSONEncodeError:
        return joined(dump_pieces(document))


def dump_pieces(document: object) -> list[bytes]:
    long: list[LongText] = []

    def set_aside(text: object) -> orjson.Fragment:
        if type(text) is not LongText:
            raise TypeError
        long.append(text)
        return orjson.Fragment(b"\0")  # Which JSON has nowhere else.

    first, *others = orjson.dumps(document, set_aside, orjson.OPT_SERIALIZE_NUMPY).split(b"\0")
    pieces = collected([first])
    for text, after in zip(long, others, strict=True):
        pieces += [*text.pieces, *collected([after])]
    return pieces


def joined_list(items: list[bytes], before: bytes = b"", after: bytes = b"") -> bytes:
    """A list of what is JSON already, and what stands around it."""
    if len(items) > PIECE_VALUES:
        leave_loop()
    pieces = [piece for item in items for piece in (b",", item)]
    return joined([before, b"[", *pieces[1:], b"]", after])


def long_list(rows: int, values: int, write: Callable[[slice], object]) -> object:
    """A list of `rows` that hold `values` together. `write` gives those in a slice, as a list."""
    if values <= PIECE_VALUES or not rows:
        return write(slice(0, rows))
    return concatenated(dump_pieces(write(part)) for part in slices(rows, values))


def concatenated(lists: Iterable[list[bytes]]) -> LongText:
    """One list with the items of all. Each comes from `dump_pieces`, and none is empty."""
    whole: list[bytes] = []
    for pieces in lists:
        kept = [piece for piece in pieces if piece]
        kept[0] = kept[0][1:]
        kept[-1] = kept[-1][:-1]
        whole += [b"," if whole else b"[", *kept]
    return LongText([*whole, b"]"] if whole else [b"[]"])


def jsonable(tensor: Tensor, dialect: Dialect) -> object:
    """Floats get the shortest digits that read back as the same value."""
    dtype = tensor.dtype
    if not is_plain(dtype):
        raise InvalidRequest(f"An output is {dtype}, which JSON cannot carry. Ask for binary.")
    if dtype.hasobject:
        return map_strings(tensor, text_or_b64)
    if not 0 < tensor.size <= PIECE_VALUES:
        if values_in(tensor) > PIECE_VALUES and len(tensor):
            return _in_pieces(tensor, partial(jsonable, dialect=dialect))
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
    is_short = 0 < tensor.size <= PIECE_VALUES
    if is_short and tensor.dtype != STRING and is_plain(tensor.dtype) and _all_finite(tensor):
        return _for_orjson(tensor)
    return [jsonable(tensor[row, ...], dialect) for row in range(len(tensor))]


def map_strings(strings: Tensor, convert: Callable[[bytes], object]) -> Any:
    """Nested lists of the converted elements."""
    if (values := values_in(strings)) > PIECE_VALUES:
        if strings.ndim and len(strings):
            return _in_pieces(strings, partial(map_strings, convert=convert))
        take(values * _STRING_GROWTH * (PIECE_BYTES // PIECE_VALUES))
    converted = list(map(convert, strings.flat))
    if strings.ndim == 1:
        return converted
    return np.array(converted, object).reshape(strings.shape).tolist()


def map_rows(strings: Tensor, convert: Callable[[bytes], object]) -> Iterable[object]:
    if values_in(strings) <= PIECE_VALUES:
        return list(map_strings(strings, convert))
    return [map_strings(strings[row, ...], convert) for row in range(len(strings))]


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


def _in_pieces(tensor: Tensor, write: Callable[[Tensor], object]) -> object:
    if len(tensor) == 1:
        return [write(tensor[0, ...])]
    return long_list(len(tensor), values_in(tensor), lambda rows: write(tensor[rows]))


def _parse_any(body: bytes | memoryview, ignore_trailing: bool, packing: bool) -> object:
    if len(body) <= PIECE_BYTES:
        return _parse_short(bytes(body), 0, ignore_trailing, packing)
    leave_loop()
    reader = LongReader(memoryview(body), partial(_parse_short, packing=packing))
    return reader.read(ignore_trailing=ignore_trailing)


def _parse_short(
    body: bytes, depth: int, ignore_trailing: bool = False, packing: bool = False
) -> object:
    if packing and is_worth_packing(body):
        rest, packs = cut_out_lists(body)
        # A parse of the whole body has the right positions in its errors.
        with suppress(InvalidRequest):
            if packs and put_back_lists(document := _parse(rest, depth, ignore_trailing), packs):
                return document
    return _parse(body, depth, ignore_trailing)


def _parse(body: bytes, depth: int, ignore_trailing: bool) -> object:
    require_shallow(body, depth)
    # orjson would read -0 as 0, and round a very long whole number to a float.
    # From the right, the search looks first for the space, which is rarer than a digit.
    if has_minus_zero(body) or (b" " + body.translate(_AS_ZEROS)).rfind(_BEYOND_64_BITS) >= 0:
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


def require_shallow(body: bytes, depth: int = 0) -> None:
    """Refuses JSON that is nested too deeply, before anything recurses into it."""
    limit = LIMITS.json_depth - depth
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
        raise too_deep()


def _depth(marks: bytes) -> int:
    codes = np.frombuffer(marks, np.uint8)
    steps = (codes == ord("[")).astype(np.int8) - (codes == ord("]"))
    return int(np.cumsum(np.where(np.cumsum(codes == ord('"')) % 2, 0, steps)).max())
