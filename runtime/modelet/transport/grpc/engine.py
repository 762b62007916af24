"""h2corn, which speaks HTTP/2 for the connections that are relayed to it.

Its public entry points print a banner and bind their own sockets, so this uses the one beneath
them. That is why its version is pinned.
"""

import asyncio
import logging
import os
import socket
import sys
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, cast

from modelet.limits import LIMITS

logger = logging.getLogger(__name__)

Application = Callable[[Any, Any, Any], Awaitable[None]]

# What a caller may send before it is read.
_WINDOW_BYTES = 2**20
_HANDSHAKE_SECONDS = 120
# The server ends what is left of the connections long before.
_STOP_SECONDS = 7 * 24 * 3600


class Engine:
    """Create it on the event loop. It takes connections at once."""

    def __init__(self, application: Application, *, max_streams: int) -> None:
        listener = _private_listener()
        self._family, self._address = listener.family, listener.getsockname()
        self._stopping = asyncio.Event()
        self.serving = asyncio.create_task(self._serve(application, listener, max_streams))

    def connect(self) -> socket.socket:
        """It expects a PROXY line first."""
        ours = socket.socket(self._family)
        try:
            ours.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, _WINDOW_BYTES)
            ours.settimeout(0 if self._family == socket.AF_UNIX else 1)
            ours.connect(self._address)
        except OSError:
            ours.close()
            raise
        return ours

    def stop(self) -> None:
        """Each connection refuses new calls, and ends with its last reply."""
        self._stopping.set()

    async def _serve(self, application: Application, listener: socket.socket, streams: int) -> None:
        # Many servers never get a gRPC call, and would start later for these.
        from h2corn._lib import prepare_tls, serve_fds
        from h2corn._lifespan import PreparedApplication

        async def stop() -> str:
            await self._stopping.wait()
            return "stop"

        prepared = PreparedApplication(cast(Any, application), False, "off")
        await prepared.startup(required=False)
        with listener, _new_threads_wait_their_turn():
            config = _config(listener, streams)
            tls = prepare_tls(config)
            serving = serve_fds(prepared, [listener.fileno()], config, stop(), prepared_tls=tls)
        try:
            await serving
        except OSError as error:
            logger.error("gRPC has dropped its connections: %s.", error)


@contextmanager
def _new_threads_wait_their_turn() -> Iterator[None]:
    """On a shared core, h2corn's would interrupt the event loop for each part of each reply."""
    with ExitStack() as stack:
        with suppress(OSError):  # A sandbox may forbid it.
            if sys.platform == "linux" and os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def _private_listener() -> socket.socket:
    """Linux names it without a file, so no folder need be writable."""
    if sys.platform != "linux":
        return socket.create_server(("127.0.0.1", 0), backlog=socket.SOMAXCONN)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind("")
    listener.listen(socket.SOMAXCONN)
    return listener


def _config(listener: socket.socket, max_streams: int) -> Any:
    from h2corn import Config

    # Our own refusals name the limit, so h2corn's come later.
    header_bytes, seconds = 2 * LIMITS.header_bytes, LIMITS.transfer_seconds + 1
    return Config(
        bind=(f"fd://{listener.fileno()}",),
        proxy_protocol="v1",
        grpc=True,
        http1=False,
        lifespan="off",
        access_log=False,
        date_header=False,
        runtime_threads=1,
        max_concurrent_streams=max_streams,
        limit_request_fields=0,
        h2_max_header_list_size=header_bytes,
        h2_max_header_block_size=header_bytes,
        h2_initial_stream_window_size=_WINDOW_BYTES,
        h2_initial_connection_window_size=_WINDOW_BYTES,
        timeout_handshake=_HANDSHAKE_SECONDS,
        timeout_keep_alive=0,
        timeout_request_header=seconds,
        h2_timeout_response_stall=seconds,
        h2_timeout_write=seconds,
        timeout_graceful_shutdown=_STOP_SECONDS,
    )
