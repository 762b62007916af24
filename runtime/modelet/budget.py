"""The memory that requests may take together, which is `spec.limits.maxQueueMiB`."""

import threading

from modelet.errors import QueueFull, TooLarge


class Budget:
    def __init__(self) -> None:
        self.limit = 2**30
        self.bytes = 0
        self.lock = threading.Lock()


BUDGET = Budget()


class Account:
    """What one request holds of the budget. Any thread may use it."""

    __slots__ = ("_is_closed", "bytes")

    def __init__(self) -> None:
        self.bytes = 0
        self._is_closed = False

    def take(self, size: int) -> None:
        """Call it before the memory is taken. It raises TooLarge or QueueFull."""
        with BUDGET.lock:
            if self._is_closed:
                return
            limit = f"{BUDGET.limit // 2**20} MiB (spec.limits.maxQueueMiB)"
            if self.bytes + size > BUDGET.limit:
                raise TooLarge(f"The request needs over {limit}. Send less, or raise that.")
            if BUDGET.bytes + size > BUDGET.limit:
                raise QueueFull(f"Requests would take over {limit}. Try again shortly.")
            self.bytes += size
            BUDGET.bytes += size

    def give_back(self, size: int) -> None:
        """For memory that is freed before the request ends."""
        with BUDGET.lock:
            size = min(size, self.bytes)
            self.bytes -= size
            BUDGET.bytes -= size

    def close(self) -> None:
        """The request has ended, and all that it took is given back."""
        self._is_closed = True
        self.give_back(self.bytes)
