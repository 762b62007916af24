"""Request metrics under TensorFlow Serving's names too, for dashboards that were made for it."""

from collections.abc import Sequence

from prometheus_client import Gauge, Histogram

from modelet.server.metrics import Metrics
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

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
        # A Counter would have _total put after its name.
        self._count = Gauge(
            ":tensorflow:serving:request_count",
            "Inference requests answered.",
            ("model_name", "status"),
            registry=self._registry,
        )
        self._latency = Histogram(
            ":tensorflow:serving:request_latency",
            "A successful request's time, in microseconds.",
            ("model_name", "API", "entrypoint"),
            buckets=_MICROSECONDS,
            registry=self._registry,
        )
        self._runtime = Histogram(
            ":tensorflow:serving:runtime_latency",
            "A batch's time running, in microseconds.",
            ("model_name",),
            buckets=_MICROSECONDS,
            registry=self._registry,
        )

    def answered(
        self,
        protocol: str,
        operation: str,
        model: ServedModel | None,
        status: int | str,
        seconds: float,
    ) -> None:
        super().answered(protocol, operation, model, status, seconds)
        if model is None or operation not in _APIS:
            return
        code = _STATUSES.get(status, "INTERNAL") if isinstance(status, int) else status
        self._count.labels(model.name, code).inc()
        if code == "OK":
            entrypoint = "REST" if isinstance(status, int) else "GRPC"
            self._latency.labels(model.name, _APIS[operation], entrypoint).observe(seconds * 1e6)

    def watch(self, model: ServedModel) -> None:
        super().watch(model)
        ours, runtime = model.scheduler.observer, self._runtime.labels(model.name)

        def observe(*, rows: int, waits: Sequence[float], seconds: float) -> None:
            assert ours
            ours(rows=rows, waits=waits, seconds=seconds)
            runtime.observe(seconds * 1e6)

        model.scheduler.observer = observe
