"""A unary gRPC call and its reply, in terms that need no gRPC library."""

from collections.abc import Mapping, Sequence
from enum import StrEnum
from typing import Any

from modelet.budget import take
from modelet.errors import InvalidRequest
from modelet.limits import LIMITS
from modelet.offload import offload
from modelet.transport import limits
from modelet.transport.compression import inflate
from modelet.transport.grpc.stream import SHORT_BYTES, Stream, encoding_of

GRPC = "GRPC"
NO_MESSAGE = "The call has no request message."
Metadata = tuple[tuple[bytes, bytes], ...]
"""As on the wire, so a binary value is in base64."""


class StatusCode(StrEnum):
    """In the order of their numbers on the wire."""

    OK = "OK"
    CANCELLED = "CANCELLED"
    UNKNOWN = "UNKNOWN"
    INVALID_ARGUMENT = "INVALID_ARGUMENT"
    DEADLINE_EXCEEDED = "DEADLINE_EXCEEDED"
    NOT_FOUND = "NOT_FOUND"
    ALREADY_EXISTS = "ALREADY_EXISTS"
    PERMISSION_DENIED = "PERMISSION_DENIED"
    RESOURCE_EXHAUSTED = "RESOURCE_EXHAUSTED"
    FAILED_PRECONDITION = "FAILED_PRECONDITION"
    ABORTED = "ABORTED"
    OUT_OF_RANGE = "OUT_OF_RANGE"
    UNIMPLEMENTED = "UNIMPLEMENTED"
    INTERNAL = "INTERNAL"
    UNAVAILABLE = "UNAVAILABLE"
    DATA_LOSS = "DATA_LOSS"
    UNAUTHENTICATED = "UNAUTHENTICATED"


class GrpcCall:
    """It arrives unread. Where it has an attribute of `HttpCall`, that means the same."""

    method = GRPC
    read_error = None
    reply_status = StatusCode.OK
    reply_details = ""
    reply_headers: Metadata = ()
    reply_trailers: Metadata = ()
    stream: Stream
    """Set by the server that took the call."""
    # These are for whoever answers. The transport reads none of them.
    params: Mapping[str, str]
    model: Any = None
    leases: tuple[Any, ...] = ()
    request: Any = None
    reply: Any = None

    def __init__(
        self, path: str, metadata: Sequence[tuple[bytes, bytes]] = (), body: bytes = b""
    ) -> None:
        """`path` is as in `/package.Service/Method`. `metadata` has gRPC's own headers too."""
        self.path = path
        self.metadata = metadata
        self.body: bytes | memoryview = body
        self.headers = dict(metadata)

    async def read_body(self) -> None:
        if (body := await self.stream.read(_make_room)) is None:
            raise InvalidRequest(NO_MESSAGE)
        if self.stream.is_compressed:
            body = await offload(inflate, body, encoding_of(self.headers))
        self.body = body

    def peer_address(self) -> str:
        return self.stream.peer

    def add_header(self, name: bytes, value: bytes) -> None:
        # HTTP/2 lets in values that a gRPC client would fail a reply for.
        if value.isascii() and value.decode().isprintable():
            self.add_metadata(((name, value),))

    def add_metadata(self, metadata: Metadata) -> None:
        """To the trailers too, as an error has only those."""
        self.reply_headers += metadata
        self.reply_trailers += metadata


def _make_room(length: int) -> None:
    if length > SHORT_BYTES:
        if length > LIMITS.body_bytes:
            raise limits.body_too_large()
        take(length)
