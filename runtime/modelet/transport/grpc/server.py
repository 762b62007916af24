"""The gRPC server, which shares the event loop with the HTTP one.

Beside its own methods it has health, reflection, and a refusal of all others.
"""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection, Sequence
from functools import partial
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2, reflection_pb2_grpc

from modelet.errors import StartupError
from modelet.limits import LIMITS
from modelet.protos import pool
from modelet.transport.certificate import GrpcCredentials
from modelet.transport.grpc.call import GrpcCall, StatusCode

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
}

Context = grpc.aio.ServicerContext[Any, Any]
Admit = Callable[[Context], Awaitable[None]]
"""It aborts a call that is not to be answered."""


class Health(health.aio.HealthServicer):
    def __init__(self, admit: Admit, is_ready: Callable[[], bool]) -> None:
        super().__init__()
        self._admit = admit
        self._is_ready = is_ready

    async def report_serving(self, services: Sequence[str]) -> None:
        for name in services:
            # A probe may name a service with or without its package.
            for spelling in (name, name.rpartition(".")[2]):
                await self.set(spelling, health_pb2.HealthCheckResponse.SERVING)

    async def Check(self, request: Any, context: Any) -> Any:
        await self._admit(context)
        reply = await super().Check(request, context)
        return reply if self._is_ready() else health_pb2.HealthCheckResponse(status="NOT_SERVING")

    async def Watch(self, request: Any, context: Any) -> Any:
        await self._admit(context)
        await super().Watch(request, context)


class Reflection(reflection.aio.ReflectionServicer):
    def __init__(self, admit: Admit, services: Sequence[str]) -> None:
        for module in (health_pb2, reflection_pb2):
            pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        super().__init__([*services, health.SERVICE_NAME, reflection.SERVICE_NAME], pool())
        self._admit = admit

    async def ServerReflectionInfo(self, requests: Any, context: Any) -> Any:
        await self._admit(context)
        replies: Any = super().ServerReflectionInfo(requests, context)
        async for reply in replies:
            yield reply


class UnknownMethods(grpc.GenericRpcHandler):
    """gRPC's own refusal would lack the trailers that `admit` adds."""

    def __init__(self, admit: Admit) -> None:
        self._admit = admit

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return grpc.stream_stream_rpc_method_handler(self._refuse)

    async def _refuse(self, requests: Any, context: Context) -> None:
        await self._admit(context)
        await context.abort(grpc.StatusCode.UNIMPLEMENTED, "Method not found!")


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
            "grpc.max_receive_message_length": max_message_bytes or LIMITS.body_bytes,
            "grpc.max_metadata_size": LIMITS.header_bytes,
            "grpc.absolute_max_metadata_size": LIMITS.header_bytes,
            "grpc.max_allowed_incoming_connections": max_unread_calls or LIMITS.connections,
        }
        if connection_seconds:
            # With no grace set, the calls on an old connection have all the time they need.
            options["grpc.max_connection_age_ms"] = int(connection_seconds * 1000)
        if max_unread_calls:
            options |= {
                # Probing would widen the windows, which bound what a call sends before it is read.
                "grpc.http2.bdp_probe": 0,
                # By default, a burst of over 1,000 calls has some cancelled before we see them.
                "grpc.server.max_pending_requests": max_unread_calls,
                "grpc.server.max_pending_requests_hard_limit": max_unread_calls,
            }
        # A unary call is a stream of one on the wire. As such, it comes to us before it is read.
        handlers: dict[str, Any] = {
            path: grpc.stream_unary_rpc_method_handler(partial(self._answer, path))
            for path in methods
        }
        self._server = grpc.aio.server(handlers=[_ByPath(handlers)], options=list(options.items()))
        self._services = list(dict.fromkeys(path.split("/")[1] for path in methods))
        self._health = Health(self._admit, is_ready)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        add_reflection: Any = reflection_pb2_grpc.add_ServerReflectionServicer_to_server
        add_reflection(Reflection(self._admit, self._services), self._server)
        self._server.add_generic_rpc_handlers([UnknownMethods(self._admit)])

    async def start(self, address: str, credentials: GrpcCredentials | None = None) -> None:
        try:
            if credentials:
                self._server.add_secure_port(address, credentials)
            else:
                self._server.add_insecure_port(address)
        except RuntimeError as error:
            remedy = "Check the key and certificate." if credentials else "Choose another port."
            raise StartupError(f"gRPC cannot listen on {address}. {remedy}") from error
        await self._health.report_serving(self._services)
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
        context.set_trailing_metadata(trailers)
        await context.send_initial_metadata(headers)
        return body

    async def _admit(self, context: Context) -> None:
        call = GrpcCall("", context.invocation_metadata() or ())
        if not self._accepts(call):
            await context.abort(grpc.StatusCode[call.reply_status], call.reply_details)
        context.set_trailing_metadata(call.reply_trailers)


class _ByPath(grpc.GenericRpcHandler):
    def __init__(self, handlers: dict[str, Any]) -> None:
        self._handlers = handlers

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        return self._handlers.get(handler_call_details.method)


def _shortened(details: str) -> str:
    return details.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
