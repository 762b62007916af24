"""The table backend in the test's own process, given its rows as a server would give them."""

import numpy as np
import pandas as pd

from modelet.backends.tables.backend import TableBackend
from modelet.backends.tables.readers import read
from modelet.loading.tables import table_file
from modelet.model import Cut, Hardware
from modelet.spec.model import Model
from modelet.tensors import MISSING_TEXT


class OpenTable:
    def __init__(self, path, **fields):
        file = table_file(path, Model.parse({"uri": str(path), "allowPickle": True, **fields}))
        self._backend = TableBackend(read(path / file.path, file), file)
        self.info = self._backend.describe()
        cuts = [Cut(self.info.whole.inputs, (name,)) for name in self.info.methods]
        self._cuts = self._backend.load(cuts, Hardware("cpu", 1, 1)).cuts
        self.row_dependence = self._cuts[self.info.whole].row_dependence

    def __call__(self, rows, method="predict"):
        """Columns go by position. Text comes back as `str`."""
        cut, frame = Cut(self.info.whole.inputs, (method,)), pd.DataFrame(rows)
        tensors = {
            spec.name: np.empty((len(frame), spec.shape[1]), spec.dtype)
            for spec in self._cuts[cut].inputs
        }
        for column, (_, values) in zip(self.info.columns, frame.items(), strict=True):
            if column.node == "text":
                values = [MISSING_TEXT if pd.isna(each) else str(each).encode() for each in values]
            tensors[column.node][:, column.index] = np.nan if column.is_unused else values
        (output,) = self._backend.run(cut, list(tensors.values()), 0)
        return np.vectorize(bytes.decode)(output) if output.dtype == object else output
