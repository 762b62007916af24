"""Gets one service's requests to its pods."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Awaitable, Callable
from time import monotonic
from typing import TypeVar

from modelet.activator import refusals
from modelet.activator.hold import Hold, Ticket, hasten
from modelet.activator.slices import Owner, Pod
from modelet.activator.table import Target
from modelet.forwarding import NotAnswered
from modelet.forwarding.grpc import GrpcForwarder
from modelet.forwarding.http import HttpForwarder
from modelet.server.histograms import Series
from modelet.spec import handoff

logger = logging.getLogger(__name__)

WAIT_BUCKETS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
# How long a pod that is no longer ready has for the requests that are with it. One that is
# stopping answers them, but one whose node has died never even hangs up.
LEAVING_SECONDS = 45
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_COMPLAINT_SECONDS = 10

_Reply = TypeVar("_Reply")


class Service:
    def __init__(self, owner: Owner, target: Target, hold: Hold) -> None:
        self.owner = owner
        self.name = handoff.route_of(*owner)
        self.target = target
        self.hold = hold
        self.http = HttpForwarder()
        self.grpc = GrpcForwarder()
        self.refused: Counter[str] = Counter()
        self.forwarded = 0
        self.waits = Series(WAIT_BUCKETS)
        self._turn = 0
        self._pods_changed = asyncio.Event()
        self._attempts: dict[asyncio.Timeout, Pod] = {}
        self._complained = -math.inf
        hold.note_pods(bool(target.pods))

    def update(self, target: Target) -> None:
        before, self.target = self.target, target
        if target.pods != before.pods:
            self.hold.note_pods(bool(target.pods))
            self._keep_only(target.pods)
            self._pods_changed.set()
            self._pods_changed.clear()

    def close(self) -> None:
        self.hold.close()
        self._keep_only(())

    def enter(self, *, is_use: bool, seconds: float = math.inf) -> Ticket:
        """`seconds` is how long the caller will wait, if it has said."""
        seconds = min(seconds, self.target.route.timeout_seconds)
        return self.hold.enter(is_use=is_use, seconds=seconds)

    async def deliver(self, ticket: Ticket, send: Callable[[Pod], Awaitable[_Reply]]) -> _Reply:
        """Waits for a pod that answers, or raises a Refusal."""
        tried: set[Pod] = set()
        pause = _FIRST_PAUSE
        while True:
            ticket.expect(ticket.size)  # One that was with a pod has had no place in the hold.
            if pod := self._next_pod(tried):
                waited = monotonic() - ticket.arrived
                if (reply := await self._attempt(ticket, pod, send)) is not None:
                    self.forwarded += 1
                    self.waits.observe(waited)
                    return reply
                tried.add(pod)
            else:
                # Kubernetes may be slow to see that a pod has failed, or never see it.
                async with ticket.waiting(min(ticket.seconds_left, pause if tried else math.inf)):
                    await self._pods_changed.wait()
                pause = min(2 * pause, _LONGEST_PAUSE) if tried else _FIRST_PAUSE
                tried.clear()
            if ticket.seconds_left <= 0:
                raise refusals.no_pod_in_time(self.owner, ticket.seconds)

    async def ask_once(
        self, ticket: Ticket, send: Callable[[Pod], Awaitable[_Reply]]
    ) -> _Reply | None:
        """For a probe, which waits for no pod. None unless there is one, and it answers."""
        ticket.require_kept()
        pod = self._next_pod(set())
        return await self._attempt(ticket, pod, send) if pod else None

    def _next_pod(self, tried: set[Pod]) -> Pod | None:
        pods = self.target.pods
        if tried:
            pods = tuple(each for each in pods if each not in tried)
        else:
            self._turn += 1
        return pods[self._turn % len(pods)] if pods else None

    async def _attempt(
        self, ticket: Ticket, pod: Pod, send: Callable[[Pod], Awaitable[_Reply]]
    ) -> _Reply | None:
        """None if the pod did not answer."""
        ticket.go_to_pod()
        try:
            async with asyncio.timeout(None) as limit:
                self._attempts[limit] = pod
                try:
                    return await send(pod)
                finally:
                    del self._attempts[limit]
        except (NotAnswered, TimeoutError) as error:
            self._complain(str(error) or f"{pod.host} is no longer ready, and has gone silent.")
        ticket.come_back()
        return None

    def _keep_only(self, pods: tuple[Pod, ...]) -> None:
        hosts = {pod.host for pod in pods}
        self.http.keep_only(hosts)
        self.grpc.keep_only(hosts)
        for limit, pod in self._attempts.items():
            if pod not in pods:
                hasten(limit, LEAVING_SECONDS)

    def _complain(self, cause: str) -> None:
        if monotonic() - self._complained > _COMPLAINT_SECONDS:
            self._complained = monotonic()
            logger.warning("A request for %s will be tried again. %s", self.owner, cause)
