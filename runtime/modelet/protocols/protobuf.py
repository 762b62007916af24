"""Protobuf's wire format, for messages that are too long to parse or to write in one call.

Messages that follow each other are merged, so a long one can be read and written in pieces.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from modelet.budget import PREPAID_MESSAGE_BYTES, take
from modelet.errors import TooLarge
from modelet.offload import PIECE_BYTES, PIECE_VALUES
from modelet.tensors import Tensor

_VARINT, _LENGTH, _GROUP_START, _GROUP_END = 0, 2, 3, 4
_FIXED_BYTES = {1: 8, 5: 4, _GROUP_START: 0, _GROUP_END: 0}
_ENTRY = _KEY, _VALUE = (1, _LENGTH), (2, _LENGTH)
_CONTINUED = bytes(range(128, 256))
_MAX_DEPTH = 100  # The parser's own.
# What the parser takes for a field in a list or a map, and for each value that a byte can hold.
# A list doubles as it grows, and its earlier copies stay.
_FIELD_BYTES, _MAP_BYTES, _VARINT_BYTES = 64, 192, 24
# A message this short is not worth measuring. Two bytes can make an entry in a map.
_SHORT_BYTES, _MOST_GROWTH = 512, 192
# Of inputs, outputs, tasks and the like, which the event loop looks through.
_MAX_ENTRIES = 2**16


def parse(message_type: Any, body: bytes | memoryview) -> Any:
    """Charges the request for the parsed message. Raises DecodeError."""
    if len(body) <= _SHORT_BYTES:
        if len(body) > PREPAID_MESSAGE_BYTES:
            take(len(body) * _MOST_GROWTH)
        return message_type.FromString(body)
    message = message_type()
    _merge(message, memoryview(body), 0)
    if len(body) > PIECE_BYTES:
        for field, value in message.ListFields():
            if field.is_repeated and len(value) > _MAX_ENTRIES:
                raise TooLarge(
                    f"{field.name} has {len(value)} entries. Send at most {_MAX_ENTRIES}."
                )
    return message


def record(message: Any, name: str, pieces: list[bytes]) -> list[bytes]:
    """The field of `message` with this name, which holds the `pieces`."""
    number = message.DESCRIPTOR.fields_by_name[name].number
    return [_head(number, sum(map(len, pieces))), *pieces]


def numbers(values: Any, dtype: Any) -> Tensor:
    """From a repeated field."""
    take(2 * len(values) * np.dtype(dtype).itemsize)
    if len(values) <= 2**22:  # Which takes some milliseconds, and slices take far longer.
        return np.array(values, dtype)
    tensor = np.empty(len(values), dtype)
    for start in range(0, len(values), PIECE_VALUES):
        tensor[start : start + PIECE_VALUES] = values[start : start + PIECE_VALUES]
    return tensor


def _merge(message: Any, data: memoryview, depth: int) -> None:
    descriptor, merged, size, groups = message.DESCRIPTOR, 0, 0, 0
    for number, kind, first, start, end in _records(data, depth):
        groups += (kind == _GROUP_START) - (kind == _GROUP_END)
        field = descriptor.fields_by_number.get(number)
        if end - start > PIECE_BYTES and field and not groups and not _is_copied(field):
            take(size)
            message.MergeFromString(data[merged:first])
            _merge_long(message, field, data[start:end], depth + 1)
            merged, size = end, 0
            continue
        size += _parsed_size(field, kind, data[start:end], depth + 1)
        if size > PIECE_BYTES:
            take(size)
            size = 0
        if end - merged > PIECE_BYTES and not groups:
            message.MergeFromString(data[merged:end])
            merged = end
    take(size)
    message.MergeFromString(data[merged:])


def _merge_long(message: Any, field: Any, content: memoryview, depth: int) -> None:
    holder = getattr(message, field.name)
    if not field.message_type:  # Packed whole numbers, each of which ends in a byte below 128.
        while content:
            _, end = _varint(content, min(len(content), PIECE_BYTES) - 1)
            take(_parsed_size(field, _LENGTH, content[:end], depth))
            message.MergeFromString(_head(field.number, end) + content[:end])
            content = content[end:]
    elif not field.message_type.GetOptions().map_entry:
        _merge(holder.add() if field.is_repeated else holder, content, depth)
    elif not field.message_type.fields_by_number[2].message_type or any(
        found[:2] not in _ENTRY for found in _records(content, depth)
    ):  # The parser sets an entry aside if it has anything else.
        take(len(content) + _parsed_size(field, _LENGTH, content, depth))
        message.MergeFromString(_head(field.number, len(content)) + content)
    else:  # Every map of messages in a request has strings for keys.
        key = b""
        for number, kind, _, start, end in _records(content, depth):
            if (number, kind) == _KEY:
                take(3 * (end - start))
                key = bytes(content[start:end])
        entry = _head(1, len(key)) + key
        message.MergeFromString(_head(field.number, len(entry)) + entry)
        for number, kind, _, start, end in _records(content, depth):
            if (number, kind) == _VALUE:
                _merge(holder[key.decode()], content[start:end], depth + 1)


def _parsed_size(field: Any, kind: int, content: memoryview, depth: int) -> int:
    if kind != _LENGTH or not field:
        return _FIELD_BYTES + 2 * len(content)
    if _is_copied(field):
        is_one = field.type in (field.TYPE_BYTES, field.TYPE_STRING)
        return _FIELD_BYTES + len(content) * (1 if is_one else 3)
    if not field.message_type:
        ends = bytes(content).translate(None, _CONTINUED)
        return _FIELD_BYTES + len(ends) * _VARINT_BYTES
    fields = field.message_type.fields_by_number
    size = _empty_size(field.message_type)
    for number, inner, _, start, end in _records(content, depth):
        size += _parsed_size(fields.get(number), inner, content[start:end], depth + 1)
    return size


@cache
def _is_copied(field: Any) -> bool:
    """Whether its bytes are kept as they come, which is quick at any length."""
    if field.type in (field.TYPE_BYTES, field.TYPE_STRING, field.TYPE_FLOAT, field.TYPE_DOUBLE):
        return True
    return not (field.message_type or field.is_repeated)


@cache
def _empty_size(descriptor: Any) -> int:
    if descriptor.GetOptions().map_entry:  # It has a value, even if none is sent.
        value = descriptor.fields_by_number[2].message_type
        return _MAP_BYTES + (_empty_size(value) if value else 0)
    return _FIELD_BYTES + 16 * len(descriptor.fields)


def _records(data: memoryview, depth: int) -> Iterator[tuple[int, int, int, int, int]]:
    """Each field's number and wire type, where it begins, and where its content begins and ends."""
    end = 0
    while end < len(data):
        first = end
        tag, start = _varint(data, first)
        if (kind := tag & 7) == _LENGTH:
            length, start = _varint(data, start)
            end = start + length
        elif kind == _VARINT:
            _, end = _varint(data, start)
        else:
            end = start + _FIXED_BYTES.get(kind, len(data))
        if end > len(data) or depth > _MAX_DEPTH:
            raise DecodeError
        yield tag >> 3, kind, first, start, end


def _varint(data: memoryview, position: int) -> tuple[int, int]:
    """Its value, and where it ends."""
    value = shift = 0
    while position < len(data) and shift < 70:
        byte = data[position]
        value |= (byte & 0x7F) << shift
        position += 1
        if byte < 0x80:
            return value, position
        shift += 7
    raise DecodeError


def _head(number: int, length: int) -> bytes:
    head = bytearray()
    for value in (number << 3 | _LENGTH, length):
        while value > 0x7F:
            head.append(value & 0x7F | 0x80)
            value >>= 7
        head.append(value)
    return bytes(head)
