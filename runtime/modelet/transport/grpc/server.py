"""The gRPC server, which shares the event loop with the HTTP one."""

import asyncio
import time
from collections.abc import Sequence
from typing import Any

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2, reflection_pb2_grpc

from modelet.errors import StartupError
from modelet.limits import LIMITS
from modelet.protocols.rpc import RpcService
from modelet.protos import pool
from modelet.server.identity import Health, Reflection, UnknownMethods
from modelet.server.rpc_calls import RpcCalls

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


class RpcServer:
    """Create it on the event loop."""

    def __init__(
        self,
        services: Sequence[RpcService],
        calls: RpcCalls,
        *,
        connection_seconds: float | None = None,
    ) -> None:
        """A connection that is `connection_seconds` old is asked to make way for a new one."""
        self._connection_seconds = connection_seconds
        self._calls, route = calls, calls.route
        self._names = [service.name for service in services]
        options = _OPTIONS | {
            "grpc.max_receive_message_length": LIMITS.body_bytes,
            "grpc.max_metadata_size": LIMITS.header_bytes,
            "grpc.absolute_max_metadata_size": LIMITS.header_bytes,
            "grpc.max_allowed_incoming_connections": LIMITS.connections,
        }
        if connection_seconds:
            options["grpc.max_connection_age_ms"] = int(connection_seconds * 1000)
        self._server = grpc.aio.server(options=list(options.items()))
        for service in services:
            methods = pool().FindServiceByName(service.name).methods_by_name
            handlers = {
                name: calls.handler(service.protocol, method, methods[name])
                for name, method in service.methods.items()
            }
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.name, handlers)]
            )
        self._health = Health(route)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        for module in (health_pb2, reflection_pb2):
            pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        add_reflection: Any = reflection_pb2_grpc.add_ServerReflectionServicer_to_server
        add_reflection(Reflection(route, listed, pool()), self._server)
        self._server.add_generic_rpc_handlers([UnknownMethods(route)])

    async def start(self, address: str, credentials: grpc.ServerCredentials | None) -> None:
        try:
            if credentials:
                self._server.add_secure_port(address, credentials)
            else:
                self._server.add_insecure_port(address)
        except RuntimeError as error:
            remedy = "Check the key and certificate." if credentials else "Choose another port."
            raise StartupError(f"gRPC cannot listen on {address}. {remedy}") from error
        for name in self._names:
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
            last_call = self._calls.last_call
            await asyncio.sleep(max(0, min(last_call + _QUIET, patience) - time.perf_counter()))
            # If this process was held up meanwhile, the calls that came are yet to be seen.
            await asyncio.sleep(_CATCH_UP_SECONDS)
            if self._calls.last_call == last_call:
                break
        await self._server.stop(grace)

    async def abort(self) -> None:
        await self._server.stop(0)
