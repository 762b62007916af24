"""Drops the connection of a caller that is too slow to read a reply, which holds the budget.

grpcio gives a server no way to end a call whose reply is on its way, nor to close one connection.
So the connection's socket is looked for among this process's own.
"""

import asyncio
import logging
import os
import socket
import stat
from collections.abc import Collection
from contextlib import suppress
from contextvars import Context
from itertools import takewhile
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import unquote

from modelet.limits import LIMITS

logger = logging.getLogger(__name__)
# grpcio logs an error with a traceback for each caller that has gone while its reply was sent.
logging.getLogger("grpc._cython.cygrpc").addFilter(
    lambda record: not record.getMessage().startswith("ExecuteBatchError raised in core")
)

_LOOK_SECONDS = 1

_Address = tuple[str, int]


class UnreadReplies:
    def __init__(self, port: int) -> None:
        self._port = port
        self._started: dict[Any, float] = {}
        """By the call's context, oldest first."""
        self._is_watching = False

    def watch(self, context: Any) -> None:
        """From now until its reply is sent."""
        self._started[context] = perf_counter()
        context.add_done_callback(lambda _: self._started.pop(context))
        if not self._is_watching:
            Context().run(self._look)  # It is no one request's, and outlives this one.

    def _look(self) -> None:
        self._is_watching = bool(self._started)
        if self._is_watching:
            asyncio.get_running_loop().call_later(_LOOK_SECONDS, self._look)
        due = perf_counter() - LIMITS.transfer_seconds
        late = takewhile(lambda context: self._started[context] < due, self._started)
        if peers := {_address(context.peer()) for context in late}:
            logger.warning(
                "Dropping %d gRPC connections that left a reply unread for %g s "
                "(spec.limits.maxTransferSeconds).",
                len(peers),
                LIMITS.transfer_seconds,
            )
            _hang_up(self._port, peers)


def _address(peer: str) -> _Address:
    """From the likes of `ipv6:%5B::1%5D:50000`."""
    host, _, port = unquote(peer).partition(":")[2].rpartition(":")
    return _plain(host.strip("[]")), int(port or 0)


def _plain(host: str) -> str:
    return host.removeprefix("::ffff:").partition("%")[0]


def _hang_up(port: int, peers: Collection[_Address]) -> None:
    for number in (int(each.name) for each in Path("/dev/fd").iterdir()):
        with suppress(OSError):
            if not stat.S_ISSOCK(os.fstat(number).st_mode):
                continue
            # A copy, as gRPC's threads may close the number and use it again meanwhile.
            with socket.socket(fileno=os.dup(number)) as each:
                if each.family != socket.AF_UNIX and each.getsockname()[1] == port:
                    host, peer_port, *_ = each.getpeername()
                    if (_plain(host), peer_port) in peers:
                        each.shutdown(socket.SHUT_RDWR)
