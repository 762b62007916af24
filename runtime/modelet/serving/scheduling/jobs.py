"""What the scheduler handles: a request that waits, and several that run together."""

import asyncio
from collections.abc import Awaitable, Hashable, Sequence
from dataclasses import dataclass, field
from time import perf_counter

from modelet.budget import PREPAID_TENSOR_BYTES, UNMETERED, Account, current_account
from modelet.errors import WorkerCrashed, WorkerLost
from modelet.serving.crashes import OFFENDERS
from modelet.serving.scheduling.batcher import Batcher, Outcome, Tensors
from modelet.tensors import size_of
from modelet.timeline import Timeline, WorkerWait, current_wait
from modelet.workers.asks import Answerer, on_ask
from modelet.workers.process import on_late_crash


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
    request: Timeline
    account: Account
    on_ask: Answerer | None = field(default_factory=on_ask.get)
    started: float = 0
    losses: int = 0
    """How often its worker process ended while it ran."""
    lost_seconds: float = 0
    """How long those runs had lasted."""

    @property
    def can_merge(self) -> bool:
        return self.key is not None and not self.losses

    @property
    def guessed_row_seconds(self) -> float:
        values = sum(each.size for each in self.tensors)
        return self.batcher.seconds_per_value * values / max(1, self.rows)

    def fail(self, error: Exception) -> None:
        if not self.answer.done():
            self.answer.set_exception(error)

    def goes_again(self, error: Exception) -> bool:
        """If not, it fails."""
        if isinstance(error, WorkerLost):
            self.losses += error.ran_for is not None
            if not (crash := error.as_final(self.losses)):
                return not self.answer.done()
            error = crash
        if isinstance(error, WorkerCrashed):
            OFFENDERS.note_crash(self.request.caller(), error)
            self.batcher.crashing_inputs.note(self.tensors, error)
        self.fail(error)
        return False


class Batch:
    def __init__(self, jobs: list[Job], worker: int) -> None:
        self.jobs = jobs
        self.worker = worker
        self.batcher, self.key = jobs[0].batcher, jobs[0].key
        self._rows_of_each = [job.rows for job in jobs]
        self.rows = sum(self._rows_of_each)
        self.runs = 1
        self.started = perf_counter()
        self.seconds = 0.0
        self.wait = WorkerWait()
        self.task: asyncio.Task[None] | None = None
        self.is_interruptible = False
        self.is_overdue = False
        """Whether its worker has gone on to other requests, as when it has run for too long."""
        self.handed_back: asyncio.Future[None] | None = None
        """What a long request waits for, if this batch runs between two of its turns."""
        self.has_given_way = self.succeeded = False

    async def run(self) -> list[Job]:
        """Answers the jobs, but for those that must go again, which it gives back."""
        current_wait.set(self.wait)
        on_ask.set(self.jobs[0].on_ask)
        on_late_crash.set(self.jobs[0].goes_again if len(self.jobs) == 1 else None)
        # For the outputs, until it is known whose they are.
        current_account.set(account := _account_of(self.jobs))
        requests = [job.tensors for job in self.jobs]
        outcomes: Sequence[Tensors | Exception]
        try:
            outcomes = await self._outcomes(requests)
        except Exception as error:
            outcomes = [error] * len(requests)
        finally:
            self.seconds = perf_counter() - self.started - self.wait.seconds
            taken = account.bytes
            account.close()
            on_late_crash.set(None)  # Or the task would hold the request.
            on_ask.set(None)
        self.succeeded, again = True, []
        for job, outcome in zip(self.jobs, outcomes, strict=True):
            job.started = self.started
            if isinstance(outcome, Exception):
                self.succeeded = False
                if job.goes_again(outcome):
                    job.lost_seconds += self.seconds
                    again.append(job)
            elif not job.answer.done():
                if taken > PREPAID_TENSOR_BYTES * len(self.jobs):
                    job.account.add(taken if len(self.jobs) == 1 else size_of(outcome))
                job.answer.set_result(outcome)
        del outcomes, outcome, job  # An error's traceback holds this frame.
        return again

    def _outcomes(self, requests: Sequence[Tensors]) -> Awaitable[list[Outcome]]:
        return self.batcher.run(requests, self._rows_of_each, self.worker)


def _account_of(jobs: list[Job]) -> Account:
    first = jobs[0].account
    return first if first is UNMETERED else Account(first.whole_bytes if len(jobs) == 1 else 0)
