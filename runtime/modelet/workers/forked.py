"""A server's first worker process, which is forked so that both share their first imports.

The fork comes before the server has a second thread, or has read its settings, tokens or keys.
So the child knows only the command line and the variables. It is used only where a spawned process
would get those same variables and run none of the user's code. Otherwise it is gone before any
other worker process starts.
"""

import os
import resource
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from subprocess import TimeoutExpired
from typing import NoReturn

from modelet import logs
from modelet.heap import importing
from modelet.workers import host
from modelet.workers.environment import Environment
from modelet.workers.launch import Launched, launch

# Beside what `host` imports, the server and most backends need these.
_SHARED = ("google.protobuf.text_format", "importlib.metadata", "ml_dtypes")


class _Fork:
    """What `Popen` is to a spawned child."""

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.returncode: int | None = None

    def poll(self) -> int | None:
        if self.returncode is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
            except ChildProcessError:  # Whoever started the server has it ignore SIGCHLD.
                pid, status = self.pid, 0
            self.returncode = os.waitstatus_to_exitcode(status) if pid else None
        return self.returncode

    def wait(self, timeout: float | None = None) -> int:
        began = time.monotonic()
        while (status := self.poll()) is None:
            if timeout is not None and time.monotonic() - began > timeout:
                raise TimeoutExpired("worker", timeout)
            time.sleep(0.002)
        return status


class FirstWorker:
    def __init__(self) -> None:
        self._waiting: Launched | None = None
        self._lock = threading.Lock()

    def fork(self) -> None:
        """Does nothing unless this process has only just started."""
        if sys.platform != "linux" or "modelet.spec" in sys.modules:
            return
        for name in _SHARED:
            import_module(name)
        with suppress(OSError):  # A process can still be spawned.
            if len(list(Path("/proc/self/task").iterdir())) == 1:
                self._variables = dict(os.environ)
                self._shared_seconds, self._importing_since = time.process_time(), 0.0
                self._waiting = launch(_fork)

    def import_ahead(self, backend: str) -> None:
        """Has it import the `module:name` that it will likely need, while the server goes on."""
        with self._lock, suppress(OSError):
            if self._waiting and not self._importing_since:
                self._importing_since = time.monotonic()
                self._waiting.control.sendall(f"{backend.partition(':')[0]}\n".encode())

    def take(self, environment: Environment) -> tuple[Launched, float] | None:
        """With the seconds by which it is ahead of a spawned one. Call this before each spawn."""
        with self._lock:
            waiting, self._waiting = self._waiting, None
            if not waiting:
                return None
            pid, since = waiting.child.pid, self._importing_since
            if environment == Environment() and environment.variables() == self._variables:
                with suppress(OSError):
                    files = resource.RLIMIT_NOFILE
                    resource.prlimit(pid, files, resource.getrlimit(files))
                    if not since:
                        waiting.control.sendall(b"\n")
                    if waiting.child.poll() is None:
                        return waiting, self._shared_seconds + (since and time.monotonic() - since)
            if waiting.child.poll() is None:
                os.kill(pid, signal.SIGKILL)
                waiting.child.wait()
            waiting.ends.close()
            return None


def _fork(control: int, lifeline: int) -> _Fork:
    if not (pid := os.fork()):
        _be_the_worker(control, lifeline)
    with suppress(OSError):  # Both do it, as either may be the first to depend on it.
        os.setpgid(pid, pid)
    return _Fork(pid)


def _be_the_worker(control: int, lifeline: int) -> NoReturn:
    try:
        _leave_the_server(keep={control, lifeline})
        # A byte at a time, as the commands that follow carry descriptors.
        name = b""
        while (byte := os.read(control, 1)) not in (b"\n", b""):
            name += byte
        with importing(), suppress(Exception):  # It fails again in the load, which explains it.
            if name:
                import_module(name.decode())
        host.serve(control, logs.log_format)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _leave_the_server(keep: set[int]) -> None:
    """Becomes what `spawn` would have made."""
    os.setpgid(0, 0)
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    os.dup2(os.open(os.devnull, os.O_RDWR), 0)
    for descriptor in [int(each.name) for each in Path("/proc/self/fd").iterdir()]:
        if descriptor > 2 and descriptor not in keep:
            with suppress(OSError):  # That of the listing is closed already.
                os.close(descriptor)
    if not sys.flags.safe_path:
        del sys.path[0]
    with suppress(OSError):  # So that a signal for the server by its name does not reach it.
        Path("/proc/self/comm").write_text(Path(sys.executable).name)


# A process has one, as it starts once.
FIRST_WORKER = FirstWorker()
