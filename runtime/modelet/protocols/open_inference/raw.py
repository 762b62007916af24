"""Tensors as bytes: row-major, little-endian, and with a 4-byte length before each string."""

import math
import struct
from collections.abc import Iterator, Sequence
from itertools import accumulate
from operator import mul

import numpy as np

from modelet.budget import take
from modelet.errors import InvalidRequest
from modelet.offload import PIECE_BYTES, as_bytes, collected, cut, leave_loop, slices, values_in
from modelet.serving.signature import Input
from modelet.serving.triton.datatypes import datatype
from modelet.tensors import ALIGNMENT, STRING, Tensor, format_shape
from modelet.values import strings

_LENGTH = struct.Struct("<I")


def from_raw(content: bytes | memoryview, entry: Input, shape: Sequence[int]) -> Tensor:
    """Numbers stay where they are in `content`, if they are aligned."""
    dtype, count = entry.spec.dtype, math.prod(shape)
    if dtype == STRING:
        if len(content) > PIECE_BYTES:
            leave_loop()
        found = sum(1 for _ in _split_strings(content, entry))
        values = (as_bytes(content[start:end]) for start, end in _split_strings(content, entry))
        return from_flat(strings(values, found, entry.title), entry, shape)
    if len(content) != count * dtype.itemsize:
        raise InvalidRequest(
            f"{entry.title} is {datatype(dtype)} of shape {format_shape(shape)}, which takes "
            f"{count * dtype.itemsize} bytes, but {len(content)} came."
        )
    tensor = np.frombuffer(content, dtype)
    if type(content) is memoryview and tensor.ctypes.data % ALIGNMENT:
        take(tensor.nbytes)
        tensor = tensor.copy()
    if dtype.kind == "b" and tensor.view(np.uint8).max(initial=0) > 1:
        raise InvalidRequest(f"{entry.title} is BOOL, so each of its bytes must be 0 or 1.")
    return tensor.reshape(shape)


def from_flat(values: Tensor, entry: Input, shape: Sequence[int]) -> Tensor:
    if values.size != math.prod(shape):
        raise InvalidRequest(
            f"{entry.title} has shape {format_shape(shape)}, which takes {math.prod(shape)} "
            f"values, but {values.size} came."
        )
    if values.ndim > 1 and values.size and _nesting_contradicts(values.shape, shape):
        raise InvalidRequest(
            f"{entry.title} has shape {format_shape(shape)}, but its data is nested as "
            f"{format_shape(values.shape)}. Make them agree, or send the data flat."
        )
    return values.reshape(shape)


def _nesting_contradicts(nested: Sequence[int], shape: Sequence[int]) -> bool:
    """Joining or dividing dimensions is harmless. A transposed tensor would be scrambled."""
    one, other = (set(accumulate(each, mul, initial=1)) for each in (nested, shape))
    return not (one <= other or other <= one)


def from_whole_body(body: memoryview, entry: Input) -> Tensor:
    """A body that comes with no shape: it is one string, or fills the one variable dimension."""
    spec = entry.spec
    declared = list((None,) if spec.shape is None else spec.shape)
    if spec.dtype == STRING:
        return strings([as_bytes(body)], 1, entry.title).reshape([1] * len(declared))
    if declared.count(None) > 1 and spec.has_rows:
        declared[0] = 1
    if declared.count(None) > 1:
        raise InvalidRequest(
            f"{entry.title} is {spec}, so a raw body does not tell its shape. Send a JSON header."
        )
    step = spec.dtype.itemsize * math.prod(size for size in declared if size is not None)
    free = max(1, len(body) // step) if step else 0
    return from_raw(body, entry, [free if size is None else size for size in declared])


def to_raw(tensor: Tensor) -> list[bytes]:
    if tensor.nbytes <= PIECE_BYTES and not tensor.dtype.hasobject:
        return [tensor.tobytes()]
    flat = tensor.ravel()
    if tensor.dtype == STRING:
        return collected(
            b"".join(half for each in flat[part] for half in (_LENGTH.pack(len(each)), each))
            for part in slices(len(flat), values_in(flat))
        )
    return collected(cut(flat.view(np.uint8).data))


def _split_strings(content: bytes | memoryview, entry: Input) -> Iterator[tuple[int, int]]:
    """Where each begins and ends."""
    position = count = 0
    while position < len(content):
        start = position + _LENGTH.size
        position = start + int.from_bytes(content[position:start], "little")
        if position > len(content):
            raise InvalidRequest(
                f"{entry.title} ends in the middle of its string {count}. In BYTES data, "
                "each string follows its length, as 4 bytes in little-endian order."
            )
        yield start, position
        count += 1
