"""Turns the bytes of an HTTP/1.1 connection into whole requests."""

from collections import deque
from collections.abc import Callable
from functools import lru_cache
from typing import cast
from urllib.parse import unquote

import httptools
import numpy as np

from modelet.budget import Account
from modelet.errors import InvalidRequest, RequestError
from modelet.limits import LIMITS
from modelet.shared_memory import SHARED_MEMORY
from modelet.tensors import ALIGNMENT
from modelet.transport import limits
from modelet.transport.http.call import SHORT_URL, HttpCall
from modelet.transport.http.last_head import LastHead
from modelet.transport.http.prefix import PathPrefix

# One serves all connections, as the parser copies what it keeps before the next is read.
_SHARED_ROOM = memoryview(bytearray(2**16))
# A body of such a length gets room of its own.
_DIRECT_BYTES = range(2**17, 2**31)
# What a header takes beside its text. The rest of a request takes as much as four.
_HEADER_BYTES = 160
# A probe fits in this, and so is read however full the budget is.
_FREE_BYTES = 2**13

HeadCheck = Callable[[HttpCall], RequestError | None]


class RequestReader:
    def __init__(
        self, head_check: HeadCheck | None = None, prefix: PathPrefix | None = None
    ) -> None:
        """`head_check` may refuse a request by its head, so that a long body is not read for it."""
        self.head_check = head_check
        self._prefix = prefix
        self.whole: deque[HttpCall] = deque()
        self.unfinished: HttpCall | None = None
        """The request whose body is still coming."""
        self.has_stopped = False
        self.room = _SHARED_ROOM
        """Where the next bytes are to be put."""
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []
        self._earlier = bytearray()
        """The chunks of earlier reads."""
        self._body_bytes = 0
        self._bare_bytes = 0
        """Read since the last piece of a body: a head, or trailers."""
        self._cost = self._cost_of_head = 0
        """Of the requests that have no reply yet, and of those up to the last one's body."""
        self._account = Account()
        self._is_between_requests = True
        """Whether the next byte begins one."""
        self._heads = LastHead()
        self._start_parser()

    @property
    def is_receiving(self) -> bool:
        return bool(self._url) or self._bare_bytes > 2  # Some callers end with a spare line break.

    def filled(self, count: int) -> None:
        """This many bytes have been put in `room`."""
        if self.room is _SHARED_ROOM:
            if self.has_stopped:
                return
            self._bare_bytes += count
            self._cost += count
            self._read(count)
            if self._bare_bytes > LIMITS.header_bytes and not self.has_stopped:
                self.refuse(limits.headers_too_large())
            elif self.unfinished:
                self._prepare_for_body(self.unfinished)
            elif self._cost > _FREE_BYTES or self._headers:
                self._charge()
        elif count < len(self.room):
            self.room = self.room[count:]
            self._body_bytes += count
        else:
            self._complete()
            self._start_parser()  # The other still waits for the body.

    def release(self) -> None:
        """For when all the whole requests have their replies."""
        self._cost = self._bare_bytes
        if call := self.unfinished:
            self._cost += _head_bytes(call) + len(call.headers) * _HEADER_BYTES
            self._cost += len(call.body) or self._body_bytes
        if self._account.bytes:
            self._account.give_back(max(0, self._account.bytes - self._needed()))

    def refuse(self, error: RequestError) -> None:
        """It ends the request that is arriving, and the connection with it."""
        call = self.unfinished or HttpCall("", "", b"", {})
        call.read_error, call.keep_alive, call.body = error, False, b""
        self.whole.append(call)
        self.stop()

    def stop(self) -> None:
        """Drop what is unfinished, and all that comes later."""
        self.has_stopped, self.unfinished, self._chunks, self.room = True, None, [], _SHARED_ROOM
        self._earlier, self._headers = bytearray(), {}
        if not any(call.body for call in self.whole):
            self.release()

    def close(self) -> None:
        """For when the connection has gone. The parser and this would keep each other."""
        self.stop()
        self.whole.clear()
        self._account.close()
        del self._parser

    # httptools calls these.

    def on_message_begin(self) -> None:
        self._is_between_requests = False

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        name, value = name.lower(), value.rstrip()
        earlier = self._headers.get(name)
        self._headers[name] = b"%b, %b" % (earlier, value) if earlier else value

    def on_headers_complete(self) -> None:
        parser, url = self._parser, self._url
        path, query = _split_known_url(url) if len(url) <= SHORT_URL else _split_url(url)
        self.unfinished = call = HttpCall(parser.get_method().decode(), path, query, self._headers)
        call.url, call.keep_alive = self._url, parser.should_keep_alive()
        if self._prefix:
            self._prefix.strip_from(call)
        call.is_http_10 = parser.get_http_version() < "1.1"
        if (coding := self._headers.get(b"transfer-encoding")) and coding.lower() != b"chunked":
            call.read_error = InvalidRequest(
                "Transfer-Encoding may only be chunked. Use Content-Encoding to compress a body."
            )
        if self._bare_bytes > LIMITS.header_bytes and _head_bytes(call) > LIMITS.header_bytes:
            call.read_error = limits.headers_too_large()
        self._cost = self._cost_of_head = self._cost + (len(self._headers) + 4) * _HEADER_BYTES
        self._headers, self._bare_bytes = {}, 0

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)
        self._body_bytes += len(chunk)
        self._bare_bytes = 0

    def on_message_complete(self) -> None:
        if self._parser.should_upgrade():
            return  # The parser skipped its body.
        body: bytes | memoryview = b"".join(self._chunks)
        if self._earlier:
            self._earlier += body
            body, self._earlier = memoryview(self._earlier), bytearray()
        cast(HttpCall, self.unfinished).body = body
        self._complete()

    def _complete(self) -> None:
        call = self.unfinished
        assert call
        self.whole.append(call)
        self.unfinished, self._url, self._chunks, self._body_bytes = None, b"", [], 0
        self.room, self._bare_bytes, self._is_between_requests = _SHARED_ROOM, 0, call.keep_alive
        self._headers.clear()  # Of any trailers.

    def _read(self, count: int) -> None:
        if not self._is_between_requests:
            self._parse(_SHARED_ROOM[:count])
        elif call := self._heads.repeated(data := _SHARED_ROOM[:count].tobytes()):
            self._cost += (len(call.headers) + 4) * _HEADER_BYTES
            self.unfinished = call
            self._complete()
        else:
            earlier = len(self.whole)
            self._parse(data)
            if len(self.whole) == earlier + 1 and self._is_between_requests:
                self._heads.note(data, self.whole[-1])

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
            # All at once, or large bodies that arrive together could each get only a part.
            self._cost += declared - self._body_bytes
            if self._charge():
                call.body = body = _ending_aligned(declared, call.path)
                body[: self._body_bytes] = b"".join(self._chunks)
                self.room, self._chunks = body[self._body_bytes :], []
        elif self._charge():
            # Tiny chunks would take many times their size.
            self._earlier += b"".join(self._chunks)
            self._chunks = []
            if b"transfer-encoding" in call.headers:  # Their lengths are not kept.
                self._cost = min(self._cost, self._cost_of_head + len(self._earlier))

    def _needed(self) -> int:
        cost = self._cost + len(self._headers) * _HEADER_BYTES
        return cost if cost > _FREE_BYTES else 0

    def _charge(self) -> bool:
        """Whether there is room. If not, the first request that has no reply yet is refused."""
        try:
            self._account.take(max(0, self._needed() - self._account.bytes))
        except RequestError as refusal:
            self.unfinished = self.whole[0] if self.whole else self.unfinished
            self.whole.clear()
            self.refuse(refusal.with_traceback(None))
            return False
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


def _ending_aligned(size: int, path: str) -> memoryview:
    """Binary tensors end a body, and most are whole blocks, so they can be run where they lie."""
    padding = -size % ALIGNMENT
    shared = SHARED_MEMORY.take(padding + size, path)
    return (np.empty(padding + size, np.uint8) if shared is None else shared).data[padding:]


def _malformed(cause: str) -> InvalidRequest:
    return InvalidRequest(
        f"This is not a valid HTTP/1.1 request. {cause.rstrip('.')}. The port speaks plain HTTP; "
        "gRPC has one of its own."
    )


def _split_url(url: bytes) -> tuple[str, bytes]:
    parts = httptools.parse_url(url)
    return unquote((parts.path or b"/").decode("ascii")), parts.query or b""


_split_known_url = lru_cache(maxsize=256)(_split_url)
