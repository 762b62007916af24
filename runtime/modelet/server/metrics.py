"""Prometheus metrics. Label values come from what is loaded, never from what a caller sent."""

from collections.abc import Sequence
from functools import cache

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from modelet.protocols.http import Call
from modelet.serving.model import Catalog, ServedModel

_MODEL = ("model", "version", "revision")
_REQUEST = (*_MODEL, "protocol", "operation")
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_COUNTS = tuple(2**power for power in range(11))


class Metrics:
    def __init__(self, catalog: Catalog, revision: str | None) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)
        self._revision = revision or ""
        self._requests = Counter(
            "modelet_requests_total",
            "Requests answered, by HTTP status code.",
            (*_REQUEST, "code"),
            registry=self.registry,
        )
        self._waiting = Gauge(
            "modelet_queue_size", "Requests waiting for a worker.", _MODEL, registry=self.registry
        )
        self._duration = self._histogram(
            "request_duration_seconds", "From a request's headers to its reply.", _SECONDS, _REQUEST
        )
        self._wait = self._histogram("queue_duration_seconds", "A request's time queued.", _SECONDS)
        self._run = self._histogram("batch_duration_seconds", "A batch's time running.", _SECONDS)
        self._rows = self._histogram("batch_rows", "Rows in a batch.", _COUNTS)
        self._callers = self._histogram("batch_requests", "Requests in a batch.", _COUNTS)
        # Looking a series up by its labels costs more than updating it.
        self._request_series = cache(self._find_request_series)
        for model in catalog.models:
            self._watch(model)

    def answered(self, protocol: str, call: Call, status: int, seconds: float) -> None:
        name, version = (call.model.name, call.model.version) if call.model else ("", "")
        count, duration = self._request_series(name, version, protocol, call.operation, status)
        count.inc()
        duration.observe(seconds)

    def _find_request_series(
        self, model: str, version: int | str, protocol: str, operation: str, status: int
    ) -> tuple[Counter, Histogram]:
        labels = (model, version, self._revision, protocol, operation)
        return self._requests.labels(*labels, status), self._duration.labels(*labels)

    def _watch(self, model: ServedModel) -> None:
        labels = (model.name, model.version, self._revision)
        wait, run, batch_rows, callers = (
            each.labels(*labels) for each in (self._wait, self._run, self._rows, self._callers)
        )

        def observe(*, rows: int, waits: Sequence[float], seconds: float) -> None:
            run.observe(seconds)
            batch_rows.observe(rows)
            callers.observe(len(waits))
            for waited in waits:
                wait.observe(waited)

        model.scheduler.observer = observe
        self._waiting.labels(*labels).set_function(lambda: model.scheduler.waiting)

    def _histogram(
        self, name: str, meaning: str, buckets: Sequence[float], labels: Sequence[str] = _MODEL
    ) -> Histogram:
        return Histogram(
            f"modelet_{name}", meaning, labels, buckets=buckets, registry=self.registry
        )
