"""Adds up what the stable pods have counted in a canary's trial, as pods come and go. Pure."""

import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from modelet.spec.pod_api import Load, Trial

# Failures come in bursts, which a shorter stretch would take for the rule.
_SHORTEST_SECONDS = 20
_MAX_MARKS = 256
# Any pod may be lost with its node. All stable pods have told of that within the first time, and
# only a further loss within the second is the canary's own doing.
_LOSS_SECONDS = (6, 600)
# Each new figure is a write to the status.
_REPORT_SECONDS = (10, 300)


class Counts(NamedTuple):
    """As in a `Tally`."""

    requests: int = 0
    failures: int = 0
    stable_requests: int = 0
    stable_failures: int = 0
    compared: int = 0
    agreed: int = 0
    lost: int = 0

    def since(self, earlier: "Counts") -> "Counts":
        return Counts(*(now - then for now, then in zip(self, earlier, strict=True)))


class TrialLog:
    def __init__(self, trial: Trial, *, now: float) -> None:
        self.trial = trial
        self.last_failure: str | None = None
        self.reported = Counts()
        """The totals that status shows. They follow less often as the trial goes on."""
        self._total = Counts()
        self._by_pod: dict[str, Counts] = {}
        self._marks: deque[tuple[float, Counts]] = deque(maxlen=_MAX_MARKS)
        """The totals after each reading that had a request for the canary."""
        self._began = self._report_at = now
        self._lost_at = self._forgiven_until = -math.inf

    def add(self, loads: Mapping[str, Load], *, now: float) -> None:
        """The loads are by the pod's name."""
        requests = self._total.requests
        for name, load in loads.items():
            if not (tally := load.canary_tally) or tally.trial != self.trial:
                continue
            counts = Counts(*(getattr(tally, field) for field in Counts._fields))
            new = counts.since(self._by_pod.get(name, Counts()))
            new = counts if min(new) < 0 else new  # Its container has restarted.
            self._by_pod[name] = counts
            if new.lost and self._forgives_loss(now):
                new = new.since(Counts(requests=new.lost, failures=new.lost))
            self._total = Counts(*map(sum, zip(self._total, new, strict=True)))
            self.last_failure = tally.last_failure if new.failures else self.last_failure
        if self._total.requests > requests:
            self._marks.append((now, self._total))
        if now >= self._report_at and self._total.compared > self.reported.compared:
            shortest, longest = _REPORT_SECONDS
            self.reported = self._total
            self._report_at = now + min(max(shortest, now - self._began), longest)

    def stretches(self) -> Iterator[Counts]:
        """The whole trial, and ever longer ends of it, so that a good past hides no bad present."""
        yield self._total
        # From the last request, as a lull after a burst would leave nothing else in a stretch.
        latest = self._marks[-1][0] - _SHORTEST_SECONDS if self._marks else 0
        marks = [counts for time, counts in self._marks if time <= latest]
        for power in range(len(marks).bit_length()):
            yield self._total.since(marks[-(2**power)])

    def _forgives_loss(self, now: float) -> bool:
        same, related = _LOSS_SECONDS
        if now - self._lost_at > related:
            self._forgiven_until = now + same
        self._lost_at = now
        return now <= self._forgiven_until
