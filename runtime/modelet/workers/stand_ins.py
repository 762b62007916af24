"""Gets requests past a call that hangs, where a process can run only one call at a time.

The scheduler gives a busy worker more only once its run is overdue. That run may be merely slow, so
it goes on, and a new instance loads in another process. Whichever is free first becomes the worker.
"""

import asyncio
import logging
import threading
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any

from modelet.timeline import waiting_for_worker
from modelet.workers.pool import WORKERS
from modelet.workers.process import event
from modelet.workers.remote import Remote

logger = logging.getLogger(__name__)


@dataclass(eq=False)
class _Use:
    """An instance's time from idle to idle."""

    calls: int = 0
    ended: Future[None] = field(default_factory=event)
    has_asked: bool = False
    stand_in: Remote | None = None


class StandIns:
    def __init__(self, remotes: list[Remote], open_remote: Callable[[], Remote]) -> None:
        """`remotes` has each worker's instance, and is changed in place."""
        self._remotes = remotes
        self._open = open_remote
        self._thread = threading.local()

    @property
    def _uses(self) -> dict[Remote, _Use]:
        """This event loop's. Another model's checks, on another, simply wait their turn."""
        uses: dict[Remote, _Use] = vars(self._thread).setdefault("uses", {})
        return uses

    @asynccontextmanager
    async def instance(self, worker: int) -> AsyncIterator[Remote]:
        """A busy one only if no other can be had. The call then waits in its process."""
        if self._remotes[worker] in self._uses:
            await self._relieve(worker)
        remote = self._remotes[worker]
        use = self._uses.setdefault(remote, _Use())
        use.calls += 1
        try:
            yield remote
        finally:
            use.calls -= 1
            if not use.calls:
                self._end(worker, remote)

    async def _relieve(self, worker: int) -> None:
        busy = self._remotes[worker]
        use = self._uses[busy]
        if not use.has_asked:
            use.has_asked, use.stand_in = True, self._start_beside(busy)
        if not (stand_in := use.stand_in):
            return
        # In a context of its own, or the wait would be counted twice.
        ready = asyncio.create_task(stand_in.ready(), context=Context())
        ended: asyncio.Future[Any] = asyncio.wrap_future(use.ended)
        try:
            with waiting_for_worker():
                await asyncio.wait([ready, ended], return_when=asyncio.FIRST_COMPLETED)
        finally:
            ended.cancel()
            has_loaded = not ready.cancel() and not ready.exception()
        self._settle(worker, use, keep=has_loaded)

    def _start_beside(self, busy: Remote) -> Remote | None:
        if WORKERS.room_for_copies(busy) < 1:
            logger.warning(
                "%s has a call that may hang, and no memory for another instance, so requests "
                "wait behind it. Raise spec.resources.limits.memory.",
                busy.title,
            )
            return None
        logger.warning("%s has a call that may hang, so another instance is loaded.", busy.title)
        stand_in = self._open()
        stand_in.build_like(busy)
        return stand_in

    def _end(self, worker: int, remote: Remote) -> None:
        use = self._uses.pop(remote)
        self._settle(worker, use, keep=remote.needs_restoring)  # It has a head start then.
        if remote is not self._remotes[worker]:
            remote.close()
        use.ended.set_result(None)

    def _settle(self, worker: int, use: _Use, *, keep: bool) -> None:
        stand_in, use.stand_in = use.stand_in, None
        if stand_in and keep:
            old, self._remotes[worker] = self._remotes[worker], stand_in
            stand_in.is_serving, old.is_serving = old.is_serving, False
        elif stand_in:
            stand_in.close()
