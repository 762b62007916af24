"""The HTTP server. uvicorn listens and sees to the drain, but our connections answer."""

import asyncio
import signal
from collections.abc import Callable
from functools import partial
from socket import socket
from ssl import SSLContext
from types import FrameType
from typing import Any, cast

import uvicorn

from modelet.limits import LIMITS
from modelet.transport.http.connection import Connection, Respond
from modelet.transport.http.outbox import Outbox
from modelet.transport.http.prefix import PathPrefix
from modelet.transport.http.reader import HeadCheck
from modelet.transport.limits import HANDSHAKE_SECONDS


class HttpServer(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, tls: dict[socket, SSLContext], on_signal: Callable[[], None]
    ) -> None:
        super().__init__(config)
        self._tls = tls
        self.stopping = asyncio.Event()
        self._on_signal = on_signal
        self._loop = asyncio.get_running_loop()

    async def startup(self, sockets: list[socket] | None = None) -> None:
        """uvicorn would give the admin port TLS too."""
        await super().startup([each for each in sockets or () if each not in self._tls])
        connection = partial(cast(Any, self.config.http), server_state=self.server_state)
        for listener, context in self._tls.items():
            self.servers.append(
                await self._loop.create_server(
                    connection,
                    sock=listener,
                    ssl=context,
                    backlog=self.config.backlog,
                    ssl_handshake_timeout=HANDSHAKE_SECONDS,
                    ssl_shutdown_timeout=LIMITS.transfer_seconds,  # With the last reply.
                )
            )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again, so a drained server exits 0."""
        if sig == signal.SIGINT:
            # Nothing routes to a terminal, so there is nothing to wait for but running requests.
            self.config.timeout_lame_duck = 0
            self.force_exit = self.should_exit
        self.should_exit = True
        self._on_signal()
        self._loop.call_soon_threadsafe(self.stopping.set)


def http_config(
    respond_on: Callable[[int], Respond],
    *,
    drain_seconds: int,
    grace_seconds: int,
    connection_seconds: float | None = None,
    admin_port: int | None = None,
    head_check: HeadCheck | None = None,
    exposed_at: str | None = None,
) -> uvicorn.Config:
    connection = partial(
        Connection,
        respond_on,
        connection_seconds=connection_seconds,
        admin_port=admin_port,
        head_check=head_check,
        prefix=PathPrefix(exposed_at) if exposed_at else None,
        admitted=set(),
        outbox=Outbox(),
    )
    return uvicorn.Config(
        respond_on,
        interface="asgi3",
        http=cast(Any, connection),
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_lame_duck=drain_seconds,
        timeout_graceful_shutdown=grace_seconds,
    )
