"""The gRPC server, which shares the event loop with the HTTP one.

Beside its own methods it has health, reflection, and a refusal of all others.
"""

import asyncio
import random
from collections.abc import Callable, Collection
from contextlib import suppress
from socket import SO_KEEPALIVE, SOL_SOCKET, socket
from ssl import SSLContext

from modelet.limits import LIMITS
from modelet.transport.grpc.application import Application, Respond
from modelet.transport.grpc.call import GrpcCall
from modelet.transport.grpc.connection import Connection, Connections
from modelet.transport.grpc.services import StandardServices
from modelet.transport.limits import HANDSHAKE_SECONDS

_BACKLOG = 2048
# A client keeps further calls back until one has ended.
_CALLS_ON_A_CONNECTION = 1024
# For callers to leave by themselves, where connections have no age.
_PATIENCE_SECONDS = 1


class GrpcServer:
    """Create it on the event loop."""

    def __init__(
        self,
        methods: Collection[str],
        respond: Respond,
        *,
        accepts: Callable[[GrpcCall], bool] = lambda call: True,
        is_ready: Callable[[], bool] = lambda: True,
        connection_seconds: float | None = None,
        max_held_calls: int | None = None,
    ) -> None:
        """`respond` answers the `methods`, and leaves the reply's status and metadata in the call.

        `accepts` is asked about every other call, and leaves any refusal there too.
        A connection that is `connection_seconds` old is asked to make way for a new one.
        `max_held_calls` is for a server whose calls may wait long. It may have that many
        connections, and that many calls on one.
        """
        self._connection_seconds = connection_seconds
        self._standard = StandardServices(methods, is_ready)
        self._connections = Connections(
            Application(methods, respond, accepts, self._standard).begin,
            limit=max_held_calls or LIMITS.connections,
            max_streams=max_held_calls or _CALLS_ON_A_CONNECTION,
        )

    async def start(self, listener: socket, tls: SSLContext | None = None) -> None:
        # An idle connection is never closed, so one whose caller has vanished would stay.
        listener.setsockopt(SOL_SOCKET, SO_KEEPALIVE, 1)
        self._listening = await asyncio.get_running_loop().create_server(
            self._new_connection,
            sock=listener,
            backlog=_BACKLOG,
            ssl=tls,
            ssl_handshake_timeout=HANDSHAKE_SECONDS if tls else None,
        )

    async def drain(self, *, delay: float, grace: float) -> None:
        """Report NOT_SERVING, serve on for `delay`, and then stop."""
        self._standard.draining.set()
        await asyncio.sleep(delay)
        await self.stop(grace + (self._patience if delay else 0))

    async def stop(self, grace: float) -> None:
        """Asks the callers to leave. Calls that still run after `grace` seconds are cancelled."""
        self._listening.close()
        self._standard.draining.set()
        self._standard.stopping.set()
        self._connections.retire()
        # A caller that is held up may send calls before it reads that, and they are answered.
        await self._until_none_open(patience := min(grace, self._patience))
        for connection in list(self._connections.open):
            connection.finish()
        await self._until_none_open(grace - patience)
        for connection in list(self._connections.open):
            connection.abort()
        await self._until_none_open(_PATIENCE_SECONDS)

    @property
    def _patience(self) -> float:
        return self._connection_seconds or _PATIENCE_SECONDS

    async def _until_none_open(self, seconds: float) -> None:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._connections.none_open.wait(), seconds)

    def _new_connection(self) -> Connection:
        # So that connections that were made together do not all move together.
        seconds = self._connection_seconds and self._connection_seconds * random.uniform(0.9, 1.1)
        return Connection(self._connections, seconds)
