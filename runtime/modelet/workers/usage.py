"""The CPU time and the memory of the server and its worker processes together."""

import os
import threading
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from modelet.heap import resident_bytes
from modelet.shared_memory import SHARED_MEMORY
from modelet.workers import exits
from modelet.workers.process import WorkerProcess

_GUARD_SECONDS = 0.01
# For the kernel's own tables, and for the code that must stay in memory.
_SPARE_BYTES = 2**24


class CpuClock:
    """Never goes back, though a worker's time moves from one count to another as it exits."""

    def __init__(self, processes: Callable[[], Iterable[WorkerProcess]]) -> None:
        self._processes = processes
        self._last = 0.0

    def seconds(self) -> float:
        times = os.times()  # First, so that one that exits meanwhile is not counted twice.
        ended = times.children_user + times.children_system
        # utime, stime, and the same of the children that it has waited for.
        ticks = sum(sum(map(int, _fields(each.pid, "stat")[11:15])) for each in self._processes())
        total = time.process_time() + ended + ticks / os.sysconf("SC_CLK_TCK")
        self._last = max(self._last, total)
        return self._last


def guard_memory(
    processes: Callable[[], Iterable[WorkerProcess]], limit: int, stop: threading.Event
) -> None:
    """Kills a worker that is about to take the container past its limit.

    What a model allocates while it runs cannot be known beforehand, and on cgroup v2 the kernel
    would kill all of the container's processes.
    """
    before: dict[WorkerProcess, int] = {}
    while not stop.wait(_GUARD_SECONDS):
        alive = list(processes())
        if not any(each.admission.demand for each in alive):
            continue
        used = {each: resident_bytes(each.pid) for each in alive}
        growth = {each: size - before.get(each, size) for each, size in used.items()}
        fastest, before = max(growth, key=growth.__getitem__), used
        # It must not get there before the next few looks, which may come late.
        ahead = min(3 * growth[fastest], limit // 8) + _SPARE_BYTES
        own = resident_bytes() + SHARED_MEMORY.bytes
        if growth[fastest] > 0 and own + sum(used.values()) + ahead > limit:
            fastest.kill(exits.OUT_OF_MEMORY)


def _fields(pid: int, file: str) -> list[str]:
    """Those after the process's name, if it has one. None once it has gone, or without /proc."""
    try:
        return Path(f"/proc/{pid}/{file}").read_text().rpartition(")")[2].split()
    except OSError:
        return []
