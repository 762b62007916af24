"""A container's memory limit, without the container."""

import os
from contextlib import contextmanager
from pathlib import Path

from tests.support.skips import skip_as_forbidden
from tests.support.waiting import eventually


class MemoryCgroup:
    def __init__(self, folder):
        self._folder = folder

    def enter(self):
        """For a process that is about to start."""
        (self._folder / "cgroup.procs").write_text("0")

    @property
    def kills(self):
        files = (self._folder / name for name in ("memory.oom_control", "memory.events"))
        counts = next(each for each in files if each.exists()).read_text().splitlines()
        return int(dict(map(str.split, counts))["oom_kill"])


@contextmanager
def memory_cgroup(limit):
    """Below this process's own."""
    try:
        lines = (line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines())
        own = {controllers: path.lstrip("/") for _, controllers, path in lines}
        mount, file = ("memory", "memory.limit_in_bytes") if "memory" in own else ("", "memory.max")
        folder = Path("/sys/fs/cgroup", mount, own[mount], f"modelet-test-{os.getpid()}")
        folder.mkdir()
    except (OSError, KeyError) as error:
        skip_as_forbidden(f"a cgroup of its own ({error})")
    try:
        try:
            (folder / file).write_text(str(limit))
        except OSError as error:
            skip_as_forbidden(f"a memory limit on a cgroup ({error})")
        yield MemoryCgroup(folder)
    finally:
        eventually(lambda: not (folder / "cgroup.procs").read_text())
        folder.rmdir()
