"""The HTTP connections of a service."""

import asyncio
from email.utils import formatdate
from functools import partial
from typing import cast

from uvicorn.server import ServerState

from modelet.activator.budget import Claim
from modelet.activator.http import respond
from modelet.activator.reader import MeteredReader
from modelet.activator.service import Service
from modelet.transport.http.call import HttpCall
from modelet.transport.http.connection import Connection

# Connections are replaced after about this long. It is well within the drain, so that a stopping
# activator has none left at the end of it.
CONNECTION_SECONDS = 3


class DatedConnection(Connection):
    """For ports that no uvicorn server stands behind, which would keep the date."""

    def _reply(self, call: HttpCall, body: bytes) -> bool:
        self._server.default_headers = [(b"date", formatdate(usegmt=True).encode())]
        return super()._reply(call, body)


class ServiceConnection(DatedConnection):
    def __init__(self, service: Service, state: ServerState, idle: dict["ServiceConnection", None]):
        """`idle` has the service's connections that wait for a request, longest first."""
        super().__init__(
            lambda _: self._respond, server_state=state, connection_seconds=CONNECTION_SECONDS
        )
        self._service = service
        self._idle = idle
        self._requests = self._reader = MeteredReader(service, partial(self.buffer_updated, 0))
        self._unread = Claim(service.hold.account, lambda _: self.abort())

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        super().connection_made(transport)
        if self._service.hold.is_closed:
            self.abort()
            return
        # Connections take memory and descriptors, and other services need those too.
        if len(self._idle) >= most_connections(self._service):
            next(iter(self._idle)).abort()
        self._idle[self] = None

    def connection_lost(self, error: Exception | None) -> None:
        super().connection_lost(error)
        self._idle.pop(self, None)
        self._service.hold.budget.release(self._unread)

    def buffer_updated(self, nbytes: int) -> None:
        super().buffer_updated(nbytes)
        if self._reader.is_reading:
            self._idle.pop(self, None)

    def pause_writing(self) -> None:
        super().pause_writing()
        self._service.hold.budget.record(self._unread, self._unsent.bytes)

    def resume_writing(self) -> None:
        super().resume_writing()
        self._service.hold.budget.release(self._unread)

    def abort(self) -> None:
        self._idle.pop(self, None)
        self._transport.abort()

    async def _respond(self, call: HttpCall) -> bytes:
        self._idle.pop(self, None)
        try:
            body = await respond(self._service, self._reader.take_ticket(call), call)
        finally:
            call.body = b""  # An error's traceback may keep the call until the next collection.
        self._idle[self] = None
        if not self._service.target.is_wanted:
            self._grow_old()
        return body


def most_connections(service: Service) -> int:
    return max(4 * service.hold.limits.held_requests, 256)


def connections_of(state: ServerState) -> list[ServiceConnection]:
    return cast(list[ServiceConnection], list(state.connections))
