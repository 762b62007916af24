"""The messages of one gRPC call, as they arrive over ASGI."""

import asyncio
import re
import struct
from collections.abc import Awaitable, Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from modelet.budget import BUDGET, Account, no_room
from modelet.errors import InvalidRequest, quoted
from modelet.limits import LIMITS
from modelet.offload import PIECE_BYTES
from modelet.transport import limits

Receive = Callable[[], Awaitable[dict[str, Any]]]
Room = Callable[[int], None]

PREFIX = struct.Struct(">BI")
"""Of a message: whether it is compressed, and its length."""
SHORT_BYTES = 512
"""A probe is no longer than this, and is read however full the budget is."""
ENCODINGS = (b"gzip", b"deflate")

_CALL_BYTES = 2**15
_CUT_SHORT = "The call ended in the middle of its request message."
_TIMEOUT = re.compile(rb"(\d{1,10})([HMSmun])")
_SECONDS = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}


class Stream:
    __slots__ = ("_ahead", "_receive", "deadline", "is_compressed", "peer")

    def __init__(self, receive: Receive, peer: str) -> None:
        self._receive = receive
        self._ahead = b""
        """What has come beyond the last message."""
        self.peer = peer
        self.deadline: float | None = None
        """On the event loop's clock."""
        self.is_compressed = False
        """Of the last message."""

    def time_remaining(self) -> float | None:
        if self.deadline is None:
            return None
        return max(0, self.deadline - asyncio.get_running_loop().time())

    async def read(self, expect: Room, arrive: Room | None = None) -> bytes | memoryview | None:
        """The next message as it came, or None if the caller has sent its last.

        `expect` is given its length before it is read, and `arrive` how much of it is here so far.
        Either may raise.
        """
        waiting = None if self._ahead else self._receive()
        if waiting and not hasattr(waiting, "cancel"):  # It is no future, so it needs no timer.
            event, waiting = await waiting, None
            if not (data := event.get("body") or _last_of(event)):
                return None
            if data.startswith(PREFIX.pack(0, length := max(0, len(data) - PREFIX.size))):
                expect(length)
                self.is_compressed = False
                return data[PREFIX.size :]
            self._ahead = data
        try:
            with open_call():
                async with asyncio.timeout(LIMITS.transfer_seconds):
                    if waiting and not await self._read_ahead(waiting):
                        return None
                    return await self._read_in_pieces(expect, arrive)
        except TimeoutError:
            raise limits.too_slow() from None

    async def wait_until_closed(self) -> None:
        """That is once the whole reply has been written, or the caller has gone."""
        while (await self._receive())["type"] != "http.disconnect":
            pass

    async def _read_in_pieces(self, expect: Room, arrive: Room | None) -> bytes | memoryview:
        while len(self._ahead) < PREFIX.size:
            if not await self._read_ahead(self._receive()):
                raise InvalidRequest(_CUT_SHORT)
        flag, length = PREFIX.unpack_from(self._ahead)
        if flag > 1:
            raise InvalidRequest("The request does not begin as a gRPC message does.")
        expect(length)
        self.is_compressed = bool(flag)
        message, piece = bytearray(), self._ahead[PREFIX.size :]
        while True:
            message += piece
            if arrive:
                arrive(min(len(message), length))
            if len(message) >= length:
                break
            event = await self._receive()
            if not (piece := event.get("body") or _last_of(event)):
                raise InvalidRequest(_CUT_SHORT)
        self._ahead = bytes(message[length:])
        del message[length:]
        return bytes(message) if length <= PIECE_BYTES else memoryview(message)

    async def _read_ahead(self, waiting: Awaitable[dict[str, Any]]) -> bool:
        """Whether there was more."""
        event = await waiting
        self._ahead += (data := event.get("body") or _last_of(event))
        return bool(data)


def _last_of(event: dict[str, Any]) -> bytes:
    """h2corn gives an event with no bytes only at the end."""
    if event["type"] == "http.disconnect":
        raise asyncio.CancelledError  # As it would be a moment later.
    return b""


@contextmanager
def open_call() -> Iterator[None]:
    """Counts a call that waits for its caller."""
    if BUDGET.bytes > 2 * BUDGET.limit - BUDGET.large_limit:  # Up to here, probes are answered.
        raise no_room()
    account = Account()
    account.add(_CALL_BYTES)
    try:
        yield
    finally:
        account.close()


def seconds_of(timeout: bytes) -> float:
    if not (parts := _TIMEOUT.fullmatch(timeout)):
        raise InvalidRequest(
            f"grpc-timeout is {quoted(timeout.decode('latin-1'))}. Send the likes of 30S or 500m."
        )
    return int(parts[1]) * _SECONDS[parts[2]]


def encoding_of(headers: Mapping[bytes, bytes]) -> bytes:
    """Of a message that is compressed."""
    if (encoding := headers.get(b"grpc-encoding")) in ENCODINGS:
        return encoding
    raise InvalidRequest("The message is compressed, but grpc-encoding is not gzip or deflate.")
