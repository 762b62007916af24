"""A unary gRPC call and its reply, in terms that need no gRPC library."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol
from urllib.parse import unquote

from modelet.budget import take
from modelet.errors import InvalidRequest
from modelet.limits import LIMITS
from modelet.offload import offload
from modelet.transport.compression import encoding_of_message, inflate
from modelet.transport.grpc.arrivals import ARRIVALS

GRPC = "GRPC"
SHORT_BYTES = 512
"""A probe is no longer than this, and is read however full the budget is."""
Metadata = tuple[tuple[str, str | bytes], ...]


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


class Stream(Protocol):
    async def read(self) -> object:
        """The next message. Anything but bytes means that there is none."""

    def time_remaining(self) -> float | None: ...

    def peer(self) -> str:
        """As in `ipv6:%5B::1%5D:50000`."""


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

    def __init__(self, path: str, metadata: Iterable[Any] = (), body: bytes = b"") -> None:
        """`path` is as in `/package.Service/Method`."""
        self.path = path
        self.metadata = metadata
        self.body: bytes | memoryview = body
        self.headers: dict[bytes, bytes] = {}
        for key, value in metadata:
            if type(value) is str:
                self.headers[key.encode()] = value.encode()

    async def read_body(self) -> None:
        if (body := await read_message(self.stream)) is None:
            raise InvalidRequest(
                "The call has no request message, or one over "
                f"{LIMITS.message_bytes / 2**20:g} MiB (spec.limits.maxBodyMiB and maxQueueMiB)."
            )
        self.body = body

    def peer_address(self) -> str:
        return unquote(self.stream.peer()).partition(":")[2].rpartition(":")[0].strip("[]")

    def add_header(self, name: bytes, value: bytes) -> None:
        # gRPC takes in values that it would fail a reply for.
        if value.isascii() and (text := value.decode()).isprintable():
            self.add_metadata(((name.decode(), text),))

    def add_metadata(self, metadata: Metadata) -> None:
        """To the trailers too, as an error has only those."""
        self.reply_headers += metadata
        self.reply_trailers += metadata


async def read_message(stream: Stream) -> bytes | memoryview | None:
    """The next one, inflated."""
    body = await ARRIVALS.receive(stream.read())
    if not isinstance(body, bytes):
        return None
    if len(body) > SHORT_BYTES:
        take(len(body))
    if encoding := encoding_of_message(body):
        return await offload(inflate, body, encoding)
    return body


@dataclass(frozen=True, slots=True)
class GrpcReply:
    """Another server's."""

    code: StatusCode
    details: str = ""
    body: bytes = b""
    initial: Metadata = ()
    trailing: Metadata = ()

    def leave_in(self, call: GrpcCall) -> bytes:
        call.reply_status, call.reply_details = self.code, self.details
        call.reply_headers += self.initial
        call.reply_trailers += self.trailing
        return self.body
