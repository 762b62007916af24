"""Unary calls to another gRPC server, whose messages stay bytes."""

import asyncio
import math
from collections.abc import Callable
from contextvars import Context
from copy import copy
from dataclasses import dataclass
from functools import partial
from itertools import count
from ssl import SSLContext
from time import monotonic
from urllib.parse import unquote_to_bytes

from modelet.transport.grpc.call import GrpcCall, Metadata, StatusCode
from modelet.transport.grpc.exchanges import (
    Broken,
    CallFailed,
    Exchange,
    Exchanges,
    Headers,
    NotRun,
)
from modelet.transport.grpc.stream import PREFIX
from modelet.transport.listeners import authority

RESERVED = frozenset(
    b":status content-length content-type date host te grpc-accept-encoding grpc-encoding "
    b"grpc-message grpc-status grpc-timeout".split()
)
"""Headers that are the protocol's own, and no metadata."""
_CODES = {b"%d" % number: code for number, code in enumerate(StatusCode)}
# For a proxy's own reply, as gRPC's specification has it.
_CODES_OF_HTTP = {
    b"400": StatusCode.INTERNAL,
    b"401": StatusCode.UNAUTHENTICATED,
    b"403": StatusCode.PERMISSION_DENIED,
    b"404": StatusCode.UNIMPLEMENTED,
    **dict.fromkeys((b"429", b"502", b"503", b"504"), StatusCode.UNAVAILABLE),
}
_MOST_REFUSALS = 3
_LONGEST_TIMEOUT = 10**8 - 1
_EXPIRED = CallFailed()


@dataclass(slots=True)
class GrpcReply:
    """Another server's."""

    code: StatusCode
    details: str = ""
    body: bytes = b""
    initial: Metadata = ()
    trailing: Metadata = ()

    def leave_in(self, call: GrpcCall) -> bytes:
        call.reply_status, call.reply_details = self.code, self.details
        call.reply_headers += self.initial
        call.reply_trailers += self.trailing
        return self.body


class Channel:
    """It connects when a call needs that, and again when its connections are full or retiring."""

    def __init__(
        self,
        host: str,
        port: int,
        tls: Callable[[], SSLContext] | None,
        *,
        connect_seconds: float,
        idle_seconds: float,
        max_reply_bytes: float = math.inf,
    ) -> None:
        """`tls` is asked for each connection, and its context must offer `h2`."""
        self._address, self._tls, self._connect_seconds = (host, port), tls, connect_seconds
        self._factory = partial(
            Exchanges, idle_seconds=idle_seconds, max_reply_bytes=PREFIX.size + max_reply_bytes
        )
        self._head = (
            (b":method", b"POST"),
            (b":scheme", b"https" if tls else b"http"),
            (b":authority", authority(host, port).encode()),
        )
        self._connections: list[Exchanges] = []
        self._connecting: asyncio.Task[str | None] | None = None
        self._calls = 0
        self._is_closed = False

    async def call(
        self, path: str, body: bytes | memoryview, metadata: Headers, seconds: float | None
    ) -> GrpcReply:
        """Raises CallFailed. A call goes again only if the server has said that it did not take it.

        Cancelling cancels the call.
        """
        deadline = math.inf if seconds is None else monotonic() + seconds
        headers = [
            *self._head,
            (b":path", path.encode()),
            (b"te", b"trailers"),
            (b"content-type", b"application/grpc"),
            *metadata,
        ]
        self._calls += 1
        try:
            for refusals in count(1):
                while not (connection := self._connection_with_room()):
                    await self._connect()
                outcome = await _ask(connection, headers, body, deadline)
                if not isinstance(outcome, NotRun) or refusals == _MOST_REFUSALS:
                    break
        finally:
            self._calls -= 1
            if self._is_closed:
                self.close()
        if isinstance(outcome, CallFailed):
            raise copy(outcome)  # It and this frame would keep each other, and the body.
        return outcome

    def close(self) -> None:
        """Once its calls have ended."""
        self._is_closed = True
        if not self._calls:
            if self._connecting:
                self._connecting.cancel()
            while self._connections:
                self._connections.pop().drop()

    def _connection_with_room(self) -> Exchanges | None:
        for connection in self._connections:
            if connection.has_room:
                return connection
        return None

    async def _connect(self) -> None:
        if not self._connecting:
            # In a caller's context, the connection would keep that request for as long as it lasts.
            self._connecting = asyncio.create_task(self._add_connection(), context=Context())
        if cause := await asyncio.shield(self._connecting):
            raise NotRun(cause)

    async def _add_connection(self) -> str | None:
        """Gives why it could not."""
        loop, connection = asyncio.get_running_loop(), None
        try:
            async with asyncio.timeout(self._connect_seconds):
                tls = self._tls() if self._tls else None
                _, connection = await loop.create_connection(self._factory, *self._address, ssl=tls)
                await connection.greeted.wait()
        except OSError as error:
            return f"cannot connect: {error.strerror or str(error) or 'it took too long'}"
        finally:
            self._connecting = None
            if connection and not connection.is_open:
                connection.drop()
        if not connection.is_open:
            return "the server hung up at once"
        self._connections = [*(e for e in self._connections if not e.is_closed), connection]
        return None


