"""One HTTP/1.1 connection to a pod, which carries one request at a time."""

import asyncio
from dataclasses import dataclass, field
from typing import cast

import httptools

_MAX_JOINED_BYTES = 2**16  # A larger body is not worth copying to join it to its head.


@dataclass(slots=True)
class Reply:
    status: int = 0
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)
    """With names in lower case."""
    chunks: list[bytes] = field(default_factory=list)


class Exchange(asyncio.Protocol):
    def __init__(self, max_reply_bytes: float) -> None:
        """It hangs up on a longer reply."""
        self.is_open = True
        self.heard_bytes = 0
        """Of the latest request's reply."""
        self._max_reply_bytes = max_reply_bytes
        self.idle_since = 0.0
        self._loop = asyncio.get_running_loop()
        self._parser = httptools.HttpResponseParser(self)
        self._reply = Reply()
        self._outcome: asyncio.Future[Reply | None] | None = None
        self._is_head = False

    def send(
        self, head: bytes, body: bytes | memoryview, *, is_head: bool
    ) -> asyncio.Future[Reply | None]:
        """Gives None if the connection ends before the reply does."""
        self.heard_bytes, self._is_head = 0, is_head
        self._outcome = outcome = self._loop.create_future()
        if not self.is_open or self._transport.is_closing():
            self.drop()
        elif len(body) > _MAX_JOINED_BYTES:
            self._transport.writelines((head, body))
        else:
            self._transport.write(head + body)
        return outcome

    def drop(self) -> None:
        self.is_open = False
        self._transport.abort()
        self._settle(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = False
        self._settle(None)

    def data_received(self, data: bytes) -> None:
        if not self._outcome:
            return self.drop()  # Or it would pass for the next request's reply.
        self.heard_bytes += len(data)
        if self.heard_bytes > self._max_reply_bytes:
            return self.drop()
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade):
            self.drop()

    # httptools calls these.

    def on_message_begin(self) -> None:
        self._reply = Reply()
        if not self._outcome:
            self.drop()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._reply.headers.append((name.lower(), value))

    def on_headers_complete(self) -> None:
        self._reply.status = self._parser.get_status_code()
        if self._is_head:
            self.on_message_complete()
            self._parser = httptools.HttpResponseParser(self)  # The other waits for a body.

    def on_body(self, chunk: bytes) -> None:
        self._reply.chunks.append(chunk)

    def on_message_complete(self) -> None:
        if not self._outcome:
            return
        reply, self._reply = self._reply, Reply()
        self._settle(reply)
        # A pod may refuse a request before it has read all of it.
        if not self._parser.should_keep_alive() or self._transport.get_write_buffer_size():
            self.drop()

    def _settle(self, reply: Reply | None) -> None:
        outcome, self._outcome = self._outcome, None
        if outcome and not outcome.done():
            outcome.set_result(reply)
