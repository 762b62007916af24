"""Fits the default memory budget into what the loaded models leave of the container's limit."""

from modelet.budget import BUDGET
from modelet.cgroups import memory_limit
from modelet.heap import resident_bytes
from modelet.limits import LIMITS
from modelet.workers.pool import WORKERS

# For the libraries' code, what the server has yet to start, and the pieces that it works on.
_SPARE_BYTES = 64 * 2**20


class MemoryShare:
    """Create it once the models have loaded, and before any request has come."""

    def __init__(self) -> None:
        self._limit = memory_limit()
        self._own_bytes = resident_bytes()
        self._loaded: list[object] = [None, None]
        self.follow()

    def follow(self) -> None:
        """Measures twice after each load or unload, as a worker frees a model in its own time."""
        loaded = list(map(id, WORKERS.remotes()))
        if self._limit and self._loaded != [loaded, loaded]:
            own = max(self._own_bytes, resident_bytes() - BUDGET.bytes)
            workers = sum(resident_bytes(each.pid) for each in WORKERS.processes())
            LIMITS.share_memory(self._limit - own - workers - _SPARE_BYTES)
        self._loaded = [self._loaded[-1], loaded]
