"""How many rows are worth putting in a batch, which may be fewer than `maxBatchSize`."""

import math
from collections.abc import Hashable

from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.scheduling.jobs import Batch, Job
from modelet.spec.inference import Inference
from modelet.workers.process import BULKY_BYTES

# A run that reaches all three, the second as a multiple of the shortest run, has next to nothing to
# gain from more rows. They would outgrow a CPU's cache, and keep each other waiting.
_FULL_SECONDS, _FULL_TIMES, _FULL_ROWS = 0.05, 10, 16


def may_size_runs(settings: Inference) -> bool:
    """Not where the user has chosen a size, or an answer may depend on it."""
    is_chosen = "max_batch_size" in settings.model_fields_set
    return not is_chosen and (settings.mode, settings.merging) == ("Batched", "Auto")


class BatchSizes:
    def __init__(self, settings: Inference) -> None:
        self._may_size_runs = may_size_runs(settings)
        self._shortest: BoundedCache[Hashable, float] = BoundedCache()
        self._full_rows: BoundedCache[Hashable, int] = BoundedCache()

    def most_rows(self, first: Job) -> float:
        """Of the batch that `first` leads."""
        if first.batcher.runs_apart(first.size):
            return first.rows * (BULKY_BYTES // first.size)
        return self._full_rows.get(first.key, math.inf)

    def note(self, batch: Batch) -> None:
        if not (self._may_size_runs and batch.succeeded) or batch.batcher.sizes_runs:
            return
        if batch.seconds < (shortest := self._shortest.get(batch.key, math.inf)):
            shortest = self._shortest.keep(batch.key, batch.seconds)
        if batch.rows > _FULL_ROWS / 2:  # A few rows say little of many.
            rows = batch.rows * max(_FULL_SECONDS, _FULL_TIMES * shortest) / batch.seconds
            self._full_rows.keep(batch.key, max(_FULL_ROWS, int(rows)))
