"""How a worker process's surroundings differ from the server's."""

import ctypes
import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

PACKAGES_VARIABLE = "MODELET_WORKER_PACKAGES"
SERVER_ONLY: set[str] = set()
"""The names of variables that no worker process is given."""

_PR_SET_DUMPABLE = 4


def set_private(variables: Mapping[str, str]) -> None:
    """For the server alone. Those that are set already stay as they are, and stay shared.

    Linux lets a user's processes read each other's variables and memory, unless one opts out.
    """
    if variables and sys.platform == "linux":
        libc = ctypes.CDLL(None, use_errno=True)
        if libc.prctl(_PR_SET_DUMPABLE, 0, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "Cannot keep this process's variables private")
    for name in variables.keys() - os.environ.keys():
        os.environ[name] = variables[name]
        SERVER_ONLY.add(name)


@dataclass(frozen=True)
class Environment:
    """Only objects with equal ones share a process."""

    withheld: frozenset[str] = frozenset()
    """The names of variables that it is not given."""
    packages: Path | None = None
    """A folder of packages, which come before the server's own."""
    runs_code: bool = False
    """Whether the user's code runs in it. Such a process inherits nothing from the server."""

    def variables(self) -> dict[str, str]:
        withheld = self.withheld | SERVER_ONLY
        given = {name: value for name, value in os.environ.items() if name not in withheld}
        if self.packages:
            folder = given[PACKAGES_VARIABLE] = str(self.packages)
            given["PYTHONPATH"] = os.pathsep.join(filter(None, (folder, given.get("PYTHONPATH"))))
        return given
