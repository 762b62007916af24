"""One HTTP/1.1 connection, as a protocol class for uvicorn.

uvicorn's own makes a task, a timer and several messages for each request, which together cost more
than a small model's whole answer. Here a connection has one task, which answers whole requests in
the order that they came.
"""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from http import HTTPStatus
from typing import Any, cast

from uvicorn.server import ServerState

from modelet.budget import Account
from modelet.limits import LIMITS
from modelet.transport import limits
from modelet.transport.http.call import HttpCall
from modelet.transport.http.outbox import Outbox
from modelet.transport.http.prefix import PathPrefix
from modelet.transport.http.reader import HeadCheck, RequestReader

logger = logging.getLogger(__name__)

Respond = Callable[[HttpCall], Awaitable[bytes]]

_STATUSES = {each.value: b"%d %b" % (each.value, each.phrase.encode()) for each in HTTPStatus}
_HEAD = b"HTTP/1.1 %b\r\ndate: %b\r\ncontent-type: %b\r\ncontent-length: %d\r\n%b\r\n"
_MAX_JOINED_BYTES = 2**16  # A larger body is not worth copying to join it to its head.
_SHORT_BYTES, _PIECE_BYTES = 2**12, 2**21
_BRIEF_SECONDS = 2


class Connection(asyncio.BufferedProtocol):
    # From 30 attributes on, Python would give each connection a dictionary, which is slower.
    __slots__ = (
        "__weakref__", "_admin_port", "_admitted", "_ageing", "_arrival", "_connection_seconds",
        "_drained", "_has_sent_ahead", "_held", "_is_old", "_is_paused", "_is_retiring",
        "_is_stopping", "_is_tls", "_last_bytes", "_linger", "_linger_seconds", "_loop", "_outbox",
        "_paused_bytes", "_peer", "_reading", "_requests", "_respond_on", "_sending", "_server",
        "_task", "_timer", "_transport", "_unsent", "_unsent_bytes", "_was_used",
    )  # fmt: skip

    def __init__(
        self,
        respond_on: Callable[[int], Respond],
        *,
        server_state: ServerState,
        connection_seconds: float | None = None,
        admin_port: int | None = None,
        head_check: HeadCheck | None = None,
        prefix: PathPrefix | None = None,
        admitted: set["Connection"] | None = None,
        outbox: Outbox | None = None,
        **_: object,
    ) -> None:
        """`respond_on` gives the routes of a port.

        A connection that is about `connection_seconds` old ends with its next reply, so that new
        replicas get a share of the callers. `admitted` is shared by those that count towards the
        limit on connections. Neither applies to the admin port.
        """
        self._respond_on = respond_on
        self._connection_seconds = connection_seconds
        self._admin_port = admin_port
        self._admitted = set() if admitted is None else admitted
        self._outbox = outbox or Outbox()
        self._held = b""
        """The reply that waits in the outbox. That is emptied before this task next runs."""
        self._server = server_state
        self._requests = RequestReader(head_check, prefix)
        self._arrival: asyncio.Future[None] | None = None
        """Set while there is nothing to answer."""
        self._drained: asyncio.Future[None] | None = None
        """Set while the caller is behind with reading."""
        self._is_retiring = server_state.lame_duck
        self._is_stopping = False
        self._is_paused = False
        self._was_used = False
        self._unsent = Account()
        """For the reply that the caller has not read yet."""
        self._paused_bytes = self._unsent_bytes = self._last_bytes = 0
        self._linger: asyncio.TimerHandle | None = None
        self._ageing: asyncio.TimerHandle | None = None
        self._sending: asyncio.TimerHandle | None = None
        self._reading: asyncio.TimerHandle | None = None
        """These two end a caller that is too slow at it."""
        self._linger_seconds = limits.LINGER_SECONDS
        self._is_old = False
        self._has_sent_ahead = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._loop = asyncio.get_running_loop()
        self._server.connections.add(cast(Any, self))
        port = transport.get_extra_info("sockname")[1]
        self._peer = (transport.get_extra_info("peername") or ("",))[0]
        self._is_tls = transport.get_extra_info("sslcontext") is not None
        # So that `pause_writing` learns of what the kernel has not taken.
        self._transport.set_write_buffer_limits(high=1 if self._is_tls else _SHORT_BYTES, low=0)
        if port == self._admin_port:
            self._requests.head_check = None
        elif len(self._admitted) < LIMITS.connections:
            self._admitted.add(self)
        else:
            self._requests.refuse(limits.too_many_connections())
            self._linger_seconds = _BRIEF_SECONDS
        self._task = self._loop.create_task(self._answer_in_turn(self._respond_on(port)))
        self._task.add_done_callback(self._close_if_failed)
        self._timer = self._loop.call_later(limits.IDLE_SECONDS, self._close_if_idle)
        if self._connection_seconds and port != self._admin_port:
            # Connections that were made together must not all be made again together.
            seconds = self._connection_seconds * random.uniform(0.9, 1.1)
            self._ageing = self._loop.call_later(seconds, self._grow_old)

    def connection_lost(self, error: Exception | None) -> None:
        self._server.connections.discard(cast(Any, self))
        self._admitted.discard(self)
        self._task.cancel()  # Which takes its request out of the queue.
        del self._task  # Its traceback holds this connection.
        for timer in (self._timer, self._linger, self._ageing, self._sending, self._reading):
            if timer:
                timer.cancel()
        self._requests.close()
        self._unsent.close()

    def get_buffer(self, sizehint: int) -> memoryview:
        return self._requests.room

    def buffer_updated(self, nbytes: int) -> None:
        self._was_used = True
        requests = self._requests
        requests.filled(nbytes)
        if not self._arrival:
            if requests.whole:
                self._is_paused = True
                self._transport.pause_reading()  # A caller that sends ahead must not fill memory.
        elif requests.whole:
            self._arrival.set_result(None)
            self._arrival = None
            if self._sending:
                self._sending.cancel()
                self._sending = None
        elif requests.is_receiving:
            self._wait_for_the_rest()

    def eof_received(self) -> None:
        self._send_held()

    def pause_writing(self) -> None:
        self._paused_bytes = self._last_bytes  # All of a write is kept until all of it is sent.
        self._unsent.add(self._paused_bytes)
        self._drained = self._loop.create_future()
        self._reading = self._loop.call_later(LIMITS.transfer_seconds, self._transport.abort)

    def resume_writing(self) -> None:
        self._unsent.give_back(self._paused_bytes)
        if self._reading:
            self._reading.cancel()
        if self._drained and not self._drained.done():
            self._drained.set_result(None)
        self._drained, self._was_used = None, True

    def retire(self, within: float) -> None:
        """uvicorn calls this when the drain begins."""
        self._is_retiring = True

    def shutdown(self) -> None:
        """uvicorn calls this when the drain is over."""
        self._is_retiring = self._is_stopping = True
        self._send_held()
        if self._task.done() or (self._arrival and not self._requests.unfinished):
            self._hang_up()

    async def _answer_in_turn(self, respond: Respond) -> None:
        requests = self._requests
        while True:
            if not requests.whole:
                if requests.is_receiving:
                    self._wait_for_the_rest()
                self._arrival = self._loop.create_future()
                await self._arrival
            if self._drained:  # A held reply was not all taken.
                await self._drained
            call = requests.whole.popleft()
            call.peer = self._peer
            if self._is_paused and not requests.whole:
                self._is_paused = False
                self._transport.resume_reading()  # Or a caller's hanging up would go unseen.
            body = await respond(call)
            call.body = b""
            if requests.whole:
                self._has_sent_ahead = True
            else:
                requests.release()
            stays_open = self._reply(call, body)
            if len(body) > _PIECE_BYTES and call.method != "HEAD":
                await self._write_rest(body)
            del call, body
            if not stays_open:
                return self._close()
            if self._drained:
                await self._drained
            elif requests.whole:
                await asyncio.sleep(0)  # Other connections get their turn.

    async def _write_rest(self, body: bytes) -> None:
        """A piece at a time, as TLS encrypts and keeps all that it is given."""
        self._unsent.add(len(body))
        deadline = self._loop.call_later(LIMITS.transfer_seconds, self._transport.abort)
        try:
            for start in range(_PIECE_BYTES, len(body), _PIECE_BYTES):
                await (self._drained or asyncio.sleep(0))
                if self._transport.is_closing():
                    break
                self._write(b"", memoryview(body)[start : start + _PIECE_BYTES])
            if self._drained:
                await self._drained
        finally:
            deadline.cancel()
            self._unsent.give_back(len(body))

    def _write(self, head: bytes, body: bytes | memoryview) -> None:
        transport, self._last_bytes = self._transport, len(body)
        if len(body) <= _MAX_JOINED_BYTES:
            transport.write(head + body)
        elif self._is_tls:
            # TLS hands on a whole write at once, and only the next shows that the caller is behind.
            transport.writelines((head, memoryview(body)[:-1]))
            transport.write(body[-1:])
        else:
            transport.writelines((head, body))

    def _wait_for_the_rest(self) -> None:
        """Only when all earlier requests are answered, or this would overtake their replies."""
        if not self._sending:
            self._sending = self._loop.call_later(LIMITS.transfer_seconds, self._refuse_as_slow)
        call = self._requests.unfinished
        if not call or call.is_http_10:
            return
        if call.headers.pop(b"expect", b"").lower() == b"100-continue":
            self._send_held()
            self._transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

    def _refuse_as_slow(self) -> None:
        self._requests.refuse(limits.too_slow())
        self.buffer_updated(0)

    def _reply(self, call: HttpCall, body: bytes) -> bool:
        """Writes up to one piece of the body. Gives whether the connection stays open."""
        if self._transport.is_closing():
            return False
        stays_open = call.keep_alive and not self._is_retiring
        if self._is_old and not self._may_have_sent_ahead():
            stays_open = False
        if not stays_open or call.is_http_10:
            call.add_header(b"connection", b"keep-alive" if stays_open else b"close")
        ((_, date),) = self._server.default_headers
        status = _STATUSES[call.reply_status]
        head = _HEAD % (status, date, call.reply_type, len(body), call.reply_headers)
        if call.method == "HEAD":
            body = b""
        may_wait = stays_open and len(body) <= _SHORT_BYTES
        if may_wait and self._outbox.holds(self._send_held, self._loop):
            self._held, self._last_bytes = head + body, len(body)
        else:
            self._write(head, body[:_PIECE_BYTES])
        return stays_open

    def _send_held(self) -> None:
        held, self._held = self._held, b""
        if held and not self._transport.is_closing():
            self._transport.write(held)

    def _grow_old(self) -> None:
        self._is_old = True

    def _may_have_sent_ahead(self) -> bool:
        """Closing would lose the requests that such a caller has on their way."""
        return bool(self._has_sent_ahead or self._requests.whole or self._requests.unfinished)

    def _close(self) -> None:
        """Closing on unread bytes would reset the connection, and could take the reply with it."""
        requests = self._requests
        if self._transport.is_closing():
            return
        more_may_come = requests.has_stopped or requests.unfinished or requests.whole
        requests.stop()
        requests.whole.clear()
        requests.release()
        if self._is_stopping:
            self._hang_up()
        elif not more_may_come:
            self._transport.close()
        else:
            self._transport.resume_reading()
            if not self._is_tls:
                self._transport.write_eof()
            self._linger = self._loop.call_later(self._linger_seconds, self._hang_up)

    def _hang_up(self) -> None:
        self._transport.close()
        if self._is_tls and not self._drained:
            # TLS would wait for the caller to say goodbye too, and an idle one never looks.
            self._loop.call_later(_BRIEF_SECONDS, self._transport.abort)

    def _close_if_idle(self) -> None:
        """A caller is idle if it neither sends nor reads, and has no answer to wait for."""
        unsent = self._transport.get_write_buffer_size()
        is_callers_turn = bool(self._arrival or unsent)
        if is_callers_turn and not self._was_used and unsent == self._unsent_bytes:
            self._transport.abort()  # Closing would wait for it to read.
        else:
            self._was_used, self._unsent_bytes = not is_callers_turn, unsent
            self._timer = self._loop.call_later(limits.IDLE_SECONDS, self._close_if_idle)

    def _close_if_failed(self, task: asyncio.Task[None]) -> None:
        if not task.cancelled() and (error := task.exception()):
            logger.error("A connection failed", exc_info=error)
            self._transport.abort()
