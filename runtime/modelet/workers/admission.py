"""Decides when a call may enter a worker process, and so which call a crash is put down to.

A crash does not say which call caused it, so all that were running go again. The next process takes
them one at a time, and a call that is alone when it crashes that one too is the culprit.
"""

import math
import threading
from collections import deque
from concurrent.futures import Future
from dataclasses import dataclass
from time import monotonic

# How long calls go one at a time after a crash, from the first request.
_ISOLATION_SECONDS = 5
# How long a slow call may then keep the others waiting. It doubles while no culprit is found.
_ALONE_SECONDS = 1


@dataclass(eq=False, slots=True)
class Call:
    time_limit: float
    is_load: bool
    started: float = 0
    usual_seconds: float = math.inf
    """How long a load takes, where that is known."""
    restart_seconds: float = 0
    """What it costs the other callers if this one crashes the process."""
    resumes: bool = False
    """Whether it has waited for another model. It may hold what all the running calls wait for."""
    is_quick: bool = False
    """Whether its reply is likely to come sooner than the event loop could be told to watch."""


class Admission:
    """Shared by the threads that call one process, each of which has its own event loop."""

    def __init__(self, *, max_calls: int, crashes: int) -> None:
        """`crashes` is how many processes in a row crashed, since and with the last culprit's."""
        self.max_calls = max_calls
        self.alone: Call | None = None
        """The call that has had the process to itself, after a crash."""
        self._running: set[Call] = set()
        self._waiting: deque[tuple[Call, Future[None]]] = deque()
        self._isolates_until = math.inf if crashes else 0
        self._alone_seconds = _ALONE_SECONDS * 2 ** min(crashes - 1, 3)
        self._is_closed = False
        self._lock = threading.Lock()

    @property
    def running(self) -> list[Call]:
        with self._lock:
            return list(self._running)

    @property
    def demand(self) -> int:
        return len(self._running) + len(self._waiting)

    @property
    def is_isolating(self) -> bool:
        return bool(self.alone) or monotonic() < self._isolates_until

    def enter(self, call: Call) -> Future[None] | None:
        """What to wait for, if anything. A call that has not `started` then is too late."""
        with self._lock:
            if self._is_closed:
                return None
            if (call.resumes or not self._waiting) and self._has_room(call):
                self._start(call)
                return None
            turn = Future[None]()
            self._waiting.insert(0 if call.resumes else len(self._waiting), (call, turn))
            return turn

    def leave(self, call: Call) -> None:
        """Also for a call that gave up waiting."""
        with self._lock:
            if call.started:
                self._running.discard(call)
            else:
                self._waiting = deque(each for each in self._waiting if each[0] is not call)
            if self.alone is call and not self._is_closed:
                self.alone = None
            self._admit_waiting()

    def pass_slow_call(self) -> None:
        """Lets the others in beside a call that has been alone for long."""
        with self._lock:
            if self.alone and monotonic() - self.alone.started > self._alone_seconds:
                self.alone = None if self._waiting else self.alone
                self._admit_waiting()

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            while self._waiting:
                _wake(self._waiting.popleft()[1])

    def _has_room(self, call: Call) -> bool:
        return not self.alone and (call.resumes or len(self._running) < self.max_calls)

    def _start(self, call: Call) -> None:
        call.started = now = monotonic()
        if now < self._isolates_until:
            self.alone = None if self._running else call
            if not call.is_load:
                self._isolates_until = min(self._isolates_until, now + _ISOLATION_SECONDS)
        self._running.add(call)

    def _admit_waiting(self) -> None:
        while self._waiting and self._has_room(self._waiting[0][0]):
            call, turn = self._waiting.popleft()
            self._start(call)
            _wake(turn)


def _wake(turn: Future[None]) -> None:
    if turn.set_running_or_notify_cancel():
        turn.set_result(None)
