"""Sends the short replies of one turn of the event loop together, at its end.

A proxy that gets a batch's replies one by one sleeps between them, and each write must wake it. And
a caller that is answered ahead of the others comes back ahead of them, and gets a run to itself.
"""

import asyncio
from collections.abc import Callable


class Outbox:
    """Shared by one server's connections."""

    def __init__(self) -> None:
        self._sends: list[Callable[[], None]] = []
        self._replies = 0
        """Of this turn."""
        self._expects_several = False

    def holds(self, send: Callable[[], None], loop: asyncio.AbstractEventLoop) -> bool:
        """Whether it will call `send`. After a lone reply, a turn's first need not wait."""
        self._replies += 1
        if self._replies == 1:
            loop.call_soon(self._send_all)
            if not self._expects_several:
                return False
        self._sends.append(send)
        return True

    def _send_all(self) -> None:
        sends, self._sends = self._sends, []
        self._expects_several, self._replies = self._replies > 1, 0
        for send in sends:
            send()
