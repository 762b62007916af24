"""Learns which batches are so quick that handing them to a thread would cost more than they do."""

from collections.abc import Hashable

from modelet.serving.bounded_cache import BoundedCache

# The event loop answers nothing else meanwhile. This is about the time it takes to read a batch.
QUICK_SECONDS = 0.0005


class InlineEstimator:
    """For a model whose time follows from its merge key and its rows, whatever the values."""

    def __init__(self) -> None:
        self._quick_rows: BoundedCache[Hashable, int] = BoundedCache()

    def is_quick(self, key: Hashable, rows: int) -> bool:
        return rows <= self._quick_rows.get(key, 0)

    def note(self, key: Hashable, rows: int, seconds: float) -> None:
        known = self._quick_rows.get(key, 0)
        if seconds < QUICK_SECONDS:
            # Independent rows take at most proportionally longer.
            self._quick_rows.keep(key, max(known, int(rows * QUICK_SECONDS / (seconds + 1e-6))))
        elif rows <= known:
            self._quick_rows.keep(key, rows // 2)
