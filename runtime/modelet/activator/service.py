"""Gets one service's requests to its pods."""

import asyncio
import logging
import math
from collections import Counter
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from time import monotonic
from typing import TypeVar

from modelet.activator import refusals
from modelet.activator.held_requests import Hold, Ticket, hasten
from modelet.activator.slices import Owner, Pod, Target
from modelet.forwarding import Busy, HungUp, NotAnswered
from modelet.forwarding.grpc import GrpcForwarder
from modelet.forwarding.http import HttpForwarder
from modelet.histograms import Series
from modelet.spec import pod_api

logger = logging.getLogger(__name__)

WAIT_BUCKETS = (0.01, 0.1, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600)
# How long a pod that is no longer ready has for the requests that are with it. One that is
# stopping answers them, but one whose node has died never even hangs up.
LEAVING_SECONDS = 45
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 1.0
_WARNING_SECONDS = 10
# One pod may die by chance. With two, the request may be the cause, and would end them all.
_MOST_HANG_UPS = 2

_Reply = TypeVar("_Reply")

REQUESTS_FOR_A_POD = 16


class DispatchQueue:
    """The order in which a service's requests go to its pods.

    Pods turn ready one by one. If the first got all that was held, its queue would overflow while
    the others had nothing to do.
    """

    def __init__(self) -> None:
        self._room = 0
        self._admitted: set[asyncio.Event] = set()
        self._waiting: dict[asyncio.Event, None] = {}

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def note_pods(self, count: int) -> None:
        self._room = count * REQUESTS_FOR_A_POD
        self._admit()

    @contextmanager
    def place(self) -> Iterator[asyncio.Event]:
        """The event is set when the request's turn has come."""
        turn = asyncio.Event()
        self._waiting[turn] = None
        self._admit()
        try:
            yield turn
        finally:
            self._waiting.pop(turn, None)
            self._admitted.discard(turn)
            self._admit()

    def _admit(self) -> None:
        while self._waiting and len(self._admitted) < self._room:
            turn = next(iter(self._waiting))
            del self._waiting[turn]
            self._admitted.add(turn)
            turn.set()


class Service:
    def __init__(self, owner: Owner, target: Target, hold: Hold) -> None:
        self.owner = owner
        self.name = pod_api.pod_identity(*owner)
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
        self._warned = -math.inf
        self._queue = DispatchQueue()
        self._note_pods()

    def update(self, target: Target) -> None:
        before, self.target = self.target, target
        if target.pods != before.pods:
            self._note_pods()
            self._keep_only(target.pods)
            self._pods_changed.set()
            self._pods_changed.clear()
        failure = target.activation.failure
        if failure and failure != before.activation.failure and not target.pods:
            self.hold.refuse(lambda: refusals.start_failed(self.owner, failure.reason))

    def close(self) -> None:
        self.hold.close()
        self._keep_only(())

    def enter(self, *, is_use: bool, seconds: float = math.inf) -> Ticket:
        """`seconds` is how long the caller will wait, if it has said."""
        seconds = min(seconds, self.target.activation.timeout_seconds)
        return self.hold.enter(is_use=is_use, seconds=seconds)

    async def deliver(self, ticket: Ticket, send: Callable[[Pod], Awaitable[_Reply]]) -> _Reply:
        """Waits for a pod that answers, or raises Rejected."""
        with self._queue.place() as turn:
            if not turn.is_set():
                if self._queue.waiting > (most := self.hold.limits.held_requests):
                    raise refusals.too_many(most)
                async with ticket.waiting(ticket.seconds_left):
                    await turn.wait()
            return await self._try_pods(ticket, send)

    async def _try_pods(self, ticket: Ticket, send: Callable[[Pod], Awaitable[_Reply]]) -> _Reply:
        tried: set[Pod] = set()
        pause, hang_ups = _FIRST_PAUSE, 0
        while ticket.seconds_left > 0:
            ticket.expect(ticket.size)  # One that was with a pod has had no place in the hold.
            if pod := self._next_pod(tried):
                waited = monotonic() - ticket.arrived
                try:
                    reply = await self._attempt(ticket, pod, send)
                except NotAnswered as error:
                    tried.add(pod)
                    hang_ups += isinstance(error, HungUp)
                    if hang_ups == _MOST_HANG_UPS:
                        raise refusals.hung_up(self.owner) from None
                else:
                    self.forwarded += 1
                    self.waits.observe(waited)
                    return reply
            else:
                # Kubernetes may be slow to see that a pod has failed, or never see it.
                async with ticket.waiting(min(ticket.seconds_left, pause if tried else math.inf)):
                    await self._pods_changed.wait()
                pause = min(2 * pause, _LONGEST_PAUSE) if tried else _FIRST_PAUSE
                tried.clear()
        raise refusals.no_pod_in_time(self.owner, ticket.seconds)

    async def ask_once(
        self, ticket: Ticket, send: Callable[[Pod], Awaitable[_Reply]]
    ) -> _Reply | None:
        """For a probe, which waits for no pod. None unless there is one, and it answers."""
        ticket.require_kept()
        if pod := self._next_pod(set()):
            with suppress(NotAnswered):
                return await self._attempt(ticket, pod, send)
        return None

    def _note_pods(self) -> None:
        self.hold.note_pods(bool(self.target.pods))
        self._queue.note_pods(len(self.target.pods))

    def _next_pod(self, tried: set[Pod]) -> Pod | None:
        """The one that has fewest of our requests. Equals take turns."""
        if not (pods := [each for each in self.target.pods if each not in tried]):
            return None
        self._turn += not tried
        first, busy = self._turn % len(pods), Counter(self._attempts.values())
        return min(pods[first:] + pods[:first], key=busy.__getitem__)

    async def _attempt(
        self, ticket: Ticket, pod: Pod, send: Callable[[Pod], Awaitable[_Reply]]
    ) -> _Reply:
        """Raises NotAnswered, with the request back in the hold."""
        ticket.go_to_pod()
        try:
            return await self.while_ready(pod, send)
        except NotAnswered as error:
            ticket.come_back()
            if not isinstance(error, Busy):
                self._warn(str(error))
            raise

    async def while_ready(self, pod: Pod, send: Callable[[Pod], Awaitable[_Reply]]) -> _Reply:
        try:
            async with asyncio.timeout(None) as limit:
                self._attempts[limit] = pod
                try:
                    return await send(pod)
                finally:
                    del self._attempts[limit]
        except TimeoutError:
            raise HungUp(f"{pod.host} is no longer ready, and has gone silent.") from None

    def _keep_only(self, pods: tuple[Pod, ...]) -> None:
        hosts = {pod.host for pod in pods}
        self.http.keep_only(hosts)
        self.grpc.keep_only(hosts)
        for limit, pod in self._attempts.items():
            if pod not in pods:
                hasten(limit, LEAVING_SECONDS)

    def _warn(self, cause: str) -> None:
        if monotonic() - self._warned > _WARNING_SECONDS:
            self._warned = monotonic()
            logger.warning("A request for %s will be tried again. %s", self.owner, cause)
