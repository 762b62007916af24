"""Table models, each run by its own library, which is imported only once a model needs it."""

import os
from pathlib import Path

from modelet.backends.tables.backend import TableBackend
from modelet.backends.tables.readers import read
from modelet.model import Backend, TableFile


def open_model(path: Path, file: TableFile) -> Backend:
    # OpenMP reads this once, and would otherwise give each calling thread all of the node's cores.
    os.environ["OMP_NUM_THREADS"] = "1"
    return TableBackend(read(path / file.path, file), file)
