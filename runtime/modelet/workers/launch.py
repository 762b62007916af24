"""Starts worker processes. Each has a process group of its own, so that Ctrl-C leaves it to the
server, and its children end with it.

They are spawned, as neither a library's threads nor CUDA survive a fork, and a server holds
secrets. The one exception is in `forked`.
"""

import fcntl
import os
import signal
import socket
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from subprocess import DEVNULL, Popen
from typing import NamedTuple, Protocol

from modelet import logs
from modelet.workers.environment import Environment


class Child(Protocol):
    """The part of `Popen` that is used."""

    pid: int
    returncode: int | None

    def poll(self) -> int | None: ...

    def wait(self, timeout: float | None = None) -> int: ...


class Launched(NamedTuple):
    child: Child
    control: socket.socket
    ends: ExitStack
    """The server's, with `control`. Closing them kills the process."""


def spawn(environment: Environment) -> Launched:
    """Raises OSError."""

    def start(control: int, lifeline: int) -> Child:
        return Popen(
            [sys.executable, "-P", "-u", "-m", "modelet.workers", str(control), logs.log_format],
            stdin=DEVNULL,
            pass_fds=(control, lifeline),
            env=environment.variables(),
            process_group=0,
        )

    return launch(start)


def launch(start: Callable[[int, int], Child]) -> Launched:
    """`start` is given the two descriptors that the child must have."""
    with ExitStack() as theirs, ExitStack() as ours:
        own, control = socket.socketpair()
        ours.enter_context(own)
        theirs.enter_context(control)
        lifeline, held = os.pipe()
        ours.callback(os.close, held)
        theirs.callback(os.close, lifeline)
        child = start(control.fileno(), lifeline)
        _kill_when_closed(lifeline, child.pid)
        return Launched(child, own, ours.pop_all())


def _kill_when_closed(pipe: int, group: int) -> None:
    """Has the kernel kill the group once the server's end closes, as it does on SIGKILL too.

    A worker that holds the GIL could not notice that itself.
    """
    if sys.platform == "linux":
        with suppress(OSError):  # A sandbox may lack this, and the worker may have exited.
            fcntl.fcntl(pipe, fcntl.F_SETOWN, -group)
            fcntl.fcntl(pipe, fcntl.F_SETSIG, signal.SIGKILL)
            fcntl.fcntl(pipe, fcntl.F_SETFL, os.O_ASYNC)
