"""Runs one job per key at a time, however many events ask for it."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Hashable
from enum import IntEnum
from typing import Generic, NamedTuple, TypeVar

logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)


class Lane(IntEnum):
    """The most urgent first. Each has workers of its own, so none queues behind another."""

    EDIT = 0
    NEW = 1
    PROGRESS = 2
    FIRST_STATUS = 3
    RESYNC = 4
    RETRY = 5


# All lanes share one thread and one API server, so work that nobody waits for gives way.
_GIVING_WAY = (Lane.FIRST_STATUS, Lane.RESYNC)
_RIGHT_OF_WAY = (Lane.EDIT, Lane.NEW)
# But not to a job that is older than this, which may be stuck, and not for ever.
_FRESH_SECONDS = 1
_LONGEST_PAUSE_SECONDS = 5


class _Run(NamedTuple):
    lane: Lane
    since: float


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
        retry_lane: Lane = Lane.RESYNC,
    ) -> None:
        self._job = job
        self._expected_errors = expected_errors
        self._first_retry = first_retry
        self._longest_retry = longest_retry
        self._retry_lane = retry_lane
        self._lanes: dict[Lane, asyncio.Queue[K]] = {lane: asyncio.Queue() for lane in Lane}
        self._due: dict[K, Lane] = {}
        self._running: dict[K, _Run] = {}
        self._timers: dict[K, asyncio.TimerHandle] = {}
        self._retry_delays: dict[K, float] = {}

    def add(self, key: K, lane: Lane = Lane.RESYNC) -> None:
        """A key that is waiting already moves if this lane is more urgent."""
        if key in self._due and self._due[key] <= lane:
            return
        self._due[key] = lane
        if key not in self._running:
            self._lanes[lane].put_nowait(key)

    def depths(self) -> Counter[Lane]:
        return Counter(self._due.values())

    def longest_running(self) -> tuple[K, float] | None:
        """The oldest unfinished job, and its age in seconds."""
        for key, run in self._running.items():
            return key, time.monotonic() - run.since
        return None

    async def work(self, lane: Lane = Lane.RESYNC) -> None:
        """One worker. Runs until it is cancelled."""
        while True:
            # Neither a full queue nor a job with no I/O gives anything else a turn.
            await asyncio.sleep(0)
            key = await self._lanes[lane].get()
            if lane in _GIVING_WAY:
                await self._give_way()
            if self._due.get(key) is not lane or key in self._running:
                continue  # It has moved to another lane.
            del self._due[key]
            self._running[key] = _Run(lane, time.monotonic())
            if timer := self._timers.pop(key, None):
                timer.cancel()
            delay, next_lane = await self._attempt(key)
            del self._running[key]
            if key in self._due:
                self._lanes[self._due[key]].put_nowait(key)
            elif delay is not None:
                loop = asyncio.get_running_loop()
                self._timers[key] = loop.call_later(delay, self.add, key, next_lane)

    async def _give_way(self) -> None:
        deadline = time.monotonic() + _LONGEST_PAUSE_SECONDS
        while (now := time.monotonic()) < deadline:
            fresh = (run.lane for run in self._running.values() if now - run.since < _FRESH_SECONDS)
            if not any(lane in _RIGHT_OF_WAY for lane in fresh):
                return
            await asyncio.sleep(0.05)

    async def _attempt(self, key: K) -> tuple[float | None, Lane]:
        retry = self._retry_delays.pop(key, self._first_retry)
        try:
            return await self._job(key), Lane.RESYNC
        except Exception as error:
            unexpected = not isinstance(error, self._expected_errors)
            logger.warning("%s: %r. Retrying in %g s.", key, error, retry, exc_info=unexpected)
            self._retry_delays[key] = min(2 * retry, self._longest_retry)
            return retry, self._retry_lane
