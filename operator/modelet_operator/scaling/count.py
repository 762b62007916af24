"""How many replicas a load asks for. Pure.

Growing takes a margin above the target, and shrinking takes a long time with none, so a load that
hovers around a boundary changes nothing. What could not be read never makes the count fall.
"""

import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from modelet.spec.autoscaling import Autoscaling
from modelet_operator.pods.samples import LONGEST_GAP_SECONDS, Sample
from modelet_operator.problem import counted

SCALED_UP = "ScaledUp"

_BURST_SECONDS = 6
_BURST_MARGIN = 1.5
_STEADY_SECONDS = 30
_STEADY_MARGIN = 1.1


class Count(NamedTuple):
    replicas: int
    reason: str
    why: str


class _Need(NamedTuple):
    replicas: float
    load: str


def count_for(
    policy: Autoscaling,
    replicas: int,
    samples: Sequence[Sample],
    *,
    held: int = 0,
    grown_at: float = -math.inf,
    now: float,
) -> Count | None:
    """None if `replicas` is right. Never 0, which is a matter of idleness and not of load.

    `samples` are in order. `held` is how many requests are waiting for a first pod.
    """
    least, most = max(1, policy.min_replicas), policy.max_replicas
    if replicas < least:
        return Count(least, SCALED_UP, f"minReplicas is {policy.min_replicas}.")
    if replicas > most:
        return Count(most, "ScaledDown", f"maxReplicas is {most}.")
    # The first step came before the whole of the burst had been seen.
    margin = _STEADY_MARGIN if now - grown_at <= _BURST_SECONDS else _BURST_MARGIN
    needs = [*_growth(policy, replicas, samples, margin, now=now), *_held(policy, replicas, held)]
    if need := max(needs, default=None):
        wanted = _whole(need.replicas)
        limit = f" That takes {wanted}, but maxReplicas is {most}." if wanted > most else ""
        grown = Count(min(wanted, most), SCALED_UP, need.load + limit)
        return grown if grown.replicas > replicas else None
    if replicas > least and (peak := _peak(policy, samples, now=now)):
        wanted = max(least, _whole(peak.replicas))
        why = (
            f"{wanted} would have done for {policy.scale_down_seconds} s. At the most: {peak.load}"
        )
        return Count(wanted, "ScaledDown", why) if wanted < replicas else None
    return None


def _growth(
    policy: Autoscaling,
    replicas: int,
    samples: Sequence[Sample],
    burst_margin: float,
    *,
    now: float,
) -> Iterator[_Need]:
    # No longer than shrinking looks back, or a load that it has forgotten could undo it.
    steady = min(_STEADY_SECONDS, policy.scale_down_seconds)
    for seconds, margin in ((_BURST_SECONDS, burst_margin), (steady, _STEADY_MARGIN)):
        if (need := _need(policy, samples, end=now, seconds=seconds)).replicas > replicas * margin:
            yield need


def _held(policy: Autoscaling, replicas: int, held: int) -> Iterator[_Need]:
    if (target := policy.target_concurrency) and held > replicas * target:
        load = f"{counted(held, 'request')} waited for a pod, and targetConcurrency is {target:g}."
        yield _Need(held / max(1, target), load)  # No request needs more than one pod.


def _peak(policy: Autoscaling, samples: Sequence[Sample], *, now: float) -> _Need | None:
    """None unless all pods have been read throughout the time that counts."""
    start = now - policy.scale_down_seconds
    known = [each for each in samples if each.is_complete]
    if not known or known[0].start > start or not samples[-1].is_complete:
        return None
    moments = [start, *(each.end for each in known if each.end > start), now]
    if any(later - earlier > LONGEST_GAP_SECONDS for earlier, later in pairwise(moments)):
        return None
    ends = (each.end for each in samples if each.end > start)
    return max((_need(policy, samples, end=e, seconds=_BURST_SECONDS) for e in ends), default=None)


def _need(policy: Autoscaling, samples: Sequence[Sample], *, end: float, seconds: int) -> _Need:
    concurrency = cpu = 0.0
    for index in range(bisect_right(samples, end - seconds, key=lambda e: e.end), len(samples)):
        sample = samples[index]
        if sample.start >= end:
            break
        weight = (min(sample.end, end) - max(sample.start, end - seconds)) / seconds
        concurrency += weight * sample.concurrency
        cpu += weight * sample.cpu
    needs = [_Need(0, "No target is set.")]
    if target := policy.target_concurrency:
        load = f"{concurrency:.1f} requests at a time over {seconds} s"
        needs.append(_Need(concurrency / target, f"{load}, and targetConcurrency is {target:g}."))
    if percent := policy.target_cpu_utilization:
        load = f"{cpu:.0%} of one replica's CPU over {seconds} s"
        needs.append(_Need(100 * cpu / percent, f"{load}, and targetCPUUtilization is {percent}."))
    return max(reversed(needs), key=lambda need: need.replicas)


def _whole(replicas: float) -> int:
    """A load that fills its replicas exactly must not get another for an error of rounding."""
    return math.ceil(replicas - 0.01)
