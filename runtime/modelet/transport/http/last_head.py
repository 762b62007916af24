"""Most callers send one head again and again, with only its Content-Length changed.

Parsing a head calls into Python for each header, so one that repeats is compared instead.
"""

import re

from modelet.limits import LIMITS
from modelet.transport.http.call import HttpCall

_END = b"\r\n\r\n"
_LENGTH = re.compile(rb"\r\ncontent-length: ?(\d+)\r\n", re.IGNORECASE)
# What a connection may keep uncharged.
_MAX_BYTES, _MAX_HEADERS = 2**11, 16
# A caller that puts a new id in each head is not worth following.
_MAX_MISSES = 4


class LastHead:
    """One connection's."""

    def __init__(self) -> None:
        self._template = b""
        self._call: HttpCall | None = None
        self._misses = 0

    def repeated(self, data: bytes) -> HttpCall | None:
        """The request, if `data` is that head and exactly its body."""
        if not (like := self._call):
            return None
        head, end, body = data.partition(_END)
        length = b"%d" % len(body)
        if head != self._template % length or not end:
            return None
        self._misses = 0
        headers = like.headers.copy()
        headers[b"content-length"] = length
        return HttpCall(like.method, like.path, like.query, headers, body, like.url)

    def note(self, data: bytes, call: HttpCall) -> None:
        """The parser has found `call` in `data`, from its first byte on."""
        self._misses += 1
        if self._misses > _MAX_MISSES or call.read_error or call.is_http_10:
            self._call = None
            return
        size = data.find(_END)
        found = _LENGTH.search(data, 0, size + len(_END))
        is_short = size <= min(_MAX_BYTES, LIMITS.header_bytes)
        if found and is_short and len(call.headers) <= _MAX_HEADERS:
            parts = data[: found.start(1)], data[found.end(1) : size]
            self._template = b"%b".join(part.replace(b"%", b"%%") for part in parts)
            self._call = HttpCall(
                call.method, call.path, call.query, {**call.headers}, b"", call.url
            )
