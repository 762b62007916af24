"""The one queue below every protocol.

There is no batching timer: a free worker takes the oldest request, and whatever else is waiting
that can join it. So an idle server adds no delay, and a busy one fills its batches. Where the
model and the event loop share a core, the loop first reads the requests that have come already.

All state belongs to the event loop, where each batch is a task that waits for the worker process.
"""

import asyncio
import math
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from contextvars import Context
from itertools import cycle, repeat, takewhile
from operator import attrgetter
from time import perf_counter
from typing import Protocol, cast

from modelet.budget import PREPAID_TENSOR_BYTES, current_account
from modelet.errors import QueueFull, QueueTimeout, RunTimeout
from modelet.offload import reserve
from modelet.serving.crashes import OFFENDERS
from modelet.serving.scheduling.batcher import Batcher, Tensors
from modelet.serving.scheduling.deadlines import DeadlineEstimator
from modelet.serving.scheduling.jobs import Batch, Job
from modelet.serving.scheduling.selection import fill_batch, next_for, not_held_back, require_share
from modelet.serving.scheduling.sizes import BatchSizes
from modelet.serving.scheduling.turns import LongBatch
from modelet.spec.inference import Inference
from modelet.tensors import size_of
from modelet.timeline import Timeline, current_timeline, waiting_for_worker

# A reply and its caller's next request take about this many turns of the loop, on gRPC too.
_QUIET_TURNS = 6
# After this many, a caller is taken to have nobody to pause for.
_LONE_BATCHES = 8

# A run's inputs are also in the merged batch or the pickle, on their way, and in the worker.
_COPIES = 3
# The tensors of a short body are made without a charge, and are no larger than this.
_UNCHARGED_BYTES = 2**19
# uvloop's timers count whole milliseconds, and may fire that much early.
_TIMER_SECONDS = 0.001


class BatchObserver(Protocol):
    def __call__(self, *, rows: int, runs: int, waits: Sequence[float], seconds: float) -> None:
        """A batch has ended, which took several runs if it is one request that was split.

        `waits` has the seconds that each of its requests spent queued.
        """


