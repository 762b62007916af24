"""The `model.py` of Triton's Python backend."""

from typing import Any

import numpy as np
import triton_python_backend_utils as backend

from benchmarks.peers.session import open_session


class TritonPythonModel:
    def initialize(self, _: dict[str, str]) -> None:
        self.session = open_session()

    def execute(self, requests: list[Any]) -> list[Any]:
        rows = [backend.get_input_tensor_by_name(request, "x").as_numpy() for request in requests]
        y = self.session.run(None, {"x": rows[0] if len(rows) == 1 else np.concatenate(rows)})[0]
        return [
            backend.InferenceResponse([backend.Tensor("y", y[row : row + 1])])
            for row in range(len(rows))
        ]