async def _ask(
    connection: Exchanges, headers: Headers, body: bytes | memoryview, deadline: float
) -> GrpcReply | CallFailed:
    timer, prefix = None, PREFIX.pack(0, len(body))
    if deadline == math.inf:
        exchange = connection.send(headers, prefix, body)
    elif (left := deadline - monotonic()) > 0:
        exchange = connection.send([*headers, (b"grpc-timeout", _timeout(left))], prefix, body)
        timer = asyncio.get_running_loop().call_later(left, connection.cancel, exchange, _EXPIRED)
    else:
        return _too_late()
    try:
        failure = await exchange.ended
    except asyncio.CancelledError:
        connection.cancel(exchange)
        raise
    finally:
        if timer:
            timer.cancel()
    if not failure:
        return _reply_in(exchange, is_ending=not connection.is_open)
    # A server that keeps the deadline may reset the call just ahead of our timer.
    return _too_late() if failure is _EXPIRED or monotonic() >= deadline else failure


def _too_late() -> GrpcReply:
    return GrpcReply(StatusCode.DEADLINE_EXCEEDED, "Deadline Exceeded")


def _timeout(seconds: float) -> bytes:
    """Rounded up, so that the server does not give up before its caller does."""
    if (milliseconds := math.ceil(seconds * 1000)) <= _LONGEST_TIMEOUT:
        return b"%dm" % milliseconds
    return b"%dS" % min(math.ceil(seconds), _LONGEST_TIMEOUT)


def _reply_in(exchange: Exchange, *, is_ending: bool) -> GrpcReply | CallFailed:
    headers, trailers = exchange.headers, exchange.trailers
    ending = dict(trailers)
    if (number := ending.get(b"grpc-status")) is None:
        status = dict(headers or trailers)[b":status"]
        code = _CODES_OF_HTTP.get(status, StatusCode.UNKNOWN)
        return GrpcReply(code, f"The reply has HTTP status {status.decode()}, and none of gRPC.")
    code = _CODES.get(number, StatusCode.UNKNOWN)
    metadata = _metadata_in(headers), _metadata_in(trailers)
    if code is not StatusCode.OK:
        details = unquote_to_bytes(ending.get(b"grpc-message", b"")).decode(errors="replace")
        if is_ending and code is StatusCode.UNAVAILABLE and not metadata[1]:
            return Broken(details)  # This is how grpcio ends its running calls when it is stopped.
        return GrpcReply(code, details, b"", *metadata)
    if (body := _message_in(exchange)) is None:
        return Broken("the reply is not one uncompressed message")
    return GrpcReply(code, "", body, *metadata)


def _message_in(exchange: Exchange) -> bytes | None:
    """A long one is copied only once."""
    chunks, size = exchange.chunks, PREFIX.size
    if exchange.size < size:
        return None
    while len(chunks[0]) < size:
        chunks[:2] = [chunks[0] + chunks[1]]
    prefix, chunks[0] = chunks[0][:size], chunks[0][size:]
    return b"".join(chunks) if prefix == PREFIX.pack(0, exchange.size - size) else None


def _metadata_in(headers: Headers) -> Metadata:
    return tuple([header for header in headers if header[0] not in RESERVED])
