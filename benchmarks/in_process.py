"""onnxruntime with no server around it: the right answers, and the limit on speed."""

import time
from functools import cache
from typing import Any

from benchmarks.peers.session import open_session
from benchmarks.workloads import Tensor, Workload


@cache
def _session(workload: Workload) -> Any:
    return open_session(str(workload.path))


def answer(workload: Workload, x: Tensor) -> Tensor:
    y: Tensor = _session(workload).run(None, {"x": x})[0]
    return y


def rows_per_second(workload: Workload, batch: int, seconds: float) -> float:
    """By the wall clock, so that a noisy host costs the limit what it costs a server."""
    run, feed = _session(workload).run, {"x": workload.input(batch)}
    run(None, feed)  # To warm the caches.
    rows, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < seconds:
        run(None, feed)
        rows += batch
    return rows / elapsed
