"""The order in which a service's requests go to its pods.

Pods turn ready one by one. If the first got all that was held, its queue would overflow while the
others had nothing to do.
"""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager

REQUESTS_FOR_A_POD = 16


class DispatchQueue:
    def __init__(self) -> None:
        self._room = 0
        self._admitted: set[asyncio.Event] = set()
        self._waiting: dict[asyncio.Event, None] = {}

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def note_pods(self, count: int) -> None:
        self._room = count * REQUESTS_FOR_A_POD
        self._admit()

    @contextmanager
    def place(self) -> Iterator[asyncio.Event]:
        """The event is set when the request's turn has come."""
        turn = asyncio.Event()
        self._waiting[turn] = None
        self._admit()
        try:
            yield turn
        finally:
            self._waiting.pop(turn, None)
            self._admitted.discard(turn)
            self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._admitted) < self._room:
            turn = next(iter(self._waiting))
            del self._waiting[turn]
            self._admitted.add(turn)
            turn.set()
