"""When Python looks for garbage, and when glibc gives freed memory back to the system.

Other C libraries are left as they are.
"""

import ctypes
import gc
import platform

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
# The most that glibc would raise them to by itself.
_KEPT_BYTES, _LARGEST_KEPT_BLOCK = 64 * 2**20, 32 * 2**20
# A waiting request is about a dozen objects, so this is above a queue of some 800.
_OBJECTS_BETWEEN_COLLECTIONS = 10_000


def collect_garbage_rarely() -> None:
    """Python would look once 60 requests wait, and find nothing, as a request leaves no cycle."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)


def keep_buffers_for_reuse() -> None:
    """Otherwise half of a large request's time goes to the kernel, for pages it had just freed."""
    if libc := _glibc():
        libc.mallopt(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BLOCK)
        libc.mallopt(_M_TRIM_THRESHOLD, _KEPT_BYTES)


def trim_heap() -> None:
    if libc := _glibc():
        libc.malloc_trim(0)


def _glibc() -> ctypes.CDLL | None:
    return ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
