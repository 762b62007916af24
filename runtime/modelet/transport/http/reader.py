"""Turns the bytes of an HTTP/1.1 connection into whole requests."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import cast
from urllib.parse import unquote

import httptools
import numpy as np

from modelet.errors import InvalidRequest, QueueFull, RequestError
from modelet.limits import BODIES, LIMITS
from modelet.tensors import ALIGNMENT
from modelet.transport import limits
from modelet.transport.http.call import HttpCall

# One serves all connections, as the parser copies what it keeps before the next is read.
_SHARED_ROOM = memoryview(bytearray(2**16))
# A body of such a length gets room of its own. A longer one grows as it comes, as any length can
# be claimed.
_DIRECT_BYTES = range(2**17, 2**25)

HeadCheck = Callable[[HttpCall], RequestError | None]


class RequestReader:
    def __init__(self, head_check: HeadCheck | None = None) -> None:
        """`head_check` may refuse a request by its head, so that a long body is not read for it."""
        self.head_check = head_check
        self.whole: deque[HttpCall] = deque()
        self.unfinished: HttpCall | None = None
        """The request whose body is still coming."""
        self.has_stopped = False
        self.room = _SHARED_ROOM
        """Where the next bytes are to be put."""
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._joined = 0
        """How many of the chunks are from earlier reads."""
        self._body_bytes = 0
        self._bare_bytes = 0
        """Read since the last piece of a body: a head, or trailers."""
        self.held_bytes = 0
        """What it has taken of the byte budget. A body that comes in one read takes none."""
        self._start_parser()

    @property
    def is_receiving(self) -> bool:
        return bool(self._url) or self._bare_bytes > 2  # Some callers end with a spare line break.

    def filled(self, count: int) -> None:
        """This many bytes have been put in `room`."""
        if self.room is _SHARED_ROOM:
            self._bare_bytes += count
            self._parse(_SHARED_ROOM[:count])
            if self._bare_bytes > LIMITS.header_bytes and not self.has_stopped:
                self.refuse(limits.headers_too_large())
            elif self.unfinished:
                self._prepare_for_body(self.unfinished)
        elif count < len(self.room):
            self.room = self.room[count:]
            self._body_bytes += count
            self._hold_body()
        else:
            self._body_bytes += count
            if self._hold_body():
                self._complete()
                self._start_parser()  # The other still waits for the body.

    def release(self) -> None:
        """For when a request has its reply."""
        BODIES.release(self.held_bytes)
        self.held_bytes = 0

    def refuse(self, error: RequestError) -> None:
        """It ends the request that is arriving, and the connection with it."""
        call = self.unfinished or HttpCall("", "", b"", {})
        call.read_error, call.keep_alive, call.body = error, False, b""
        self.whole.append(call)
        self.stop()

    def stop(self) -> None:
        """Drop what is unfinished, and all that comes later."""
        self.has_stopped, self.unfinished, self._chunks, self.room = True, None, [], _SHARED_ROOM
        self.release()

    def close(self) -> None:
        """For when the connection has gone. The parser and this would keep each other."""
        self.stop()
        self.whole.clear()
        del self._parser

    # httptools calls these.

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        name, value = name.lower(), value.rstrip()
        earlier = self._headers.get(name)
        self._headers[name] = b"%b, %b" % (earlier, value) if earlier else value

    def on_headers_complete(self) -> None:
        parser, (path, query) = self._parser, _split_url(self._url)
        self.unfinished = call = HttpCall(parser.get_method().decode(), path, query, self._headers)
        call.url, call.keep_alive = self._url, parser.should_keep_alive()
        call.is_http_10 = parser.get_http_version() < "1.1"
        if (coding := self._headers.get(b"transfer-encoding")) and coding.lower() != b"chunked":
            call.read_error = InvalidRequest(
                "Transfer-Encoding may only be chunked. Use Content-Encoding to compress a body."
            )
        if self._bare_bytes > LIMITS.header_bytes and _head_bytes(call) > LIMITS.header_bytes:
            call.read_error = limits.headers_too_large()
        self._headers, self._bare_bytes = {}, 0

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._body_bytes += len(chunk)
        self._bare_bytes = 0

    def on_message_complete(self) -> None:
        if self._parser.should_upgrade():
            return  # The parser skipped its body.
        cast(HttpCall, self.unfinished).body = b"".join(self._chunks)
        self._complete()

    def _complete(self) -> None:
        self.whole.append(cast(HttpCall, self.unfinished))
        self.unfinished, self._url, self._chunks, self._body_bytes = None, b"", [], 0
        self.room, self._joined, self._bare_bytes = _SHARED_ROOM, 0, 0
        self._headers.clear()  # Of any trailers.

    def _parse(self, data: bytes | memoryview) -> None:
        while not self.has_stopped:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserCallbackError:
                self.refuse(_malformed("Its URL is not valid"))
            except httptools.HttpParserError as error:
                self.refuse(_malformed(str(error)))

    def _prepare_for_body(self, call: HttpCall) -> None:
        declared = int(call.headers.get(b"content-length", b"").lstrip(b"0") or 0)
        if error := call.read_error or (self.head_check and self.head_check(call)):
            self.refuse(error)
        elif max(declared, self._body_bytes) > LIMITS.body_bytes:
            self.refuse(limits.body_too_large())
        elif declared in _DIRECT_BYTES:
            call.body = body = _ending_aligned(declared)
            body[: self._body_bytes] = b"".join(self._chunks)
            self.room, self._chunks = body[self._body_bytes :], []
        elif self._hold_body():
            # Tiny chunks would take many times their size.
            self._chunks[self._joined :] = [b"".join(self._chunks[self._joined :])]
            self._joined = len(self._chunks)

    def _hold_body(self) -> bool:
        """Whether there is room for what has come."""
        if (more := self._body_bytes - self.held_bytes) > 0:
            try:
                BODIES.take(more, held=self.held_bytes)
            except QueueFull as refusal:
                self.refuse(refusal.with_traceback(None))
                return False
            self.held_bytes += more
        return True

    def _start_parser(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        # What follows a request to close is dropped, and does not spoil that request.
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _decline_upgrade(self) -> bytes:
        """The request's head, to be read again. Java's client offers HTTP/2 in every request."""
        call = cast(HttpCall, self.unfinished)
        if call.method == "CONNECT" or call.headers.pop(b"upgrade", None) is None:
            self.refuse(_malformed("This server is no proxy"))
        version = self._parser.get_http_version().encode()
        start = b"%b %b HTTP/%b" % (call.method.encode(), self._url, version)
        self.unfinished, self._url = None, b""
        self._start_parser()
        return b"\r\n".join([start, *map(b": ".join, call.headers.items()), b"", b""])


def _head_bytes(call: HttpCall) -> int:
    return len(call.url) + sum(len(name) + len(value) for name, value in call.headers.items())


def _ending_aligned(size: int) -> memoryview:
    """Binary tensors end a body, and most are whole blocks, so they can be run where they lie."""
    padding = -size % ALIGNMENT
    return np.empty(padding + size, np.uint8).data[padding:]


def _malformed(cause: str) -> InvalidRequest:
    return InvalidRequest(
        f"This is not a valid HTTP/1.1 request. {cause.rstrip('.')}. The port speaks plain HTTP; "
        "gRPC has one of its own."
    )


@lru_cache(maxsize=256)
def _split_url(url: bytes) -> tuple[str, bytes]:
    parts = httptools.parse_url(url)
    return unquote((parts.path or b"/").decode("ascii")), parts.query or b""
