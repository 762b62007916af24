"""From samples to figures, and from figures to whether a target is met."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from benchmarks.plan import MODELET
from benchmarks.samples import Sample


@dataclass(frozen=True)
class Figure:
    median: float
    low: float
    high: float
    setting: str


@dataclass(frozen=True)
class Relative:
    """Modelet's figure times `factor`, over the best of these servers', is held to `bound`."""

    servers: tuple[str, ...]
    bound: float | None
    metric: str = ""  # The row's own, unless given.
    factor: float = 1


@dataclass(frozen=True)
class Absolute:
    bound: float
    every_round: bool = False


@dataclass(frozen=True)
class Row:
    name: str
    title: str
    metric: str
    cases: tuple[str, ...]
    goal: str = ""
    target: Relative | Absolute | None = None
    lower_is_better: bool = False
    # A row that must be met for this one to mean anything.
    premise: "Row | None" = None


@dataclass(frozen=True)
class Verdict:
    """`met` is None if there is no target, or the run lacks something that it is judged by."""

    met: bool | None = None
    ratio: float | None = None


def figure(samples: Sequence[Sample], row: Row, server: str, metric: str = "") -> Figure | None:
    """At the setting whose median is best."""
    by_setting = defaultdict(list)
    for sample in samples:
        if (sample.metric, sample.server) == (metric or row.metric, server):
            by_setting[sample.setting].append(sample.value)
    figures = [Figure(median(of), min(of), max(of), name) for name, of in by_setting.items()]
    return _best(figures, row) if figures else None


def judge(samples: Sequence[Sample], row: Row) -> Verdict:
    ours, target = figure(samples, row, MODELET), row.target
    if ours is None or target is None:
        return Verdict()
    if isinstance(target, Absolute):
        worst = ours.high if row.lower_is_better else ours.low
        value = worst if target.every_round else ours.median
        return _verdict(samples, row, _is_within(value, target.bound, row))

    found = (figure(samples, row, server, target.metric) for server in target.servers)
    others = [other for other in found if other]
    if not others:
        return Verdict()
    ratio = ours.median * target.factor / _best(others, row).median
    if target.bound is None:
        return Verdict(ratio=ratio)
    met = _is_within(ratio, target.bound, row)
    if met and len(others) < len(target.servers):
        return Verdict(ratio=ratio)  # A server that was left out might have been the best.
    return _verdict(samples, row, met, ratio)


def _verdict(samples: Sequence[Sample], row: Row, met: bool, ratio: float | None = None) -> Verdict:
    return Verdict(met and (row.premise is None or judge(samples, row.premise).met), ratio)


def _best(figures: list[Figure], row: Row) -> Figure:
    return (min if row.lower_is_better else max)(figures, key=lambda figure: figure.median)


def _is_within(value: float, bound: float, row: Row) -> bool:
    return value <= bound if row.lower_is_better else value >= bound
