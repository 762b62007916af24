"""Gives the canary its share of requests. What it does not answer is left for the stable model."""

import asyncio
import json
import logging
import math
import random
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from time import monotonic
from typing import TYPE_CHECKING

from modelet.errors import InvalidSpec
from modelet.forwarding import Busy, HungUp, NotAnswered
from modelet.logs import WarnOnce
from modelet.protocols.routes import Call
from modelet.protocols.table import Match
from modelet.server.canary.hop import Hop, seconds_left, take_reply, twin_of
from modelet.server.canary.pods import CanaryPods
from modelet.server.canary.scores import (
    ABANDONED,
    NO_REPLY,
    FollowUp,
    Outcome,
    Scores,
    failure_in,
    outcome_of,
)
from modelet.server.telemetry.metrics import Metrics
from modelet.spec import pod_api
from modelet.transport.certificate import Certificate

if TYPE_CHECKING:
    from modelet.server.canary.shadow import Shadow

logger = logging.getLogger(__name__)

_POLL_SECONDS = 0.5
# Only the operator can pull a canary. A pod that it has not read for this long forwards nothing.
_UNGUARDED_SECONDS = 20
_OUTCOMES = ("answered", "failed", "queue_full", "not_answered", "no_pod", "unguarded")


class TrafficSplit:
    """Exactly `percent` of each hundred, in an order that no periodic caller can fall in with."""

    def __init__(self, percent: int) -> None:
        self._percent = percent
        self._picks: list[bool] = []

    def pick(self) -> bool:
        if not self._picks:
            self._picks = [index < self._percent for index in range(100)]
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
    def __init__(self, identity: str, metrics: Metrics, certificate: Certificate | None) -> None:
        """`identity` is the canary's."""
        self.is_active = False
        """Whether there is a canary."""
        self._identity, self._certificate = identity, certificate
        self._outcomes, self._copies = metrics.forwards, metrics.copies
        self._hop = Hop(identity, certificate)
        self._pods = CanaryPods(identity, self._hop.http, self._keep_only)
        self._share: pod_api.CanaryShare | None = None
        self._split = TrafficSplit(0)
        self._scores: Scores | None = None
        self._shadow: Shadow | None = None
        self._reported_at = -math.inf

    def report(self) -> dict[str, object]:
        """Its fields of a `Load`."""
        if not self._share:
            return {}
        self._reported_at = monotonic()
        return {
            "canary_percent": self._share.answered_percent,
            "canary_pods": len(self._pods.ready),
            "canary_tally": self._scores.tally() if self._scores else pod_api.Tally(),
        }

    @asynccontextmanager
    async def following_config(self) -> AsyncIterator[None]:
        """Let it span the drain, which has forwarded requests to finish."""
        following = asyncio.create_task(self._follow())
        try:
            yield
        finally:
            following.cancel()
            await asyncio.wait([following])

    async def route(self, match: Match, call: Call) -> bytes | FollowUp | None:
        """The canary's reply. Otherwise the call is as it was, for the stable model to answer."""
        route = match.route
        if route.parse:
            await route.parse(call)
        if route.kind != "inference" or route.names_version(call):
            return None
        is_picked, scores = self._split.pick(), self._scores
        if not scores:
            return await self._plain(match, call) if is_picked else None
        if scores.trial.shadow:
            return self._shadow.copy(match, call, scores) if is_picked and self._shadow else None
        if is_picked and (result := await self._guarded(match, call, scores)) is not None:
            return result
        return lambda body: scores.count_stable(outcome_of(match, call, body))

    async def _plain(self, match: Match, call: Call) -> bytes | None:
        """The canary's errors are passed on."""
        try:
            body = await self._forward(match, call, seconds_left(call))
        except NotAnswered:
            return None
        self._outcomes["answered"] += 1
        return body

    async def _guarded(self, match: Match, call: Call, scores: Scores) -> bytes | FollowUp | None:
        """What the canary fails, the stable model answers, which shows whose fault that was.

        None if the canary did not run it.
        """
        if monotonic() - self._reported_at > _UNGUARDED_SECONDS:
            self._outcomes["unguarded"] += 1
            return None

        def count(failure: str | None, stable: Outcome = Outcome.ANSWERED) -> None:
            if stable is not Outcome.REFUSED and scores.is_on_trial(twin):
                scores.count_canary(failure)
                if scores.trial.percent == 100:  # The stable model has no share to be judged by.
                    scores.count_stable(stable)

        twin = twin_of(call)
        try:
            body = await self._forward(match, twin, seconds_left(call))
        except asyncio.CancelledError:
            count(ABANDONED)
            raise
        except HungUp:
            return lambda body: count(NO_REPLY, outcome_of(match, call, body))
        except NotAnswered:
            return None
        outcome = outcome_of(match, twin, body)
        if outcome in (Outcome.ANSWERED, Outcome.LATE):  # A late one has no time to go again.
            self._outcomes["answered"] += 1
            count(failure_in(twin) if outcome is Outcome.LATE else None)
            take_reply(call, of=twin)
            return body
        self._outcomes["failed"] += 1
        if outcome is Outcome.NOT_RUN:
            return None

        def follow_up(body: bytes | None) -> None:
            stable = outcome_of(match, call, body)
            # Only an answer shows that a refusal was not the request's fault.
            if outcome is Outcome.FAILED or stable is Outcome.ANSWERED:
                count(failure_in(twin), stable)

        return follow_up

    async def _forward(self, match: Match, call: Call, seconds: float | None) -> bytes:
        """Raises NotAnswered, and counts why."""
        if not (pod := self._pods.next_in_turn()):
            self._outcomes["no_pod"] += 1
            raise NotAnswered("The canary has no healthy pod.")
        try:
            return await self._hop.send(pod, match, call, seconds)
        except NotAnswered as error:
            self._outcomes["queue_full" if isinstance(error, Busy) else "not_answered"] += 1
            logger.debug("%s", error)
            raise

    async def _follow(self) -> None:
        config = RevisionConfigWatcher()
        try:
            while True:
                if (share := config.canary_share()) != self._share:
                    await self._apply(share)
                await asyncio.sleep(_POLL_SECONDS)
        except Exception:
            logger.exception("This pod no longer feeds a canary")
        finally:
            self.is_active, self._share = False, None
            self._pods.close()
            self._hop.close()
            if self._shadow:
                await self._shadow.close()

    async def _apply(self, share: pod_api.CanaryShare | None) -> None:
        trial = share.trial if share else None
        if trial and trial.shadow and not self._shadow:
            kind = await asyncio.to_thread(_import_shadow)
            next_pod = self._pods.next_in_turn
            self._shadow = kind(self._identity, self._certificate, next_pod, self._copies)
        if trial != (self._scores and self._scores.trial):
            self._scores = Scores(trial) if trial else None
        self.is_active, self._share = share is not None, share
        if share:  # All series begin at zero, or a rate would miss the first of each.
            self._outcomes.update(dict.fromkeys(_OUTCOMES, 0))
        percent = (trial or share).percent if share else 0
        copied = ", as copies" if trial and trial.shadow else ""
        logger.info("The canary's share is now %d%%%s.", percent, copied)
        self._split = TrafficSplit(percent)
        self._pods.set_host(share.host if share else None)

    def _keep_only(self, addresses: Collection[str]) -> None:
        self._hop.keep_only(addresses)
        if self._shadow:
            self._shadow.hop.keep_only(addresses)


def _import_shadow() -> "type[Shadow]":
    """It brings readers for the replies of every protocol, which few pods ever need."""
    from modelet.server.canary.shadow import Shadow

    return Shadow
