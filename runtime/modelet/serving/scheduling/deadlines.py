"""Estimates of how long runs take, by which the scheduler keeps to deadlines."""

import math
from collections.abc import Hashable

from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.scheduling.jobs import Batch, Job

# A batch is planned to take this share of the time that is left, as runs vary.
_PLANNED_SHARE = 2 / 3
_TICK = 1e-9  # No row takes no time.


class DeadlineEstimator:
    """Judges by recent runs what can still be answered within the timeout.

    Without this, lasting overload would start every run too late, or make every batch too long, and
    none would count.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._longest_run = self._longest_success = 0.0
        self._row_seconds: BoundedCache[Hashable, float] = BoundedCache()

    @property
    def risky_wait(self) -> float:
        """A request that has waited for longer may not finish in time."""
        # Time for three runs lets the next batch be twice as large, if that proves to cost little.
        timeout, run = self._timeout, self._longest_run
        return max(timeout - 3 * run, (timeout - run) / 2)

    @property
    def max_wait(self) -> float:
        """One that has waited for longer is not worth starting, even on an idle worker."""
        return max(self._timeout - self._longest_run, 0.9 * self._timeout)

    @property
    def overdue_after(self) -> float:
        """A run that lasts longer is taken to hang. Never, where runs are known to be long."""
        return self._timeout / 3 if self._longest_success < self._timeout / 6 else math.inf

    def rows_in_time(self, first: Job, *, now: float) -> int:
        """How many rows the batch that `first` leads may have."""
        row_seconds = self._row_seconds.get(first.key) or first.guessed_row_seconds + _TICK
        return int((first.queued_at + self._timeout - now) * _PLANNED_SHARE / row_seconds)

    def row_seconds(self, key: Hashable) -> float:
        """What a row took in the last run of such requests. Infinite if none has run."""
        return self._row_seconds.get(key, math.inf)

    def note(self, batch: Batch) -> None:
        self._longest_run = max(batch.seconds, self._longest_run * 0.9)
        if batch.succeeded:
            self._longest_success = max(batch.seconds, self._longest_success * 0.9)
        if (key := batch.key) is not None:
            row_seconds = batch.seconds / batch.rows + _TICK
            # A run that failed may have ended long before a whole one would.
            if batch.succeeded or row_seconds > self._row_seconds.get(key, row_seconds):
                self._row_seconds.keep(key, row_seconds)
