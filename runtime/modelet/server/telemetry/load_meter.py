"""How busy a pod is, for the autoscaler."""

from time import perf_counter_ns

from modelet.spec.pod_api import Load
from modelet.workers.pool import WORKERS

_SECOND = 1e9


class LoadMeter:
    """Belongs to the event loop. It counts whole nanoseconds, so no rounding error builds up."""

    def __init__(self) -> None:
        self._began = self._last_end = perf_counter_ns()
        self._cpu_before = WORKERS.cpu_seconds()
        self._inside = 0
        self._ends_less_starts = 0

    def enter(self) -> None:
        self._inside += 1
        self._ends_less_starts -= perf_counter_ns()

    def leave(self) -> None:
        self._inside -= 1
        self._last_end = now = perf_counter_ns()
        self._ends_less_starts += now

    def read(self, identity: str) -> Load:
        now = perf_counter_ns()
        return Load.model_construct(
            route=identity,
            seconds=(now - self._began) / _SECOND,
            request_seconds=(self._ends_less_starts + self._inside * now) / _SECOND,
            cpu_seconds=WORKERS.cpu_seconds() - self._cpu_before,
            idle_seconds=0.0 if self._inside else (now - self._last_end) / _SECOND,
        )
