"""A unary gRPC call and its reply, in terms that need no gRPC library."""

import asyncio
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Protocol
from urllib.parse import unquote

from modelet.errors import InvalidRequest
from modelet.limits import LIMITS
from modelet.transport import limits

GRPC = "GRPC"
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

    _is_too_slow = False

    def __init__(self, path: str, metadata: Iterable[Any] = (), body: bytes = b"") -> None:
        """`path` is as in `/package.Service/Method`."""
        self.path = path
        self.metadata = metadata
        self.body = body
        self.headers: dict[bytes, bytes] = {}
        for key, value in metadata:
            if type(value) is str:
                self.headers[key.encode()] = value.encode()

    async def read_body(self) -> None:
        # As `asyncio.timeout` would, which costs a small model's call several times as much.
        task = asyncio.current_task()
        assert task
        timer = task.get_loop().call_later(LIMITS.transfer_seconds, self._give_up, task)
        try:
            body = await self.stream.read()
        except asyncio.CancelledError:
            if self._is_too_slow and not task.uncancel():
                raise limits.too_slow() from None
            raise
        finally:
            timer.cancel()
        if not isinstance(body, bytes):
            raise InvalidRequest(
                f"The call has no request message, or one over {LIMITS.body_text}."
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

    def _give_up(self, task: asyncio.Task[Any]) -> None:
        self._is_too_slow = True
        task.cancel()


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
