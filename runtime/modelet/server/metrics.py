"""Prometheus metrics. Label values come from what is loaded, never from what a caller sent."""

from collections import Counter
from collections.abc import Iterator, Sequence

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

from modelet.server.histograms import Histogram, Labels
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4.encode()

_MODEL = ("model", "version", "revision")
_REQUEST = (*_MODEL, "protocol", "operation")
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
_COUNTS = tuple(2**power for power in range(11))


class Metrics:
    """Belongs to the event loop, but for `watch`."""

    def __init__(self, catalog: Catalog, revision: str | None) -> None:
        self._process = ProcessCollector(registry=None)
        self._catalog = catalog
        self._revision = revision or ""
        self._duration = _histogram(
            "request_duration_seconds", "From a request's last byte to its reply.", labels=_REQUEST
        )
        self._wait = _histogram("queue_duration_seconds", "A request's time queued.")
        self._run = _histogram("batch_duration_seconds", "A batch's time running.")
        self._rows = _histogram("batch_rows", "Rows in a batch.", _COUNTS)
        self._callers = _histogram("batch_requests", "Requests in a batch.", _COUNTS)
        self._requests: dict[tuple[Labels, int | str], int] = {}
        self.forwards: Counter[str] = Counter()
        """Requests that fell to a canary, by outcome."""

    def answered(
        self,
        protocol: str,
        operation: str,
        model: ServedModel | None,
        status: int | str,
        seconds: float,
    ) -> None:
        name, version = (model.name, model.version) if model else ("", "")
        labels = (name, version, self._revision, protocol, operation)
        self._duration[labels].observe(seconds)
        self._requests[labels, status] = self._requests.get((labels, status), 0) + 1

    def watch(self, model: ServedModel) -> None:
        """Series appear with a version's first batch, so idle models cost a scrape nothing."""
        labels = (model.name, model.version, self._revision)

        def observe(*, rows: int, runs: int, waits: Sequence[float], seconds: float) -> None:
            self._run[labels].observe(seconds / runs, runs)
            self._rows[labels].observe(rows / runs, runs)
            self._callers[labels].observe(len(waits), runs)
            self._wait[labels].observe_each(waits)

        model.scheduler.observer = observe

    def scrape(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        yield from self._process.collect()
        requests = CounterMetricFamily(
            "modelet_requests_total",
            "Requests answered, by HTTP or gRPC status code.",
            labels=(*_REQUEST, "code"),
        )
        for (labels, status), count in self._requests.items():
            requests.add_metric([*map(str, labels), str(status)], count)
        waiting = GaugeMetricFamily(
            "modelet_queue_size", "Requests waiting for a worker.", labels=_MODEL
        )
        for model in self._catalog.versions():
            names = [model.name, str(model.version), self._revision]
            waiting.add_metric(names, model.scheduler.waiting)
        yield from (requests, waiting)
        if self.forwards:
            yield self._forwards_family()
        for histogram in (self._duration, self._wait, self._run, self._rows, self._callers):
            yield histogram.family()

    def _forwards_family(self) -> Metric:
        family = CounterMetricFamily(
            "modelet_canary_forwards_total",
            "Requests that fell to the canary. This pod took all but those that were answered.",
            labels=("revision", "outcome"),
        )
        for outcome, count in self.forwards.items():
            family.add_metric((self._revision, outcome), count)
        return family


def _histogram(
    name: str, meaning: str, bounds: Sequence[float] = _SECONDS, labels: Sequence[str] = _MODEL
) -> Histogram:
    return Histogram(f"modelet_{name}", meaning, labels, bounds)
