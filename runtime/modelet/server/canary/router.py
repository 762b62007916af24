"""Offers each request to the canary. What it does not answer is left for the stable model."""

import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Collection
from typing import TypeVar

from modelet.errors import QueueFull
from modelet.forwarding import Busy, NotAnswered, Trust
from modelet.forwarding.grpc import GrpcForwarder, GrpcReply
from modelet.forwarding.http import HttpForwarder
from modelet.limits import LIMITS
from modelet.protocols.http import HttpCall, HttpProtocol
from modelet.protocols.rpc import GrpcCall, RpcMethod
from modelet.server.canary.deck import TrafficSplit
from modelet.server.canary.pods import CanaryPod, CanaryPods
from modelet.server.identity import Context
from modelet.spec import pod_api

logger = logging.getLogger(__name__)

_Reply = TypeVar("_Reply")


class CanaryRouter:
    def __init__(
        self, route: str, outcomes: Counter[str], trust: Callable[[], Trust] | None
    ) -> None:
        """`route` is the canary's."""
        self._route = route
        self._outcomes = outcomes
        # All series begin at zero, or a rate would miss the first of each.
        outcomes.update(dict.fromkeys(("answered", "queue_full", "not_answered", "no_pod"), 0))
        self._http, self._grpc = HttpForwarder(trust), GrpcForwarder(trust)
        self._pods = CanaryPods(route, self._http, self._keep_only)
        self._deck = TrafficSplit(0)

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

    def follow(self, share: pod_api.CanaryShare | None) -> None:
        percent = share.percent if share else 0
        if percent != self.percent:
            logger.info("The canary's share is now %d%%.", percent)
            self._deck = TrafficSplit(percent)
        self._pods.look_at(share.host if share else None)

    async def offer_http(self, protocol: HttpProtocol, call: HttpCall) -> bytes | None:
        """The canary's reply. With None, the call is as it was."""
        is_readable = not call.refusal and len(call.body) <= LIMITS.body_bytes
        if not (is_readable and protocol.is_shareable(call.method, call.path)):
            return None
        if not (pod := self._draw()):
            return None
        address, busy = (pod.address, pod_api.HTTP_PORT), protocol.status_codes[QueueFull]
        return await self._ask(
            pod, self._http.forward(*address, self._route, call, busy_status=busy)
        )

    async def offer_rpc(
        self, method: RpcMethod, name: str, rpc: GrpcCall, body: bytes, context: Context
    ) -> GrpcReply | None:
        if not (method.is_shareable(rpc.request) and (pod := self._draw())):
            return None
        address, busy = (pod.address, pod_api.GRPC_PORT), method.status_codes[QueueFull]
        metadata, seconds = context.invocation_metadata(), context.time_remaining()
        forwarding = self._grpc.forward(
            *address, self._route, name, body, metadata, seconds, busy_code=busy
        )
        return await self._ask(pod, forwarding)

    async def _ask(self, pod: CanaryPod, forwarding: Awaitable[_Reply]) -> _Reply | None:
        """A full queue says nothing of the canary's model. Its other errors are passed on."""
        try:
            async with pod.while_alive():
                reply = await forwarding
        except NotAnswered as error:
            self._outcomes["queue_full" if isinstance(error, Busy) else "not_answered"] += 1
            logger.debug("%s", error)
            return None
        self._outcomes["answered"] += 1
        return reply

    def _draw(self) -> CanaryPod | None:
        if not self._deck.draw():
            return None
        if not (pod := self._pods.next_in_turn()):
            self._outcomes["no_pod"] += 1
        return pod

    def _keep_only(self, addresses: Collection[str]) -> None:
        self._http.keep_only(addresses)
        self._grpc.keep_only(addresses)
