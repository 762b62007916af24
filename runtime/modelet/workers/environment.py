"""How a worker process's surroundings differ from the server's."""

import os
from dataclasses import dataclass
from pathlib import Path

PACKAGES_VARIABLE = "MODELET_WORKER_PACKAGES"


@dataclass(frozen=True)
class Environment:
    """Only objects with equal ones share a process."""

    withheld: frozenset[str] = frozenset()
    """The names of variables that it is not given."""
    packages: Path | None = None
    """A folder of packages, which come before the server's own."""

    def variables(self) -> dict[str, str]:
        given = {name: value for name, value in os.environ.items() if name not in self.withheld}
        if self.packages:
            folder = given[PACKAGES_VARIABLE] = str(self.packages)
            given["PYTHONPATH"] = os.pathsep.join(filter(None, (folder, given.get("PYTHONPATH"))))
        return given
