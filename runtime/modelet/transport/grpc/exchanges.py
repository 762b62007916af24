"""One HTTP/2 connection to another server, which carries many requests at a time.

nghttp2 speaks the protocol, on the event loop and with no socket of its own. So requests that come
together leave in one write, and no call waits for another thread.
"""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from typing import cast

import ngh2

Headers = Sequence[tuple[bytes, bytes]]

_WINDOW_BYTES = 2**24  # Every reply is read whole, so a narrower one would only add round trips.
_WRITE_BYTES = 2**18
# If all of a turn's left together, the two servers would take turns and never work at once.
_REQUESTS_IN_A_WRITE = 16
# Some servers take a few hundred resets for an attack, and hang up on all calls. Any running
# call may yet be cancelled, so a connection's running and cancelled calls stay within this.
_MOST_RESETS = 128
# Far above what a server lets in, as one block over the limit would end the connection for all.
_HEADER_BYTES = 2**22
_CLOSED = "the connection was closed"
_CONFIGURATION = ngh2.Configuration(
    max_send_header_block_length=_HEADER_BYTES,
    max_inbound_header_list_size=_HEADER_BYTES,
    max_continuations=_HEADER_BYTES // 2**14,
)


class CallFailed(Exception):
    """The server gave no status."""


class NotRun(CallFailed):
    """The request was not sent, or the server has said that it did not take it."""


class Broken(CallFailed):
    """The request may have run."""


class Exchange:
    """A request's reply, as far as it has come."""

    __slots__ = ("chunks", "ended", "headers", "id", "size", "trailers")

    def __init__(self, stream_id: int, ended: asyncio.Future[CallFailed | None]) -> None:
        self.id = stream_id
        self.ended = ended
        """Gives None once the reply is whole."""
        self.headers: Headers = ()
        self.chunks: list[bytes] = []
        self.size = 0
        self.trailers: Headers = ()
        """The only headers of a reply that has nothing else."""


