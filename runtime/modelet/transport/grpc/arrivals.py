"""Bounds the messages that are still arriving, in time and in memory.

grpcio shows neither a message's length nor its bytes until it has them all. What it holds is seen
only as memory of this process that no account explains, so that is measured while a read lasts.
"""

import asyncio
from collections.abc import Awaitable
from time import perf_counter
from typing import Any

from modelet.budget import BUDGET, no_room
from modelet.errors import RequestError
from modelet.heap import resident_bytes, trim_heap
from modelet.limits import LIMITS
from modelet.transport import limits

_LOOK_SECONDS = 0.01
# Less than this may be the allocator's own doing.
_NOISE_BYTES = 2**25

_Task = asyncio.Task[Any]


class Arrivals:
    """Belongs to one event loop at a time."""

    def __init__(self) -> None:
        self.bytes = 0
        """An estimate of what they hold."""
        self._started: dict[_Task, float] = {}
        """Oldest first."""
        self._refusals: dict[_Task, RequestError] = {}
        self._watching: asyncio.AbstractEventLoop | None = None
        self._idle_bytes = self._least_bytes = 0
        self._looked = 0.0

    async def receive(self, message: Awaitable[object]) -> object:
        task = asyncio.current_task()
        assert task
        self._started[task] = perf_counter()
        if self._watching is not (loop := task.get_loop()):
            self._watching, self._looked = loop, 0
            loop.call_later(_LOOK_SECONDS, self._look)
        try:
            return await message
        except asyncio.CancelledError:
            if task in self._refusals and not task.uncancel():
                raise self._refusals[task] from None
            raise
        finally:
            self._started.pop(task, None)
            self._refusals.pop(task, None)

    def _look(self) -> None:
        if not self._started:
            self._watching, self.bytes = None, 0
            return
        asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)
        now, looked = perf_counter(), self._looked
        if next(iter(self._started.values())) > looked:  # None has lasted since the last look.
            resident = resident_bytes()
            # Some of what is charged is in a worker, or is not filled yet.
            self._least_bytes = min(resident, self._least_bytes or resident)
            self._idle_bytes = max(self._least_bytes, resident - BUDGET.bytes)
        self._looked = now
        if self._take_too_much():
            trim_heap()
            if self._take_too_much():
                # The oldest goes last, so that one of many large calls gets through.
                lasting = [task for task, started in self._started.items() if started < looked]
                for task in lasting[1:] or lasting:
                    self._refuse(task, no_room())
        while self._started:
            task, started = next(iter(self._started.items()))
            if now - started < LIMITS.transfer_seconds:
                break
            self._refuse(task, limits.too_slow())

    def _take_too_much(self) -> bool:
        grown = resident_bytes() - self._idle_bytes
        self.bytes = max(0, grown - BUDGET.bytes)
        return self.bytes > _NOISE_BYTES and grown > BUDGET.limit // 2

    def _refuse(self, task: _Task, error: RequestError) -> None:
        del self._started[task]
        self._refusals[task] = error
        task.cancel()


ARRIVALS = Arrivals()
