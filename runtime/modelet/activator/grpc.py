"""Answers a gRPC call for a service."""

import asyncio
import math
from concurrent.futures import ThreadPoolExecutor

from modelet.activator import refusals
from modelet.activator.budget import OVERHEAD_BYTES
from modelet.activator.held_requests import Ticket
from modelet.activator.http import own_reply
from modelet.activator.probe_responder import ROUTE_TABLE, answer_probe
from modelet.activator.refusals import RETRY_SECONDS, Rejected
from modelet.activator.service import Service
from modelet.activator.slices import Pod
from modelet.errors import QueueFull, TooLarge
from modelet.limits import LIMITS
from modelet.transport.compression import inflate
from modelet.transport.grpc.call import NO_MESSAGE, GrpcCall, StatusCode
from modelet.transport.grpc.stream import encoding_of

_LARGEST_BYTES = 64 * 2**20
"""Of a message, unless a service may hold more."""
# One at a time, as a message has no claim to the room that it inflates to until it has.
_INFLATER = ThreadPoolExecutor(1, "inflate")
# A refusal must be this far ahead of the caller's deadline to reach it.
_MARGIN_SECONDS = 0.1


class GrpcHandler:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._largest = min(max(service.hold.limits.held_bytes, _LARGEST_BYTES), LIMITS.body_bytes)

    async def respond(self, call: GrpcCall) -> bytes:
        try:
            return await self._answer(call)
        except Rejected as refusal:
            self._service.refused[refusal.cause] += 1
            call.reply_status, call.reply_details = StatusCode.UNAVAILABLE, str(refusal)
            call.add_header(b"retry-after", b"%d" % RETRY_SECONDS)
            call.add_header(b"grpc-retry-pushback-ms", b"%d" % (RETRY_SECONDS * 1000))
            return own_reply(call, b"")
        finally:
            # An error's traceback may keep the call until the next collection.
            call.body, call.request = b"", None

    async def _answer(self, call: GrpcCall) -> bytes:
        service, match = self._service, ROUTE_TABLE.find(call.method, call.path)

        async def send(pod: Pod) -> bytes:
            busy = match.status_codes[QueueFull] if ticket.is_use else None
            to = pod.host, pod.grpc_port, service.name
            seconds = call.stream.time_remaining()
            reply = await service.grpc.forward(
                *to, call.path, call.body, call.metadata, seconds, busy_code=busy
            )
            return reply.leave_in(call)

        with service.enter(is_use=match.is_use, seconds=_patience(call)) as ticket:
            if not await self._read(ticket, call):
                call.reply_status = StatusCode.INTERNAL
                call.reply_details = NO_MESSAGE
                return b""
            if match.is_use:
                return await service.deliver(ticket, send)
            if (body := await service.ask_once(ticket, send)) is not None:
                return body
            if (body := await answer_probe(service.target.activation.models, call)) is not None:
                return own_reply(call, body)
            call.request = None  # The ticket counts only the body.
        with service.enter(is_use=True, seconds=_patience(call)) as ticket:
            ticket.resize(len(call.body))
            return await service.deliver(ticket, send)

    async def _read(self, ticket: Ticket, call: GrpcCall) -> bool:
        """Whether the call has a message."""

        def expect(length: int) -> None:
            if length > self._largest:
                raise TooLarge(
                    f"The message is over {self._largest // 2**20} MiB, which is all that the "
                    "activator takes (activator.maxHeldMiB). Send fewer rows at a time."
                )
            if length > OVERHEAD_BYTES:
                ticket.expect(length)

        def arrive(size: int) -> None:
            if ticket.is_use or size > OVERHEAD_BYTES:  # A real probe needs no room.
                ticket.resize(size)

        arrive(0)
        async with ticket.waiting(ticket.seconds_left):
            if (body := await call.stream.read(expect, arrive)) is None:
                return False
            if call.stream.is_compressed:
                body = await asyncio.get_running_loop().run_in_executor(
                    _INFLATER, inflate, body, encoding_of(call.headers), True, self._largest
                )
            arrive(len(body))
            call.body = body
            return True
        raise refusals.slow_body()


def _patience(call: GrpcCall) -> float:
    left = call.stream.time_remaining()
    return math.inf if left is None else max(left - _MARGIN_SECONDS, 0.9 * left)
