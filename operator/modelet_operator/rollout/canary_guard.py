"""Decides whether a canary fails more than `maxErrorPercent` allows. Pure.

It is a likelihood-ratio test of two proportions, so it allows for chance on both sides: a gross
fault is proved by a dozen requests, and a slight one takes thousands.
"""

import math

from modelet_operator.pods.tallies import Counts, TrialLog
from modelet_operator.rollout.record import Pull

# The test is repeated every few seconds, so one run must hardly ever be wrong.
_LEAST_EVIDENCE = math.log(1_000_000)
# Failures are not independent: one bad batch fails all the requests in it.
_LEAST_FAILURES = 10


def judge(log: TrialLog, *, now: float) -> Pull | None:
    """Its message lacks the subject, as only the planner knows the revision's model."""
    trial = log.trial
    if (percent := trial.max_error_percent) is None:
        return None
    proofs = (each for each in log.stretches() if fails_more(each, percent / 100))
    if not (counts := next(proofs, None)):
        return None
    message = (
        f"failed {counts.failures} of {counts.requests} requests while "
        f"the stable model failed {counts.stable_failures} of {counts.stable_requests}, and "
        f"maxErrorPercent is {percent:g}. Its last failure: {log.last_failure}."
    )
    return Pull(revision=trial.revision, spec=trial.spec, message=message, at=int(now))


def fails_more(counts: Counts, margin: float) -> bool:
    """Whether the canary's rate of failure is surely more than `margin` above the stable one's."""
    ours, theirs = counts.requests, counts.stable_requests
    if counts.failures < _LEAST_FAILURES or not (ours and theirs):
        return False
    canary, stable = min(1, counts.failures / ours), min(1, counts.stable_failures / theirs)
    # Find the stable rate that best explains the counts, if the canary's were `margin` above it.
    low, high = stable, canary - margin
    if high - low < 1e-6:
        return False
    for _ in range(24):
        rate = (low + high) / 2
        slope = ours * _slope(canary, rate + margin) + theirs * _slope(stable, rate)
        low, high = (low, rate) if slope > 0 else (rate, high)
    evidence = ours * _divergence(canary, rate + margin) + theirs * _divergence(stable, rate)
    return evidence >= _LEAST_EVIDENCE


def _divergence(seen: float, rate: float) -> float:
    """Kullback and Leibler's, between two coins."""
    return sum(p * math.log(p / q) for p, q in ((seen, rate), (1 - seen, 1 - rate)) if p)


def _slope(seen: float, rate: float) -> float:
    """Of `_divergence`, as `rate` grows."""
    return (rate - seen) / (rate * (1 - rate))
