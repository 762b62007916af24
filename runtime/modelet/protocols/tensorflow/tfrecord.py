"""TensorFlow's TFRecord files, read without TensorFlow."""

import struct
from collections.abc import Iterator
from pathlib import Path

import google_crc32c

# A record is its length, the length's checksum, its bytes, and their checksum.
_LENGTH = struct.Struct("<Q")
_CHECKSUM = struct.Struct("<I")


class DamagedRecord(Exception):
    pass


def read_records(path: Path) -> Iterator[bytes]:
    size = path.stat().st_size
    with path.open("rb") as file:

        def checked(length: int) -> bytes:
            if file.tell() + length + _CHECKSUM.size > size:
                raise DamagedRecord("it is cut short")
            data = file.read(length)
            if file.read(_CHECKSUM.size) != _CHECKSUM.pack(_masked_crc32c(data)):
                raise DamagedRecord("its checksum is wrong")
            return data

        while file.tell() < size:
            (length,) = _LENGTH.unpack(checked(_LENGTH.size))
            yield checked(length)


def _masked_crc32c(data: bytes) -> int:
    crc: int = google_crc32c.value(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
