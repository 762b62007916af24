"""The reply to a gRPC call, until its caller has taken all of it or has gone."""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from urllib.parse import quote

import ngh2

from modelet.budget import REQUEST_BYTES, Account
from modelet.limits import LIMITS
from modelet.transport.grpc.call import GrpcCall, Metadata, StatusCode
from modelet.transport.grpc.stream import ENCODINGS, PREFIX, Stream

# A longer message counts towards the budget until it has been written.
_SHORT_BYTES = 2**10
# By default a reply would hold up those of all later calls, however long it is.
_IN_TURNS = ngh2.Priority(urgency=4, incremental=True)
# Errors travel in trailers, which clients refuse beyond 8 KiB once percent-encoded.
_MAX_ERROR_BYTES = 1024
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
_NUMBERS = {code: b"%d" % number for number, code in enumerate(StatusCode)}
_HEAD = (b":status", b"200"), (b"content-type", b"application/grpc")
_ACCEPTED = b"grpc-accept-encoding", b",".join((b"identity", *ENCODINGS))
# Another server's reply has these too.
_OWN = {
    *(b"content-type", b"content-length", b"grpc-status", b"grpc-message"),
    *(b"grpc-encoding", b"grpc-accept-encoding"),
}


class Reply:
    __slots__ = (
        "_http2", "_id", "_is_begun", "_send", "_taken", "_timer", "account", "call", "stream",
        "task",
    )  # fmt: skip

    def __init__(
        self, http2: ngh2.Connection, number: int, stream: Stream, send: Callable[["Reply"], None]
    ) -> None:
        """`send` is told when there is more to write."""
        self._http2, self._id, self.stream, self._send = http2, number, stream, send
        self._is_begun = False
        self._taken: asyncio.Event | None = None
        self._timer: asyncio.TimerHandle | None = None
        self.call: GrpcCall | None = None
        self.task: asyncio.Task[None] | None = None
        """These two are kept until the reply is whole, or the caller has gone."""
        self.account: Account | None = None

    async def send(self, message: bytes) -> None:
        """One of many. It waits for the caller to make room."""
        self._add(message)
        self._taken = taken = asyncio.Event()
        self._send(self)
        await taken.wait()

    def end(self, message: bytes | None) -> None:
        """With the call's status."""
        if not (call := self.call):
            return
        if message is not None:
            self._add(message)
        status = _status(call.reply_status, call.reply_details, call.reply_trailers)
        if self._is_begun:
            self._http2.send_trailers(self._id, status)
        else:  # With headers ahead of the status, a client's retry policy would not apply.
            self._http2.send_response(self._id, (*_HEAD, _ACCEPTED, *status), end_stream=True)
        self._finish()

    def turn_away(self, text: bytes) -> None:
        """A request that is not gRPC."""
        self._http2.send_response(self._id, [(b":status", b"400")])
        self._http2.send_data(self._id, text, end_stream=True)
        self._finish()

    def settle(self, drop: Callable[[], None], *, is_all_written: bool) -> bool:
        """After a write, whether it needs no other. `drop` ends a caller that does not read."""
        if self._http2.queued_body_size(self._id):
            if not self._timer:
                self._timer = asyncio.get_running_loop().call_later(LIMITS.transfer_seconds, drop)
            return False
        if self._timer:
            self._timer.cancel()
            self._timer = None
        if self.call and self._taken:
            self._taken.set()
        elif is_all_written and not self._may_lack_window():
            # The caller has its status, so it can stop sending.
            self._http2.reset_stream(self._id, ngh2.ErrorCode.NO_ERROR)
        else:
            return False
        return True

    def close(self) -> None:
        """Its stream has ended. Any work for it leaves the queue."""
        if self.task:
            self.task.cancel()
            self.call = self.task = None
        if self._timer:
            self._timer.cancel()
        if self.account:
            self.account.close()

    def _may_lack_window(self) -> bool:
        """nghttp2 sends trailers that were added after their message only while there is some."""
        windows = self._http2.remote_window_size, self._http2.stream_remote_window_size(self._id)
        return self._is_begun and min(windows) <= 0

    def _finish(self) -> None:
        self.call = self.task = None
        self.stream.close()
        self._send(self)

    def _add(self, message: bytes) -> None:
        http2, prefix = self._http2, PREFIX.pack(0, len(message))
        if self.call and not self._is_begun:
            self._is_begun = True
            http2.send_response(self._id, _head(self.call.reply_headers))
        if len(message) <= _SHORT_BYTES:
            http2.send_data(self._id, prefix + message)
            return
        if self.account:
            self.account.close()  # It counted the headers, or the message before.
        self.account = Account()
        self.account.add(len(message) + REQUEST_BYTES)
        http2.set_stream_priority(self._id, _IN_TURNS, ignore_client_signal=True)
        http2.send_data(self._id, prefix)
        http2.send_data(self._id, message)


# Most calls have the same ones as the call before.
@lru_cache(maxsize=16)
def _head(headers: Metadata) -> Metadata:
    return *_HEAD, *_custom(headers)


@lru_cache(maxsize=16)
def _status(code: StatusCode, details: str, trailers: Metadata) -> Metadata:
    fields = [(b"grpc-status", _NUMBERS[code]), *_custom(trailers)]
    short = details.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
    if text := quote(short, _UNESCAPED).strip():  # No value may begin or end with a space.
        fields.append((b"grpc-message", text.encode()))
    return tuple(fields)


def _custom(metadata: Metadata) -> list[tuple[bytes, bytes]]:
    return [field for field in metadata if field[0] not in _OWN]
