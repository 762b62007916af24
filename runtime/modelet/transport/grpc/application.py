"""Takes each gRPC call from h2corn to whoever answers it, and the reply back."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import aclosing
from typing import Any

from modelet.budget import REQUEST_BYTES, Account
from modelet.errors import UNEXPECTED, NotFound, QueueFull, RequestError, TooLarge, TooSlow
from modelet.limits import LIMITS
from modelet.transport.grpc import reply
from modelet.transport.grpc.call import GrpcCall, StatusCode
from modelet.transport.grpc.relay import Relay, Relays
from modelet.transport.grpc.reply import Send
from modelet.transport.grpc.services import Method, StandardServices
from modelet.transport.grpc.stream import ENCODINGS, PREFIX, Receive, Stream, open_call, seconds_of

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
# A longer reply counts towards the budget until it has been written.
_SHORT_REPLY_BYTES = 2**10
# The event loop rounds its timers.
_TICK_SECONDS = 0.002


class Application:
    def __init__(
        self,
        methods: Collection[str],
        respond: Respond,
        accepts: Callable[[GrpcCall], bool],
        standard: StandardServices,
        relays: Relays,
    ) -> None:
        self._methods = frozenset(methods)
        self._respond = respond
        self._accepts = accepts
        self._standard = standard
        self._relays = relays.open

    async def answer(self, scope: dict[str, Any], receive: Receive, send: Send) -> None:
        """Its task is cancelled when the caller leaves. h2corn would print what it raises."""
        relay = self._relays.get((scope.get("client") or ("",))[0])
        if not (relay and "http.response.trailers" in scope["extensions"]):
            await _turn_away(scope, send)
            return
        call = GrpcCall(scope["path"], scope["headers"])
        call.stream = stream = Stream(receive, relay.peer)
        timer, is_begun, body = None, False, b""
        try:
            _require_few_headers(call)
            if timeout := call.headers.get(b"grpc-timeout"):
                timer = _cancel_after(seconds_of(timeout), stream)
            if call.path in self._methods and _is_readable(call):
                body = await self._respond(call)
            elif method := self._standard_method(call):
                with open_call():
                    async with aclosing(method(call)) as messages:
                        async for message in messages:
                            if not is_begun:
                                is_begun = True
                                await send(reply.head_and_tail(call.reply_headers, ())[0])
                            await reply.send_message(send, message)
        except RequestError as error:
            call.reply_status = _CODES.get(type(error), StatusCode.INVALID_ARGUMENT)
            call.reply_details = str(error)
        except asyncio.CancelledError:
            relay.note_cancellation()
            is_late = stream.deadline is not None and stream.deadline - _TICK_SECONDS < _now()
            call.reply_status = StatusCode.DEADLINE_EXCEEDED if is_late else StatusCode.CANCELLED
            call.reply_details = "Deadline Exceeded" if is_late else ""
        except Exception:
            if is_begun:
                raise  # The caller has gone, which h2corn keeps quiet about.
            logger.exception("%s %r failed", call.method, call.path)
            call.reply_status, call.reply_details = StatusCode.INTERNAL, UNEXPECTED
        finally:
            if timer:
                timer.cancel()

        if is_begun:
            await send(reply.data(b"", is_last=True))
            await send(reply.tail(call.reply_status, call.reply_details, call.reply_trailers))
        elif call.reply_status is not _OK or call.path not in self._methods:
            await reply.send_status(send, call)
        elif len(body) > _SHORT_REPLY_BYTES:
            call.body, call.request, call.reply = b"", None, None  # It may be read slowly.
            await _send_long(send, call, body, relay)
        else:
            head, tail = reply.head_and_tail(call.reply_headers, call.reply_trailers)
            await send(head)
            await send(reply.data(PREFIX.pack(0, len(body)) + body, is_last=True))
            await send(tail)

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


def _require_few_headers(call: GrpcCall) -> None:
    size = len(call.path)
    for name, value in call.metadata:
        size += len(name) + len(value) + _FIELD_BYTES
    if size > LIMITS.header_bytes:
        raise TooLarge(
            f"The metadata size is over {LIMITS.header_bytes // 1024} KiB "
            "(spec.limits.maxHeaderKiB). Send less."
        )


def _now() -> float:
    return asyncio.get_running_loop().time()


def _cancel_after(seconds: float, stream: Stream) -> asyncio.TimerHandle:
    """A caller gives up by itself, but a proxy may not pass that on."""
    task = asyncio.current_task()
    assert task
    stream.deadline = _now() + seconds
    return task.get_loop().call_later(seconds, task.cancel)


async def _send_long(send: Send, call: GrpcCall, body: bytes, relay: Relay) -> None:
    head, tail = reply.head_and_tail(call.reply_headers, call.reply_trailers)
    timer = asyncio.get_running_loop().call_later(LIMITS.transfer_seconds, _drop, relay)
    account = Account()
    account.add(len(body) + REQUEST_BYTES)
    try:
        await send(head)
        await reply.send_message(send, body)
        await send(reply.data(b"", is_last=True))
        await send(tail)
        await call.stream.wait_until_closed()
    finally:
        timer.cancel()
        account.close()


def _drop(relay: Relay) -> None:
    if not relay.outer.is_closing():
        logger.warning(
            "Dropping a gRPC connection that left a reply unread for %g s "
            "(spec.limits.maxTransferSeconds).",
            LIMITS.transfer_seconds,
        )
    relay.abort()


async def _turn_away(scope: dict[str, Any], send: Send) -> None:
    if scope["type"] == "websocket":
        await send({"type": "websocket.close"})
    else:
        await send({"type": "http.response.start", "status": 400})
        await send(reply.data(b"This port takes only gRPC, with te: trailers.\n", is_last=True))
