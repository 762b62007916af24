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

_LIBRARY = "modelet/backends/onnx/kernels/avx512.so"
# The source says where it fuses a product with a sum, so every compiler rounds alike.
_FLAGS = "-std=gnu11 -O3 -mavx512f -ffp-contract=off -fno-math-errno -fvisibility=hidden -fPIC"
# onnxruntime needs this glibc, and the kernels use nothing newer.
_TAG = "py3-none-manylinux_2_28_x86_64"


class KernelsHook(BuildHookInterface[Any]):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        if sysconfig.get_platform() != "linux-x86_64":
            return
        self._scratch = TemporaryDirectory()
        source, is_editable = Path(self.root, "runtime"), version == "editable"
        library = source / _LIBRARY if is_editable else Path(self._scratch.name, "kernels.so")
        library.unlink(missing_ok=True)  # A running server keeps the one that it has mapped.
        compiler = [*shlex.split(os.environ.get("CC") or "cc"), *_FLAGS.split(), "-shared"]
        try:
            subprocess.run(
                [*compiler, *sorted(source.glob("kernels/*.c")), "-o", library], check=True
            )
        except (OSError, subprocess.CalledProcessError):
            self.app.display_warning(
                "Transformers will run more slowly, as Modelet's kernels did not compile. Install "
                "gcc and libc6-dev, and then Modelet again."
            )
            return
        if not is_editable:
            build_data["force_include"][str(library)] = _LIBRARY
            build_data.update(pure_python=False, tag=_TAG)
