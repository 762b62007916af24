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
    generate_latest,
)

from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

_MODEL = ("model", "version", "revision")
_REQUEST = (*_MODEL, "protocol", "operation")
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_COUNTS = tuple(2**power for power in range(11))


class Metrics:
    def __init__(self, catalog: Catalog, revision: str | None) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        self._catalog = catalog
        self._revision = revision or ""
        self._requests = Counter(
            "modelet_requests_total",
            "Requests answered, by HTTP or gRPC status code.",
            (*_REQUEST, "code"),
            registry=self._registry,
        )
        self._waiting = Gauge(
            "modelet_queue_size", "Requests waiting for a worker.", _MODEL, registry=self._registry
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

    def answered(
        self,
        protocol: str,
        operation: str,
        model: ServedModel | None,
        status: int | str,
        seconds: float,
    ) -> None:
        name, version = (model.name, model.version) if model else ("", "")
        count, duration = self._request_series(name, version, protocol, operation, status)
        count.inc()
        duration.observe(seconds)

    def _find_request_series(
        self, model: str, version: int | str, protocol: str, operation: str, status: int | str
    ) -> tuple[Counter, Histogram]:
        labels = (model, version, self._revision, protocol, operation)
        return self._requests.labels(*labels, status), self._duration.labels(*labels)

    def watch(self, model: ServedModel) -> None:
        """Series appear with a version's first batch, so idle models cost a scrape nothing."""
        labels = (model.name, model.version, self._revision)

        @cache
        def series() -> list[Histogram]:
            return [h.labels(*labels) for h in (self._wait, self._run, self._rows, self._callers)]

        def observe(*, rows: int, waits: Sequence[float], seconds: float) -> None:
            wait, run, batch_rows, callers = series()
            run.observe(seconds)
            batch_rows.observe(rows)
            callers.observe(len(waits))
            for waited in waits:
                wait.observe(waited)

        model.scheduler.observer = observe

    def scrape(self) -> bytes:
        self._waiting.clear()
        for model in self._catalog.versions():
            self._waiting.labels(model.name, model.version, self._revision).set(
                model.scheduler.waiting
            )
        return generate_latest(self._registry)

    def _histogram(
        self, name: str, meaning: str, buckets: Sequence[float], labels: Sequence[str] = _MODEL
    ) -> Histogram:
        return Histogram(
            f"modelet_{name}", meaning, labels, buckets=buckets, registry=self._registry
        )
