"""All of a server's worker processes, and which of them each model or adapter goes to."""

import sys
import threading
from collections.abc import Hashable, Iterator
from contextlib import contextmanager

from modelet.cgroups import memory_limit
from modelet.heap import resident_bytes
from modelet.workers.environment import Environment
from modelet.workers.exits import Restarts
from modelet.workers.process import WorkerProcess
from modelet.workers.remote import Outage, Remote
from modelet.workers.supervisor import Supervisor
from modelet.workers.usage import CpuClock, guard_memory

# A version that comes later loads beside the process that serves, so that its crash pauses nothing.
# No more than that, as each process holds its own copy of the library, and of CUDA's context.
_PROCESSES_OF_A_KIND = 2
# Of the memory limit. The rest is for requests.
_SHARE_FOR_COPIES = 7 / 8


class WorkerPool:
    def __init__(self) -> None:
        self.restarts = Restarts()
        self._kinds: dict[Supervisor, Hashable] = {}
        self.cpu_seconds = CpuClock(self.processes).seconds
        self._is_serving = False
        self._lock = threading.Lock()

    def open(self, kind: str, title: str, environment: Environment) -> Remote:
        """Objects of one `kind` and `environment` share a process."""
        with self._lock:
            alike = [each for each, its in self._kinds.items() if its == (kind, environment)]
            if len(alike) < (_PROCESSES_OF_A_KIND if self._is_serving else 1):
                alike = [Supervisor(environment, restarts=self.restarts, on_empty=self._retire)]
                self._kinds[alike[0]] = (kind, environment)
            return Remote(min(alike, key=lambda each: len(each.remotes)), title)

    def processes(self) -> list[WorkerProcess]:
        found = (each.process for each in list(self._kinds))
        return [process for process in found if process and not process.ended.done()]

    def room_for_copies(self, remote: Remote) -> int:
        """How many more processes as large as its own fit under the memory limit."""
        limit, process = memory_limit(), remote.supervisor.process
        if not (limit and process and (size := resident_bytes(process.pid))):
            return sys.maxsize
        used = resident_bytes() + sum(resident_bytes(each.pid) for each in self.processes())
        return max(0, int(limit * _SHARE_FOR_COPIES - used) // size)

    def outage(self) -> Outage | None:
        """The oldest, if some model or adapter has no process to run in."""
        found = filter(None, (each.why_unavailable for each in self.remotes() if each.is_serving))
        return min(found, key=lambda each: each.since, default=None)

    @contextmanager
    def serving(self) -> Iterator[None]:
        """Meanwhile a process ends with its last object. What is opened then ends with this."""
        earlier, stop = set(self.remotes()), threading.Event()
        self._is_serving = True
        for supervisor in list(self._kinds):
            self._retire(supervisor)
        if limit := memory_limit():
            arguments = (self.processes, limit, stop)
            threading.Thread(
                target=guard_memory, args=arguments, name="memory", daemon=True
            ).start()
        try:
            yield
        finally:
            stop.set()
            for remote in set(self.remotes()) - earlier:
                remote.close()
            self._is_serving = False

    def remotes(self) -> list[Remote]:
        return [remote for each in list(self._kinds) for remote in list(each.remotes.values())]

    def _retire(self, supervisor: Supervisor) -> None:
        """Before the server serves, an empty process is kept for the next load."""
        with self._lock:
            if not self._is_serving or supervisor.remotes or not self._kinds.pop(supervisor, None):
                return
        supervisor.stop()


# A process has one, as it has one set of children.
WORKERS = WorkerPool()
