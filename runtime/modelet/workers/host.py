"""A worker process.

It holds objects that the server has it build, and calls their methods. Each channel has a thread.
"""

import faulthandler
import gc
import json
import logging
import os
import resource
import signal
import site
import socket
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from modelet.errors import CallFailed, GivenUp, ModeletError, RequestError
from modelet.heap import keep_buffers_for_reuse, trim_heap
from modelet.logs import start_log, start_plain_log
from modelet.model import (
    Apart,
    Backend,
    Cut,
    CutInfo,
    DeviceLost,
    Hardware,
    Interrupt,
    LoadedModel,
    ModelInfo,
    Split,
)
from modelet.python_api import this_thread
from modelet.tensors import Tensor
from modelet.workers import loans
from modelet.workers.asks import Ask, Items
from modelet.workers.channel import COMMAND, Buffer, Channel, Command
from modelet.workers.codec import decode_call, encode_reply
from modelet.workers.environment import PACKAGES_VARIABLE
from modelet.workers.exits import DEVICE_LOST_STATUS
from modelet.workers.pieces import run_apart, run_in_pieces

logger = logging.getLogger("modelet.workers")

_objects: dict[int, Any] = {}
_thread = threading.local()


class HostedModel:
    """A backend, and then the model that it loads."""

    def __init__(self, path: Path, backend: str, *arguments: object) -> None:
        self._backend: Backend = resolve_name(backend)(path, *arguments)
        self._loaded: LoadedModel | None = None

    def describe(self) -> ModelInfo:
        return self._backend.describe()

    def check(self, cut: Cut) -> frozenset[str]:
        return self._backend.check(cut)

    def load(self, cuts: Sequence[Cut], hardware: Hardware) -> tuple[dict[Cut, CutInfo], bool]:
        self._loaded = loaded = self._backend.load(cuts, hardware)
        del self._backend  # It may hold a second copy of the weights.
        trim_heap()
        keep_buffers_for_reuse()
        return dict(loaded.cuts), loaded.can_reset

    def run(
        self,
        cut: Cut,
        worker: int,
        split: Split | Apart | None,
        lent: Sequence[loans.Loan],
        tensors: Sequence[Tensor],
    ) -> list[Tensor]:
        assert self._loaded
        if lent:
            tensors = loans.with_borrowed(tensors, lent)
        run = partial(self._loaded.run, cut, worker=worker, interrupt=_thread.interrupt)
        if isinstance(split, Apart):
            return run_apart(run, tensors, split, _thread.interrupt)
        if split:
            return run_in_pieces(run, tensors, split, cut.outputs, _thread.interrupt)
        return run(tensors)

    def reset(self) -> None:
        assert self._loaded
        self._loaded.reset()


class _Objects:
    """Object 0, through which the server makes and ends the others."""

    def create(self, number: int, factory: str, *arguments: object) -> None:
        make: Callable[..., object] = resolve_name(factory)
        _objects[number] = make(*arguments)

    def delete(self, numbers: Sequence[int]) -> None:
        for number in numbers:
            _objects.pop(number, None)
        gc.collect()  # An adapter's classes and TensorFlow's graphs refer to themselves.
        trim_heap()


def serve(control_descriptor: int, log_format: str) -> None:
    control = socket.socket(fileno=control_descriptor)
    control.set_inheritable(False)
    if log_format == "plain":
        start_plain_log()
    else:
        start_log("modelet", default="json" if log_format == "json" else "text")
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)  # To a terminal, it is a background job.
    faulthandler.enable(all_threads=False)  # So that the log says where a crash was.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # Writing one would delay the replacement.
    with suppress(OSError):  # If memory runs out, the kernel should not pick the server.
        Path("/proc/self/oom_score_adj").write_text("1000")
    if packages := os.environ.get(PACKAGES_VARIABLE):
        site.addsitedir(packages)  # It is on the path already, but its .pth files are unread.
    _objects[0] = _Objects()
    with suppress(OSError):
        _follow_commands(control)
    os._exit(0)  # The server has gone, and a thread may never end.


def _follow_commands(control: socket.socket) -> None:
    interrupts: dict[int, Interrupt] = {}
    pid = os.getpid()

    def serve(channel: Channel) -> None:
        _thread.interrupt = interrupts[channel.number]
        this_thread.call, this_thread.pid = partial(_ask, channel), pid
        with suppress(EOFError, OSError):
            while True:
                if channel.read_header() is not None:
                    reply = _reply(channel)
                    if os.getpid() != pid:  # An adapter's fork, whose reply would go to a caller.
                        os._exit(0)
                    channel.send(reply)
                    del reply
        del interrupts[channel.number]
        channel.close()

    while (received := socket.recv_fds(control, COMMAND.size, 2))[0]:
        (command, number), ends = COMMAND.unpack(received[0]), received[1]
        if command == Command.OPEN:
            for end in ends:
                os.set_inheritable(end, False)
            interrupts[number] = Interrupt()
            channel = Channel(socket.socket(fileno=ends[0]), ends[1], number)
            threading.Thread(target=serve, args=(channel,), name="channel").start()
        elif command == Command.PING:
            control.send(b"\0")
        elif command == Command.SHARE:
            loans.borrow(number, *ends)
        elif command == Command.FORGET:
            loans.forget(number)
        elif interrupt := interrupts.get(number):
            interrupt.set()


def _ask(channel: Channel, name: str, items: Items) -> list[Any]:
    question = encode_reply(Ask(name, items))
    try:
        channel.send(question)
        while channel.read_header() is None:
            continue
        _, _, (outcome,) = decode_call(channel.receive())
    except (EOFError, OSError):
        raise GivenUp from None
    if isinstance(outcome, RequestError):
        raise CallFailed(outcome)
    if isinstance(outcome, bytes):
        return list(json.loads(outcome))
    return [body if is_binary else json.loads(body) for body, is_binary in outcome]


def _reply(channel: Channel) -> list[Buffer]:
    try:
        number, method, arguments = decode_call(channel.receive())
        return encode_reply(getattr(_objects[number], method)(*arguments))
    except DeviceLost as error:
        logger.error("%s Only a new process can use the GPU again.", error)
        os._exit(DEVICE_LOST_STATUS)
    except BaseException as error:
        if not isinstance(error, ModeletError):
            logger.debug("A call failed", exc_info=error)
        return encode_reply(error)
