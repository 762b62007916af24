"""A caller's HTTP/2 connection. nghttp2 speaks the protocol, with no socket of its own."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from typing import cast

import ngh2

from modelet.budget import Account
from modelet.limits import LIMITS
from modelet.transport.grpc.reply import Reply
from modelet.transport.grpc.stream import WINDOW_BYTES, Stream
from modelet.transport.limits import LINGER_SECONDS

logger = logging.getLogger(__name__)

Begin = Callable[[Reply, Sequence[tuple[bytes, bytes]]], None]

# One serves all connections, as nghttp2 copies what it keeps before the next is read.
_SHARED_ROOM = memoryview(bytearray(2**17))
# Headers can unpack to thousands of times their size, and are charged only between two slices.
_SLICE_BYTES = 2**14
_WRITE_BYTES = 2**18
# If all of a turn's left together, a proxy and this server would never work at once.
_REPLIES_IN_A_WRITE = 16
# A server that is stopping lingers only this long, once it has nothing more to send.
_LAST_SECONDS = 3
# Some clients, such as Java's, take their calls elsewhere but leave the closing to the server.
_LEAVING_SECONDS = 20
_NOT_HTTP2 = (
    b"HTTP/1.1 400 Bad Request\r\ncontent-type: text/plain\r\nconnection: close\r\n\r\n"
    b"This port takes only gRPC. HTTP has one of its own.\n"
)


class Connections:
    """A server's."""

    def __init__(self, begin: Begin, *, limit: int, max_streams: int) -> None:
        """`begin` is given each new call, with its headers."""
        self.begin, self._limit, self.max_streams = begin, limit, max_streams
        self.open: set[Connection] = set()
        self.current: set[Connection] = set()
        """Those that have not been asked to make way."""
        self.none_open = asyncio.Event()
        self.none_open.set()
        self.is_retired = False

    def retire(self) -> None:
        """And also those that are still shaking hands."""
        self.is_retired = True
        for connection in list(self.current):
            connection.retire()

    @property
    def has_room(self) -> bool:
        """A connection that makes way leaves room for the one that replaces it."""
        return len(self.current) < self._limit and len(self.open) < 2 * self._limit


