"""Backs off from a service that has no room."""

import random
from asyncio import sleep
from collections.abc import Awaitable, Callable
from time import monotonic

from modelet.cli.score.service import Refused, Request
from modelet.errors import ModeletError

_FIRST_SECONDS, _LONGEST_SECONDS = 0.25, 30
_PATIENCE_SECONDS = 300
# TensorFlow Serving's routes say 503 for a full queue, and a gateway 502 while pods change.
_BUSY = (429, 502, 503)


class Patient:
    """Sends a request again, for as long as the service has lately answered any."""

    def __init__(self, send: Callable[[Request], Awaitable[bytes]]) -> None:
        self._send = send
        self._answered_at = monotonic()

    async def send(self, request: Request) -> bytes:
        pause = _FIRST_SECONDS
        while True:
            try:
                body = await self._send(request)
            except Refused as error:
                if error.status not in _BUSY:
                    raise
                if monotonic() - self._answered_at > _PATIENCE_SECONDS:
                    waited = f"No request was answered for {_PATIENCE_SECONDS} s."
                    raise ModeletError(f"{waited} {error}") from error
                asked = min(error.wait_seconds, _PATIENCE_SECONDS)
                # At random, or all would come back together.
                await sleep(asked + pause * random.uniform(0.5, 1))
                pause = min(2 * pause, _LONGEST_SECONDS)
            else:
                self._answered_at = monotonic()
                return body
