"""Chooses the build of the kernels that this processor can run."""

from pathlib import Path

from modelet.logs import choice

# The quickest first, each with the flags that it needs in /proc/cpuinfo.
_BUILDS = {"avx512": {"avx512f", "fma"}, "avx2": {"avx2", "fma"}}


def usable_libraries() -> list[Path]:
    """Empty where none was compiled, as on Arm and macOS."""
    paths = {name: Path(__file__).with_name(f"{name}.so") for name in _BUILDS}
    built = [name for name, path in paths.items() if path.is_file()]
    flags = set(Path("/proc/cpuinfo").read_text().split()) if built else set()
    return [paths[name] for name in built if _BUILDS[name] <= flags]


def chosen_library() -> Path | None:
    if choice("MODELET_STANDARD_KERNELS", ("true", "false"), "false") == "true":
        return None
    return next(iter(usable_libraries()), None)
