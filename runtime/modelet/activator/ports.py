"""A service's pair of ports.

A connection belongs to the service that its port had when it was made. So it never reaches
another, whoever gets the port later.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from uvicorn.server import ServerState

from modelet.activator.connection import (
    CONNECTION_SECONDS,
    ServiceConnection,
    connections_of,
    most_connections,
)
from modelet.activator.grpc import GrpcHandler
from modelet.activator.probe_responder import ROUTE_TABLE
from modelet.activator.service import LEAVING_SECONDS, Service
from modelet.activator.tunnel import accept_tunnels
from modelet.errors import StartupError
from modelet.transport.grpc.server import GrpcServer
from modelet.transport.listeners import Listeners, open_listeners

logger = logging.getLogger(__name__)

BACKLOG = 2048
_RETRY_SECONDS = 0.5
# For callers to read the last replies from ports that have closed.
_FLUSH_SECONDS = 5
_POLL_SECONDS = 0.02

_Opened = TypeVar("_Opened")


class Ports:
    def __init__(self, service: Service, host: str, on_change: Callable[[], None]) -> None:
        self.service = service
        self.port = service.target.port
        self.is_tls = service.target.activation.tls
        self.is_listening = False
        self._host = host
        self._on_change = on_change
        self._state = ServerState()
        self._retiring = asyncio.Event()
        self._closed = asyncio.Event()
        self._http: asyncio.Server | None = None

    async def serve(self) -> None:
        """Until `close`, and then until the requests that are with a pod have their replies."""
        await (self._pass_through() if self.is_tls else self._answer())

    async def _pass_through(self) -> None:
        if not (listeners := await self._listen_when_free(self._listen_for_tunnels)):
            return
        async with asyncio.TaskGroup() as tunnels:
            accept = partial(
                accept_tunnels, service=self.service, tunnels=tunnels, retiring=self._retiring
            )
            with listeners.sockets[0] as http, listeners.grpc as grpc:
                accepting = [
                    tunnels.create_task(accept(each, is_grpc=each is grpc)) for each in (http, grpc)
                ]
                await self._closed.wait()
                for task in accepting:
                    task.cancel()
                await asyncio.wait(accepting)

    async def _answer(self) -> None:
        if not (rpc := await self._listen_when_free(self._listen)):
            return
        await self._closed.wait()
        self._stop_http()
        stopping = asyncio.create_task(rpc.stop(LEAVING_SECONDS + _FLUSH_SECONDS))
        await wait_until(lambda: not self.service.hold.tickets)
        await asyncio.gather(rpc.stop(_FLUSH_SECONDS), stopping, self._flush())
        self.service.http.close()
        self.service.grpc.close()

    def retire(self) -> None:
        """Each HTTP connection ends with its next reply, and each tunnel once it is idle."""
        self._retiring.set()
        self._state.lame_duck = True
        for connection in connections_of(self._state):
            connection.retire(within=0)

    def close(self) -> None:
        self._closed.set()
        self.service.close()
        self._stop_http()

    def _stop_http(self) -> None:
        if self._http:
            self._http.close()
            self._http = None
        for connection in connections_of(self._state):
            connection.shutdown()

    async def _flush(self) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FLUSH_SECONDS):
                await wait_until(lambda: not self._state.connections)
        for connection in connections_of(self._state):
            connection.abort()

    async def _listen_when_free(self, listen: Callable[[], Awaitable[_Opened]]) -> _Opened | None:
        failures = 0
        while not self._closed.is_set():
            try:
                opened = await listen()
            except (StartupError, OSError) as error:
                failures += 1
                if failures == 2:  # At first, the port's last service may still be letting go.
                    cause = error.__cause__ or error
                    logger.error(
                        "%s cannot be woken until ports %d and %d are free: %s",
                        *(self.service.owner, self.port, self.port + 1, cause),
                    )
            else:
                self.is_listening = True
                self._on_change()
                return opened
            await asyncio.sleep(_RETRY_SECONDS)
        return None

    def _bind(self) -> Listeners:
        return open_listeners(self._host, port=self.port, grpc_port=self.port + 1, admin_port=None)

    async def _listen_for_tunnels(self) -> Listeners:
        listeners = self._bind()
        both = (*listeners.sockets, listeners.grpc)
        try:
            for each in both:
                each.listen(BACKLOG)
        except OSError:
            for each in both:
                each.close()
            raise
        return listeners

    async def _listen(self) -> GrpcServer:
        listeners = self._bind()
        (http,) = listeners.sockets
        try:
            listeners.listen()
        except StartupError:
            http.close()
            listeners.grpc.close()
            raise
        rpc = GrpcServer(
            ROUTE_TABLE.grpc_methods,
            GrpcHandler(self.service).respond,
            connection_seconds=CONNECTION_SECONDS,
            max_held_calls=most_connections(self.service),
        )
        await rpc.start(listeners.grpc)
        connection = partial(ServiceConnection, self.service, self._state, {})
        loop = asyncio.get_running_loop()
        self._http = await loop.create_server(connection, sock=http, backlog=BACKLOG)
        return rpc


async def wait_until(is_so: Callable[[], object]) -> None:
    """Only for stopping, which is too rare to be worth an event on each request's path."""
    while not is_so():  # noqa: ASYNC110
        await asyncio.sleep(_POLL_SECONDS)
