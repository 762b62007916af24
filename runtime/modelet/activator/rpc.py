"""Answers a gRPC call for a service."""

import asyncio
import math
from collections.abc import Awaitable
from dataclasses import replace
from functools import partial
from typing import Any

import grpc

from modelet.activator import probe_responder, refusals
from modelet.activator.budget import OVERHEAD_BYTES
from modelet.activator.held_requests import Ticket
from modelet.activator.read_slots import READS_FOR_A_SERVICE, SharedTurns
from modelet.activator.refusals import RETRY_SECONDS, Rejected
from modelet.activator.service import Service
from modelet.activator.slices import Pod
from modelet.errors import QueueFull
from modelet.forwarding.grpc import GrpcReply, relay
from modelet.forwarding.probes import is_probe_method, method_counts_as_use
from modelet.protocols.rpc import STATUS_CODES

_Context = grpc.aio.ServicerContext[bytes, bytes]

_READ_SECONDS = 60
# A refusal must be this far ahead of the caller's deadline to reach it.
_MARGIN_SECONDS = 0.1
_RETRY = (
    ("retry-after", str(RETRY_SECONDS)),
    ("grpc-retry-pushback-ms", str(RETRY_SECONDS * 1000)),
)


class RpcHandler(grpc.GenericRpcHandler):
    def __init__(self, service: Service, shared: SharedTurns) -> None:
        self._service = service
        self._shared = shared
        # Probes have turns of their own, so that they are answered during slow uploads.
        self._turns = {is_use: asyncio.Semaphore(READS_FOR_A_SERVICE) for is_use in (True, False)}

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> Any:
        method = handler_call_details.method
        is_probe = is_probe_method(method) and method.split("/")[1] in probe_responder.RPC_SERVICES
        if not (is_probe or method_counts_as_use(method)):
            return None
        # A unary call is a stream of one on the wire. As such, it comes to us before it is read.
        return grpc.stream_unary_rpc_method_handler(partial(self._handle, method))

    async def _handle(self, method: str, _: object, context: _Context) -> bytes:
        try:
            reply = await self._answer(method, context)
        except Rejected as refusal:
            self._service.refused[refusal.cause] += 1
            reply = GrpcReply(grpc.StatusCode.UNAVAILABLE, str(refusal), trailing=_RETRY)
            reply = _own_reply(reply, context)
        return await relay(reply, context)

    async def _answer(self, method: str, context: _Context) -> GrpcReply:
        service, metadata = self._service, context.invocation_metadata()

        def send(pod: Pod) -> Awaitable[GrpcReply]:
            address, left = (pod.host, pod.grpc_port), context.time_remaining()
            busy = STATUS_CODES[QueueFull] if ticket.is_use else None
            return service.grpc.forward(
                *address, service.name, method, body or b"", metadata, left, busy_code=busy
            )

        is_use = method_counts_as_use(method)
        try:
            with service.enter(is_use=is_use, seconds=_patience(context)) as ticket:
                body = await self._read(ticket, context)
                if body is None:
                    return GrpcReply(grpc.StatusCode.INTERNAL, "The call has no request message.")
                if is_use or len(body) > OVERHEAD_BYTES:  # A real probe needs no room.
                    ticket.resize(len(body))
                if is_use:
                    return await service.deliver(ticket, send)
                if reply := await service.ask_once(ticket, send):
                    return reply
                if reply := await probe_responder.answer_grpc(service.target.route, method, body):
                    return _own_reply(reply, context)
            with service.enter(is_use=True, seconds=_patience(context)) as ticket:
                ticket.resize(len(body))
                return await service.deliver(ticket, send)
        finally:
            body = None  # An error's traceback may keep this frame until the next collection.

    async def _read(self, ticket: Ticket, context: _Context) -> bytes | None:
        if ticket.is_use:
            ticket.resize(0)
        async with (
            ticket.waiting(ticket.seconds_left),
            self._turns[ticket.is_use],
            self._shared.take(),
            asyncio.timeout(_READ_SECONDS),
        ):
            body = await context.read()
            return body if isinstance(body, bytes) else None
        raise refusals.slow_body()


def _patience(context: _Context) -> float:
    left = context.time_remaining()
    return math.inf if left is None else max(left - _MARGIN_SECONDS, 0.9 * left)


def _own_reply(reply: GrpcReply, context: _Context) -> GrpcReply:
    received = context.invocation_metadata() or ()
    echo = tuple((key, value) for key, value in received if key == "x-request-id")
    return replace(reply, initial=(*reply.initial, *echo), trailing=(*reply.trailing, *echo))
