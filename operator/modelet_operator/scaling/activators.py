"""The activator's pods: which are listening for a service, and what they are holding for it."""

import asyncio
import logging
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass

import aiohttp

from modelet.spec.activator_api import DEMAND_PATH, Demand
from modelet.spec.pod_api import pod_identity
from modelet_operator.kube.api import API_FAILURES, Api
from modelet_operator.kube.kinds import POD, Key, Manifest
from modelet_operator.kube.workqueue import WorkQueue
from modelet_operator.manifests.activator_slice import Addresses, addresses_of
from modelet_operator.pods import admin_port
from modelet_operator.pods.state import is_ready
from modelet_operator.scaling.state import ActivatorState

logger = logging.getLogger(__name__)

# Well within the time for which a stopping activator goes on.
_LISTING_SECONDS = 1
_RETRY_SECONDS = 0.5
# Many services may wake at once, and each reply lists them all.
_PAUSE_SECONDS = 0.02


@dataclass
class _Pod:
    addresses: Addresses
    is_ready: bool
    demand: Demand | None = None
    was_asked: bool = False
    has_missed: bool = False


class Activators:
    def __init__(
        self,
        api: Api,
        session: aiohttp.ClientSession,
        *,
        namespace: str,
        selector: str | None,
        are_leaving: bool = False,
        on_change: Callable[[], None],
    ) -> None:
        """With no `selector`, there are none. Those that `are_leaving` still hold requests."""
        self._are_leaving = are_leaving
        self._are_dismissed = False
        self._api = api
        self._session = session
        self._namespace = namespace
        self._selector = selector
        self._on_change = on_change
        self._pods: dict[str, _Pod] = {}
        self._is_listed = selector is None
        self._has_all_been_asked = selector is None
        self._needed = asyncio.Event()
        self.queue = WorkQueue(self._ask)

    @property
    def will_stay(self) -> bool:
        return self._selector is not None and not self._are_leaving

    def dismiss(self) -> None:
        """From now on, no requests are led to them."""
        self._are_dismissed = True
        self._on_change()

    async def follow(self) -> None:
        """Runs until it is cancelled. It asks nothing until some service may sleep."""
        while self._selector:
            await self._needed.wait()
            try:
                pods, _ = await self._api.listing(POD, self._namespace, self._selector)
                self._take(pods)
            except API_FAILURES as error:
                logger.warning("Cannot list the activator's pods: %r", error)
            await asyncio.sleep(_LISTING_SECONDS)

    def state_for(
        self, key: Key, port: int | None, *, present: Collection[str]
    ) -> ActivatorState | None:
        """`present` is where its requests go now. None just after our start, when we don't know."""
        self._needed.set()
        if self._are_dismissed:
            return ActivatorState({}, are_leaving=True)
        if not self._has_all_been_asked:
            return None
        identity = pod_identity(*key)
        answers = [
            (pod, entry)
            for pod in self._pods.values()
            if pod.demand and (entry := pod.demand.services.get(identity)) and entry.port == port
        ]
        ready = [pod for pod, _ in answers if pod.is_ready]
        # The kubelet finds these ready, and the trouble may be only between them and us.
        silent = [
            pod
            for pod in self._pods.values()
            if pod.is_ready and not pod.demand and not set(pod.addresses).isdisjoint(present)
        ]
        chosen = [*ready, *silent] or [pod for pod, _ in answers]
        idle = (entry.idle_seconds for _, entry in answers if entry.idle_seconds is not None)
        return ActivatorState(
            {address: fields for pod in chosen for address, fields in pod.addresses.items()},
            is_wakeable=bool(ready),
            held=sum(entry.held for _, entry in answers),
            idle_seconds=min(idle, default=math.inf),
            any_answers=any(pod.is_ready and pod.demand for pod in self._pods.values()),
            are_leaving=self._are_leaving,
        )

    def _take(self, listed: Collection[Manifest]) -> None:
        before, self._pods = self._pods, {}
        has_changed = not self._is_listed
        for found in listed:
            if found["status"].get("phase") != "Running" or not (addresses := addresses_of(found)):
                continue
            uid, now = found["metadata"]["uid"], (addresses, is_ready(found))
            if not (pod := before.pop(uid, None)):
                pod = _Pod(*now)
                self.queue.add(uid)
            has_changed |= (pod.addresses, pod.is_ready) != now
            pod.addresses, pod.is_ready = now
            self._pods[uid] = pod
        self._is_listed = True
        if has_changed or before:
            self._notify()

    async def _ask(self, uid: str) -> float | None:
        if not (pod := self._pods.get(uid)):
            return None
        cursor = pod.demand.cursor if pod.demand else ""
        address = next(iter(pod.addresses))
        body = await admin_port.read(self._session, address, DEMAND_PATH, after=cursor)
        demand = Demand.decode(body) if isinstance(body, bytes) else None
        # One lost reply must not make every sleeping service unavailable.
        if demand or pod.has_missed:
            pod.demand = demand
        pod.has_missed = not demand
        has_changed = not pod.was_asked or cursor != (pod.demand.cursor if pod.demand else "")
        pod.was_asked = True
        if has_changed:
            self._notify()
        return _PAUSE_SECONDS if demand else _RETRY_SECONDS

    def _notify(self) -> None:
        self._has_all_been_asked |= all(pod.was_asked for pod in self._pods.values())
        self._on_change()
