"""Lends a call's large tensors to a worker process, which reads them in the server's memory.

A buffer's file goes to the process once, with a command. A call then names only its number.
"""

import mmap
import os
import socket
import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from modelet.shared_memory import SHARED_MEMORY, SharedBuffer
from modelet.tensors import Tensor
from modelet.workers.channel import COMMAND, Command

# A smaller tensor is as quick to send.
LENT_BYTES = 2**16


class Loan(NamedTuple):
    position: int
    """Among the run's inputs."""
    buffer: int
    offset: int
    dtype: np.dtype[Any]
    shape: tuple[int, ...]


class Lender:
    """The server's side, for one process."""

    def __init__(self, control: socket.socket) -> None:
        self._control = control
        self._audience = object()
        self._shared: set[int] = set()

    def lend(self, tensors: Sequence[Tensor], *, copied_bytes: int) -> dict[Loan, Tensor]:
        """Those that can be lent, of which up to `copied_bytes` are first copied to shared memory.

        Keep the result until the run has ended, or their buffers may be reused.
        """
        lent = {}
        for at, tensor in enumerate(tensors):
            if tensor.nbytes < LENT_BYTES or tensor.dtype.kind not in "biuf":
                continue
            place = SHARED_MEMORY.find(tensor)
            if not place and tensor.nbytes <= copied_bytes:
                copied_bytes -= tensor.nbytes
                place = SHARED_MEMORY.find(tensor := self._copied(tensor))
            if place and self._share(place[0]):
                lent[Loan(at, place[0].number, place[1], tensor.dtype, tensor.shape)] = tensor
        return lent

    def recall(self) -> None:
        """Has the process let go of the buffers that the server has dropped."""
        dropped = self._shared.copy().difference(each.number for each in SHARED_MEMORY.buffers)
        with suppress(OSError):
            for number in dropped:
                self._control.send(COMMAND.pack(Command.FORGET, number))
                self._shared.remove(number)

    def _copied(self, tensor: Tensor) -> Tensor:
        if (room := SHARED_MEMORY.take(tensor.nbytes, self._audience)) is None:
            return tensor
        copy: Tensor = np.ndarray(tensor.shape, tensor.dtype, room)
        copy[...] = tensor
        return copy

    def _share(self, buffer: SharedBuffer) -> bool:
        if buffer.number not in self._shared:
            command = COMMAND.pack(Command.SHARE, buffer.number)
            try:
                socket.send_fds(self._control, [command], [buffer.file])
            except OSError:
                return False
            self._shared.add(buffer.number)
        return True


# The worker's side.

_mappings: dict[int, mmap.mmap] = {}
_has_mapped = threading.Condition()


def borrow(number: int, file: int) -> None:
    with _has_mapped:
        _mappings[number] = mmap.mmap(file, 0, access=mmap.ACCESS_READ)
        _has_mapped.notify_all()
    os.close(file)


def forget(number: int) -> None:
    del _mappings[number]


def with_borrowed(tensors: Sequence[Tensor], loans: Sequence[Loan]) -> list[Tensor]:
    """`tensors` are the other inputs."""
    inputs = [*tensors]
    for position, number, offset, dtype, shape in loans:
        if number not in _mappings:
            _await_mapping(number)
        inputs.insert(position, np.ndarray(shape, dtype, _mappings[number], offset))
    return inputs


def _await_mapping(number: int) -> None:
    """A call can overtake the command."""
    with _has_mapped:
        _has_mapped.wait_for(lambda: number in _mappings)
