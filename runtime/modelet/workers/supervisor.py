"""Keeps a worker process running, and has its objects built again in each that replaces it."""

import asyncio
import logging
import threading
from collections.abc import Callable
from contextlib import suppress
from time import monotonic
from typing import TYPE_CHECKING

from modelet.cgroups import usable_cpus
from modelet.errors import RequestError, WorkerUnavailable
from modelet.workers import exits
from modelet.workers.admission import Admission, Call
from modelet.workers.environment import Environment
from modelet.workers.exits import Exit, Restarts
from modelet.workers.process import WorkerProcess
from modelet.workers.stalls import Stalls

if TYPE_CHECKING:
    from modelet.workers.remote import Remote

logger = logging.getLogger(__name__)

_DELETE_SECONDS = 60


class Supervisor:
    """One process at a time. Its thread restores first the objects that calls wait for."""

    def __init__(
        self,
        environment: Environment,
        *,
        restarts: Restarts,
        on_empty: Callable[["Supervisor"], None],
    ) -> None:
        self.remotes: dict[int, Remote] = {}
        self.process: WorkerProcess | None = None
        self.start_seconds = 0.0
        """What the first object took to make, which is mostly imports."""
        # Bounded, as a thousand busy threads would leave the event loop no CPU.
        self._max_calls = max(16, 2 * usable_cpus())
        self._environment = environment
        self._restarts = restarts
        self._on_empty = on_empty
        self._crashes = 0
        self._stalls = Stalls()
        self._closed: list[int] = []
        self._is_stopped = False
        self._lock = threading.Lock()
        self.wake = threading.Event()
        threading.Thread(target=self._supervise, name="supervisor", daemon=True).start()

    def allow_calls(self, count: int) -> None:
        self._max_calls = max(self._max_calls, count)
        if self.process:
            self.process.admission.max_calls = self._max_calls

    def running_process(self) -> WorkerProcess:
        """Blocks. Raises WorkerUnavailable."""
        with self._lock:
            if self.process and not self.process.is_alive:
                self.process.ended.result()  # Its memory and its GPU are free only then.
            if self._is_stopped:
                raise WorkerUnavailable("The server is stopping.")
            if not self.process or not self.process.is_alive:
                admission = Admission(max_calls=self._max_calls, crashes=self._crashes)
                try:
                    self.process = WorkerProcess(
                        admission, self._stalls, self._environment, on_exit=self._note_exit
                    )
                except OSError as error:
                    raise WorkerUnavailable(f"Cannot start a process: {error.strerror}.") from error
            return self.process

    def remove(self, number: int) -> None:
        if self.remotes.pop(number, None):
            self._closed.append(number)
            self.wake.set()
            if not self.remotes:
                self._on_empty(self)

    def stop(self) -> None:
        self._is_stopped = True
        self.wake.set()
        with self._lock:
            if self.process:
                self.process.kill(exits.STOPPED)

    def _note_exit(self, process: WorkerProcess, why: Exit) -> None:
        if why is exits.STOPPED:
            return
        if why.has_culprit:
            self._crashes = 1 if process.admission.alone else self._crashes + 1
        else:  # A call that held the GIL is still to be found.
            self._crashes = int(self._stalls.carried > 0)
        self._restarts.note(why)
        logger.warning("The worker process %d %s. It is replaced.", process.pid, why.description)
        self.wake.set()

    def _supervise(self) -> None:
        while not self._is_stopped:
            self.wake.clear()
            now, remotes = monotonic(), list(self.remotes.values())
            lost = [each for each in remotes if each.needs_restoring]
            due = [each for each in lost if not each.outage or each.outage.retry_at <= now]
            if self._closed:
                self._delete_closed()
            elif due:
                max(due, key=lambda each: each.is_awaited).restore()
            else:
                self.wake.wait(1 if lost else None)

    def _delete_closed(self) -> None:
        numbers = [self._closed.pop() for _ in range(len(self._closed))]
        if process := self.process:
            call = Call(_DELETE_SECONDS, is_load=True, usual_seconds=0)
            with suppress(RequestError, OSError):  # A lack of descriptors must not end the thread.
                deleted = process.call(call, (0, "delete", (numbers,)))
                asyncio.run(asyncio.wait_for(deleted, call.time_limit))