class Scheduler:
    """One version's queue and workers."""

    def __init__(
        self,
        settings: Inference,
        *,
        workers: int,
        runs_on_one_core: bool = False,
        has_state: bool = False,
        workers_are_processes: bool = False,
    ) -> None:
        self.settings = settings
        self.observer: BatchObserver | None = None
        self._merges = settings.why_not_merged is None
        self._gathers = self._merges and runs_on_one_core
        """A fuller batch is worth a pause only if no other core, and no GPU, idles meanwhile."""
        self._lone_batches = 0
        """How many in a row were one request, with none behind it."""
        self._sizes = BatchSizes(settings)
        self._has_state = has_state
        self._workers_are_processes = workers_are_processes
        self._max_waiting = settings.max_queue_size
        self._turns: Iterator[int | None] = (
            cycle(range(workers)) if settings.load_balance == "RoundRobin" else repeat(None)
        )
        # A dict keeps order, and lets a job that is given up leave from the middle.
        self._queue: dict[Job, None] = {}
        self._idle = list(range(workers))
        self._running: set[Batch] = set()
        self._dispatch_is_due = False
        self._deadlines = DeadlineEstimator(settings.timeout_seconds)
        self._deadline: asyncio.TimerHandle | None = None
        self._release: asyncio.TimerHandle | None = None
        self._loop = cast(asyncio.AbstractEventLoop, None)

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
        rows, key = batcher.layout(tensors)
        request, size = current_timeline.get() or Timeline(0, None), size_of(tensors)
        account, copies = current_account.get(), 0
        if size > PREPAID_TENSOR_BYTES:
            await reserve(copies := _COPIES * size + min(size, _UNCHARGED_BYTES))
        # Asking for the loop each time would be too slow.
        if not self._queue and (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop, self._deadline = loop, None
        if len(self._queue) >= self._max_waiting:
            self.require_room()
        if batcher.crashing_inputs.recent:
            batcher.crashing_inputs.refuse_repeat(tensors)
        if OFFENDERS.recent:
            require_share(request.caller(), is_half_full=len(self._queue) >= self._max_waiting / 2)
        answer: asyncio.Future[Tensors] = self._loop.create_future()
        worker, now = next(self._turns), perf_counter()
        job = Job(batcher, tensors, rows, key, worker, now, answer, size, request, account)
        self._queue[job] = None
        try:
            if not self._merges:
                self._dispatch()
            elif not self._dispatch_is_due:
                self._dispatch_soon()
            outputs = await answer
            if not request.ran:  # An adapter may bring several.
                request.queued, request.running = job.queued_at, job.started
            request.last_running, request.ran = job.started, perf_counter()
            return outputs
        except asyncio.CancelledError:
            self._queue.pop(job, None)
            self._interrupt_unwanted()
            raise
        finally:
            if copies:
                account.give_back(copies)
            del job, answer  # They hold any error, whose traceback holds this frame.

    def _dispatch_soon(self) -> None:
        if self._idle and self._queue and not self._dispatch_is_due:
            self._dispatch_is_due = True
            if self._gathers and self._lone_batches < _LONE_BATCHES:
                self._loop.call_soon(self._gather, len(self._queue), _QUIET_TURNS)
            else:
                self._loop.call_soon(self._dispatch)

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
            self._start(worker, self._startable())
        self._watch_deadlines()

    def _start(self, worker: int, waiting: Collection[Job]) -> Batch | None:
        now = perf_counter()
        first = next_for(worker, waiting, in_time_since=now - self._deadlines.risky_wait)
        if first is None:
            return None
        jobs = [first]
        if len(waiting) > 1 and self._merges and first.can_merge:
            in_time = self._deadlines.rows_in_time(first, now=now)
            rows = min(self.settings.max_batch_size, in_time, self._sizes.most_rows(first))
            # The other idle workers get their share, or a batch would leave their cores unused.
            jobs = fill_batch(first, waiting, rows)[: math.ceil(len(waiting) / len(self._idle))]
        for job in jobs:
            del self._queue[job]
        if first.key is None or first.rows <= self.settings.max_batch_size:
            batch = Batch(jobs, worker)
        else:
            row_seconds = self._deadlines.row_seconds(first.key)
            batch = LongBatch(first, worker, self.settings, row_seconds, self._give_way)
        self._idle.remove(worker)
        self._running.add(batch)
        # In a context of its own, as it is no one request's.
        batch.task = self._loop.create_task(self._run(batch), context=Context())
        return batch

    async def _give_way(self, long: LongBatch) -> None:
        await asyncio.sleep(0)  # The loop reads what has come meanwhile.
        short = long.lets_pass(self._startable())
        if long.is_overdue or not short:
            return
        self._idle.append(long.worker)
        if not (batch := self._start(long.worker, short)):
            self._idle.pop()
            return
        long.has_given_way = True
        batch.handed_back = handed_back = self._loop.create_future()
        try:
            with waiting_for_worker():
                await handed_back
        finally:
            long.is_overdue = handed_back.cancelled()

    def _free_worker(self, batch: Batch) -> None:
        if batch.handed_back and not batch.handed_back.cancelled():
            batch.handed_back.set_result(None)
        else:
            self._idle.append(batch.worker)

    def _startable(self) -> Collection[Job]:
        if not OFFENDERS.recent:
            return self._queue
        jobs, seconds = not_held_back(self._queue)
        if seconds:
            if self._release:
                self._release.cancel()
            self._release = self._loop.call_later(seconds + _TIMER_SECONDS, self._dispatch)
        return jobs

    async def _run(self, batch: Batch) -> None:
        again: list[Job] = []
        with suppress(asyncio.CancelledError):
            if any(not job.answer.done() for job in batch.jobs):
                batch.is_interruptible = True
                again = await batch.run()
        self._running.remove(batch)
        if not batch.is_overdue:
            self._free_worker(batch)
        if again:
            # Only the process that crashed now runs calls alone, and so can find the culprit.
            if self._workers_are_processes:
                for job in again:
                    job.worker = batch.worker
            self._queue_again(again)
            if self._deadline:  # They will be overdue sooner than a new request would.
                self._deadline.cancel()
                self._deadline = None
        elif batch.seconds:
            self._report(batch)
        self._lone_batches = 0 if self._queue or len(batch.jobs) > 1 else self._lone_batches + 1
        batch.jobs = []  # An error's traceback holds this batch.
        if not self._queue:
            return
        self._refuse_queued_before(perf_counter() - self._deadlines.max_wait)
        if self._gathers:
            self._dispatch_soon()
            self._watch_deadlines()
        else:
            self._dispatch()

    def _queue_again(self, jobs: list[Job]) -> None:
        self._queue = dict.fromkeys(sorted([*jobs, *self._queue], key=attrgetter("queued_at")))

    def _report(self, batch: Batch) -> None:
        if self.observer:
            started = batch.started + batch.wait.seconds
            waits = [started - job.queued_at for job in batch.jobs]
            self.observer(rows=batch.rows, runs=batch.runs, waits=waits, seconds=batch.seconds)
        self._deadlines.note(batch)
        self._sizes.note(batch)

    def _watch_deadlines(self) -> None:
        if not self._deadline:
            self._expire_overdue()

    def _expire_overdue(self) -> None:
        """One timer, set for the oldest request, serves all. It is left to run out when idle."""
        self._deadline = None
        if not (self._running or self._queue):
            return
        now = perf_counter()
        cutoff = now - self.settings.timeout_seconds
        self._refuse_queued_before(cutoff)
        oldest = next((job.queued_at for job in self._queue), now)
        due = oldest + self.settings.timeout_seconds
        for batch in self._running:
            for job in batch.jobs:
                if job.queued_at > cutoff:
                    due = min(due, job.queued_at + self.settings.timeout_seconds)
                else:
                    has_started = batch.has_given_way or not batch.wait.is_waiting
                    job.fail(self._too_late(has_started=has_started))
        due = min(due, now + self._free_overdue_workers(now))
        self._deadline = self._loop.call_later(due - now, self._expire_overdue)
        self._interrupt_unwanted()

    def _free_overdue_workers(self, now: float) -> float:
        """A run that hangs must not keep the requests behind it from their deadlines.

        Gives the seconds until another may be overdue.
        """
        soonest = after = math.inf if self._has_state else self._deadlines.overdue_after
        for batch in self._running:
            if batch.is_overdue:
                continue
            # Only the first can have run before, as such a request is never merged.
            ran = now - batch.started - batch.wait.seconds + batch.jobs[0].lost_seconds
            ran -= batch.wait.asked_seconds
            if ran < after:
                soonest = min(soonest, after - ran)
            elif batch.wait.is_waiting or batch.wait.is_asking:
                soonest = min(soonest, after / 10)
            else:
                batch.is_overdue = True
                self._free_worker(batch)
                self._part_overdue(batch)
                self._dispatch_soon()
        return soonest

    def _part_overdue(self, batch: Batch) -> None:
        """Python may hang on one of its requests, so each also runs alone."""
        if self._workers_are_processes and len(batch.jobs) > 1:
            for job in batch.jobs:
                job.key = None
            self._queue_again([job for job in batch.jobs if not job.answer.done()])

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
        for batch in self._running:
            if batch.is_interruptible and all(job.answer.done() for job in batch.jobs):
                batch.is_interruptible = False
                assert batch.task
                batch.task.cancel()
