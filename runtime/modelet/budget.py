"""The memory that requests may take together, which is `spec.limits.maxQueueMiB`.

Code that is about to allocate for a request calls `take` first. All of it is given back when the
request's account is closed, so only memory that is freed much sooner needs a `give_back`.

Large requests take memory in steps, and could each hold what another lacks. So one of them at a
time may wait. Meanwhile no other becomes large, and those that are large either finish in the room
that is left or are refused. Both make the room that it needs.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from modelet.errors import QueueFull, TooLarge
from modelet.heap import trim_heap

_Result = TypeVar("_Result")

_MIB = 2**20
DEFAULT_BYTES = 1024 * _MIB
"""Where the container has no memory limit."""
REQUEST_BYTES = 2**14
"""For its head, its frames and a short body. It also pays for the next three, to save time."""
PREPAID_TENSOR_BYTES = 2**10
"""Of inputs, and again of outputs."""
PREPAID_REPLY_BYTES = 2**12
"""From a worker process."""
PREPAID_MESSAGE_BYTES = 128
"""Of protobuf to parse."""
# An account holds this much more than it has taken, so that a small request locks only once.
_SPARE_BYTES = 2**12
# The others soon finish or give way. A slow caller or a long run is not worth waiting for.
_WAIT_SECONDS = 2


class Budget:
    def __init__(self) -> None:
        self.bytes = 0
        self.peak = 0
        """Since freed memory last went back to the system."""
        self.lock = threading.Lock()
        self.has_shrunk = threading.Condition(self.lock)
        self.waiter: Account | None = None
        self.resize(DEFAULT_BYTES)

    def resize(self, limit: int) -> None:
        self.limit = limit
        self.large_limit = limit - limit // 16
        """The rest is kept for requests of up to `small_bytes`."""
        self.small_bytes = limit // 128
        self.trim_bytes = max(limit // 4, 16 * _MIB)


BUDGET = Budget()


class LongStep(BaseException):
    """What runs on the event loop has turned out to be too much work for it."""


class Account:
    """What one request, or one connection, holds of the budget."""

    __slots__ = ("_beside", "_held", "_is_closed", "_threads", "bytes", "ceiling", "is_long")

    def __init__(self, beside: int = 0) -> None:
        """`beside` is what the same request holds in another account."""
        self.bytes = self._held = self._threads = 0
        self._beside = beside
        self._is_closed = self.is_long = False
        self.ceiling = math.inf
        """Taking more than this raises LongStep."""

    @property
    def whole_bytes(self) -> int:
        return self._beside + self.bytes

    def take(self, size: int) -> None:
        """Raises TooLarge if the request can never fit, and QueueFull if it does not now."""
        if (wanted := self.bytes + size) > self._held or self._is_closed:
            self._grow(wanted)
        self.bytes += size

    def add(self, size: int) -> None:
        """For memory that exists already, and so cannot be refused."""
        with BUDGET.lock:
            if not self._is_closed:
                self.bytes += size
                self._hold(max(self._held, self.bytes))

    def give_back(self, size: int) -> None:
        self.bytes = left = max(0, self.bytes - size)
        if not (left and self._held - left <= 2 * _SPARE_BYTES):
            self._shrink(left)

    def close(self) -> None:
        """The request has ended. A thread that still works for it stops at its next `take`."""
        self._is_closed = True
        if self._held and not self._threads:
            self.bytes = 0
            self._shrink(0)

    def work(self, step: Callable[[], _Result]) -> _Result:
        """For a thread that may block, in a copy of the request's context."""
        _may_wait.set(True)
        with BUDGET.lock:
            self._threads += 1
        try:
            return step()
        finally:
            with BUDGET.lock:
                self._threads -= 1
            if self._is_closed:
                self.close()

    def _grow(self, wanted: int) -> None:
        if wanted > self.ceiling:
            raise LongStep
        whole, held = self._beside + wanted, wanted + _SPARE_BYTES
        # With a margin, or a probe beside it would have it told to try again for ever.
        if whole + BUDGET.small_bytes > BUDGET.large_limit:
            raise too_large(whole)
        with BUDGET.lock:
            if self._is_closed:
                raise no_room()
            if whole <= BUDGET.small_bytes:
                fits = BUDGET.bytes + held - self._held <= BUDGET.limit
            elif BUDGET.waiter:
                fits = self.whole_bytes > BUDGET.small_bytes and self._fits(held)
            else:
                fits = self._fits(held) or self._wait_for(held)
            if not fits:
                raise no_room()
            self._hold(held)

    def _fits(self, held: int) -> bool:
        return BUDGET.bytes + held - self._held <= BUDGET.large_limit

    def _wait_for(self, held: int) -> bool:
        if not _may_wait.get():
            return False
        BUDGET.waiter = self
        try:
            return BUDGET.has_shrunk.wait_for(lambda: self._fits(held), _WAIT_SECONDS)
        finally:
            BUDGET.waiter = None

    def _hold(self, held: int) -> None:
        BUDGET.bytes += held - self._held
        self._held = held

    def _shrink(self, held: int) -> None:
        with BUDGET.lock:
            if BUDGET.bytes > BUDGET.peak:
                BUDGET.peak = BUDGET.bytes
            self._hold(min(held, self._held))  # Another thread may have closed it just now.
            if BUDGET.waiter:
                BUDGET.has_shrunk.notify()
            if BUDGET.peak - BUDGET.bytes < BUDGET.trim_bytes:
                return
            BUDGET.peak = BUDGET.bytes
        # Each thread keeps what it has freed, and the next request may run on another.
        threading.Thread(target=trim_heap, name="trim").start()


class _Unmetered(Account):
    """For the server's own requests, such as those that warm a model up."""

    def take(self, size: int) -> None:
        if size > max(BUDGET.limit, DEFAULT_BYTES):
            raise too_large(size)

    def close(self) -> None:
        pass

    def add(self, size: int) -> None:
        pass

    def give_back(self, size: int) -> None:
        pass


UNMETERED = _Unmetered()
current_account: ContextVar[Account] = ContextVar("account", default=UNMETERED)
_may_wait = ContextVar("may_wait", default=False)


def take(size: int) -> None:
    """For the request that is being answered, before that much memory is allocated."""
    current_account.get().take(size)


@contextmanager
def scratch(size: int = 0) -> Iterator[None]:
    """Gives back `size`, and all else that the request takes meanwhile."""
    account = current_account.get()
    before = account.bytes
    account.take(size)
    try:
        yield
    finally:
        account.give_back(max(0, account.bytes - before))


def too_large(size: int) -> TooLarge:
    return TooLarge(
        f"The request needs at least {math.ceil(size / _MIB)} MiB of memory, and all requests "
        f"together may take {BUDGET.limit // _MIB} MiB (spec.limits.maxQueueMiB). Send less at a "
        "time, or raise that. Unless it is set, it follows spec.resources.limits.memory."
    )


def no_room() -> QueueFull:
    return QueueFull(
        f"Other requests hold too much of the {BUDGET.limit // _MIB} MiB that all may take "
        "(spec.limits.maxQueueMiB). Try again shortly. If this lasts, add replicas or memory."
    )
