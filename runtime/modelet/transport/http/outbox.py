"""Sends the short replies of one turn of the event loop together, at its end.

A proxy that gets a batch's replies one by one sleeps between them, and each write must wake it.
"""

import asyncio
from collections.abc import Callable


class Outbox:
    """Shared by one server's connections."""

    def __init__(self) -> None:
        self._sends: list[Callable[[], None]] | None = None

    def holds(self, send: Callable[[], None], loop: asyncio.AbstractEventLoop) -> bool:
        """Whether it will call `send`. A turn's first reply may be its only one, so it goes now."""
        if self._sends is None:
            self._sends = []
            loop.call_soon(self._send_all)
            return False
        self._sends.append(send)
        return True

    def _send_all(self) -> None:
        sends, self._sends = self._sends, None
        for send in sends or ():
            send()
