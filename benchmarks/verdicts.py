"""From samples to paired ratios, and from ratios to whether a target is met."""

from dataclasses import dataclass
from statistics import median

from benchmarks.paired import Estimate, estimate, ratio
from benchmarks.plan import MODELET, PEERS
from benchmarks.samples import Run, Series


@dataclass(frozen=True)
class Relative:
    """Modelet's figure times `factor`, over the best of these servers', is held to `bound`."""

    servers: tuple[str, ...]
    bound: float | None
    label: str
    metric: str = ""  # The row's own, unless given.
    factor: float = 1


@dataclass(frozen=True)
class Absolute:
    bound: float
    worst: bool = False  # Whether the worst round counts, in place of the median.


@dataclass(frozen=True)
class Row:
    metric: str
    title: str
    unit: str
    target: Relative | Absolute | None = None
    is_cost: bool = False


def figure(row: Row, series: Series) -> float:
    is_worst = isinstance(row.target, Absolute) and row.target.worst
    return max(series.values) if is_worst else median(series.values)


def lead(run: Run, row: Row) -> tuple[Estimate, Series] | None:
    """Above 1 if Modelet is better than every peer, with the peer that does best against it."""
    ours = run.find(row.metric, MODELET)
    peers = [found for peer in PEERS if (found := run.find(row.metric, peer))]
    if not ours or not peers:
        return None
    order = -1 if row.is_cost else 1
    leads = [(_ratio(*[ours.values, peer.values][::order]), peer) for peer in peers]
    return min(leads, key=lambda each: each[0].median)


def judged(run: Run, row: Row) -> Estimate | None:
    """What the row's target bounds."""
    ours, target = run.find(row.metric, MODELET), row.target
    if not ours or not target:
        return None
    if isinstance(target, Absolute):
        worst = max(ours.values)
        return Estimate(worst, (worst, worst)) if target.worst else estimate(ours.values)
    scaled = [value * target.factor for value in ours.values]
    ratios = [_ratio(scaled, other.values) for other in _rivals(run, row, target)]
    return (max if row.is_cost else min)(ratios, key=lambda each: each.median, default=None)


def verdict(run: Run, row: Row) -> str:
    """Yes or No only if the whole interval says so."""
    found, target = judged(run, row), row.target
    if not found or not target or (bound := target.bound) is None:
        return ""
    is_met, *ends = (
        value <= bound if row.is_cost else value >= bound
        for value in (found.median, *(found.interval or ()))
    )
    if not is_met:
        return "No" if ends and not any(ends) else "Probably not"
    if isinstance(target, Relative) and len(_rivals(run, row, target)) < len(target.servers):
        return ""  # A server that was left out might have been the best.
    return "Yes" if ends and all(ends) else "Probably"


def _ratio(one: list[float], other: list[float]) -> Estimate:
    """Over the rounds that both took part in, which are the first."""
    return ratio(one[: len(other)], other[: len(one)])


def _rivals(run: Run, row: Row, target: Relative) -> list[Series]:
    found = (run.find(target.metric or row.metric, server) for server in target.servers)
    return [series for series in found if series]
