"""What an HTTP protocol is to the server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from modelet.errors import (
    HeadersTooLarge,
    InvalidRequest,
    NotFound,
    QueueFull,
    QueueTimeout,
    RequestError,
    RunTimeout,
    TooLarge,
    TooSlow,
    Unauthenticated,
    UnknownSignature,
    Unsupported,
)
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

JSON = b"application/json"
BINARY = b"application/octet-stream"

# Any other error is a 500.
STATUS_CODES: Mapping[type[RequestError], int] = {
    InvalidRequest: 400,
    UnknownSignature: 400,
    Unsupported: 400,
    Unauthenticated: 401,
    NotFound: 404,
    TooSlow: 408,
    TooLarge: 413,
    HeadersTooLarge: 431,
    QueueFull: 429,
    QueueTimeout: 504,
    RunTimeout: 504,
}


@dataclass(slots=True)
class HttpCall:
    """One request. A protocol fills in `operation` and `model` as soon as it knows them."""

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
    refusal: RequestError | None = None
    """Why the request could not be read."""
    operation: str = ""
    model: ServedModel | None = None
    reply_status: int = 200
    reply_type: bytes = JSON
    reply_headers: bytes = b""
    """Whole lines."""

    @property
    def media_type(self) -> bytes:
        """The content type in lower case, without its parameters."""
        return self.headers.get(b"content-type", b"").partition(b";")[0].strip().lower()

    def add_header(self, name: bytes, value: bytes) -> None:
        self.reply_headers += b"%b: %b\r\n" % (name, value)

    def take_body(self) -> bytes:
        """The call no longer holds it, so a long queue holds only tensors."""
        body, self.body = self.body, b""
        return bytes(body)


@dataclass(frozen=True)
class HttpProtocol:
    name: str
    claims: Callable[[str], bool]
    """Whether a path is this protocol's."""
    answer: Callable[[Catalog, HttpCall], Awaitable[bytes]]
    """The reply's body. A RequestError becomes `{"error": ...}`."""
    status_codes: Mapping[type[RequestError], int]
    is_shareable: Callable[[str, str], bool]
    """Whether a method and path ask for inference and name no version, so a canary may answer."""
    compresses: bool = False
    """Whether replies honour Accept-Encoding, and an unknown Content-Encoding is refused."""
