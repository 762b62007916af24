"""The gRPC server, which shares the event loop with the HTTP one.

Beside its own methods it has health, reflection, and a refusal of all others.
"""

import asyncio
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Collection
from contextlib import aclosing
from functools import partial
from operator import methodcaller
from typing import Any

import grpc
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2
from grpc_reflection.v1alpha import reflection, reflection_pb2

from modelet.budget import BUDGET, Account, no_room
from modelet.errors import QueueFull, RequestError, StartupError, TooLarge, TooSlow
from modelet.limits import LIMITS
from modelet.protos import pool
from modelet.transport.certificate import GrpcCredentials
from modelet.transport.compression import encoding_of_message, inflate
from modelet.transport.grpc.arrivals import ARRIVALS
from modelet.transport.grpc.call import GrpcCall, StatusCode
from modelet.transport.grpc.unread import UnreadReplies

_OK = StatusCode.OK
# Errors travel in trailers, which clients refuse beyond 8 KiB once percent-encoded.
_MAX_ERROR_BYTES = 1024
_AGE_WITH_JITTER = 1.2
# With no call for this many seconds, the callers count as gone.
_QUIET = 2
_CATCH_UP_SECONDS = 0.25
_OPTIONS = {
    "grpc.max_send_message_length": -1,
    # Otherwise a second server on the same port would quietly take half of the calls.
    "grpc.so_reuseport": 0,
    "grpc.enable_channelz": 0,  # Nothing serves it, and it costs each call.
    # Probing would widen the windows, which bound what a call sends before it is read, and after.
    "grpc.http2.bdp_probe": 0,
}
_CALL_BYTES = 2**15
_OWN_REQUEST_BYTES = 4096
_OWN_CODES: dict[type[Exception], grpc.StatusCode] = {
    TooLarge: grpc.StatusCode.RESOURCE_EXHAUSTED,
    TooSlow: grpc.StatusCode.DEADLINE_EXCEEDED,
    QueueFull: grpc.StatusCode.UNAVAILABLE,
}

Context = grpc.aio.ServicerContext[Any, Any]
_serialise = methodcaller("SerializeToString")


