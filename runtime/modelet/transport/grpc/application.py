"""Takes each gRPC call to whoever answers it, and the reply back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import aclosing

from modelet.budget import Account
from modelet.errors import UNEXPECTED, NotFound, QueueFull, RequestError, TooLarge, TooSlow
from modelet.limits import LIMITS
from modelet.transport.grpc.call import GrpcCall, StatusCode
from modelet.transport.grpc.reply import Reply
from modelet.transport.grpc.services import Method, StandardServices
from modelet.transport.grpc.stream import ENCODINGS, Stream, open_call, seconds_of

logger = logging.getLogger(__name__)

Respond = Callable[[GrpcCall], Awaitable[bytes]]

_OK = StatusCode.OK
_CODES: dict[type[RequestError], StatusCode] = {
    NotFound: StatusCode.NOT_FOUND,
    QueueFull: StatusCode.UNAVAILABLE,
    TooLarge: StatusCode.RESOURCE_EXHAUSTED,
    TooSlow: StatusCode.DEADLINE_EXCEEDED,
}
_READABLE = (b"identity", *ENCODINGS)
# HTTP/2 counts this much for each header, beside its name and value.
_FIELD_BYTES = 32
# Python takes this much more.
_PAIR_BYTES = 128
# A probe's headers fit in this, and so are read however full the budget is.
_FREE_BYTES = 2**12
# The event loop rounds its timers.
_TICK_SECONDS = 0.002


class Application:
    def __init__(
        self,
        methods: Collection[str],
        respond: Respond,
        accepts: Callable[[GrpcCall], bool],
        standard: StandardServices,
    ) -> None:
        self._methods = frozenset(methods)
        self._respond = respond
        self._accepts = accepts
        self._standard = standard
        self._loop = asyncio.get_running_loop()

    def begin(self, reply: Reply, headers: Sequence[tuple[bytes, bytes]]) -> None:
        try:
            _make_room_for(headers, reply)
        except RequestError as error:
            reply.call = call = GrpcCall("")
            _refuse(call, error)
        else:
            reply.call = call = GrpcCall("", headers)
            call.path, call.stream = call.headers.get(b":path", b"").decode("latin-1"), reply.stream
        reply.task = self._loop.create_task(self._answer(reply))

    async def _answer(self, reply: Reply) -> None:
        """Its task is cancelled when the caller leaves."""
        call, timer, body = reply.call, None, None
        assert call
        if call.reply_status is not _OK:
            return reply.end(None)
        if b"te" not in call.headers:
            return reply.turn_away(b"This port takes only gRPC, with te: trailers.\n")
        try:
            if timeout := call.headers.get(b"grpc-timeout"):
                timer = _cancel_after(seconds_of(timeout), call.stream)
            if call.path in self._methods and _is_readable(call):
                body = await self._respond(call)
            elif method := self._standard_method(call):
                with open_call():
                    async with aclosing(method(call)) as messages:
                        async for message in messages:
                            await reply.send(message)
        except RequestError as error:
            _refuse(call, error)
        except asyncio.CancelledError:
            deadline = call.stream.deadline
            is_late = deadline is not None and deadline - _TICK_SECONDS < _now()
            call.reply_status = StatusCode.DEADLINE_EXCEEDED if is_late else StatusCode.CANCELLED
            call.reply_details = "Deadline Exceeded" if is_late else ""
        except Exception:
            logger.exception("%s %r failed", call.method, call.path)
            call.reply_status, call.reply_details = StatusCode.INTERNAL, UNEXPECTED
        finally:
            if timer:
                timer.cancel()
        return reply.end(body if call.reply_status is _OK else None)

    def _standard_method(self, call: GrpcCall) -> Method | None:
        """Or None, with the refusal in the call."""
        if not self._accepts(call):
            return None
        if not _is_readable(call):
            call.reply_details = "That grpc-encoding is not supported. Use gzip or deflate."
        elif method := self._standard.methods.get(call.path):
            return method
        else:
            call.reply_details = "Method not found!"
        call.reply_status = StatusCode.UNIMPLEMENTED
        return None


def _is_readable(call: GrpcCall) -> bool:
    return call.headers.get(b"grpc-encoding", b"identity") in _READABLE


def _refuse(call: GrpcCall, error: RequestError) -> None:
    call.reply_status = _CODES.get(type(error), StatusCode.INVALID_ARGUMENT)
    call.reply_details = str(error)


def _make_room_for(headers: Sequence[tuple[bytes, bytes]], reply: Reply) -> None:
    size = len(headers) * _FIELD_BYTES
    for name, value in headers:
        size += len(name) + len(value)
    if size > LIMITS.header_bytes:
        raise TooLarge(
            f"The metadata size is over {LIMITS.header_bytes // 1024} KiB "
            "(spec.limits.maxHeaderKiB). Send less."
        )
    if size > _FREE_BYTES:
        reply.account = Account()
        reply.account.take(size + len(headers) * _PAIR_BYTES)


def _now() -> float:
    return asyncio.get_running_loop().time()


def _cancel_after(seconds: float, stream: Stream) -> asyncio.TimerHandle:
    """A caller gives up by itself, but a proxy may not pass that on."""
    task = asyncio.current_task()
    assert task
    stream.deadline = _now() + seconds
    return task.get_loop().call_later(seconds, task.cancel)
