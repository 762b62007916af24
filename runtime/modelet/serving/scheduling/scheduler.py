"""The one queue below every protocol.

There is no batching timer: a free worker takes the oldest request, and whatever else is waiting
that can join it. So an idle server adds no delay, and a busy one fills its batches. Where the
model and the event loop share a core, the loop first reads the requests that have come already.

All state belongs to the event loop. Worker threads only run the model.
"""

import asyncio
import math
from collections.abc import Hashable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import cycle, repeat, takewhile
from time import perf_counter
from typing import Protocol

from modelet.cgroups import usable_cpus
from modelet.errors import QueueFull, QueueTimeout, RunTimeout
from modelet.serving.bounded_cache import BoundedCache
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.scheduling.jobs import Batch, Job, size_of
from modelet.spec.inference import Inference
from modelet.timeline import Timeline, current_timeline

# A reply and its caller's next request take about this many turns of the loop, on gRPC too.
_QUIET_TURNS = 6

# A batch is planned to take this share of the time that is left, as runs vary.
_PLANNED_SHARE = 2 / 3
_TICK = 1e-9  # No row takes no time.


class BatchObserver(Protocol):
    def __call__(self, *, rows: int, runs: int, waits: Sequence[float], seconds: float) -> None:
        """A batch has ended, which took several runs if it is one request that was split.

        `waits` has the seconds that each of its requests spent queued.
        """


@cache
def _threads(at_least: int) -> ThreadPoolExecutor:
    """Shared and bounded, as a thousand busy threads would leave the event loop no CPU."""
    return ThreadPoolExecutor(max(at_least, 2 * usable_cpus()), "worker")


