"""What Linux says of the cores and of a server's memory."""

import os
import platform
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Self


@dataclass(frozen=True)
class Cores:
    server: int
    load: int

    @classmethod
    def choose(cls) -> Self:
        """Two that are not threads of one physical core, if there are such."""
        server, *others = sorted(os.sched_getaffinity(0))
        apart = [core for core in others if _siblings(core) != _siblings(server)]
        return cls(server, (apart or others)[0])


def _siblings(core: int) -> str:
    file = Path(f"/sys/devices/system/cpu/cpu{core}/topology/thread_siblings_list")
    return file.read_text() if file.exists() else str(core)


@contextmanager
def pinned(core: int) -> Iterator[None]:
    """Holds this thread, and what it starts, to one core."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {core})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


class StealMeter:
    """The share of the two cores' time that the hypervisor has given to others since it began."""

    def __init__(self, cores: Cores) -> None:
        self._labels = {f"cpu{cores.server}", f"cpu{cores.load}"}
        self._stolen, self._total = self._ticks()

    def read(self) -> float:
        stolen, total = self._ticks()
        return (stolen - self._stolen) / max(total - self._total, 1)

    def _ticks(self) -> tuple[int, int]:
        lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
        # Steal is the eighth figure. Those after it are already counted in the first two.
        cores = [[int(n) for n in line[1:9]] for line in lines if line[0] in self._labels]
        return sum(core[-1] for core in cores), sum(map(sum, cores))


def process_tree(root: int) -> list[int]:
    parents = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):  # It has ended.
            parents[int(stat.parent.name)] = int(stat.read_text().rpartition(")")[2].split()[1])
    tree = [root]
    for member in tree:
        tree.extend(pid for pid, parent in parents.items() if parent == member)
    return tree


def cores_of(root: int) -> set[int]:
    """Those on which some thread of a process, or of a descendant, may run."""
    cores: set[int] = set()
    for pid in process_tree(root):
        for thread in Path(f"/proc/{pid}/task").glob("*"):
            with suppress(ProcessLookupError):  # It has ended.
                cores |= os.sched_getaffinity(int(thread.name))
    return cores


def cpu_seconds(*roots: int) -> float:
    """What these processes and their living descendants have used, with threads that have ended."""
    seconds = 0.0
    for pid in {pid for root in roots for pid in process_tree(root)}:
        with suppress(OSError):  # It has ended.
            seconds += time.clock_gettime(~pid << 3 | 2)  # As clock_getcpuclockid(3) names it.
    return seconds


def proportional_mib(root: int) -> float:
    """Of a process and its descendants. A page that several map is divided among them."""
    kib = 0
    for pid in process_tree(root):
        with suppress(FileNotFoundError, ProcessLookupError):  # It has ended.
            rollup = Path(f"/proc/{pid}/smaps_rollup").read_text()
            kib += sum(map(int, re.findall(r"^Pss: +(\d+)", rollup, re.MULTILINE)))
    return kib / 1024


def describe() -> str:
    named = re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text())
    processor = named[1] if named else platform.machine()
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return f"{processor}, {os.cpu_count()} cores, {system}, Python {platform.python_version()}"
