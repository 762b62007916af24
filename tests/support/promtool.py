"""promtool, which conda-forge's build of Prometheus leaves out."""

import functools
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest

from tests.support.commands import run
from tests.support.paths import CACHE


@functools.cache
def promtool() -> Path:
    """The one on the PATH, or else Debian's. That is unpacked: installing it starts a server."""
    if found := shutil.which("promtool"):
        return Path(found)
    program = CACHE / "tools" / "promtool"
    if not program.exists():
        if not shutil.which("apt-get"):
            pytest.skip("promtool is not on the PATH. It comes with Prometheus.")
        # Debian 13 gave it a package of its own.
        is_apart = run("apt-cache", "show", "promtool", check=False).stdout
        program.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=program.parent) as folder:
            run("apt-get", "download", "promtool" if is_apart else "prometheus", cwd=folder)
            run("dpkg-deb", "--extract", *Path(folder).glob("*.deb"), folder)
            Path(folder, "usr/bin/promtool").replace(program)
    return program
