"""How many cores and how much memory this process may use. Libraries would count the host's."""

import math
import os
import sys
from collections.abc import Iterator
from pathlib import Path

# cgroup v1 writes "no limit" as a number near 2**63.
_NO_LIMIT = 2**60


def usable_cpus(root: Path = Path("/")) -> int:
    """The smaller of the affinity mask and the cgroup quota, rounded down, and at least one."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    found = _settings(root, "cpu", v1=("cpu.cfs_quota_us", "cpu.cfs_period_us"), v2="cpu.max")
    quotas = (int(each[0]) / int(each[1]) for each in found if len(each) == 2)
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *quotas])))


def memory_limit(root: Path = Path("/")) -> int | None:
    """In bytes, for all the processes of the container together."""
    found = _settings(root, "memory", v1=("memory.limit_in_bytes",), v2="memory.max")
    return min((int(each[0]) for each in found if int(each[0]) < _NO_LIMIT), default=None)


def _settings(root: Path, controller: str, *, v1: tuple[str, ...], v2: str) -> Iterator[list[str]]:
    """The words in those files, for our cgroup and each one above it that sets a limit."""
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        # A container may see its own cgroup at the top of the mount, and not at `path`.
        mount = root / "sys/fs/cgroup" / (controller if controllers else "")
        own = Path(path.lstrip("/"))
        for folder in (mount / part for part in (own, *own.parents)):
            words = " ".join(
                _read(folder / name) for name in (v1 if controllers else (v2,))
            ).split()
            if words and words[0].isdigit():
                yield words


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
