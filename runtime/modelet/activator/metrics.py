"""Prometheus metrics. They are read from the open ports, so a service's series go with its own."""

from collections.abc import Iterator

from prometheus_client import Metric, ProcessCollector, generate_latest
from prometheus_client.metrics_core import CounterMetricFamily, GaugeMetricFamily

from modelet.activator.open_ports import OpenPorts
from modelet.activator.service import WAIT_BUCKETS
from modelet.histograms import Histogram

_PREFIX = "modelet_activator"
_SERVICE = ("namespace", "service")


class Metrics:
    def __init__(self, ports: OpenPorts) -> None:
        self._ports = ports
        self._process = ProcessCollector(registry=None)

    def scrape(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        held = GaugeMetricFamily(
            f"{_PREFIX}_held_requests", "Requests waiting for a pod.", labels=_SERVICE
        )
        size = GaugeMetricFamily(
            f"{_PREFIX}_held_bytes", "The size of the requests waiting for a pod.", labels=_SERVICE
        )
        forwarded = CounterMetricFamily(
            f"{_PREFIX}_forwarded_total", "Requests that a pod answered.", labels=_SERVICE
        )
        refused = CounterMetricFamily(
            f"{_PREFIX}_refused_total", "Requests turned away.", labels=(*_SERVICE, "cause")
        )
        waits = Histogram(
            f"{_PREFIX}_wait_seconds",
            "From a request's arrival until it went to the pod that answered.",
            _SERVICE,
            WAIT_BUCKETS,
        )
        for owner, pair in self._ports.open.items():
            service = pair.service
            held.add_metric(owner, service.hold.count)
            size.add_metric(owner, service.hold.size)
            forwarded.add_metric(owner, service.forwarded)
            for cause, count in service.refused.items():
                refused.add_metric([*owner, cause], count)
            if service.forwarded:
                waits[owner] = service.waits
        yield from self._process.collect()
        yield from (held, size, forwarded, refused, waits.family())
        yield GaugeMetricFamily(
            f"{_PREFIX}_used_bytes",
            "What all services' requests take of the total limit.",
            self._ports.budget.used,
        )
