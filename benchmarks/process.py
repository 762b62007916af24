"""A server's life: started on its cores, awaited, paused, and killed with all its children."""

import os
import select
import signal
import subprocess
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from benchmarks.commands import Command
from benchmarks.errors import VoidRun
from benchmarks.machine import process_tree
from benchmarks.wire import Call, Unanswered

_START_SECONDS = 120
_STOP_SECONDS = 5
_POLL_SECONDS = 0.003


@dataclass(frozen=True)
class Server:
    process: subprocess.Popen[bytes]
    launched: float

    def await_answer(self, call: Call) -> float:
        """The seconds from launch to the first answer, which must be right."""
        while True:
            try:
                call.check()
            except Unanswered as error:
                if self.process.poll() is not None:
                    raise VoidRun(f"It exited with status {self.process.returncode}.") from error
                if time.perf_counter() - self.launched > _START_SECONDS:
                    raise
                time.sleep(_POLL_SECONDS)
            else:
                return time.perf_counter() - self.launched

    def pause(self) -> None:
        """So that nothing it does in the background falls in another server's sample."""
        self._signal(signal.SIGSTOP)

    @contextmanager
    def resumed(self) -> Iterator[None]:
        self._signal(signal.SIGCONT)
        try:
            yield
        finally:
            self.pause()

    def _signal(self, number: int) -> None:
        for pid in process_tree(self.process.pid):
            with suppress(ProcessLookupError):
                os.kill(pid, number)


@contextmanager
def running(command: Command, *, cores: Sequence[int], log: Path) -> Iterator[Server]:
    variables = os.environ | command.variables
    variables.pop("PYTHONDONTWRITEBYTECODE", None)
    with log.open("wb") as output:
        launched = time.perf_counter()
        process = subprocess.Popen(
            ["taskset", "--cpu-list", ",".join(map(str, cores)), *command.arguments],
            cwd=log.parent,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    try:
        yield Server(process, launched)
    finally:
        _kill(process)


def _kill(process: subprocess.Popen[bytes]) -> None:
    """Some servers take seconds to stop when asked, and a run starts over a hundred."""
    members = []
    for pid in process_tree(process.pid):
        with suppress(ProcessLookupError):
            members.append(os.pidfd_open(pid))
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()
    for member in members:  # A child may hold the ports, or have a process group of its own.
        with suppress(ProcessLookupError):
            signal.pidfd_send_signal(member, signal.SIGKILL)
        select.select([member], [], [], _STOP_SECONDS)
        os.close(member)
