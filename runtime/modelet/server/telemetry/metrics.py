"""Prometheus metrics. Label values come from what is loaded, never from what a caller sent."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from time import monotonic
from typing import TYPE_CHECKING, Any, get_args

from modelet.budget import BUDGET
from modelet.histograms import Histogram, Labels, Series
from modelet.protocols.routes import VersionId
from modelet.server.telemetry.capture_writer import CaptureWriter
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import ServedPipeline
from modelet.serving.version import ModelVersion
from modelet.timeline import Outcome, Timeline
from modelet.workers.pool import WORKERS

if TYPE_CHECKING:
    from prometheus_client import Metric

_MODEL = ("model", "version", "revision")
_REQUEST = (*_MODEL, "protocol", "operation")
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)
# Long enough for a scrape to get the last counts of a version that was unloaded.
KEPT_SECONDS = 180
_COUNTS = tuple(2**power for power in range(11))


@dataclass(slots=True)
class _Tally:
    """All that one kind of request adds to, so that it costs one look-up."""

    duration: Series
    stages: tuple[Series, Series] | None = None
    count: int = 0


class Metrics:
    """Belongs to the event loop, but for `watch`."""

    def __init__(self, catalog: Catalog, revision: str | None) -> None:
        self._catalog = catalog
        self._revision = revision or ""
        self._duration = _histogram(
            "request_duration_seconds", "From a request's last byte to its reply.", labels=_REQUEST
        )
        self._wait = _histogram("queue_duration_seconds", "A request's time queued.")
        self._run = _histogram("batch_duration_seconds", "A batch's time running.")
        self._rows = _histogram("batch_rows", "Rows in a batch.", _COUNTS)
        self._callers = _histogram("batch_requests", "Requests in a batch.", _COUNTS)
        self._stages = _histogram(
            "stage_duration_seconds",
            "A request's time before it is queued (decode), and after it has run (encode).",
            (0.00005, 0.0001, 0.00025, *_SECONDS),
            (*_MODEL, "stage"),
        )
        self._steps = _histogram(
            "step_duration_seconds",
            "A request's time in one step of a pipeline, queued or running.",
            labels=(*_MODEL, "step", "outcome"),
        )
        self._histograms = (
            self._duration,
            self._stages,
            self._steps,
            self._wait,
            self._run,
            self._rows,
            self._callers,
        )
        self._tallies: dict[Labels, _Tally] = {}
        self._gone_since: dict[Labels, float] = {}
        self._next_sweep = 0.0
        self.forwards: Counter[str] = Counter()
        """Requests that fell to a canary, by outcome."""
        self.copies: Counter[str] = Counter()
        """The same for a shadow canary."""
        self.captures: CaptureWriter | None = None

    def answered(
        self,
        protocol: str,
        operation: str,
        model: ServedModel | VersionId | None,
        status: int | str,
        request: Timeline,
        ended: float,
    ) -> None:
        name, version = (model.name, model.version) if model else ("", "")
        key = (name, version, protocol, operation, status)
        tally = self._tallies.get(key) or self._begin(key)
        tally.count += 1
        tally.duration.observe(ended - request.arrived)
        if request.ran:
            if not tally.stages:
                labels = (name, version, self._revision)
                tally.stages = self._stages[*labels, "decode"], self._stages[*labels, "encode"]
            decode, encode = tally.stages
            decode.observe(request.queued - request.arrived)
            encode.observe(ended - request.ran)

    def watch(self, model: ServedModel) -> None:
        """Series appear with a version's first batch, so idle models cost a scrape nothing."""
        labels = (model.name, model.version, self._revision)
        if isinstance(model, ServedPipeline):
            # Its steps never change, so this adds series only before the event loop starts.
            for step in model.steps:
                series = {each: self._steps[*labels, step.name, each] for each in get_args(Outcome)}
                step.observers = {outcome: each.observe for outcome, each in series.items()}
        elif isinstance(model, ModelVersion):
            model.scheduler.observer = partial(self._ran, labels)

    def _ran(
        self, labels: Labels, *, rows: int, runs: int, waits: Sequence[float], seconds: float
    ) -> None:
        self._run[labels].observe(seconds / runs, runs)
        self._rows[labels].observe(rows / runs, runs)
        self._callers[labels].observe(len(waits), runs)
        self._wait[labels].observe_each(waits)

    def scrape(self) -> bytes:
        from prometheus_client import generate_latest

        return generate_latest(self)

    def collect(self) -> Iterator["Metric"]:
        from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

        self._forget_unloaded()
        yield from _process_families()
        requests = CounterMetricFamily(
            "modelet_requests_total",
            "Requests answered, by HTTP or gRPC status code.",
            labels=(*_REQUEST, "code"),
        )
        for (name, version, *rest), tally in self._tallies.items():
            requests.add_metric([*map(str, (name, version, self._revision, *rest))], tally.count)
        waiting = GaugeMetricFamily(
            "modelet_queue_size", "Requests waiting for a worker.", labels=_MODEL
        )
        for model in self._catalog.versions():
            names = [model.name, str(model.version), self._revision]
            waiting.add_metric(names, model.scheduler.waiting)
        held = GaugeMetricFamily(
            "modelet_queue_bytes",
            "The memory that requests hold, from their bodies to their unread replies.",
            labels=("revision",),
        )
        captured = self.captures.bytes if self.captures else 0
        held.add_metric((self._revision,), BUDGET.bytes + captured)
        yield from (requests, waiting, held)
        yield self._counter(
            "modelet_worker_restarts_total",
            "Worker processes that were replaced.",
            "reason",
            WORKERS.restarts.counts,  # From 0, so that the first shows.
        )
        if self.forwards:
            yield self._counter(
                "modelet_canary_forwards_total",
                "Requests that fell to the canary. This pod took all but those that were answered.",
                "outcome",
                self.forwards,
            )
        if self.copies:
            yield self._counter(
                "modelet_canary_copies_total",
                "Copies for a shadow canary, by how its answer compared with this pod's.",
                "outcome",
                self.copies,
            )
        if self.captures:
            yield self._counter(
                "modelet_capture_requests_total",
                "Requests chosen for capture. All but those that were written are dropped.",
                "outcome",
                self.captures.outcomes,
            )
            yield self._counter(
                "modelet_capture_writes_total",
                "Attempts to write a file of captured requests.",
                "outcome",
                self.captures.writes,
            )
        for histogram in self._histograms:
            yield histogram.family()

    def _begin(self, key: Labels) -> _Tally:
        if monotonic() > self._next_sweep:  # There may be no scraper.
            self._forget_unloaded()
        name, version, protocol, operation, _ = key
        self._tallies[key] = _Tally(
            self._duration[name, version, self._revision, protocol, operation]
        )
        return self._tallies[key]

    def _forget_unloaded(self) -> None:
        """Or a server that follows new versions would grow with each."""
        now, before = monotonic(), self._gone_since
        self._next_sweep = now + KEPT_SECONDS
        loaded = {(e.name, version) for e in self._catalog.entries.values() for version in e.loaded}
        gone = {labels[:2] for labels in (*self._duration, *self._run)} - loaded - {("", "")}
        self._gone_since = {each: before.get(each, now) for each in gone}
        if old := {each for each in gone if now - self._gone_since[each] >= KEPT_SECONDS}:
            for series in (*self._histograms, self._tallies):
                for labels in [each for each in series if each[:2] in old]:
                    del series[labels]

    def _counter(self, name: str, meaning: str, label: str, counts: Mapping[Any, int]) -> "Metric":
        from prometheus_client.metrics_core import CounterMetricFamily

        family = CounterMetricFamily(name, meaning, labels=("revision", label))
        for value, count in counts.items():
            family.add_metric((self._revision, value), count)
        return family


def _process_families() -> Iterator["Metric"]:
    """The usual `process_*`, with the worker processes' memory and CPU time added."""
    from prometheus_client import ProcessCollector

    added = defaultdict[str, float](float)
    for process in WORKERS.processes():
        for family in ProcessCollector(pid=partial(int, process.pid), registry=None).collect():
            added[family.name] += family.samples[0].value
    for family in ProcessCollector(registry=None).collect():
        (sample,) = family.samples
        if family.name == "process_cpu_seconds":
            family.samples = [sample._replace(value=WORKERS.cpu_seconds())]
        elif family.name.endswith("_memory_bytes"):
            family.samples = [sample._replace(value=sample.value + added[family.name])]
        yield family


def _histogram(
    name: str, meaning: str, bounds: Sequence[float] = _SECONDS, labels: Sequence[str] = _MODEL
) -> Histogram:
    return Histogram(f"modelet_{name}", meaning, labels, bounds)
