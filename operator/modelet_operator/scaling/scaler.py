"""Keeps an eye on services' load, and asks for a reconcile when the decision would be another."""

import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import aiohttp

from modelet.spec.autoscaling import Autoscaling
from modelet.spec.pod_api import Load
from modelet_operator.kube.api import Api
from modelet_operator.kube.workqueue import WorkQueue
from modelet_operator.manifests.names import Key
from modelet_operator.pods.load_meter import INTERVAL_SECONDS, Meter
from modelet_operator.pods.state import ReadyPod
from modelet_operator.scaling.activators import Activators, Listening
from modelet_operator.scaling.decision import Cluster, Traffic, decide
from modelet_operator.scaling.state import Scale


@dataclass(frozen=True, kw_only=True)
class Subject:
    """A service as its last reconcile found it."""

    pods: tuple[ReadyPod, ...]
    cluster: Cluster
    # Both or neither. Without them, its pods are read only for what they say of a canary.
    policy: Autoscaling | None = None
    scale: Scale | None = None
    # Its port on the activator, and the addresses that its EndpointSlice leads to.
    port: int | None = None
    routed_to: frozenset[str] = frozenset()


class Outcome(NamedTuple):
    scale: Scale | None = None
    listening: Listening | None = None
    """None if it needs no activator, or nothing is known of them yet."""
    loads: tuple[tuple[ReadyPod, Load], ...] = ()

    @property
    def gist(self) -> object:
        """The part that a reconcile would act on, or report."""
        scale, listening = self.scale, self.listening
        return (
            scale and (scale.replicas, scale.routed, scale.routed_since is None),
            listening and (listening.addresses, listening.is_wakeable, listening.any_answers),
            [
                (pod.name, load.canary_percent, load.canary_pods > 0)
                for pod, load in self.loads
                if load.canary_percent is not None or not scale
            ],
        )


@dataclass
class _Followed:
    subject: Subject
    meter: Meter
    gist: object = None


class Scaler:
    def __init__(
        self,
        api: Api,
        session: aiohttp.ClientSession,
        *,
        namespace: str,
        activator_selector: str | None,
        on_change: Callable[[Key], None],
    ) -> None:
        self._session = session
        self._on_change = on_change
        self._followed: dict[Key, _Followed] = {}
        self._queue = WorkQueue(self._measure)
        self.activators = Activators(
            api,
            session,
            namespace=namespace,
            selector=activator_selector,
            on_news=self._reconsider_all,
        )

    async def work(self) -> None:
        """One worker. Runs until it is cancelled."""
        await self._queue.work()

    def follow(self, key: Key, subject: Subject, *, now: float) -> Outcome:
        """Decides on what is known already, and measures the service from now on."""
        if key not in self._followed:
            self._followed[key] = _Followed(subject, Meter(self._session, key))
            self._queue.add(key)
        followed = self._followed[key]
        followed.subject = subject
        outcome = self._outcome(key, followed, now=now)
        followed.gist = outcome.gist
        return outcome

    def forget(self, key: Key) -> None:
        self._followed.pop(key, None)

    async def _measure(self, key: Key) -> float | None:
        if not (followed := self._followed.get(key)):
            return None
        subject = followed.subject
        seconds = subject.policy.scale_down_seconds if subject.policy else 0
        await followed.meter.read(subject.pods, keep_seconds=seconds)
        self._reconsider(key, followed)
        return INTERVAL_SECONDS

    def _reconsider_all(self) -> None:
        for key, followed in self._followed.items():
            # The others can wait for their next measurement.
            if (scale := followed.subject.scale) and (scale.routed or not followed.meter.samples):
                self._reconsider(key, followed)

    def _reconsider(self, key: Key, followed: _Followed) -> None:
        gist = self._outcome(key, followed, now=time.time()).gist
        if gist != followed.gist:
            followed.gist = gist
            self._on_change(key)

    def _outcome(self, key: Key, followed: _Followed, *, now: float) -> Outcome:
        subject, meter = followed.subject, followed.meter
        loads = tuple((e, meter.latest[e.name]) for e in subject.pods if e.name in meter.latest)
        if not (subject.policy and subject.scale):
            return Outcome(loads=loads)
        listening = None
        if subject.policy.reaches_zero or subject.scale.routed:
            listening = self.activators.listening_for(key, subject.port, present=subject.routed_to)
        heard = listening or Listening(frozenset())
        traffic = Traffic(
            samples=meter.samples,
            pods_idle=meter.idle_seconds(subject.pods, now=now),
            activator_idle=heard.idle_seconds,
            held=heard.held,
            is_wakeable=heard.is_wakeable,
        )
        scale = decide(subject.policy, subject.scale, subject.cluster, traffic, now=now)
        return Outcome(scale, listening, loads)
