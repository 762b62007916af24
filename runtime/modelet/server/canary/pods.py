"""Finds the canary's pods and watches their health, off the request path."""

import asyncio
import logging
import socket
from collections.abc import Awaitable, Callable, Collection
from dataclasses import dataclass, field
from typing import TypeVar

from modelet.forwarding import HungUp, NotAnswered
from modelet.forwarding.http import HttpForwarder
from modelet.spec import pod_api
from modelet.transport.http.call import HttpCall

logger = logging.getLogger(__name__)

_RESOLVE_SECONDS = 1
_CHECK_SECONDS = 0.5
_CHECK_PATIENCE = 1.5

_Reply = TypeVar("_Reply")


@dataclass(eq=False)
class CanaryPod:
    address: str
    _pending: set[asyncio.Timeout] = field(default_factory=set)

    @property
    def is_in_use(self) -> bool:
        return bool(self._pending)

    async def while_alive(self, sending: Awaitable[_Reply]) -> _Reply:
        """A frozen pod or a lost node resets no connection, so only `give_up` ends the wait."""
        try:
            async with asyncio.timeout(None) as wait:
                self._pending.add(wait)
                try:
                    return await sending
                finally:
                    self._pending.discard(wait)
        except TimeoutError as error:
            raise HungUp(f"{self.address} failed its health check.") from error

    def give_up(self) -> None:
        while self._pending:
            self._pending.pop().reschedule(0)


class CanaryPods:
    def __init__(
        self, identity: str, http: HttpForwarder, keep_only: Callable[[Collection[str]], None]
    ) -> None:
        """`keep_only` is told which addresses are left, whenever one has gone."""
        self.ready: list[CanaryPod] = []
        self._identity = identity
        self._http = http
        self._keep_only = keep_only
        self._host: str | None = None
        self._listed: set[str] = set()
        self._resolving: asyncio.Task[None] | None = None
        self._watching: dict[str, asyncio.Task[None]] = {}
        self._turn = 0

    def set_host(self, host: str | None) -> None:
        if host == self._host:
            return
        if self._resolving:
            self._resolving.cancel()
        self._host = host
        self._list(set())
        self._resolving = asyncio.create_task(self._keep_resolving(host)) if host else None

    def next_in_turn(self) -> CanaryPod | None:
        self._turn += 1
        return self.ready[self._turn % len(self.ready)] if self.ready else None

    def close(self) -> None:
        self.set_host(None)
        for task in self._watching.values():
            task.cancel()

    async def _keep_resolving(self, host: str) -> None:
        while True:
            try:
                self._list(await _resolve(host))
            except OSError as error:
                # The identity protects against stale addresses, so the canary can outlast the DNS.
                logger.debug("Cannot resolve %s: %s", host, error)
            await asyncio.sleep(_RESOLVE_SECONDS)

    def _list(self, addresses: set[str]) -> None:
        self._listed = addresses
        for pod in self.ready[:]:
            self._set_ready(pod, True)
        for address in addresses - self._watching.keys():
            self._watching[address] = asyncio.create_task(self._watch(CanaryPod(address)))

    async def _watch(self, pod: CanaryPod) -> None:
        while pod.address in self._listed or pod.is_in_use:
            status = await self._readiness(pod.address)
            # One that is stopping gets no more requests, but finishes those that it has.
            self._set_ready(pod, status == 200)
            if status is None:
                pod.give_up()
            await asyncio.sleep(_CHECK_SECONDS)
        del self._watching[pod.address]
        self._keep_only(self._watching)

    async def _readiness(self, address: str) -> int | None:
        """None unless a pod of the canary answers in time."""
        call = HttpCall("GET", "/readyz", b"", {}, url=b"/readyz")
        try:
            async with asyncio.timeout(_CHECK_PATIENCE):
                await self._http.forward(address, pod_api.HTTP_PORT, self._identity, call)
        except (NotAnswered, TimeoutError):
            return None
        return call.reply_status

    def _set_ready(self, pod: CanaryPod, is_healthy: bool) -> None:
        is_ready = is_healthy and pod.address in self._listed
        if is_ready and pod not in self.ready:
            self.ready.append(pod)
            logger.info("The canary's pod at %s takes requests.", pod.address)
        elif not is_ready and pod in self.ready:
            self.ready.remove(pod)
            logger.info("The canary's pod at %s takes no more requests.", pod.address)


async def _resolve(host: str) -> set[str]:
    try:
        found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except socket.gaierror as error:
        if error.errno == socket.EAI_AGAIN:
            raise
        return set()  # A headless Service with no ready pod has no name.
    return {str(address[0]) for *_, address in found}