class Connection(asyncio.BufferedProtocol):
    def __init__(self, connections: Connections, seconds: float | None) -> None:
        """It is asked to make way for a new one after `seconds`."""
        self._connections, self._seconds = connections, seconds
        self._loop = asyncio.get_running_loop()
        self._http2 = _new_session(connections.max_streams)
        self._replies: dict[int, Reply] = {}
        """Of all its calls, by their streams."""
        self._unsent: set[Reply] = set()
        self._calls_since_write = self._replies_since_write = 0
        self._has_spoken = self._will_write = self._is_over = False
        self._backlog: Account | None = None
        """Set while the caller is behind with reading."""
        self._ageing: asyncio.TimerHandle | None = None
        self._timer: asyncio.TimerHandle | None = None
        """Ends a caller that does not speak, read or leave when it should."""

    def retire(self) -> None:
        """The caller takes its next calls elsewhere. Those that are on their way are answered."""
        if self in self._connections.current:
            self._connections.current.remove(self)
            if self._ageing:
                self._ageing.cancel()
            self._ageing = self._loop.call_later(_LEAVING_SECONDS, self.finish)
            self._http2.send_shutdown_notice()
            self._write()

    def finish(self) -> None:
        """Refuses new calls, and ends with its last reply."""
        if not self._has_spoken:
            self.abort()
        elif not self._is_over:
            self._http2.send_goaway()
            self._write()

    def abort(self) -> None:
        self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, connections = cast(asyncio.Transport, transport), self._connections
        self._peer: str = (transport.get_extra_info("peername") or ("",))[0]
        if not connections.has_room:
            self._is_over = True
            self.abort()
            return
        connections.open.add(self)
        connections.current.add(self)
        connections.none_open.clear()
        self._transport.set_write_buffer_limits(high=_SLICE_BYTES)
        self._set_timer(LIMITS.transfer_seconds, self.abort)
        if connections.is_retired:
            self.retire()
        elif self._seconds:
            self._ageing = self._loop.call_later(self._seconds, self.retire)

    def connection_lost(self, error: Exception | None) -> None:
        self._end_calls()
        self._connections.open.discard(self)
        if not self._connections.open:
            self._connections.none_open.set()
        for timer in (self._ageing, self._timer):
            if timer:
                timer.cancel()
        if self._backlog:
            self._backlog.close()

    def get_buffer(self, sizehint: int) -> memoryview:
        return _SHARED_ROOM

    def buffer_updated(self, nbytes: int) -> None:
        for start in range(0, nbytes, _SLICE_BYTES):
            if self._is_over:
                return
            try:
                self._http2.receive_data(_SHARED_ROOM[start : min(start + _SLICE_BYTES, nbytes)])
            except (ngh2.NGH2Error, ValueError):
                if not self._has_spoken:
                    self._transport.write(_NOT_HTTP2)
                self._linger()
            else:
                self._handle_events()
        if self._is_over:
            return
        # A caller that sends without reading, or cancels all that it sends, must not fill memory.
        if self._backlog or self._calls_since_write > self._connections.max_streams:
            self._transport.pause_reading()
            self._write_soon()
        elif self._http2.want_write:
            self._write_soon()

    def eof_received(self) -> None:
        self.abort()  # Closing would wait for it to read.

    def pause_writing(self) -> None:
        self._backlog = Account()
        self._backlog.add(_WRITE_BYTES)
        if not self._is_over:
            self._set_timer(LIMITS.transfer_seconds, self._drop_as_slow)

    def resume_writing(self) -> None:
        if self._backlog:
            self._backlog.close()
        self._backlog = None
        if self._timer and not self._is_over:
            self._timer.cancel()
            self._write_soon()

    def _handle_events(self) -> None:
        replies = self._replies
        for event in self._http2.events():
            if type(event) is ngh2.DataReceived:
                replies[event.stream_id].stream.feed(event.data, event.end_stream)
            elif type(event) is ngh2.RequestReceived:
                stream = Stream(self._peer, is_whole=event.end_stream)
                reply = Reply(self._http2, event.stream_id, stream, self._send)
                replies[event.stream_id] = reply
                self._calls_since_write += 1
                self._connections.begin(reply, event.headers)
            elif type(event) is ngh2.StreamClosed:
                if closed := replies.pop(event.stream_id, None):  # Unless its headers were bad.
                    self._unsent.discard(closed)
                    closed.close()
            elif type(event) is ngh2.TrailersReceived:
                replies[event.stream_id].stream.feed(b"", True)
            elif type(event) is ngh2.SettingsReceived:
                if self._timer and not self._has_spoken:
                    self._timer.cancel()
                self._has_spoken = True
            elif type(event) is ngh2.ConnectionClosed:
                self._linger()

    def _send(self, reply: Reply) -> None:
        """Replies that come together leave in one write."""
        self._unsent.add(reply)
        self._replies_since_write += 1
        is_last = len(self._unsent) == len(self._replies)
        if (is_last or self._replies_since_write == _REPLIES_IN_A_WRITE) and not self._backlog:
            self._write()
        else:
            self._write_soon()

    def _write_soon(self) -> None:
        if not self._will_write:
            self._will_write = True
            self._loop.call_soon(self._take_turn)

    def _take_turn(self) -> None:
        self._will_write = False
        if not (self._backlog or self._transport.is_closing()):
            self._transport.resume_reading()
            self._write()

    def _write(self) -> None:
        """Only a piece, so that other connections get their turn."""
        if self._is_over or self._transport.is_closing():
            return
        self._calls_since_write = self._replies_since_write = 0
        data = self._http2.data_to_send(_WRITE_BYTES)
        self._transport.write(data)
        self._handle_events()
        for reply in list(self._unsent):
            if reply.settle(self._drop_as_slow, is_all_written=len(data) < _WRITE_BYTES):
                self._unsent.remove(reply)
        if not self._is_over and self._http2.want_write:
            self._write_soon()

    def _drop_as_slow(self) -> None:
        if not self._transport.is_closing():
            logger.warning(
                "Dropping a gRPC connection that left a reply unread for %g s "
                "(spec.limits.maxTransferSeconds).",
                LIMITS.transfer_seconds,
            )
        self.abort()

    def _linger(self) -> None:
        """Closing on unread bytes would reset the connection, and could take replies with it."""
        self._end_calls()
        if self._transport.is_closing():
            return
        is_last = self._connections.is_retired and not self._transport.get_write_buffer_size()
        self._set_timer(_LAST_SECONDS if is_last else LINGER_SECONDS, self.abort)
        self._transport.resume_reading()
        if self._transport.can_write_eof():
            self._transport.write_eof()

    def _end_calls(self) -> None:
        self._is_over = True
        self._connections.current.discard(self)
        self._unsent.clear()
        while self._replies:
            self._replies.popitem()[1].close()

    def _set_timer(self, seconds: float, end: Callable[[], None]) -> None:
        if self._timer:
            self._timer.cancel()
        self._timer = self._loop.call_later(seconds, end)


def _new_session(max_streams: int) -> ngh2.Connection:
    # Headers over this end the connection, so it is far above the limit that refuses one call.
    header_bytes = 2 * max(LIMITS.header_bytes, 2**16)
    configuration = ngh2.Configuration(
        max_inbound_header_list_size=header_bytes,
        max_inbound_header_count=header_bytes,
        max_continuations=header_bytes // 2**12,
        max_send_header_block_length=2 * header_bytes,
        stream_reset_rate_limit=(2**32, 2**32),  # A proxy passes on all its callers' cancellations.
    )
    http2 = ngh2.Connection(ngh2.Role.SERVER, configuration)
    http2.initiate_connection(
        {
            ngh2.Setting.MAX_CONCURRENT_STREAMS: max_streams,
            ngh2.Setting.MAX_HEADER_LIST_SIZE: header_bytes,
            ngh2.Setting.INITIAL_WINDOW_SIZE: WINDOW_BYTES,
            ngh2.Setting.NO_RFC7540_PRIORITIES: 1,  # Which lets us set a reply's.
        }
    )
    http2.set_local_window_size(WINDOW_BYTES)
    return http2
