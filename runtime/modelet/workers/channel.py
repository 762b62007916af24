"""Carries one call at a time between the server and one thread of a worker process.

A message is a list of buffers. A small one goes over the socket. A large one goes through a file in
memory, which has no name: it needs no room in /dev/shm, and goes when both processes have.
"""

import os
import select
import socket
import struct
import threading
from collections.abc import Sequence
from enum import IntEnum
from functools import lru_cache

import numpy as np

from modelet.memory_files import memory_file
from modelet.tensors import ALIGNMENT

Buffer = bytes | memoryview

# The size of what follows, and the number of its parts. Their sizes come first.
_HEADER = struct.Struct("<QQ")
_MAX_INLINE = 2**15
# A file up to this size keeps its pages for the next message. A larger one shrinks as it is read.
_STEP = 2**22
_PADDINGS = [bytes(size) for size in range(ALIGNMENT)]


class Command(IntEnum):
    """What the server tells a worker's main thread, with the number of a channel or a buffer."""

    OPEN = 1
    INTERRUPT = 2
    PING = 3
    SHARE = 4
    FORGET = 5


COMMAND = struct.Struct("<BQ")


class Channel:
    """Raises EOFError or OSError once the other process has gone."""

    def __init__(self, connection: socket.socket, file: int, number: int = 0) -> None:
        # So that a send never waits for the other process, which may be stuck.
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 4 * _MAX_INLINE)
        self.number = number
        self.socket = connection
        self._file = file
        self._received = bytearray()
        self._in_use = threading.Lock()
        self._poller = select.poll()
        self._poller.register(connection, select.POLLIN)

    @classmethod
    def open(cls, control: socket.socket, number: int) -> "Channel":
        """The server's end of a new channel, whose other end goes to the worker."""
        ours, theirs = socket.socketpair()
        with theirs:
            channel = cls(ours, memory_file(), number)
            try:
                ends = [theirs.fileno(), channel._file]
                socket.send_fds(control, [COMMAND.pack(Command.OPEN, number)], ends)
            except OSError:
                channel.close()
                raise
        return channel

    def send(self, parts: Sequence[Buffer]) -> None:
        pieces = [_sizes_of(len(parts)).pack(*map(len, parts)), *parts]
        size, padded = 0, []
        for piece in pieces:
            padding = -len(piece) % ALIGNMENT
            size += len(piece) + padding
            padded += [piece, _PADDINGS[padding]]
        with self._in_use:
            if size > _MAX_INLINE:
                self._write(pieces, size)
                padded = []
            self.socket.sendall(b"".join([_HEADER.pack(size, len(parts)), *padded]))

    def read_header(self) -> int | None:
        """Reads the socket once. The size of the message, when `receive` can give all of it."""
        if not (data := self.socket.recv(2 * _MAX_INLINE)):
            raise EOFError
        self._received += data
        if len(self._received) < _HEADER.size:
            return None
        size: int = _HEADER.unpack_from(self._received)[0]
        is_whole = size > _MAX_INLINE or len(self._received) >= _HEADER.size + size
        return size if is_whole else None

    def receive(self) -> list[memoryview]:
        """After `read_header`. The parts are aligned, and nothing else writes to them."""
        received, self._received = self._received, bytearray()
        size, count = _HEADER.unpack_from(received)
        content = memoryview(received)[_HEADER.size :] if size <= _MAX_INLINE else self._read(size)
        parts, start = [], _aligned(8 * count)
        for length in _sizes_of(count).unpack_from(content):
            parts.append(content[start : start + length])
            start += length + -length % ALIGNMENT
        return parts

    def wait(self, seconds: float) -> bool:
        """Whether the other side has answered, or gone, within that time."""
        return bool(self._poller.poll(seconds * 1000))

    def has_ended(self) -> bool:
        """After `wait`: whether the other side has gone without an answer."""
        try:
            return not self.socket.recv(1, socket.MSG_PEEK)
        except OSError:
            return True

    def close(self) -> None:
        with self._in_use:
            if self._file >= 0:
                self.socket.close()
                os.close(self._file)
                self._file = -1

    def _write(self, pieces: Sequence[Buffer], size: int) -> None:
        if os.fstat(self._file).st_size < size:
            os.ftruncate(self._file, size)
        start = 0
        for piece in (memoryview(each) for each in pieces):
            written = 0
            while written < len(piece):
                written += os.pwrite(self._file, piece[written:], start + written)
            start += _aligned(len(piece))

    def _read(self, size: int) -> memoryview:
        """A copy, as the other process could change a mapping. From the end, to hold it once."""
        with self._in_use:
            if os.fstat(self._file).st_size < size:
                raise EOFError
            content = np.empty(size, np.uint8).data
            for start in reversed(range(0, size, _STEP)):
                piece = content[start : start + _STEP]
                if os.preadv(self._file, [piece], start) < len(piece):
                    raise EOFError
                if start:
                    os.ftruncate(self._file, start)
        return content


@lru_cache(maxsize=64)
def _sizes_of(parts: int) -> struct.Struct:
    return struct.Struct(f"<{parts}Q")


def _aligned(size: int) -> int:
    return size + -size % ALIGNMENT
