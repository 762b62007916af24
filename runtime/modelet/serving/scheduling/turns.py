"""Runs a request that has more rows than a batch, in turns with the short requests behind it.

A turn is one call of the worker process, which makes several runs of it. Each turn is planned by
how long the last one took.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Sequence
from time import perf_counter

from modelet.budget import current_account
from modelet.errors import RequestError, WorkerLost
from modelet.model import RowsLost
from modelet.offload import reserve
from modelet.serving.scheduling.batcher import Outcome, Tensors
from modelet.serving.scheduling.jobs import Batch, Job
from modelet.serving.scheduling.sizes import may_size_runs
from modelet.spec.inference import Inference
from modelet.tensors import Tensor, size_of
from modelet.workers.pieces import put_rows, room_for_rows
from modelet.workers.process import BULKY_BYTES

_TURN_SECONDS = 0.02
# Starting a run costs a tiny model more than a batch's rows do, so its runs may have more. One that
# ends this soon cannot have filled much memory. More rows still would outgrow a CPU's cache.
_WIDE_SECONDS, _WIDE_ROWS = 0.002, 1024
# How much of its time a request gives to others.
_GIVEN_SHARE = 0.1


class LongBatch(Batch):
    def __init__(
        self,
        job: Job,
        worker: int,
        settings: Inference,
        row_seconds: float,
        give_way: Callable[["LongBatch"], Awaitable[None]],
    ) -> None:
        """`row_seconds` is what such rows last took. `give_way` runs a batch of others, if any."""
        super().__init__([job], worker)
        self.runs = 0
        self._settings, self._row_seconds, self._give_way = settings, row_seconds, give_way
        self._may_widen = may_size_runs(settings) and not job.losses

    def lets_pass(self, waiting: Iterable[Job]) -> list[Job]:
        """As many short requests as are expected to fit in the time that it has left to give.

        Other long requests wait, as all would end later if they took turns with each other.
        """
        left, passing = self._settings.timeout_seconds * _GIVEN_SHARE - self.wait.seconds, []
        for job in waiting:
            if job.rows <= self._settings.max_batch_size:
                row_seconds = self._row_seconds if job.key == self.key else job.guessed_row_seconds
                if job.rows * row_seconds <= left:
                    left -= job.rows * row_seconds
                    passing.append(job)
        return passing

    async def _outcomes(self, requests: Sequence[Tensors]) -> list[Outcome]:
        try:
            return [await self._run_turns(requests[0])]
        except RowsLost as error:
            self.batcher.stop_merging(error)
            self.runs += 1
            return await super()._outcomes(requests)

    async def _run_turns(self, tensors: Tensors) -> Tensors:
        account, whole, done = current_account.get(), list[Tensor](), 0
        names = [spec.name for spec in self.batcher.runner.outputs]
        while True:
            held, (part, outputs) = account.bytes, await self._run_turn(tensors, done)
            if (done := part.stop) == self.rows and not part.start:
                return outputs
            if not part.start:
                await reserve(size := sum(each[:1].nbytes for each in outputs) * self.rows)
                whole, held = room_for_rows(outputs, self.rows), held + size
            if sum(each.nbytes for each in outputs) <= BULKY_BYTES:
                put_rows(whole, outputs, part.start, done, names)
            else:
                await asyncio.to_thread(put_rows, whole, outputs, part.start, done, names)
            strings = size_of([each for each in outputs if each.dtype.hasobject])
            del outputs
            account.give_back(max(0, account.bytes - held - strings))
            if done == self.rows:
                return whole
            if self.wait.seconds <= (perf_counter() - self.started) / 2:
                await self._give_way(self)

    async def _run_turn(self, tensors: Tensors, start: int) -> tuple[range, Tensors]:
        part, began = self._plan(start), perf_counter()
        self.runs += len(part)
        try:
            outputs = await self.batcher.run_split(tensors, part, self.worker)
        except RequestError as error:
            if part.step == self._settings.max_batch_size or isinstance(error, WorkerLost):
                raise
            self._may_widen = False  # Fewer rows may fit a GPU, and narrow down the faulty one.
            return await self._run_turn(tensors, start)
        self._row_seconds = (perf_counter() - began) / (part.stop - start)
        return part, outputs

    def _plan(self, start: int) -> range:
        """The first row of each run of the next turn."""
        size, row_seconds = self._settings.max_batch_size, self._row_seconds or 1e-9
        if self._may_widen:
            size *= max(1, int(min(_WIDE_ROWS, _WIDE_SECONDS / row_seconds)) // size)
        rows = min(_TURN_SECONDS / row_seconds, BULKY_BYTES * self.rows / self.jobs[0].size)
        return range(start, min(self.rows, start + size * max(1, int(rows // size))), size)
