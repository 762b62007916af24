"""`asyncio.timeout` for many tasks that all get the same time, as a timer for each costs a small
model more than its run does."""

import asyncio
from time import perf_counter
from typing import Any, cast


class Timeouts:
    """Cancels each task that has not left in time. It belongs to the event loop."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._due: dict[asyncio.Task[Any], float] = {}
        self._timer: asyncio.TimerHandle | None = None
        self._loop = cast(asyncio.AbstractEventLoop, None)

    def enter(self) -> asyncio.Task[Any]:
        """Gives the current task, for `leave`."""
        if not self._due and (loop := asyncio.get_running_loop()) is not self._loop:
            self._loop, self._timer = loop, None
        task = asyncio.current_task(self._loop)
        assert task
        self._due[task] = perf_counter() + self.seconds
        if not self._timer:
            self._timer = self._loop.call_later(self.seconds, self._expire)
        return task

    def leave(self, task: asyncio.Task[Any]) -> bool:
        """Whether it was cancelled for being late, and by nobody else."""
        return self._due.pop(task, None) is None and not task.uncancel()

    def _expire(self) -> None:
        """The timer is set for the oldest, and is left to run out when there is none."""
        self._timer, now = None, perf_counter()
        for task, due in list(self._due.items()):
            if due > now:
                self._timer = self._loop.call_later(due - now, self._expire)
                return
            del self._due[task]
            task.cancel()
