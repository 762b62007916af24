"""Reads one service's `/load` from its pods, and remembers as much as the autoscaler looks at."""

import asyncio
import time
from collections.abc import Sequence

import aiohttp

from modelet.spec.pod_api import LOAD_PATH, Load, pod_identity
from modelet_operator.kube.kinds import Key
from modelet_operator.pods import admin_port
from modelet_operator.pods.samples import LONGEST_GAP_SECONDS, Sample, sample_of
from modelet_operator.pods.state import ReadyPod

INTERVAL_SECONDS = 2
_MARGIN_SECONDS = 60


class LoadPoller:
    def __init__(self, session: aiohttp.ClientSession, key: Key) -> None:
        self._session = session
        self._route = pod_identity(*key)
        self._read_at = time.time()
        self._totals: dict[str, Load] = {}
        self.latest: dict[str, Load] = {}
        """By the names of the pods that answered the last time."""
        self.samples: list[Sample] = []

    async def read(
        self, pods: Sequence[ReadyPod], canary_pods: Sequence[ReadyPod], *, keep_seconds: float
    ) -> None:
        every = (*pods, *canary_pods)
        loads = await asyncio.gather(*(self._read(e, is_canary=e in canary_pods) for e in every))
        self.latest = {pod.name: load for pod, load in zip(every, loads, strict=True) if load}
        now = time.time()
        sample = sample_of(
            pods, self._totals, self.latest, start=self._read_at, end=now, canary_pods=canary_pods
        )
        oldest = now - keep_seconds - _MARGIN_SECONDS
        # What seems to lie ahead is from before the clock was put back.
        self.samples = [each for each in self.samples if oldest < each.end <= sample.start < now]
        self.samples += [sample] if pods and sample.start < now else []
        names = {pod.name for pod in every}
        self._totals = {n: e for n, e in (self._totals | self.latest).items() if n in names}
        self._read_at = now

    def idle_seconds(self, pods: Sequence[ReadyPod], *, now: float) -> float | None:
        if now - self._read_at > LONGEST_GAP_SECONDS or any(
            e.name not in self.latest for e in pods
        ):
            return None
        return min((self.latest[pod.name].idle_seconds for pod in pods), default=None)

    async def _read(self, pod: ReadyPod, *, is_canary: bool) -> Load | None:
        body = pod.address and await admin_port.read(self._session, pod.address, LOAD_PATH)
        load = Load.decode(body) if isinstance(body, bytes) else None
        # An address passes to another pod before we hear of it.
        route = load and (load.route.rpartition("/")[0] if is_canary else load.route)
        return load if route == self._route else None
