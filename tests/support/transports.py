"""The HTTP and gRPC transports in the test's own event loop, on loopback."""

import asyncio
import socket
from contextlib import asynccontextmanager

from uvicorn.server import ServerState

from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.serving.catalog import Catalog
from modelet.transport.grpc.server import GrpcServer
from modelet.transport.grpc.stream import PREFIX, Stream
from modelet.transport.http.connection import Connection


@asynccontextmanager
async def calling(respond, request):
    """The caller's socket, and the server's open connections."""
    state, loop = ServerState(), asyncio.get_running_loop()
    state.default_headers = [(b"date", b"today")]
    with socket.create_server(("127.0.0.1", 0)) as listener:
        theirs = socket.create_connection(listener.getsockname())
        ours, _ = listener.accept()
    with theirs:
        theirs.setblocking(False)
        await loop.connect_accepted_socket(
            lambda: Connection(lambda _: respond, server_state=state), ours
        )
        await loop.sock_sendall(theirs, request)
        async with asyncio.timeout(60):
            yield theirs, state.connections


def arrived(message):
    """The stream of a call whose message is here."""
    stream = Stream("127.0.0.1")
    stream.feed(PREFIX.pack(0, len(message)) + message, True)
    return stream


async def start_grpc(*, revision=None, connection_seconds=None):
    """A server with no model, and its address."""
    listener = socket.create_server(("127.0.0.1", 0))
    address = f"127.0.0.1:{listener.getsockname()[1]}"
    catalog, settings = Catalog(), ServerSettings(0, revision)
    dispatcher = Dispatcher(catalog, Metrics(catalog, None), settings, has_admin_port=True)
    server = GrpcServer(
        dispatcher.table.grpc_methods, dispatcher.dispatch, connection_seconds=connection_seconds
    )
    await server.start(listener)
    return server, address
