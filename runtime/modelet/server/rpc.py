"""The gRPC server, which shares the event loop with the HTTP one."""

import asyncio
import logging
import math
import time
from collections.abc import Iterable, Sequence
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection, reflection_pb2, reflection_pb2_grpc

from modelet.errors import RequestError, StartupError
from modelet.forwarding.probes import method_counts_as_use
from modelet.protocols.rpc import Rpc, RpcMethod, RpcService
from modelet.protos import message, pool
from modelet.server.app import UNEXPECTED
from modelet.server.limits import MAX_BODY_BYTES
from modelet.server.metrics import Metrics
from modelet.server.pod import Pod
from modelet.server.route import Context, Health, Reflection, UnknownMethods, accept_rpc
from modelet.serving.catalog import Catalog

logger = logging.getLogger(__name__)

_OK = grpc.StatusCode.OK
# Errors travel in trailers, which clients refuse beyond 8 KiB once percent-encoded.
_MAX_ERROR_BYTES = 1024
_AGE_WITH_JITTER = 1.2
# With no call for this many seconds, the callers count as gone.
_QUIET = 2
_OPTIONS = {
    "grpc.max_receive_message_length": MAX_BODY_BYTES,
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
        catalog: Catalog,
        metrics: Metrics,
        revision: str | None,
        *,
        connection_seconds: float | None = None,
        pod: Pod | None = None,
    ) -> None:
        """A connection that is `connection_seconds` old is asked to make way for a new one."""
        self._connection_seconds = connection_seconds
        self._pod = pod
        self._route = pod.route if pod else None
        self._last_call = -math.inf
        self._catalog = catalog
        self._metrics = metrics
        self._revision = [("modelet-revision", revision)] if revision else []
        self._names = [service.name for service in services]
        options = dict(_OPTIONS)
        if connection_seconds:
            options["grpc.max_connection_age_ms"] = int(connection_seconds * 1000)
        self._server = grpc.aio.server(options=list(options.items()))
        for service in services:
            methods = pool().FindServiceByName(service.name).methods_by_name
            handlers = {
                name: self._handler(service.protocol, method, methods[name])
                for name, method in service.methods.items()
            }
            self._server.add_generic_rpc_handlers(
                [grpc.method_handlers_generic_handler(service.name, handlers)]
            )
        self._health = Health(self._route)
        health_pb2_grpc.add_HealthServicer_to_server(self._health, self._server)
        for module in (health_pb2, reflection_pb2):
            pool().AddSerializedFile(module.DESCRIPTOR.serialized_pb)
        listed = [*self._names, health.SERVICE_NAME, reflection.SERVICE_NAME]
        add_reflection: Any = reflection_pb2_grpc.add_ServerReflectionServicer_to_server
        add_reflection(Reflection(self._route, listed, pool()), self._server)
        self._server.add_generic_rpc_handlers([UnknownMethods(self._route)])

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
        while delay:
            wait = min(self._last_call + _QUIET, patience) - time.perf_counter()
            if wait <= 0:
                break
            await asyncio.sleep(wait)
        await self._server.stop(grace)

    async def abort(self) -> None:
        await self._server.stop(0)

    def _handler(self, protocol: str, method: RpcMethod, types: MethodDescriptor) -> Any:
        request_type = message(types.input_type.full_name)
        reply_type = message(types.output_type.full_name)
        name, pod = f"/{types.containing_service.full_name}/{types.name}", self._pod
        meter = pod.meter if pod and method_counts_as_use(name) else None

        async def handle(body: bytes, context: Context) -> bytes:
            started = self._last_call = time.perf_counter()
            received = context.invocation_metadata() or ()
            echo = await accept_rpc(self._route, received, context)
            rpc = Rpc(request_type(), reply_type())
            if meter:
                meter.enter()
            try:
                code, details = _parse(rpc, body)
                if code is _OK and pod and pod.hop:
                    reply = await pod.hop.offer_rpc(method, name, rpc.request, body, context, echo)
                    if reply is not None:
                        return reply
                if code is _OK:
                    code, details = await self._answer(method, rpc)
            finally:
                if meter:
                    meter.leave()
            metadata = self._metadata(rpc, received) + echo
            seconds = time.perf_counter() - started
            self._metrics.answered(protocol, method.operation, rpc.model, code.name, seconds)
            rpc.model = None  # A caller that is slow to read must not keep a version loaded.
            if code is not _OK:
                # No headers go ahead of an error, or a client's retry policy would not apply.
                short = details.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
                await context.abort(code, short, metadata)
            context.set_trailing_metadata(metadata)
            await context.send_initial_metadata(metadata)
            return bytes(rpc.reply.SerializeToString())

        return grpc.unary_unary_rpc_method_handler(handle)

    async def _answer(self, method: RpcMethod, rpc: Rpc) -> tuple[grpc.StatusCode, str]:
        try:
            await method.answer(self._catalog, rpc)
        except RequestError as error:
            code = method.status_codes.get(type(error), grpc.StatusCode.INTERNAL)
            if code is grpc.StatusCode.INTERNAL:
                logger.error("%s", error)
            return code, str(error)
        except Exception:
            logger.exception("A gRPC %s call failed", method.operation)
            return grpc.StatusCode.INTERNAL, UNEXPECTED
        return _OK, ""

    def _metadata(self, rpc: Rpc, received: Iterable[Any]) -> tuple[tuple[str, Any], ...]:
        metadata = [*self._revision, *((k, v) for k, v in received if k == "x-request-id")]
        if rpc.model:
            metadata.append(("modelet-model-version", str(rpc.model.version)))
        return tuple(metadata)


def _parse(rpc: Rpc, body: bytes) -> tuple[grpc.StatusCode, str]:
    try:
        rpc.request.ParseFromString(body)
    except DecodeError:
        name = rpc.request.DESCRIPTOR.full_name
        return grpc.StatusCode.INVALID_ARGUMENT, f"The request is not a valid {name}."
    return _OK, ""
