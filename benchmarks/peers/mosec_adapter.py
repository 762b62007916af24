"""mosec has no tensor format, so this reads Open Inference JSON or bare bytes, unchecked."""

import math
import os
from typing import Any

import mosec
import numpy as np
import orjson

from benchmarks.peers.session import open_session

BATCH = int(os.environ["BENCH_BATCH"])
WAIT_MS = int(os.environ["BENCH_WAIT_MS"])


class Worker(mosec.Worker):
    def __init__(self) -> None:
        super().__init__()
        self.session = open_session()
        [x] = self.session.get_inputs()
        self.dtype = np.dtype(np.int64 if x.type == "tensor(int64)" else np.float32)
        self.shape = (1, *x.shape[1:])
        self.bare_size = math.prod(self.shape) * self.dtype.itemsize

    def deserialize(self, data: bytes) -> Any:
        # A worker sees no headers, and a second route would need a second process.
        if len(data) == self.bare_size:
            return np.frombuffer(data, self.dtype).reshape(self.shape)
        [x] = orjson.loads(data)["inputs"]
        return np.array(x["data"], self.dtype).reshape(x["shape"])

    def forward(self, data: Any) -> Any:
        if BATCH == 1:
            return self.session.run(None, {"x": data})[0]
        y = self.session.run(None, {"x": np.concatenate(data)})[0]
        return [y[row : row + 1] for row in range(len(data))]

    def serialize(self, data: Any) -> bytes:
        y = {"name": "y", "datatype": "FP32", "shape": data.shape, "data": data.ravel()}
        return orjson.dumps({"outputs": [y]}, option=orjson.OPT_SERIALIZE_NUMPY)


if __name__ == "__main__":
    server = mosec.Server()
    server.append_worker(
        Worker, max_batch_size=BATCH, max_wait_time=WAIT_MS, route="/v2/models/m/infer"
    )
    server.run()
