"""Histograms that cost a request almost nothing.

prometheus_client's take a lock and walk their buckets for each value. Ours are touched only by the
event loop, and become its metric families when they are scraped. Only then is it imported.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from prometheus_client import Metric

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"

Labels = tuple[str | int, ...]


class Series:
    __slots__ = ("_bounds", "counts", "total")

    def __init__(self, bounds: Sequence[float]) -> None:
        self._bounds = bounds
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float, times: int = 1) -> None:
        self.counts[bisect_left(self._bounds, value)] += times
        self.total += value * times

    def observe_each(self, values: Iterable[float]) -> None:
        counts, bounds = self.counts, self._bounds
        for value in values:
            counts[bisect_left(bounds, value)] += 1
            self.total += value


class Histogram(defaultdict[Labels, Series]):
    """A series appears when it is first looked up by its labels' values."""

    def __init__(
        self, name: str, meaning: str, labels: Sequence[str], bounds: Sequence[float]
    ) -> None:
        super().__init__(lambda: Series(bounds))
        self._name, self._meaning, self._labels = name, meaning, labels
        self._bounds = bounds

    def family(self) -> "Metric":
        from prometheus_client.metrics_core import HistogramMetricFamily
        from prometheus_client.utils import floatToGoString

        spelled = [*map(floatToGoString, self._bounds), "+Inf"]
        family = HistogramMetricFamily(self._name, self._meaning, labels=self._labels)
        for labels, series in self.items():
            buckets = list(zip(spelled, accumulate(series.counts), strict=True))
            family.add_metric(list(map(str, labels)), buckets, series.total)
        return family
