"""How many cores this process may keep busy. onnxruntime would count the host's."""

import math
import os
import sys
from pathlib import Path


def usable_cpus(root: Path = Path("/")) -> int:
    """The smaller of the affinity mask and the cgroup quota, rounded down, and at least one."""
    if sys.platform != "linux":
        return os.cpu_count() or 1
    return max(1, math.floor(min([len(os.sched_getaffinity(0)), *_quotas(root)])))


def _quotas(root: Path) -> list[float]:
    """The quota of our cgroup, and of each one above it."""
    quotas = []
    for line in _read(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "cpu" not in controllers.split(","):
            continue
        # A container may see its own cgroup at the top of the mount, and not at `path`.
        mount = root / "sys/fs/cgroup" / ("cpu" if controllers else "")
        own = Path(path.lstrip("/"))
        for folder in (mount / part for part in (own, *own.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / name) for name in files).split():
                case [quota, period] if quota.isdigit():
                    quotas.append(int(quota) / int(period))
    return quotas


def _read(file: Path) -> str:
    try:
        return file.read_text()
    except OSError:
        return ""
