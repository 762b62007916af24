"""Offers each request to the canary. What it does not answer is left for the stable model."""

import logging
from collections import Counter
from collections.abc import Collection
from typing import Any

from modelet.errors import QueueFull
from modelet.forwarding import NotAnswered
from modelet.forwarding.grpc import GrpcForwarder, GrpcReply, relay
from modelet.forwarding.http import HttpForwarder
from modelet.protocols.http import Call, HttpProtocol
from modelet.protocols.rpc import RpcMethod
from modelet.server import limits
from modelet.server.canary.deck import Deck
from modelet.server.canary.pods import CanaryPod, CanaryPods
from modelet.server.route import Context, Echo
from modelet.spec import handoff

logger = logging.getLogger(__name__)


class Hop:
    def __init__(self, route: str, outcomes: Counter[str]) -> None:
        """`route` is the canary's."""
        self._route = route
        self._outcomes = outcomes
        # All series begin at zero, or a rate would miss the first of each.
        outcomes.update(dict.fromkeys(("answered", "queue_full", "not_answered", "no_pod"), 0))
        self._http, self._grpc = HttpForwarder(), GrpcForwarder()
        self._pods = CanaryPods(route, self._http, self._keep_only)
        self._deck = Deck(0)

    async def close(self) -> None:
        self._pods.close()
        self._http.close()
        await self._grpc.close()

    @property
    def percent(self) -> int:
        return self._deck.percent

    @property
    def pod_count(self) -> int:
        return len(self._pods.ready)

    def follow(self, share: handoff.CanaryShare | None) -> None:
        percent = share.percent if share else 0
        if percent != self.percent:
            logger.info("The canary's share is now %d%%.", percent)
            self._deck = Deck(percent)
        self._pods.look_at(share.host if share else None)

    async def offer_http(self, protocol: HttpProtocol, call: Call) -> bytes | None:
        """The canary's reply. With None, the call is as it was."""
        is_readable = not call.refusal and len(call.body) <= limits.MAX_BODY_BYTES
        if not (is_readable and protocol.is_shareable(call.method, call.path)):
            return None
        if not (pod := self._draw()):
            return None
        before = call.reply_status, call.reply_type, call.reply_headers
        try:
            async with pod.while_alive():
                body = await self._http.forward(pod.address, handoff.HTTP_PORT, self._route, call)
        except NotAnswered as error:
            self._note_silence(error)
            return None
        if self._is_answer(is_full=call.reply_status == protocol.status_codes[QueueFull]):
            return body
        call.reply_status, call.reply_type, call.reply_headers = before
        return None

    async def offer_rpc(
        self, method: RpcMethod, name: str, request: Any, body: bytes, context: Context, echo: Echo
    ) -> bytes | None:
        """What the handler is to return, or None. The canary's error aborts the call."""
        if not (method.is_shareable(request) and (pod := self._draw())):
            return None
        try:
            async with pod.while_alive():
                reply = await self._forward_rpc(pod.address, name, body, context)
        except NotAnswered as error:
            self._note_silence(error)
            return None
        if self._is_answer(is_full=reply.code is method.status_codes[QueueFull]):
            return await relay(reply, context, extra=echo)
        return None

    async def _forward_rpc(self, host: str, name: str, body: bytes, context: Context) -> GrpcReply:
        metadata, seconds = context.invocation_metadata(), context.time_remaining()
        port = handoff.GRPC_PORT
        return await self._grpc.forward(host, port, self._route, name, body, metadata, seconds)

    def _draw(self) -> CanaryPod | None:
        if not self._deck.draw():
            return None
        if not (pod := self._pods.next_in_turn()):
            self._outcomes["no_pod"] += 1
        return pod

    def _is_answer(self, *, is_full: bool) -> bool:
        """A full queue says nothing of the canary's model. Its other errors are passed on."""
        self._outcomes["queue_full" if is_full else "answered"] += 1
        return not is_full

    def _note_silence(self, error: NotAnswered) -> None:
        self._outcomes["not_answered"] += 1
        logger.debug("%s", error)

    def _keep_only(self, addresses: Collection[str]) -> None:
        self._http.keep_only(addresses)
        self._grpc.keep_only(addresses)
