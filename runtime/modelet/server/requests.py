"""Turns the bytes of an HTTP/1.1 connection into whole requests."""

from collections import deque
from functools import lru_cache
from typing import cast
from urllib.parse import unquote

import httptools

from modelet.errors import InvalidRequest, RequestError
from modelet.protocols.http import Call
from modelet.server import limits


class RequestReader:
    def __init__(self) -> None:
        self.whole: deque[Call] = deque()
        """If the last has a `refusal`, nothing after it is read."""
        self.unfinished: Call | None = None
        """The request whose body is still coming."""
        self.has_stopped = False
        self._url = b""
        self._headers: dict[bytes, bytes] = {}
        self._start_parser()

    def feed(self, data: bytes) -> None:
        while not self.has_stopped:
            try:
                self._parser.feed_data(data)
                break
            except httptools.HttpParserUpgrade as upgrade:
                data = self._decline_upgrade() + data[upgrade.args[0] :]
            except httptools.HttpParserCallbackError:
                self._refuse(_malformed("Its URL is not valid"))
            except httptools.HttpParserError as error:
                self._refuse(_malformed(str(error)))
        if self.unfinished:
            declared = int(self.unfinished.headers.get(b"content-length", 0))
            if max(declared, self.unfinished.unread) > limits.MAX_BODY_BYTES:
                self._refuse(limits.body_too_large())

    def stop(self) -> None:
        """Drop what is unfinished, and all that comes later."""
        self.has_stopped, self.unfinished = True, None

    # httptools calls these.

    def on_url(self, piece: bytes) -> None:
        self._url += piece

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value.rstrip()

    def on_headers_complete(self) -> None:
        parser, (path, query) = self._parser, _split_url(self._url)
        self.unfinished = call = Call(parser.get_method().decode(), path, query, self._headers, [])
        call.keep_alive = parser.should_keep_alive()
        if b"connection" in self._headers and call.keep_alive and parser.get_http_version() < "1.1":
            call.is_http_10 = True
        self._headers = {}

    def on_body(self, chunk: bytes) -> None:
        if call := self.unfinished:
            call.pieces.append(chunk)
            call.unread += len(chunk)

    def on_message_complete(self) -> None:
        if self._parser.should_upgrade():
            return  # The parser skipped its body.
        self.whole.append(cast(Call, self.unfinished))
        self.unfinished, self._url = None, b""
        self._headers.clear()  # Of any trailers.

    def _start_parser(self) -> None:
        self._parser = httptools.HttpRequestParser(self)
        # What follows a request to close is dropped, and does not spoil that request.
        self._parser.set_dangerous_leniencies(lenient_data_after_close=True)

    def _decline_upgrade(self) -> bytes:
        """The request's head, to be read again. Java's client offers HTTP/2 in every request."""
        call = cast(Call, self.unfinished)
        if call.method == "CONNECT" or call.headers.pop(b"upgrade", None) is None:
            self._refuse(_malformed("This server is no proxy"))
        version = self._parser.get_http_version().encode()
        start = b"%b %b HTTP/%b" % (call.method.encode(), self._url, version)
        self.unfinished, self._url = None, b""
        self._start_parser()
        return b"\r\n".join([start, *map(b": ".join, call.headers.items()), b"", b""])

    def _refuse(self, error: RequestError) -> None:
        call = self.unfinished or Call("", "", b"", {}, [])
        call.refusal, call.keep_alive, call.pieces, call.unread = error, False, [], 0
        self.whole.append(call)
        self.stop()


def _malformed(cause: str) -> InvalidRequest:
    return InvalidRequest(
        f"This is not a valid HTTP/1.1 request. {cause.rstrip('.')}. The port speaks plain HTTP; "
        "gRPC has one of its own."
    )


@lru_cache(maxsize=256)
def _split_url(url: bytes) -> tuple[str, bytes]:
    parts = httptools.parse_url(url)
    return unquote((parts.path or b"/").decode("ascii")), parts.query or b""
