"""An object that lives in a worker process, and outlives it."""

import asyncio
import itertools
import logging
import math
import threading
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import closing
from dataclasses import dataclass
from time import monotonic
from typing import Any, TypeVar

from modelet.errors import InferenceFailed, WorkerLost, WorkerUnavailable
from modelet.shared_memory import SHARED_MEMORY
from modelet.timeline import waiting_for_worker
from modelet.workers.admission import Call
from modelet.workers.process import WorkerProcess, event
from modelet.workers.supervisor import Supervisor

logger = logging.getLogger(__name__)

_Result = TypeVar("_Result")

_MIN_RESTORE_SECONDS = 60
_MAX_RETRY_SECONDS = 10
_QUICK_SECONDS = 0.0003
_numbers = itertools.count(1)
_announcing = threading.Lock()


@dataclass(frozen=True)
class Outage:
    message: str
    since: float
    retry_at: float = 0


def block_on(coroutine: Coroutine[Any, Any, _Result]) -> _Result:
    """As `asyncio.run`, whose setting up was half of the time to load a small model."""
    with closing(asyncio.new_event_loop()) as loop:
        task = loop.create_task(coroutine)
        try:
            return loop.run_until_complete(task)
        finally:
            if task.cancel():  # After Ctrl-C.
                loop.run_until_complete(asyncio.wait([task]))


async def retrying(attempt: Callable[[], Awaitable[_Result]]) -> _Result:
    """Goes again after WorkerLost. Raises WorkerCrashed."""
    losses = 0
    while True:
        try:
            return await attempt()
        except WorkerLost as loss:
            losses += loss.ran_for is not None
            if crash := loss.as_final(losses):
                raise crash from None


