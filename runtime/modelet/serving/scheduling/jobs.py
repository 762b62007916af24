"""What the scheduler handles: a request that waits, and several that run together."""

import asyncio
import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter

from modelet.serving.scheduling.batcher import Batcher, Tensors

# Joining requests copies them. From this size on, that costs a quick model more than it saves.
_BULKY_BYTES = 2**17


@dataclass(eq=False, slots=True)
class Job:
    batcher: Batcher
    tensors: Tensors
    rows: int
    key: Hashable | None
    worker: int | None
    """The one that must run it, if any."""
    queued_at: float
    answer: asyncio.Future[Tensors]
    size: int
    started: float = 0

    @property
    def can_merge(self) -> bool:
        if self.key is None:
            return False
        estimator = self.batcher.inline_estimator
        return not (
            self.size >= _BULKY_BYTES and estimator and estimator.is_quick(self.key, self.rows)
        )

    @property
    def guessed_row_seconds(self) -> float:
        return self.batcher.seconds_per_value * sum(each.size for each in self.tensors) / self.rows

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)


def size_of(tensors: Tensors) -> int:
    size = 0
    for tensor in tensors:
        size += tensor.nbytes
        if tensor.dtype.hasobject:
            size += sum(map(len, tensor.flat))
    return size


class Batch:
    def __init__(self, jobs: list[Job], worker: int, max_rows: int) -> None:
        self.jobs = jobs
        self.worker = worker
        self.batcher, self.key = jobs[0].batcher, jobs[0].key
        self._max_rows = max_rows
        self._rows_of_each = [job.rows for job in jobs]
        self.rows = sum(self._rows_of_each)
        self.runs = 1 if self.key is None else math.ceil(self.rows / max_rows)
        self.outcomes: Sequence[Tensors | Exception] = ()
        self.started = self.seconds = 0.0
        self.interrupted = False
        self.succeeded = True

    @property
    def is_quick(self) -> bool:
        estimator = self.batcher.inline_estimator
        return bool(
            estimator and self.runs == 1 and self.key and estimator.is_quick(self.key, self.rows)
        )

    def run(self) -> None:
        """Blocks."""
        self.started = perf_counter()
        requests, batcher = [job.tensors for job in self.jobs], self.batcher
        try:
            if self.runs > 1:
                self.outcomes = [
                    batcher.run_split(requests[0], self.rows, self._max_rows, self.worker)
                ]
            else:
                self.outcomes = batcher.run(requests, self._rows_of_each, self.worker)
        except Exception as crash:
            self.outcomes = [crash] * len(requests)
        self.seconds = perf_counter() - self.started

    def answer(self) -> None:
        for job, outcome in zip(self.jobs, self.outcomes, strict=True):
            job.started = self.started
            if isinstance(outcome, Exception):
                self.succeeded = False
                job.fail(outcome)
            elif not job.answer.done():
                job.answer.set_result(outcome)
        self.jobs, self.outcomes = [], ()  # An error's traceback holds this batch.
        # A run that failed may have ended long before a whole one would.
        if self.succeeded and self.key and self.batcher.inline_estimator:
            self.batcher.inline_estimator.note(self.key, self.rows, self.seconds)