class Exchanges(asyncio.Protocol):
    def __init__(self, *, idle_seconds: float, max_reply_bytes: float) -> None:
        self.is_open = False
        """Whether it takes requests."""
        self._idle_seconds = idle_seconds
        self._max_reply_bytes = max_reply_bytes
        self._loop = asyncio.get_running_loop()
        self.greeted = asyncio.Event()
        """The server has sent its settings, or hung up. A frozen one's kernel still accepts."""
        self._http2 = ngh2.Connection(ngh2.Role.CLIENT, _CONFIGURATION)
        self._running: dict[int, Exchange] = {}
        self._max_running = _MOST_RESETS
        self._resets = self._unwritten = 0
        self._will_write, self._was_used = False, True
        self._idling: asyncio.TimerHandle | None = None

    @property
    def has_room(self) -> bool:
        room = min(self._max_running, _MOST_RESETS - self._resets)
        return self.is_open and len(self._running) < room and self._http2.can_send_request

    @property
    def is_closed(self) -> bool:
        return self._transport.is_closing()

    def send(self, headers: Headers, prefix: bytes, body: bytes | memoryview) -> Exchange:
        """It must have room."""
        http2, self._was_used = self._http2, True
        stream_id = http2.send_request(headers)
        http2.send_data(stream_id, prefix)
        http2.send_data(stream_id, body, end_stream=True)
        self._running[stream_id] = exchange = Exchange(stream_id, self._loop.create_future())
        self._unwritten += 1
        if self._unwritten == _REQUESTS_IN_A_WRITE:
            self._write()
        else:
            self._write_soon()
        return exchange

    def cancel(self, exchange: Exchange, cause: CallFailed | None = None) -> None:
        """Unless it has ended, tells the server to drop the work."""
        if self._end(exchange.id, cause):
            self._reset(exchange.id)

    def drop(self, cause: str = _CLOSED) -> None:
        self._transport.abort()
        self._end_all(cause)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._idling = self._loop.call_later(self._idle_seconds, self._drop_if_idle)
        self._http2.initiate_connection(
            {ngh2.Setting.ENABLE_PUSH: 0, ngh2.Setting.INITIAL_WINDOW_SIZE: _WINDOW_BYTES}
        )
        self._http2.set_local_window_size(_WINDOW_BYTES)
        self._write_soon()

    def connection_lost(self, error: Exception | None) -> None:
        self._end_all(_CLOSED)

    def data_received(self, data: bytes) -> None:
        try:
            self._http2.receive_data(data)
        except ngh2.NGH2Error as error:
            self.drop(str(error))
            return
        self._handle_events()
        if not self.is_closed and self._http2.want_write:
            self._write_soon()

    def _write_soon(self) -> None:
        if not self._will_write:
            self._will_write = True
            self._loop.call_soon(self._write)

    def _write(self) -> None:
        """A piece in each turn of the loop. The server's window bounds what waits to leave."""
        self._will_write, self._unwritten = False, 0
        if self.is_closed:
            return
        data = self._http2.data_to_send(_WRITE_BYTES)
        self._transport.write(data)
        if len(data) == _WRITE_BYTES:
            self._write_soon()
        self._handle_events()

    def _handle_events(self) -> None:
        running = self._running
        for event in self._http2.events():
            if type(event) is ngh2.ResponseReceived:
                if event.end_stream:
                    self._complete(event.stream_id, event.headers)
                elif exchange := running.get(event.stream_id):
                    exchange.headers = event.headers
            elif type(event) is ngh2.DataReceived:
                if exchange := running.get(event.stream_id):
                    exchange.chunks.append(event.data)
                    exchange.size += len(event.data)
                    if exchange.size > self._max_reply_bytes:
                        self.cancel(exchange, CallFailed("the reply is too long"))
                    elif event.end_stream:
                        self._complete(event.stream_id, ())
            elif type(event) is ngh2.TrailersReceived:
                self._complete(event.stream_id, event.headers)
            elif type(event) is ngh2.StreamClosed:
                if exchange := running.get(event.stream_id):
                    self._end(event.stream_id, _cause_of(event, exchange))
            elif type(event) is ngh2.SettingsReceived:
                self.is_open |= not self.greeted.is_set()
                limit = event.settings.get(ngh2.Setting.MAX_CONCURRENT_STREAMS, self._max_running)
                self._max_running = max(1, limit)
                self.greeted.set()
            elif type(event) is ngh2.GoAwayReceived:
                self.is_open = False
            elif type(event) is ngh2.ConnectionClosed:
                self.drop()
        if self._resets >= _MOST_RESETS and not running:
            self.drop()  # Left to idle, such connections could use up all that a server allows.

    def _complete(self, stream_id: int, trailers: Headers) -> None:
        if exchange := self._end(stream_id, None):
            exchange.trailers = trailers
            # A server may refuse a request before it has read all of it.
            if self._http2.queued_body_size(stream_id):
                self._reset(stream_id)

    def _end(self, stream_id: int, cause: CallFailed | None) -> Exchange | None:
        exchange = self._running.pop(stream_id, None)
        if exchange and not exchange.ended.done():
            exchange.ended.set_result(cause)
        return exchange

    def _end_all(self, cause: str) -> None:
        self.is_open = False
        self.greeted.set()
        if self._idling:
            self._idling.cancel()
        for stream_id in list(self._running):
            self._end(stream_id, Broken(cause))

    def _reset(self, stream_id: int) -> None:
        self._resets += 1
        # The events that are being handled may be the connection's last.
        with suppress(ngh2.ConnectionStateError):
            self._http2.reset_stream(stream_id, ngh2.ErrorCode.CANCEL)
        self._write_soon()

    def _drop_if_idle(self) -> None:
        if self._running or self._was_used:
            self._was_used = False
            self._idling = self._loop.call_later(self._idle_seconds, self._drop_if_idle)
        else:
            self.drop()


def _cause_of(event: ngh2.StreamClosed, exchange: Exchange) -> CallFailed:
    """nghttp2 gives this code also to what a GOAWAY leaves out, and to what it never sent."""
    if event.error_code == ngh2.ErrorCode.REFUSED_STREAM and not exchange.headers:
        return NotRun("the server did not take the call")
    return Broken(f"the call was reset with HTTP/2's code {event.error_code}")
