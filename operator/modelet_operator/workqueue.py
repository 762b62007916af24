"""Runs one job per key at a time, however many events ask for it."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable
from typing import Generic, TypeVar

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)


class WorkQueue(Generic[K]):
    """A job returns the seconds until it wants to run again, or None. If it raises, it is retried
    with back-off, and holds up no other key."""

    def __init__(
        self,
        job: Callable[[K], Awaitable[float | None]],
        *,
        expected_errors: tuple[type[Exception], ...] = (),
        first_retry: float = 0.5,
        longest_retry: float = 60,
    ) -> None:
        self._job = job
        self._expected_errors = expected_errors
        self._first_retry = first_retry
        self._longest_retry = longest_retry
        self._runnable: asyncio.Queue[K] = asyncio.Queue()
        self._due: set[K] = set()
        self._running: set[K] = set()
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._retry_delays: dict[K, float] = {}

    def add(self, key: K) -> None:
        if key not in self._due and key not in self._running:
            self._runnable.put_nowait(key)
        self._due.add(key)

    async def work(self) -> None:
        """One worker. Runs until it is cancelled."""
        while True:
            key = await self._runnable.get()
            self._due.remove(key)
            self._running.add(key)
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay = await self._attempt(key)
            self._running.remove(key)
            if key in self._due:
                self._runnable.put_nowait(key)
            elif delay is not None:
                self._timers[key] = asyncio.get_running_loop().call_later(delay, self.add, key)

    async def _attempt(self, key: K) -> float | None:
        retry = self._retry_delays.pop(key, self._first_retry)
        try:
            return await self._job(key)
        except Exception as error:
            unexpected = not isinstance(error, self._expected_errors)
            logger.warning("%s: %r. Retrying in %g s.", key, error, retry, exc_info=unexpected)
            self._retry_delays[key] = min(2 * retry, self._longest_retry)
            return retry
