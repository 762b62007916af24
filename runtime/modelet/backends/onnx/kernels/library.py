"""Finds the compiled kernels."""

from pathlib import Path

from modelet.logs import choice

LIBRARY = Path(__file__).with_name("avx512.so")


def has_avx512() -> bool:
    """On Linux, the only system that the library is compiled for."""
    return "avx512f" in Path("/proc/cpuinfo").read_text().split()


def may_use_kernels() -> bool:
    is_turned_off = choice("MODELET_STANDARD_KERNELS", ("true", "false"), "false") == "true"
    return not is_turned_off and LIBRARY.is_file() and has_avx512()
