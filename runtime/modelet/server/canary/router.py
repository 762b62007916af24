"""Gives the canary its share of requests. What it does not answer is left for the stable model."""

import asyncio
import json
import logging
import random
from collections import Counter
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from modelet.budget import take
from modelet.errors import InvalidSpec, QueueFull
from modelet.forwarding import Busy, NotAnswered
from modelet.forwarding.grpc import GrpcForwarder
from modelet.forwarding.http import HttpForwarder
from modelet.logs import WarnOnce
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.server.canary.pods import CanaryPods
from modelet.spec import pod_api
from modelet.transport.certificate import Certificate
from modelet.transport.http.call import HttpCall

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
_OUTCOMES = ("answered", "queue_full", "not_answered", "no_pod")


class TrafficSplit:
    """Exactly `percent` of each hundred, in an order that no periodic caller can fall in with."""

    def __init__(self, percent: int) -> None:
        self.percent = percent
        self._picks: list[bool] = []

    def pick(self) -> bool:
        if not self._picks:
            self._picks = [index < self.percent for index in range(100)]
            random.shuffle(self._picks)
        return self._picks.pop()


class RevisionConfigWatcher:
    """Reads the one part of a revision's config that a running pod obeys."""

    def __init__(self) -> None:
        self._path = Path(pod_api.REVISION_CONFIG_FILE)
        self._content: bytes | None = None
        self._share: pod_api.CanaryShare | None = None
        self._warning = WarnOnce()

    def canary_share(self) -> pod_api.CanaryShare | None:
        """The last that could be read. The kubelet swaps a link, so this opens the file anew."""
        try:
            if (content := self._path.read_bytes()) != self._content:
                self._share = pod_api.RevisionConfig.parse(json.loads(content)).canary
                self._content = content
            self._warning.clear()
        except (OSError, ValueError, InvalidSpec) as error:
            self._warning.warn(
                f"Cannot read {self._path}, so the canary's share stays as it is: {error}"
            )
        return self._share


class CanaryRouter:
    def __init__(
        self, identity: str, outcomes: Counter[str], certificate: Certificate | None
    ) -> None:
        """`identity` is the canary's."""
        self.is_active = False
        """Whether there is a canary."""
        self._identity = identity
        self._outcomes = outcomes
        key_pair = (lambda: certificate.pair) if certificate else None
        self._http, self._grpc = HttpForwarder(key_pair), GrpcForwarder(key_pair)
        self._pods = CanaryPods(identity, self._http, self._keep_only)
        self._split = TrafficSplit(0)

    @property
    def percent(self) -> int:
        return self._split.percent

    @property
    def pod_count(self) -> int:
        return len(self._pods.ready)

    @asynccontextmanager
    async def following_config(self) -> AsyncIterator[None]:
        """Let it span the drain, which has forwarded requests to finish."""
        following = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            following.cancel()
            await asyncio.wait([following])

    async def try_forward(self, match: Match, call: Call) -> bytes | None:
        """The canary's reply. With None, the call is as it was."""
        route = match.route
        if route.parse:
            await route.parse(call)
        if route.kind != "inference" or route.names_version(call) or not self._split.pick():
            return None
        if not (pod := self._pods.next_in_turn()):
            self._outcomes["no_pod"] += 1
            return None
        try:
            async with pod.while_alive():
                body = await self._forward(pod.address, match, call)
        except NotAnswered as error:
            self._outcomes["queue_full" if isinstance(error, Busy) else "not_answered"] += 1
            logger.debug("%s", error)
            return None
        self._outcomes["answered"] += 1
        return body

    async def _forward(self, host: str, match: Match, call: Call) -> bytes:
        """A full queue says nothing of the canary's model. Its other errors are passed on."""
        identity, busy = self._identity, match.status_codes[QueueFull]
        if isinstance(call, HttpCall):
            return await self._http.forward(
                host, pod_api.HTTP_PORT, identity, call, busy_status=busy
            )
        take(2 * len(call.body))  # gRPC sends a copy.
        sent = call.path, bytes(call.body), call.metadata, call.stream.time_remaining()
        reply = await self._grpc.forward(host, pod_api.GRPC_PORT, identity, *sent, busy_code=busy)
        return reply.leave_in(call)

    async def _follow(self) -> None:
        config = RevisionConfigWatcher()
        try:
            while True:
                self._apply(config.canary_share())
                await asyncio.sleep(_POLL_SECONDS)
        except Exception:
            logger.exception("This pod no longer feeds a canary")
        finally:
            self.is_active = False
            self._pods.close()
            self._http.close()
            await self._grpc.close()

    def _apply(self, share: pod_api.CanaryShare | None) -> None:
        self.is_active, percent = share is not None, share.percent if share else 0
        if share:  # All series begin at zero, or a rate would miss the first of each.
            self._outcomes.update(dict.fromkeys(_OUTCOMES, 0))
        if percent != self.percent:
            logger.info("The canary's share is now %d%%.", percent)
            self._split = TrafficSplit(percent)
        self._pods.set_host(share.host if share else None)

    def _keep_only(self, addresses: Collection[str]) -> None:
        self._http.keep_only(addresses)
        self._grpc.keep_only(addresses)
