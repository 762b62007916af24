"""The messages of one gRPC call, as they arrive."""

import asyncio
import re
import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from modelet.budget import BUDGET, Account, no_room
from modelet.errors import InvalidRequest, TooLarge, quoted
from modelet.limits import LIMITS
from modelet.offload import PIECE_BYTES
from modelet.transport import limits

Room = Callable[[int], None]

PREFIX = struct.Struct(">BI")
"""Of a message: whether it is compressed, and its length."""
SHORT_BYTES = 512
"""A probe is no longer than this, and is read however full the budget is."""
ENCODINGS = (b"gzip", b"deflate")
WINDOW_BYTES = 2**20
"""What a connection may send in one turn of the loop, and so before its new calls are read."""

_CALL_BYTES = 2**15
# Of the messages that follow the one that is being read or answered.
_AHEAD_BYTES = 2**13
_TIMEOUT = re.compile(rb"(\d{1,10})([HMSmun])")
_SECONDS = {b"H": 3600, b"M": 60, b"S": 1, b"m": 1e-3, b"u": 1e-6, b"n": 1e-9}


class Stream:
    """Every call gets more window at once, so none can starve another. `read` bounds the memory."""

    __slots__ = (
        "_arrival", "_has_overflowed", "_is_whole", "_room", "_unread", "deadline", "is_compressed",
        "peer",
    )  # fmt: skip

    def __init__(self, peer: str, *, is_whole: bool = False) -> None:
        self._unread: bytes | bytearray = b""
        self._room = 2 * WINDOW_BYTES
        """Whatever comes while this much is unread is dropped."""
        self._is_whole, self._has_overflowed = is_whole, False
        self._arrival: asyncio.Future[None] | None = None
        self.peer = peer
        self.deadline: float | None = None
        """On the event loop's clock."""
        self.is_compressed = False
        """Of the last message."""

    def time_remaining(self) -> float | None:
        if self.deadline is None:
            return None
        return max(0, self.deadline - asyncio.get_running_loop().time())

    def feed(self, data: bytes, is_last: bool) -> None:
        unread, self._is_whole = self._unread, is_last
        if self._has_overflowed or (data and len(unread) > self._room):
            self._has_overflowed = True
        elif not unread:
            self._unread = data
        else:
            self._unread = bytearray(unread) if type(unread) is bytes else unread
            self._unread += data
        if self._arrival and not self._arrival.done():
            self._arrival.set_result(None)

    def close(self) -> None:
        """No more is read or kept."""
        self._unread, self._has_overflowed = b"", True

    async def read(self, expect: Room, arrive: Room | None = None) -> bytes | memoryview | None:
        """The next message as it came, or None if the caller has sent its last.

        `expect` is given its length before it is read, and `arrive` how much of it is here so far.
        Either may raise.
        """
        data = self._unread
        if type(data) is bytes and data.startswith(PREFIX.pack(0, max(0, len(data) - PREFIX.size))):
            expect(len(data) - PREFIX.size)
            self._unread, self._room, self.is_compressed = b"", _AHEAD_BYTES, False
            return data[PREFIX.size :]
        del data  # The wait may be long.
        try:
            with open_call():
                async with asyncio.timeout(LIMITS.transfer_seconds):
                    return await self._read_in_pieces(expect, arrive)
        except BaseException as error:
            self.close()  # As its account is about to be.
            if isinstance(error, TimeoutError):
                raise limits.too_slow() from None
            raise

    async def _read_in_pieces(self, expect: Room, arrive: Room | None) -> bytes | memoryview | None:
        while len(self._unread) < PREFIX.size:
            if self._is_whole and not (self._unread or self._has_overflowed):
                return None
            await self._more()
        flag, length = PREFIX.unpack_from(self._unread)
        if flag > 1:
            raise InvalidRequest("The request does not begin as a gRPC message does.")
        expect(length)
        self.is_compressed, end = bool(flag), PREFIX.size + length
        self._room = end + _AHEAD_BYTES
        while True:
            if arrive:
                arrive(min(len(self._unread), end) - PREFIX.size)
            if len(self._unread) >= end:
                break
            await self._more()
        data, self._room = self._unread, _AHEAD_BYTES
        self._unread = data[end : end + _AHEAD_BYTES]
        self._has_overflowed |= len(data) > end + _AHEAD_BYTES
        if isinstance(data, bytearray):
            del data[end:]
        message = memoryview(data)[PREFIX.size : end]
        return bytes(message) if length <= PIECE_BYTES else message

    async def _more(self) -> None:
        if self._has_overflowed:
            raise TooLarge("Too many messages were sent ahead. Read the replies first.")
        if self._is_whole:
            raise InvalidRequest("The call ended in the middle of its request message.")
        self._arrival = asyncio.get_running_loop().create_future()
        await self._arrival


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
