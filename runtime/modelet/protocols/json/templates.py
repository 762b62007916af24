"""Short JSON that differs from an earlier text only in its numbers.

A client sends the same request again and again with other values, and gets the same reply. All but
those values has been checked, or spelled out, for the first. Whatever does not fit a template takes
the ordinary way, so there are no errors here.
"""

import re
import struct
from collections.abc import Sequence

import numpy as np
import orjson

from modelet.offload import PIECE_VALUES
from modelet.protocols.json.codec import dump
from modelet.protocols.json.packed import has_minus_zero
from modelet.tensors import Tensor
from modelet.values import STRUCT_CODES, is_plain

NUMBERS = rb"\[\s*[-\d][^\]]*\]?"
"""What may be a flat list of them. It cannot fail once it has begun, so a search stays linear."""
HOLE = orjson.Fragment(b"\0")
"""In a reply's document. JSON has that byte nowhere else."""

# A longer body has enough numbers for simdjson to pay, and for the rest not to matter.
_MAX_BODY_BYTES = 2**14
_MAX_KEY_BYTES = 2**12
_T, _F, _N = b"tfn"


def cut_out(
    pattern: re.Pattern[bytes], body: bytes | memoryview
) -> tuple[tuple[bytes, ...], list[bytes]]:
    """All else, and the values. `pattern` has a group for what leads to a value, and one for that.

    Both are empty if there is no value.
    """
    if len(body) > _MAX_BODY_BYTES or len(parts := pattern.split(bytes(body))) == 1:
        return (), []
    values = parts[2::3]
    del parts[2::3]
    return tuple(parts), values


def can_key(rest: tuple[bytes, ...]) -> bool:
    """Whether to remember a body by it. With an escape, a key may be other than it looks."""
    return 0 < len(text := b"".join(rest)) <= _MAX_KEY_BYTES and b"\\" not in text


class ListReader:
    """Reads a flat list of numbers as a tensor of one type and shape."""

    def __init__(self, like: Tensor) -> None:
        self._dtype, self._shape = like.dtype, like.shape
        self._pack = struct.Struct(f"<{like.size}{STRUCT_CODES[like.dtype]}").pack

    @classmethod
    def of(cls, text: bytes, tensor: Tensor) -> "ListReader | None":
        """If `text` is such a list, from which the ordinary way made `tensor`."""
        if tensor.dtype not in STRUCT_CODES or not tensor.size:
            return None
        return reader if (reader := cls(tensor)).read(text) is not None else None

    def read(self, text: bytes) -> Tensor | None:
        try:
            values = orjson.loads(text)
            content = self._pack(*values)  # Which checks their number, types and range.
        except (orjson.JSONDecodeError, struct.error, OverflowError):
            return None
        # struct takes true and false for numbers, and orjson reads -0 as 0.
        if _T in text or _F in text or (not all(values) and has_minus_zero(text)):
            return None
        return np.ndarray(self._shape, self._dtype, content)


class ReplyTemplate:
    """For results of the same types and shapes as one reply's."""

    def __init__(self, document: object, results: Sequence[Tensor], order: Sequence[int]) -> None:
        """`document` has a HOLE for each result in `order`, and may have one for an id before."""
        self._text = dump(document).replace(b"%", b"%%").replace(b"\0", b"%b")
        self._holes = [(at, results[at].dtype, results[at].shape) for at in order]

    @staticmethod
    def takes(results: Sequence[Tensor]) -> bool:
        return sum(each.size for each in results) <= PIECE_VALUES and all(
            each.size and is_plain(each.dtype) and not each.dtype.hasobject for each in results
        )

    def fill(self, results: Sequence[Tensor], request_id: bytes) -> bytes | None:
        texts: tuple[bytes, ...] = (request_id,) if request_id else ()
        for at, dtype, shape in self._holes:
            tensor = results[at]
            if tensor.shape != shape or tensor.dtype != dtype:
                return None
            text = orjson.dumps(tensor.ravel(), None, orjson.OPT_SERIALIZE_NUMPY)
            if _N in text:  # orjson writes each non-finite value as null.
                return None
            texts += (text,)
        return self._text % texts
