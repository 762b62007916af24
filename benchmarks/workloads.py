"""The models, and the input that each is sent. Those in ONNX take `x` and give `y`."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from benchmarks.paths import MODELS

Tensor = NDArray[Any]


@dataclass(frozen=True)
class Workload:
    name: str
    row_shape: tuple[int, ...]
    output_width: int
    connections: int
    datatype: str = "FP32"
    suffix: str = ".onnx"

    @property
    def path(self) -> Path:
        return MODELS / f"{self.name}{self.suffix}"

    def input(self, rows: int = 1) -> Tensor:
        random = np.random.default_rng(0)
        shape = (rows, *self.row_shape)
        if self.datatype == "INT64":
            return random.integers(1000, 30000, shape)  # Ordinary words in BERT's vocabulary.
        return random.random(shape, dtype=np.float32)


SMALL = Workload("small", (32,), output_width=3, connections=64)
HEAVY = Workload("heavy", (256,), output_width=10, connections=64)
IMAGE = Workload("image", (3, 224, 224), output_width=3, connections=4)
MINILM = Workload("minilm", (32,), output_width=384, connections=16, datatype="INT64")
# Enough connections for four workers to have a full batch each.
LARGE = Workload("large", (256,), output_width=10, connections=256)
XGBOOST = Workload("xgboost", (30,), output_width=1, connections=64, suffix=".json")
# It also has two columns of text.
PIPELINE = Workload("pipeline", (6,), output_width=1, connections=64, suffix=".joblib")
# Of one of Modelet's own pipelines. Each takes what the one before gives.
STEPS = (
    replace(SMALL, name="first", output_width=32),
    replace(SMALL, name="second", output_width=32),
    SMALL,
)
TABLES = (XGBOOST, PIPELINE)