class Remote:
    """Any thread may call it. It holds its memory until it is closed."""

    def __init__(self, supervisor: Supervisor, title: str) -> None:
        self.title = title
        self.supervisor = supervisor
        self.time_limit = math.inf
        """How long a call may run, once nobody waits for it, before its process is killed."""
        self.outage: Outage | None = None
        self.is_serving = False
        """Until then, its having no process is a matter for its load, and not for the probes."""
        self.is_awaited = False
        self.shares_core = False
        """With the event loop, which then loses nothing by standing still for a quick call."""
        self._number = next(_numbers)
        self._locate: Callable[[], object]
        self._steps: list[tuple[str, tuple[object, ...]]] = []
        """The factory, and then the methods, that made it what it is."""
        self._built: tuple[WorkerProcess, int] | None = None
        self._build_seconds = 0.0
        self._restoring_since = 0.0
        self._changed = event()
        self._is_closed = self._was_quick = False
        supervisor.remotes[self._number] = self

    @property
    def needs_restoring(self) -> bool:
        return bool(self._built and not self._process)

    @property
    def restart_seconds(self) -> float:
        """About how long a crash keeps it from answering."""
        return max(self._build_seconds, self.supervisor.start_seconds)

    @property
    def why_unavailable(self) -> Outage | None:
        """A restart does not count for as long as requests can wait it out."""
        if not self.outage and 0 < self._restoring_since < monotonic() - self.time_limit:
            return Outage(f"{self.title} is still loading in a new worker process.", math.inf)
        return self.outage

    def create(self, factory: str, locate: Callable[[], object], *arguments: object) -> None:
        """Blocks. The factory's first argument is what `locate` gives: its files, unchanged."""
        self._locate, started = locate, monotonic()

        async def attempt() -> WorkerProcess:
            process = self.supervisor.running_process()
            message = (0, "create", (self._number, factory, locate(), *arguments))
            await process.call(Call(math.inf, is_load=True), message)
            return process

        process = block_on(retrying(attempt))
        self._add_step(process, factory, arguments, started)
        seconds = self._build_seconds + process.head_start_seconds
        self.supervisor.start_seconds = self.supervisor.start_seconds or seconds

    def call_blocking(self, method: str, *arguments: object, builds: bool = False) -> Any:
        """At load time. A call that `builds` is made again in each new process."""

        async def attempt() -> tuple[WorkerProcess, Any]:
            process, message = await self.ready(), (self._number, method, arguments)
            return process, await process.call(Call(math.inf, is_load=True), message)

        started = monotonic()
        process, result = block_on(retrying(attempt))
        if builds:
            self._add_step(process, method, arguments, started)
        return result

    def build_like(self, other: "Remote") -> None:
        """In place of `create`. The supervisor builds it, as it does after a crash."""
        self._locate, self._steps = other._locate, list(other._steps)
        self.time_limit, self._build_seconds = other.time_limit, other._build_seconds
        self._built = other._built and (other._built[0], 0)
        self.supervisor.wake.set()

    async def call(
        self,
        method: str,
        *arguments: object,
        only_in: WorkerProcess | None = None,
        is_bulky: bool = False,
        lingers: bool = False,
    ) -> Any:
        """One attempt. Raises WorkerLost, once the next is worth making. See `WorkerProcess`."""
        process = only_in or self._process or await self.ready()
        call = Call(self.time_limit, is_load=False, restart_seconds=self.restart_seconds)
        call.is_quick, self._was_quick = self._was_quick, False
        message = (self._number, method, arguments)
        try:
            reply = await process.call(call, message, is_bulky=is_bulky, lingers=lingers)
        except WorkerLost as loss:
            if not loss.is_culprit:
                await self.ready()
                # Most crashes come early in a run, so the likeliest culprit goes first.
                if (loss.ran_for or 0) > 0.25:
                    with waiting_for_worker():
                        await asyncio.sleep(0.25)
            raise
        self._was_quick = self.shares_core and monotonic() - call.started < _QUICK_SECONDS
        return reply

    async def ready(self) -> WorkerProcess:
        """The process that has this object. Raises WorkerUnavailable."""
        while True:
            changed = self._changed
            if self._is_closed:
                raise InferenceFailed(f"{self.title} has been unloaded.")
            if process := self._process:
                return process
            if outage := self.outage:
                raise WorkerUnavailable(outage.message)
            self.is_awaited = True
            self.supervisor.wake.set()
            with waiting_for_worker():
                await asyncio.wrap_future(changed)

    def restore(self) -> None:
        """Blocks the supervisor's thread."""
        self._restoring_since = monotonic()
        try:
            block_on(retrying(self._rebuild))
            self._build_seconds, self.outage = monotonic() - self._restoring_since, None
        except Exception as error:
            since = self.outage.since if self.outage else monotonic()
            cause = str(error) or "It did not load in time."
            message = f"{self.title} cannot be loaded in a new worker process. {cause}"
            delay = min(_MAX_RETRY_SECONDS, 1 + monotonic() - since)
            if not self._is_closed and message != (self.outage and self.outage.message):
                logger.error("%s", message)
            self.outage = Outage(message, since, monotonic() + delay)
        self._restoring_since, self.is_awaited = 0, False
        self._announce()

    def close(self) -> None:
        self._is_closed, self._built = True, None
        SHARED_MEMORY.remove_reader(self)
        self.supervisor.remove(self._number)
        self._announce()

    @property
    def _process(self) -> WorkerProcess | None:
        built = self._built
        return built[0] if built and built[0].is_alive and built[1] == len(self._steps) else None

    def _add_step(
        self, process: WorkerProcess, name: str, arguments: tuple[object, ...], started: float
    ) -> None:
        self._build_seconds += monotonic() - started
        self._built = (process, len(self._steps) + 1)
        self._steps.append((name, arguments))
        if not process.is_alive:  # The supervisor may have looked before this step was noted.
            self.supervisor.wake.set()

    async def _rebuild(self) -> None:
        process, files = self.supervisor.running_process(), self._locate()
        (factory, arguments), *methods = steps = list(self._steps)
        messages = [(0, "create", (self._number, factory, files, *arguments))]
        limit = max(_MIN_RESTORE_SECONDS, 5 * self.restart_seconds)
        try:
            for message in [*messages, *((self._number, *step) for step in methods)]:
                call = Call(limit, is_load=True, usual_seconds=self.restart_seconds)
                await asyncio.wait_for(process.call(call, message), limit)
        except Exception:
            if self._locate() == files:  # Or the next try, from where they are now, may succeed.
                raise
        if self._locate() == files and not self._is_closed:  # Or they changed while it read them.
            self._built = (process, len(steps))

    def _announce(self) -> None:
        with _announcing:
            changed, self._changed = self._changed, event()
        changed.set_result(None)
