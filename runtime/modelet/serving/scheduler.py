"""The one queue below every protocol.

There is no batching timer: a free worker takes the oldest request, and whatever else is waiting
that can join it. So an idle server adds no delay, and a busy one fills its batches.

All state belongs to the event loop. Worker threads only run the model.
"""

import asyncio
import time
from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from typing import Protocol

from modelet.backends.base import Tensor
from modelet.errors import QueueFull, QueueTimeout, RunTimeout
from modelet.serving.batching import Batcher, Outcome, Tensors
from modelet.serving.cpus import usable_cpus
from modelet.spec.model import Inference


class BatchObserver(Protocol):
    def __call__(self, *, rows: int, waits: Sequence[float], seconds: float) -> None:
        """A batch has run. `waits` has the seconds that each of its requests spent queued."""


@dataclass(eq=False, slots=True)
class _Job:
    batcher: Batcher
    tensors: Tensors
    rows: int
    key: Hashable | None
    queued_at: float
    answer: asyncio.Future[list[Tensor]]


@cache
def _threads() -> ThreadPoolExecutor:
    """Shared, so that a thousand models do not hold a thousand threads."""
    return ThreadPoolExecutor(max(16, 2 * usable_cpus()), "worker")


class Scheduler:
    """One version's queue and workers."""

    def __init__(self, settings: Inference, *, workers: int) -> None:
        self.settings = settings
        self.observer: BatchObserver | None = None
        # A dict keeps order, and lets a job that timed out leave from the middle.
        self._queue: dict[_Job, None] = {}
        self._idle = list(range(workers))

    @property
    def waiting(self) -> int:
        return len(self._queue)

    async def run(self, batcher: Batcher, tensors: Tensors) -> list[Tensor]:
        if len(self._queue) >= self.settings.max_queue_size:
            raise QueueFull(
                f"The queue is full, with {len(self._queue)} requests waiting. Try again shortly. "
                "If this lasts, add replicas or raise spec.model.inference.maxQueueSize."
            )
        loop = asyncio.get_running_loop()
        rows = batcher.rows(tensors)
        key = batcher.merge_key(tensors, rows)
        job = _Job(batcher, tensors, rows, key, time.perf_counter(), loop.create_future())
        deadline = loop.call_later(self.settings.timeout_seconds, self._expire, job)
        self._queue[job] = None
        self._dispatch()
        try:
            return await job.answer
        finally:
            deadline.cancel()
            self._queue.pop(job, None)

    def _expire(self, job: _Job) -> None:
        if job.answer.done():
            return
        limit = f"{self.settings.timeout_seconds:g} s (spec.model.inference.timeoutSeconds)"
        if job in self._queue:
            del self._queue[job]
            job.answer.set_exception(
                QueueTimeout(f"No worker was free within {limit}. Try again, or add replicas.")
            )
        else:
            job.answer.set_exception(
                RunTimeout(f"The model did not finish within {limit}. Send less, or raise that.")
            )

    def _dispatch(self) -> None:
        while self._idle and self._queue:
            worker, batch = self._idle.pop(), self._take_batch()
            running = asyncio.get_running_loop().run_in_executor(
                _threads(), batch[0].batcher.run, [job.tensors for job in batch], worker
            )
            running.add_done_callback(partial(self._finish, batch, worker, time.perf_counter()))

    def _take_batch(self) -> list[_Job]:
        waiting = iter(self._queue)
        first = next(waiting)
        batch, room = [first], self.settings.max_batch_size - first.rows
        if first.key is not None:
            for job in waiting:
                if room <= 0:
                    break
                if job.key == first.key and job.rows <= room:
                    batch.append(job)
                    room -= job.rows
        for job in batch:
            del self._queue[job]
        return batch

    def _finish(
        self,
        batch: list[_Job],
        worker: int,
        started: float,
        running: asyncio.Future[Sequence[Outcome]],
    ) -> None:
        seconds = time.perf_counter() - started
        self._idle.append(worker)
        self._dispatch()
        crash = running.exception()
        outcomes = [crash] * len(batch) if crash else running.result()
        for job, outcome in zip(batch, outcomes, strict=True):
            if job.answer.done():
                continue
            if isinstance(outcome, BaseException):
                job.answer.set_exception(outcome)
            else:
                job.answer.set_result(outcome)
        if self.observer:
            waits = [started - job.queued_at for job in batch]
            self.observer(rows=sum(job.rows for job in batch), waits=waits, seconds=seconds)
