"""Slots in which to read a gRPC message.

gRPC tells a message's size only once it has all of it. So few are read at a time, and flow control
keeps the others with their callers.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

READS_FOR_A_SERVICE = 4
_READS_FOR_ALL = 2
# A slow caller then keeps only its own service's slot, and no longer holds up the others.
_SHARED_SECONDS = 0.5


class SharedReadSlots:
    def __init__(self) -> None:
        self._free = asyncio.Semaphore(_READS_FOR_ALL)

    @asynccontextmanager
    async def take(self) -> AsyncIterator[None]:
        await self._free.acquire()
        has_lapsed = False

        def lapse() -> None:
            nonlocal has_lapsed
            has_lapsed = True
            self._free.release()

        timer = asyncio.get_running_loop().call_later(_SHARED_SECONDS, lapse)
        try:
            yield
        finally:
            if not has_lapsed:
                timer.cancel()
                self._free.release()
