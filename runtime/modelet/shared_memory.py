"""Buffers that the server fills, and that a worker process can read where they are.

Each is a file in memory, which has no name and so needs no room in /dev/shm. It is sealed: only the
server's own mapping can write to it, and nobody can change its size.
"""

import fcntl
import itertools
import mmap
import os
import sys
import threading
import weakref
from collections.abc import Hashable
from time import monotonic

import numpy as np

from modelet.budget import BUDGET
from modelet.tensors import Tensor

_MOST_BYTES = 64 * 2**20
# Each takes two descriptors here and one in a worker process, and all are searched for each tensor.
_MOST_BUFFERS = 64
_F_SEAL_FUTURE_WRITE = 0x10  # Python names it from 3.13 on.


class SharedBuffer:
    def __init__(self, number: int, size: int, audience: Hashable) -> None:
        """Raises OSError where files cannot be sealed: some sandboxes and builds of Python."""
        if sys.platform != "linux" or not (
            hasattr(os, "memfd_create") and hasattr(fcntl, "F_ADD_SEALS")
        ):
            raise OSError
        self.number, self.size, self.audience = number, size, audience
        self.file = os.memfd_create("modelet-shared", os.MFD_CLOEXEC | os.MFD_ALLOW_SEALING)
        weakref.finalize(self, os.close, self.file)
        os.ftruncate(self.file, size)
        self._mapping = mmap.mmap(self.file, size)
        seals = fcntl.F_SEAL_SHRINK | fcntl.F_SEAL_GROW | _F_SEAL_FUTURE_WRITE
        fcntl.fcntl(self.file, fcntl.F_ADD_SEALS, seals)
        self.address = self.take(size).ctypes.data

    @property
    def is_free(self) -> bool:
        """Every view of an array keeps that array alive."""
        return self._taken() is None

    def take(self, size: int) -> Tensor:
        content = np.frombuffer(self._mapping, np.uint8, size)
        self._taken, self.taken_at = weakref.ref(content), monotonic()
        return content


class SharedMemory:
    """Its buffers are kept for reuse, and together are at most a sixteenth of the budget."""

    def __init__(self) -> None:
        self.buffers: tuple[SharedBuffer, ...] = ()
        self._readers = weakref.WeakSet[object]()
        self._numbers = itertools.count(1)
        self._lock = threading.Lock()

    @property
    def bytes(self) -> int:
        return sum(each.size for each in self.buffers)

    def add_reader(self, model: object) -> None:
        """Without one there are no buffers, as no process would gain by them or drop idle ones."""
        self._readers.add(model)

    def remove_reader(self, model: object) -> None:
        with self._lock:
            self._readers.discard(model)
            if not self._readers:
                self.buffers = ()

    def take(self, size: int, audience: Hashable) -> Tensor | None:
        """That many bytes, until nothing refers to them. None if there is no room.

        A process that has seen a buffer sees all that is put there later. So each is reused only
        for the same `audience`, such as the requests to one route of one model.
        """
        whole = 1 << (size - 1).bit_length()
        with self._lock:
            for each in self.buffers:
                if each.is_free and each.size == whole and each.audience == audience:
                    return each.take(size)
            if not self._readers or len(self.buffers) >= _MOST_BUFFERS:
                return None
            if self.bytes + whole > min(_MOST_BYTES, BUDGET.limit // 16):
                return None
            try:
                buffer = SharedBuffer(next(self._numbers), whole, audience)
            except OSError:
                return None
            self.buffers += (buffer,)
            return buffer.take(size)

    def find(self, tensor: Tensor) -> tuple[SharedBuffer, int] | None:
        """The buffer that it lies in, and how far into it."""
        if tensor.flags.c_contiguous:
            address = tensor.ctypes.data
            for each in self.buffers:
                if 0 <= address - each.address < each.size:
                    return each, address - each.address
        return None

    def drop_idle(self, *, unused_since: float) -> None:
        with self._lock:
            self.buffers = tuple(
                each for each in self.buffers if not each.is_free or each.taken_at >= unused_since
            )


SHARED_MEMORY = SharedMemory()