class Scheduler:
    """One version's queue and workers."""

    def __init__(
        self,
        settings: Inference,
        *,
        workers: int,
        runs_on_one_core: bool = False,
    ) -> None:
        self.settings = settings
        self.observer: BatchObserver | None = None
        self._merges = settings.why_not_merged is None
        self._runs_on_one_core = runs_on_one_core
        self._gathers = False
        """A fuller batch is worth a pause only if no other core, and no GPU, idles meanwhile."""
        self._max_waiting = settings.max_queue_size
        self._threads = _threads(max(16, workers))
        self._turns: Iterator[int | None] = (
            cycle(range(workers)) if settings.load_balance == "RoundRobin" else repeat(None)
        )
        # A dict keeps order, and lets a job that is given up leave from the middle.
        self._queue: dict[Job, None] = {}
        self._idle = list(range(workers))
        self._running: dict[int, Batch] = {}
        self._dispatch_is_due = False
        self._deadlines = DeadlineEstimator(settings.timeout_seconds)
        self._deadline: asyncio.TimerHandle | None = None
        self._loop: asyncio.AbstractEventLoop

    @property
    def waiting(self) -> int:
        return len(self._queue)

    @property
    def is_running(self) -> bool:
        return bool(self._running)

    def require_room(self) -> None:
        """`run` does this too. Asking first saves reading a request only to refuse it."""
        if len(self._queue) < self._max_waiting:
            return
        self._dispatch()
        if len(self._queue) >= self._max_waiting:
            raise QueueFull(
                f"The queue is full, with {len(self._queue)} requests waiting. Try again shortly. "
                "If this lasts, add replicas or raise spec.model.inference.maxQueueSize."
            )

    async def run(self, batcher: Batcher, tensors: Tensors) -> Tensors:
        """Cancelling this drops the work, and stops a run that nobody else waits for."""
        if not self._queue:
            self._loop = asyncio.get_running_loop()  # Which is too slow to ask for each time.
        self.require_room()
        rows, key = batcher.layout(tensors)
        request, size = current_timeline.get() or Timeline(0, None), size_of(tensors)
        request.account.take(size)
        answer: asyncio.Future[Tensors] = self._loop.create_future()
        job = Job(batcher, tensors, rows, key, next(self._turns), perf_counter(), answer, size)
        self._queue[job] = None
        try:
            if not self._merges:
                self._dispatch()
            elif not self._dispatch_is_due:
                self._dispatch_soon()
            outputs = await answer
            if not request.ran:  # An adapter may bring several.
                request.queued, request.running = job.queued_at, job.started
            request.ran = perf_counter()
            return outputs
        except asyncio.CancelledError:
            self._queue.pop(job, None)
            self._interrupt_unwanted()
            raise
        finally:
            request.account.give_back(size)
            del job, answer  # They hold any error, whose traceback holds this frame.

    def _dispatch_soon(self) -> None:
        if self._idle and self._queue and not self._dispatch_is_due:
            self._dispatch_is_due = True
            self._loop.call_soon(self._gather, len(self._queue), _QUIET_TURNS * self._gathers)

    def _gather(self, seen: int, turns: int) -> None:
        """Lets the loop read what has come already. It never sleeps for more."""
        waiting = len(self._queue)
        if turns and 0 < waiting < self.settings.max_batch_size:
            self._loop.call_soon(
                self._gather, waiting, _QUIET_TURNS if waiting > seen else turns - 1
            )
        else:
            self._dispatch()

    def _dispatch(self) -> None:
        self._dispatch_is_due = False
        for worker in self._idle.copy():
            if not self._queue:
                break
            first = self._next_for(worker)
            if first is None:
                continue
            merges = self._merges and first.can_merge
            jobs = self._fill_batch(first) if merges else [first]
            batch = Batch(jobs, worker, self.settings.max_batch_size)
            is_quick = batch.is_quick
            self._gathers = merges and (is_quick or self._runs_on_one_core)
            if is_quick:
                self._take(batch)
                batch.run()
                self._report(batch)
                self._dispatch_soon()  # Not at once, so that the loop gets its turn.
                continue
            # The other idle workers get their share, or a batch would leave their cores unused.
            if len(jobs) > (share := math.ceil(len(self._queue) / len(self._idle))):
                batch = Batch(jobs[:share], worker, self.settings.max_batch_size)
            self._take(batch)
            self._idle.remove(worker)
            self._running[worker] = batch
            self._threads.submit(self._run_in_thread, batch, self._loop)
        self._watch_deadlines()

    def _next_for(self, worker: int) -> Job | None:
        """The oldest request that still has time to finish, or else the one that has the most."""
        cutoff, newest = perf_counter() - self._deadlines.risky_wait, None
        for job in self._queue:
            if job.worker in (None, worker):
                if job.queued_at >= cutoff:
                    return job
                newest = job
        return newest

    def _fill_batch(self, first: Job) -> list[Job]:
        jobs, key, since = [first], first.key, first.queued_at
        in_time = self._deadlines.rows_in_time(first, now=perf_counter())
        room = min(self.settings.max_batch_size, in_time) - first.rows
        for job in self._queue:
            if room <= 0:
                break
            if job.key == key and job.rows <= room and job.queued_at >= since and job is not first:
                jobs.append(job)
                room -= job.rows
        return jobs

    def _take(self, batch: Batch) -> None:
        for job in batch.jobs:
            del self._queue[job]

    def _run_in_thread(self, batch: Batch, loop: asyncio.AbstractEventLoop) -> None:
        batch.run()
        loop.call_soon_threadsafe(self._finish, batch)

    def _finish(self, batch: Batch) -> None:
        if batch.interrupted:
            batch.batcher.interrupt(batch.worker, on=False)
        del self._running[batch.worker]
        self._idle.append(batch.worker)
        self._report(batch)
        self._refuse_queued_before(perf_counter() - self._deadlines.max_wait)
        if self._gathers:
            self._dispatch_soon()
            self._watch_deadlines()
        else:
            self._dispatch()

    def _report(self, batch: Batch) -> None:
        if self.observer:
            started = batch.started
            waits = [started - job.queued_at for job in batch.jobs]
            self.observer(rows=batch.rows, runs=batch.runs, waits=waits, seconds=batch.seconds)
        batch.answer()
        self._deadlines.note(batch)

    def _watch_deadlines(self) -> None:
        if self._running or self._queue:
            if not self._deadline:
                self._expire_overdue()
        elif self._deadline:
            self._deadline.cancel()
            self._deadline = None

    def _expire_overdue(self) -> None:
        """One timer, set for the oldest request, serves all."""
        now = perf_counter()
        cutoff = now - self.settings.timeout_seconds
        self._refuse_queued_before(cutoff)
        oldest = next((job.queued_at for job in self._queue), now)
        for batch in self._running.values():
            for job in batch.jobs:
                if job.queued_at > cutoff:
                    oldest = min(oldest, job.queued_at)
                else:  # A batch may still wait for a thread that other models hold.
                    job.fail(self._too_late(has_started=batch.started > 0))
        self._deadline = self._loop.call_later(oldest - cutoff, self._expire_overdue)
        self._interrupt_unwanted()

    def _refuse_queued_before(self, cutoff: float) -> None:
        for job in list(takewhile(lambda job: job.queued_at <= cutoff, self._queue)):
            del self._queue[job]
            job.fail(self._too_late(has_started=False))

    def _too_late(self, *, has_started: bool) -> RunTimeout | QueueTimeout:
        limit = f"{self.settings.timeout_seconds:g} s (spec.model.inference.timeoutSeconds)"
        if has_started:
            return RunTimeout(f"The model did not finish within {limit}. Send less, or raise that.")
        return QueueTimeout(
            f"No worker was free in time to answer within {limit}. Try again, or add replicas."
        )

    def _interrupt_unwanted(self) -> None:
        for batch in self._running.values():
            if not batch.interrupted and all(job.answer.done() for job in batch.jobs):
                batch.interrupted = True
                batch.batcher.interrupt(batch.worker, on=True)


class DeadlineEstimator:
    """Judges by recent runs what can still be answered within the timeout.

    Without this, lasting overload would start every run too late, or make every batch too long, and
    none would count.
    """

    def __init__(self, timeout: float) -> None:
        self._timeout = timeout
        self._longest_run = 0.0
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

    def rows_in_time(self, first: Job, *, now: float) -> int:
        """How many rows the batch that `first` leads may have."""
        row_seconds = self._row_seconds.get(first.key) or first.guessed_row_seconds + _TICK
        return int((first.queued_at + self._timeout - now) * _PLANNED_SHARE / row_seconds)

    def note(self, batch: Batch) -> None:
        self._longest_run = max(batch.seconds, self._longest_run * 0.9)
        if (key := batch.key) is not None:
            row_seconds = batch.seconds / batch.rows + _TICK
            # A run that failed may have ended long before a whole one would.
            if batch.succeeded or row_seconds > self._row_seconds.get(key, row_seconds):
                self._row_seconds.keep(key, row_seconds)
