"""Request metrics under TensorFlow Serving's names too, for dashboards that were made for it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from modelet.histograms import Histogram, Labels
from modelet.server.telemetry.metrics import Metrics
from modelet.server.telemetry.observers import RequestRecord
from modelet.serving.catalog import Catalog

if TYPE_CHECKING:
    from prometheus_client import Metric

_MICROSECONDS = tuple(10 * 1.8**power for power in range(33))
_APIS = {"predict": "Predict", "classify": "Classify", "regress": "Regress"}
_STATUSES = {
    200: "OK",
    400: "INVALID_ARGUMENT",
    404: "NOT_FOUND",
    413: "RESOURCE_EXHAUSTED",
    429: "RESOURCE_EXHAUSTED",
    501: "UNIMPLEMENTED",
    503: "UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}


class TensorflowMetrics(Metrics):
    def __init__(self, catalog: Catalog, revision: str | None) -> None:
        super().__init__(catalog, revision)
        self._counts: Counter[tuple[str, str]] = Counter()
        self._latency = Histogram(
            ":tensorflow:serving:request_latency",
            "A successful request's time, in microseconds.",
            ("model_name", "API", "entrypoint"),
            _MICROSECONDS,
        )
        self._runtime = Histogram(
            ":tensorflow:serving:runtime_latency",
            "A batch's time running, in microseconds.",
            ("model_name",),
            _MICROSECONDS,
        )

    def observe(self, record: RequestRecord) -> None:
        model, operation, status = record.model, record.operation, record.status
        if model is None or operation not in _APIS:
            return
        code = _STATUSES.get(status, "INTERNAL") if isinstance(status, int) else status
        self._counts[model.name, code] += 1
        if code == "OK":
            entrypoint = "REST" if isinstance(status, int) else "GRPC"
            series = self._latency[model.name, _APIS[operation], entrypoint]
            series.observe((record.ended - record.timeline.arrived) * 1e6)

    def _ran(
        self, labels: Labels, *, rows: int, runs: int, waits: Sequence[float], seconds: float
    ) -> None:
        super()._ran(labels, rows=rows, runs=runs, waits=waits, seconds=seconds)
        self._runtime[labels[:1]].observe(seconds / runs * 1e6, runs)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.metrics_core import GaugeMetricFamily

        yield from super().collect()
        # A counter would have _total put after its name.
        counts = GaugeMetricFamily(
            ":tensorflow:serving:request_count",
            "Inference requests answered.",
            labels=("model_name", "status"),
        )
        for labels, count in self._counts.items():
            counts.add_metric(labels, count)
        yield from (counts, self._latency.family(), self._runtime.family())
