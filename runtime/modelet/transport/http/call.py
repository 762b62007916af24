"""An HTTP request, and the head of its reply."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from modelet.errors import RequestError

JSON = b"application/json"
BINARY = b"application/octet-stream"
SHORT_URL = 1024
"""Only one of up to this length is remembered, as the budget does not count caches."""


@dataclass(slots=True)
class HttpCall:
    method: str
    path: str
    query: bytes
    headers: dict[bytes, bytes]
    """With names in lower case, and the values of a repeated one joined by commas."""
    body: bytes | memoryview = b""
    """Inflated by the time that a protocol sees it, if it came compressed."""
    url: bytes = b""
    """The path and the query, exactly as they came."""
    keep_alive: bool = True
    is_http_10: bool = False
    """Such a caller must be told that the connection stays open."""
    read_error: RequestError | None = None
    """Why the request could not be read."""
    peer: str = ""
    """The address at the other end of the connection."""
    reply_status: int = 200
    reply_type: bytes = JSON
    reply_headers: bytes = b""
    """Whole lines."""
    params: Mapping[str, str] = field(init=False, repr=False, compare=False)
    model: Any = None
    leases: tuple[Any, ...] = ()
    """These and `params` are for whoever answers. The transport reads none of them."""

    @property
    def media_type(self) -> bytes:
        """The content type in lower case, without its parameters."""
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def peer_address(self) -> str:
        return self.peer

    def add_header(self, name: bytes, value: bytes) -> None:
        self.reply_headers += b"%b: %b\r\n" % (name, value)

    def take_body(self) -> bytes | memoryview:
        """The call no longer holds it, so a long queue holds only tensors."""
        body, self.body = self.body, b""
        return body
