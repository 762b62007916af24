"""Finds the compiled kernels."""

from pathlib import Path

from modelet.logs import choice

LIBRARY = Path(__file__).with_name("avx512.so")


def has_avx512() -> bool:
    """On Linux, the only system that the library is compiled for."""
    with Path("/proc/cpuinfo").open() as lines:
        # Only the first core's, as the whole file is slow to read on a large node.
        return "avx512f" in next((line for line in lines if line.startswith("flags")), "").split()


def may_use_kernels() -> bool:
    is_turned_off = choice("MODELET_STANDARD_KERNELS", ("true", "false"), "false") == "true"
    return not is_turned_off and LIBRARY.is_file() and has_avx512()
