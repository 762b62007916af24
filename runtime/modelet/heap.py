"""When Python looks for garbage, and when glibc gives freed memory back to the system.

Other C libraries are left as they are.
"""

import ctypes
import gc
import mmap
import platform
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The most that glibc would come to keep by itself, for each thread.
_KEPT_BYTES = 64 * 2**20
# A waiting request is about a dozen objects, so this is above a queue of some 800.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


@contextmanager
def importing() -> Iterator[None]:
    """For a process's first imports, whose objects last. Looking among them for garbage would take
    a tenth of its start, so none that exists at the end of this is ever looked at."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def collect_garbage_rarely() -> None:
    """Python would look once 60 requests wait, and find nothing, as a request leaves no cycle."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def keep_buffers_for_reuse(most_bytes: int = _KEPT_BYTES) -> None:
    """Otherwise half of a large request's time goes to the kernel, for pages it had just freed."""
    kept = min(most_bytes, _KEPT_BYTES)
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, kept // 2)
        libc.mallopt(_M_TRIM_THRESHOLD, kept)


def trim_heap() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


def resident_bytes(pid: int | str = "self") -> int:
    """What no file backs, so the kernel cannot take it back. It is 0 where there is no /proc."""
    try:
        _, resident, shared, *_ = Path(f"/proc/{pid}/statm").read_bytes().split()
    except (OSError, ValueError):
        return 0
    return (int(resident) - int(shared)) * mmap.PAGESIZE


@cache
def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
