"""Hatch's build hook, which compiles the CPU kernels on Linux for x86-64.

Anywhere else, and with no C compiler, the wheel is pure Python and onnxruntime's kernels run.
"""

import os
import shlex
import subprocess
import sysconfig
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

_PACKAGE = "modelet/backends/onnx/kernels"
_BUILDS = {"avx512": "-mavx512f", "avx2": "-mavx2"}
# The source says where it fuses a product with a sum, so every compiler rounds alike.
_FLAGS = "-std=gnu11 -O3 -mfma -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC -shared"
# onnxruntime needs this glibc, and the kernels use nothing newer.
_TAG = "py3-none-manylinux_2_28_x86_64"


class KernelsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sysconfig.get_platform() != "linux-x86_64":
            return
        self._scratch = TemporaryDirectory()
        source, is_editable = Path(self.root, "runtime"), version == "editable"
        folder = source / _PACKAGE if is_editable else Path(self._scratch.name)
        libraries = {folder / f"{name}.so": flag for name, flag in _BUILDS.items()}
        for library in libraries:
            library.unlink(missing_ok=True)  # A running server keeps the one that it has mapped.
        compiler = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS.split()]
        files = sorted(source.glob("kernels/*.c"))
        try:
            for library, flag in libraries.items():
                subprocess.run([*compiler, flag, *files, "-o", library], check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            self.app.display_warning(
                "Transformers will run more slowly, as Modelet's kernels did not compile. Install "
                f"gcc and libc6-dev, and then Modelet again. {error}"
            )
            return
        if not is_editable:
            build_data["force_include"] |= {
                str(each): f"{_PACKAGE}/{each.name}" for each in libraries
            }
            build_data.update(pure_python=False, tag=_TAG)
