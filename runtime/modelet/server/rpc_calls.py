"""Takes one gRPC call from its metadata to its reply."""

import asyncio
import logging
import math
from collections.abc import Sequence
from time import perf_counter
from typing import Any

import grpc
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError

from modelet.errors import InvalidRequest, RequestError
from modelet.forwarding.grpc import relay
from modelet.forwarding.probes import is_probe_method
from modelet.limits import BODIES, LIMITS, ByteBudget
from modelet.protocols.rpc import GrpcCall, RpcMethod
from modelet.protos import message
from modelet.server.app import UNEXPECTED
from modelet.server.identity import Context, accept_rpc
from modelet.server.pod import Pod
from modelet.server.telemetry.metrics import Metrics
from modelet.server.telemetry.observers import RequestObserver, RequestRecord
from modelet.server.tokens import Tokens
from modelet.serving.catalog import Catalog
from modelet.timeline import Timeline, current_timeline
from modelet.transport import limits

logger = logging.getLogger(__name__)

_OK = grpc.StatusCode.OK
# Errors travel in trailers, which clients refuse beyond 8 KiB once percent-encoded.
_MAX_ERROR_BYTES = 1024


class RpcCalls:
    def __init__(
        self,
        catalog: Catalog,
        metrics: Metrics,
        revision: str | None,
        *,
        pod: Pod | None = None,
        tokens: Tokens | None = None,
        observers: Sequence[RequestObserver] = (),
    ) -> None:
        self.route = pod.route if pod else None
        self.last_call = -math.inf
        self._catalog = catalog
        self._metrics = metrics
        self._revision = [("modelet-revision", revision)] if revision else []
        self._pod = pod
        self._tokens = tokens
        self._witnesses = observers

    def handler(self, protocol: str, method: RpcMethod, types: MethodDescriptor) -> Any:
        request_type = message(types.input_type.full_name)
        reply_type = message(types.output_type.full_name)
        name, pod = f"/{types.containing_service.full_name}/{types.name}", self._pod
        is_probe = is_probe_method(name)
        tokens = None if is_probe else self._tokens
        meter = pod.meter if pod and not is_probe else None
        bodies = ByteBudget() if is_probe else BODIES  # Probes answer under any load, and add none.

        async def handle(_: object, context: Context) -> bytes:
            received: dict[str, Any] = dict(context.invocation_metadata() or ())
            echo = await accept_rpc(self.route, received.items(), context)
            rpc, code, details = GrpcCall(request_type(), reply_type()), _OK, ""
            request = Timeline(perf_counter(), received.get("x-request-id"))
            current_timeline.set(request)
            self.last_call, forwarded = request.arrived, None
            try:
                if tokens and (error := tokens.refusal(received.get("authorization", "").encode())):
                    raise error
                body = await _read(context)
                request.arrived = perf_counter()
                bodies.take(len(body))
                if meter:
                    meter.enter()
                try:
                    _parse(rpc, body)
                    if pod and pod.hop:
                        forwarded = await pod.hop.offer_rpc(method, name, rpc, body, context)
                    if not forwarded:
                        await method.answer(self._catalog, rpc)
                finally:
                    bodies.release(len(body))
                    if meter:
                        meter.leave()
            except Exception as failure:
                code, details = _explain(failure, method)
            # gRPC keeps the frame of a call that it aborts until the next garbage collection.
            body, error = b"", None
            if forwarded:
                del rpc
                return await relay(forwarded, context, extra=echo)

            outcome = (protocol, method.operation, rpc.model, code.name, request, perf_counter())
            self._metrics.answered(*outcome)
            for observer in self._witnesses:
                observer(RequestRecord(*outcome, lambda key: received.get(key, "")))
            metadata = (*self._metadata(rpc, request), *echo)
            reply: bytes = rpc.reply.SerializeToString() if code is _OK else b""
            del rpc, outcome  # Nor may a caller that is slow to read keep a version loaded.
            if code is not _OK:
                # No headers go ahead of an error, or a client's retry policy would not apply.
                await context.abort(code, details, metadata)
            context.set_trailing_metadata(metadata)
            await context.send_initial_metadata(metadata)
            return reply

        # A unary call is a stream of one on the wire. As such, it comes to us before it is read.
        return grpc.stream_unary_rpc_method_handler(handle)

    def _metadata(self, rpc: GrpcCall, request: Timeline) -> list[tuple[str, str]]:
        metadata = self._revision.copy()
        # gRPC takes in values that it would fail a reply for.
        if (sent := request.request_id) and sent.isascii() and sent.isprintable():
            metadata.append(("x-request-id", sent))
        if rpc.model:
            metadata.append(("modelet-model-version", str(rpc.model.version)))
        return metadata


async def _read(context: Context) -> bytes:
    try:
        async with asyncio.timeout(LIMITS.transfer_seconds):
            body = await context.read()
    except TimeoutError:
        raise limits.too_slow() from None
    if not isinstance(body, bytes):
        raise InvalidRequest(f"The call has no request message, or one over {LIMITS.body_text}.")
    return body


def _parse(rpc: GrpcCall, body: bytes) -> None:
    try:
        rpc.request.ParseFromString(body)
    except DecodeError:
        name = rpc.request.DESCRIPTOR.full_name
        raise InvalidRequest(f"The request is not a valid {name}.") from None


def _explain(error: Exception, method: RpcMethod) -> tuple[grpc.StatusCode, str]:
    if not isinstance(error, RequestError):
        logger.error("A gRPC %s call failed", method.operation, exc_info=error)
        return grpc.StatusCode.INTERNAL, UNEXPECTED
    code = method.status_codes.get(type(error), grpc.StatusCode.INTERNAL)
    if code is grpc.StatusCode.INTERNAL:
        logger.error("%s", error)
    return code, str(error).encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
