"""A caller's connection, whose bytes are relayed to h2corn and back.

On a socket of its own, h2corn could end a connection only by refusing the calls that are on their
way, and would close it under its last replies. Nor could it change its certificate.
"""

import asyncio
import logging
import secrets
import struct
from contextlib import suppress
from socket import socket
from typing import cast

from modelet.transport.grpc.engine import Engine
from modelet.transport.limits import LINGER_SECONDS

logger = logging.getLogger(__name__)

_FRAME_HEAD = 9
_HEADER_FRAMES, _END_HEADERS = (1, 9), 4
# It names the highest stream that there can be, and so refuses no call (RFC 9113, 6.8).
_GOAWAY = struct.pack(">xHBBIII", 8, 7, 0, 0, 2**31 - 1, 0)
# h2corn drops a connection that has 200 calls cancelled within 10 s, with all its other calls.
_MOST_CANCELLATIONS = 100
# A server that is stopping lingers only this long, once it has nothing more to send.
_LAST_SECONDS = 3


class Frames:
    """Follows where h2corn's frames end, so as to put a GOAWAY between two."""

    def __init__(self) -> None:
        self.owes_goaway = False
        self._head = b""
        """The start of a frame's head, which is kept until the rest comes."""
        self._left = 0
        """Of the frame that is passing."""
        self._may_follow = False
        """Nothing may precede the first frame, or part the frames of one header block."""

    def follow(self, data: bytes) -> bytes:
        """What to send for these bytes of h2corn's."""
        data, at = self._head + data, self._left
        last, end = None, len(data) - _FRAME_HEAD
        while at <= end:
            last = at
            at += _FRAME_HEAD + (data[at] << 16 | data[at + 1] << 8 | data[at + 2])
        gap = self._left if self._may_follow else None
        if last is not None:
            kind, flags = data[last + 3 : last + 5]
            self._may_follow = kind not in _HEADER_FRAMES or bool(flags & _END_HEADERS)
            if gap is None and self._may_follow:
                gap = at
        self._left, self._head, data = max(0, at - len(data)), data[at:], data[:at]
        if self.owes_goaway and gap is not None and gap <= len(data):
            self.owes_goaway = False
            return data[:gap] + _GOAWAY + data[gap:]
        return data


class Relays:
    """A server's."""

    def __init__(self, limit: int) -> None:
        self.open: dict[str, Relay] = {}
        """By the address that h2corn knows each by."""
        self.current: set[Relay] = set()
        """Those that have not been asked to make way."""
        self.none_open = asyncio.Event()
        self.none_open.set()
        self.is_retired = False
        self._limit = limit

    def retire(self) -> None:
        """And also those that are still shaking hands."""
        self.is_retired = True
        for relay in list(self.current):
            relay.retire()

    @property
    def has_room(self) -> bool:
        """A connection that makes way leaves room for the one that replaces it."""
        return len(self.current) < self._limit and len(self.open) < 2 * self._limit


class Relay(asyncio.Protocol):
    def __init__(self, relays: Relays, engine: Engine, seconds: float | None) -> None:
        """It is asked to make way for a new one after `seconds`."""
        self._relays, self._engine, self._seconds = relays, engine, seconds
        # Nobody can guess it, so a process that finds h2corn's socket gets no answer there.
        self._alias = ":".join(f"{0x1000 + secrets.randbelow(0xF000):x}" for _ in range(8))
        self._frames = Frames()
        self._inner: asyncio.Transport | None = None
        self._early = b""
        """What the caller has sent before h2corn's end is connected."""
        self._timer: asyncio.TimerHandle | None = None
        self._cancellations = 0
        self.has_spoken = False

    def retire(self) -> None:
        """The caller takes its next calls elsewhere, and closes it when the others have ended."""
        if self in self._relays.current:
            self._relays.current.remove(self)
            self._frames.owes_goaway = True
            self.pass_back(b"")

    def note_cancellation(self) -> None:
        self._cancellations += 1
        if self._cancellations == _MOST_CANCELLATIONS:
            self.retire()

    def abort(self) -> None:
        self.outer.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.outer = cast(asyncio.Transport, transport)
        self.peer: str = (transport.get_extra_info("peername") or ("",))[0]
        if not self._relays.has_room:
            self.abort()
            return
        self._relays.open[self._alias] = self
        self._relays.current.add(self)
        self._relays.none_open.clear()
        loop = asyncio.get_running_loop()
        self._connecting = loop.create_task(self._connect())
        if self._relays.is_retired:
            self.retire()
        elif self._seconds:
            self._timer = loop.call_later(self._seconds, self.retire)

    def data_received(self, data: bytes) -> None:
        self.has_spoken = True
        if not self._inner:
            self._early += data
            self.outer.pause_reading()
        elif not self._inner.is_closing():
            self._inner.write(data)

    def pause_writing(self) -> None:
        if self._inner and not self._inner.is_closing():
            self._inner.pause_reading()

    def resume_writing(self) -> None:
        if self._inner and not self._inner.is_closing():
            self._inner.resume_reading()

    def eof_received(self) -> None:
        self.abort()  # Closing would wait for it to read.

    def connection_lost(self, error: Exception | None) -> None:
        self._relays.current.discard(self)
        if self._relays.open.pop(self._alias, None) and not self._relays.open:
            self._relays.none_open.set()
        if self._timer:
            self._timer.cancel()
        if inner := self._inner:
            self._inner = None  # Each holds the other.
            inner.abort()

    def pass_back(self, data: bytes) -> None:
        if (data := self._frames.follow(data)) and not self.outer.is_closing():
            self.outer.write(data)

    def read_on(self) -> None:
        if not self.outer.is_closing():
            self.outer.resume_reading()

    def linger(self) -> None:
        """Closing on unread bytes would reset the connection, and could take replies with it."""
        self._relays.current.discard(self)
        if self._alias not in self._relays.open:
            return
        if self._timer:
            self._timer.cancel()
        is_last = self._relays.is_retired and not self.outer.get_write_buffer_size()
        seconds = _LAST_SECONDS if is_last else LINGER_SECONDS
        self._timer = asyncio.get_running_loop().call_later(seconds, self.abort)
        self.read_on()
        if self.outer.can_write_eof() and not self.outer.is_closing():
            self.outer.write_eof()

    async def _connect(self) -> None:
        connect = asyncio.get_running_loop().connect_accepted_socket
        try:
            ours = self._engine.connect()
            inner, _ = await connect(lambda: _Inner(self, ours), ours)
        except OSError as error:
            logger.warning("Dropping a gRPC connection: %s.", error.strerror)
            self.abort()
            return
        if self._alias not in self._relays.open or inner.is_closing():
            inner.abort()
            return
        self._inner = inner
        self.read_on()
        inner.write(b"PROXY TCP6 %b ::1 1 1\r\n%b" % (self._alias.encode(), self._early))
        self._early = b""


class _Inner(asyncio.Protocol):
    """The end that faces h2corn."""

    def __init__(self, relay: Relay, ours: socket) -> None:
        self._relay = relay
        self._socket = ours

    def data_received(self, data: bytes) -> None:
        self._relay.pass_back(data)

    def pause_writing(self) -> None:
        if not self._relay.outer.is_closing():
            self._relay.outer.pause_reading()

    def resume_writing(self) -> None:
        self._relay.read_on()

    def connection_lost(self, error: Exception | None) -> None:
        # Writing to it may have failed before the last replies were read.
        with suppress(OSError):
            while error and (data := self._socket.recv(2**18)):
                self._relay.pass_back(data)
        self._relay.linger()
