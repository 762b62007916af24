"""What an HTTP protocol is to the server."""

from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass

from modelet.errors import (
    InvalidRequest,
    NotFound,
    QueueFull,
    QueueTimeout,
    RequestError,
    RunTimeout,
    TooLarge,
)
from modelet.serving.model import Catalog, ServedModel

# Any other error is a 500.
STATUS_CODES: Mapping[type[RequestError], int] = {
    InvalidRequest: 400,
    NotFound: 404,
    TooLarge: 413,
    QueueFull: 429,
    QueueTimeout: 504,
    RunTimeout: 504,
}


@dataclass(slots=True)
class Call:
    """One request. A protocol fills in `operation` and `model` as soon as it knows them."""

    method: str
    path: str
    body: bytes = b""
    operation: str = ""
    model: ServedModel | None = None


@dataclass(frozen=True)
class HttpProtocol:
    name: str
    claims: Callable[[str], bool]
    """Whether a path is this protocol's."""
    answer: Callable[[Catalog, Call], Awaitable[bytes]]
    """The JSON of a successful reply. Raises a RequestError otherwise."""
    status_codes: Mapping[type[RequestError], int]