class GrpcServer:
    """Create it on the event loop."""

    def __init__(
        self,
        methods: Collection[str],
        respond: Callable[[GrpcCall], Awaitable[bytes]],
        *,
        accepts: Callable[[GrpcCall], bool] = lambda call: True,
        is_ready: Callable[[], bool] = lambda: True,
        connection_seconds: float | None = None,
        max_message_bytes: int | None = None,
        max_unread_calls: int | None = None,
    ) -> None:
        """`respond` answers the `methods`, and leaves the reply's status and metadata in the call.

        `accepts` is asked about every other call, and leaves any refusal there too.
        A connection that is `connection_seconds` old is asked to make way for a new one.
        `max_unread_calls` is for a server whose calls may wait long before they are read. It is
        also the limit on connections then.
        """
        self._respond = respond
        self._accepts = accepts
        self._connection_seconds = connection_seconds
        self._last_call = -math.inf
        options = _OPTIONS | {
            "grpc.max_receive_message_length": max_message_bytes or LIMITS.message_bytes,
            "grpc.max_metadata_size": LIMITS.header_bytes,
            "grpc.absolute_max_metadata_size": LIMITS.header_bytes,
            "grpc.max_allowed_incoming_connections": max_unread_calls or LIMITS.connections,
        }
        if connection_seconds:
            # With no grace set, the calls on an old connection have all the time they need.
            options["grpc.max_connection_age_ms"] = int(connection_seconds * 1000)
        if max_unread_calls:
            options |= {
                # By default, a burst of over 1,000 calls has some cancelled before we see them.
                "grpc.server.max_pending_requests": max_unread_calls,
                "grpc.server.max_pending_requests_hard_limit": max_unread_calls,
            }
        else:  # `read_message` does that, within the budget and off the event loop.
            options["grpc.per_message_decompression"] = 0
        # A unary call is a stream of one on the wire. As such, it comes to us before it is read.
        handlers: dict[str, Any] = {
            path: grpc.stream_unary_rpc_method_handler(partial(self._answer, path))
            for path in methods
        }
        handlers |= {
            f"/{health.SERVICE_NAME}/Check": grpc.stream_unary_rpc_method_handler(
                self._check, response_serializer=_serialise
            ),
            f"/{health.SERVICE_NAME}/Watch": _streaming(self._watch),
            f"/{reflection.SERVICE_NAME}/ServerReflectionInfo": _streaming(self._reflect),
        }
        by_path = _ByPath(handlers, otherwise=_streaming(self._refuse))
        self._server = grpc.aio.server(handlers=[by_path], options=list(options.items()))
        self._services = list(dict.fromkeys(path.split("/")[1] for path in methods))
        self._health = health.aio.HealthServicer()
        for module in (health_pb2, reflection_pb2):
            pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        names = [*self._services, health.SERVICE_NAME, reflection.SERVICE_NAME]
        self._reflection = reflection.aio.ReflectionServicer(names, pool())
        self._is_ready = is_ready

    async def start(self, address: str, credentials: GrpcCredentials | None = None) -> None:
        try:
            if credentials:
                port = self._server.add_secure_port(address, credentials)
            else:
                port = self._server.add_insecure_port(address)
        except RuntimeError as error:
            remedy = "Check the key and certificate." if credentials else "Choose another port."
            raise StartupError(f"gRPC cannot listen on {address}. {remedy}") from error
        self._unread = UnreadReplies(port)
        for name in self._services:
            # A probe may name a service with or without its package.
            for spelling in (name, name.rpartition(".")[2]):
                await self._health.set(spelling, health_pb2.HealthCheckResponse.SERVING)
        await self._server.start()

    async def drain(self, *, delay: float, grace: float) -> None:
        """Report NOT_SERVING, serve on for `delay`, then send GOAWAY and finish running calls."""
        await self._health.enter_graceful_shutdown()
        await asyncio.sleep(delay)
        # Stopping cancels the calls that are on their way, and the GOAWAY for old age does not.
        # So callers that are still here get the time to be moved by that.
        patience = time.perf_counter() + (self._connection_seconds or 0) * _AGE_WITH_JITTER
        while delay and time.perf_counter() < patience:
            last_call = self._last_call
            await asyncio.sleep(max(0, min(last_call + _QUIET, patience) - time.perf_counter()))
            # If this process was held up meanwhile, the calls that came are yet to be seen.
            await asyncio.sleep(_CATCH_UP_SECONDS)
            if self._last_call == last_call:
                break
        await self.stop(grace)

    async def stop(self, grace: float) -> None:
        """Calls that still run after `grace` seconds are cancelled."""
        await self._server.stop(grace)

    async def _answer(self, path: str, _: object, context: Context) -> bytes:
        self._last_call = time.perf_counter()
        account = await _open_account(context)
        call = GrpcCall(path, context.invocation_metadata() or ())
        call.stream = context
        body = await self._respond(call)
        code, details = call.reply_status, call.reply_details
        headers, trailers = call.reply_headers, call.reply_trailers
        # gRPC keeps the frame of a call that it aborts until the next garbage collection.
        del call
        if code is not _OK:
            # No headers go ahead of an error, or a client's retry policy would not apply.
            await context.abort(grpc.StatusCode[code], _shortened(details), trailers)
        account.add(2 * len(body))  # gRPC sends a copy.
        self._unread.watch(context)
        context.set_trailing_metadata(trailers)
        await context.send_initial_metadata(headers)
        return body

    async def _check(self, _: object, context: Any) -> Any:
        reply = await self._health.Check(await self._health_request(context), context)
        return reply if self._is_ready() else health_pb2.HealthCheckResponse(status="NOT_SERVING")

    async def _watch(self, _: object, context: Any) -> None:
        await self._health.Watch(await self._health_request(context), context)

    async def _health_request(self, context: Context) -> Any:
        await self._admit(context)
        async with aclosing(_requests(context, health_pb2.HealthCheckRequest)) as requests:
            return await anext(requests, health_pb2.HealthCheckRequest())

    async def _reflect(self, _: object, context: Any) -> AsyncIterator[Any]:
        await self._admit(context)
        requests: Any = _requests(context, reflection_pb2.ServerReflectionRequest)
        replies: Any = self._reflection.ServerReflectionInfo(requests, context)
        async for reply in replies:
            yield reply

    async def _refuse(self, _: object, context: Context) -> None:
        """gRPC's own refusal would lack the trailers that `_admit` adds."""
        await self._admit(context)
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")

    async def _admit(self, context: Context) -> None:
        await _open_account(context)
        call = GrpcCall("", context.invocation_metadata() or ())
        if not self._accepts(call):
            await context.abort(grpc.StatusCode[call.reply_status], call.reply_details)
        context.set_trailing_metadata(call.reply_trailers)


class _ByPath(grpc.GenericRpcHandler):
    def __init__(self, handlers: dict[str, Any], otherwise: Any) -> None:
        self._handlers = handlers
        self._otherwise = otherwise

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return self._handlers.get(handler_call_details.method, self._otherwise)


def _streaming(method: Any) -> Any:
    return grpc.stream_stream_rpc_method_handler(method, response_serializer=_serialise)


async def _open_account(context: Any) -> Account:
    """For what gRPC holds of a call, until it has sent the reply or the caller has gone."""
    if BUDGET.bytes > 2 * BUDGET.limit - BUDGET.large_limit:  # Up to here, probes are answered.
        await context.abort(grpc.StatusCode.UNAVAILABLE, str(no_room()))
    account = Account()
    account.add(_CALL_BYTES)
    context.add_done_callback(lambda _: account.close())
    return account


async def _requests(context: Context, request_type: Any) -> AsyncGenerator[Any]:
    """Of health and reflection, which are short."""
    try:
        while isinstance(body := await ARRIVALS.receive(context.read()), bytes):
            if len(body) <= _OWN_REQUEST_BYTES and (encoding := encoding_of_message(body)):
                body = bytes(inflate(body, encoding))
            if len(body) > _OWN_REQUEST_BYTES:
                raise TooLarge(f"The request is over {_OWN_REQUEST_BYTES} bytes.")
            yield request_type.FromString(body)
    except (RequestError, DecodeError) as error:
        code = _OWN_CODES.get(type(error), grpc.StatusCode.INVALID_ARGUMENT)
        await context.abort(code, str(error))


def _shortened(details: str) -> str:
    return details.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
