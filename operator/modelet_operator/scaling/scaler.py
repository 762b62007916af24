"""Polls each service's load, sizes it, and asks for a reconcile when the size would change."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import aiohttp

from modelet.errors import InvalidSpec
from modelet.spec.autoscaling import Autoscaling
from modelet.spec.normalize import as_stored
from modelet.spec.pod_api import Trial
from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import Key, Manifest
from modelet_operator.kube.workqueue import WorkQueue
from modelet_operator.manifests.activator_slice import addresses_in, port_in
from modelet_operator.pods.load_poller import INTERVAL_SECONDS, LoadPoller
from modelet_operator.pods.state import ReadyPod
from modelet_operator.pods.tallies import TrialLog
from modelet_operator.rollout.canary_guard import judge
from modelet_operator.rollout.record import Pull
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.activators import Activators
from modelet_operator.scaling.decision import Cluster, Traffic, decide, first_scale
from modelet_operator.scaling.failed_wakes import wake_failure
from modelet_operator.scaling.state import ActivatorState, Scale, ScalingResult, Size


@dataclass(frozen=True, kw_only=True)
class ScaleTarget:
    """A service as its last reconcile found it."""

    pods: tuple[ReadyPod, ...]
    cluster: Cluster
    # Both or neither. Without them, its pods are read only for what they say of a canary.
    policy: Autoscaling | None = None
    scale: Scale | None = None
    # Its port on the activator, and the addresses that its EndpointSlice leads to.
    port: int | None = None
    routed_to: frozenset[str] = frozenset()
    # Those that do a part of the service's work, so that their CPU counts.
    canary_pods: tuple[ReadyPod, ...] = ()
    trial: Trial | None = None


@dataclass
class _Polled:
    target: ScaleTarget
    poller: LoadPoller
    fingerprint: object = None
    log: TrialLog | None = None
    verdict: Pull | None = None


class Scaler:
    def __init__(
        self,
        api: Api,
        session: aiohttp.ClientSession,
        *,
        namespace: str,
        activator_selector: str | None,
        is_uninstalling: bool,
        on_change: Callable[[Key], None],
    ) -> None:
        self._session = session
        self._on_change = on_change
        self._polled: dict[Key, _Polled] = {}
        self.queue = WorkQueue(self._measure)
        self.activators = Activators(
            api,
            session,
            namespace=namespace,
            selector=activator_selector,
            are_leaving=is_uninstalling,
            on_change=self._reconsider_all,
        )

    def size_of(
        self,
        key: Key,
        spec: Manifest,
        revisions: Sequence[Revision],
        *,
        canary: Sequence[Revision],
        record: Manifest,
        activator_slice: Manifest,
        now: float,
    ) -> Size:
        """It parses `spec` itself, so that a fault elsewhere in it keeps no service from waking."""
        scale = Scale.decode(record["data"]) if "data" in record else None
        asked = _policy_in(spec, scale)
        policy = asked
        if not asked and scale and scale.routed and spec["replicas"]:
            # Autoscaling was removed during sleep. The activator stays until there is a pod.
            policy = _fixed_at(spec["replicas"])
        if not policy and "canary" not in spec:
            self.forget(key)
            return Size(spec["replicas"])

        served = [revision for revision in revisions if revision.record.promotion]
        if policy and not scale:
            present = sum(revision.replicas for revision in served)
            scale = first_scale(policy, max(present, spec["replicas"]), now=now)
        routed_to = frozenset(addresses_in(activator_slice))
        serving = max(served, key=lambda revision: revision.record.promotion, default=None)
        share = serving.record.canary if serving else None
        # A shadow repeats the stable pods' work, and takes none of it from them.
        counts_cpu = policy and policy.target_cpu_utilization and share and share.answered_percent
        target = ScaleTarget(
            pods=tuple(pod for revision in revisions for pod in revision.ready_pods),
            cluster=Cluster(
                has_served=bool(served),
                ready=sum(revision.ready for revision in revisions),
                is_confirmed=any(revision.confirmed for revision in served),
                is_routed=bool(routed_to),
                has_activator=self.activators.will_stay,
                failure=wake_failure(revisions),
            ),
            policy=policy,
            scale=scale if policy else None,
            port=port_in(activator_slice),
            routed_to=routed_to,
            canary_pods=tuple(pod for each in canary for pod in each.ready_pods if counts_cpu),
            trial=share.trial if share else None,
        )
        result = self._follow(key, target, now=now)
        return Size(result.scale.replicas if result.scale else spec["replicas"], asked, result)

    def _follow(self, key: Key, target: ScaleTarget, *, now: float) -> ScalingResult:
        """Decides on what is known already, and measures the service from now on."""
        if key not in self._polled:
            self._polled[key] = _Polled(target, LoadPoller(self._session, key))
            self.queue.add(key)
        polled = self._polled[key]
        polled.target = target
        if target.trial != (polled.log and polled.log.trial):
            polled.log = TrialLog(target.trial, now=now) if target.trial else None
            polled.verdict = None
        result = self._result(key, polled, now=now)
        polled.fingerprint = result.fingerprint
        return result

    def forget(self, key: Key) -> None:
        self._polled.pop(key, None)

    async def _measure(self, key: Key) -> float | None:
        if not (polled := self._polled.get(key)):
            return None
        target = polled.target
        seconds = target.policy.scale_down_seconds if target.policy else 0
        await polled.poller.read(target.pods, target.canary_pods, keep_seconds=seconds)
        if log := polled.log:
            log.add(polled.poller.latest, now=(now := time.time()))
            polled.verdict = polled.verdict or judge(log, now=now)
        self._reconsider(key, polled)
        return INTERVAL_SECONDS

    def _reconsider_all(self) -> None:
        for key, polled in self._polled.items():
            # The others can wait for their next measurement.
            if (scale := polled.target.scale) and (scale.routed or not polled.poller.samples):
                self._reconsider(key, polled)

    def _reconsider(self, key: Key, polled: _Polled) -> None:
        fingerprint = self._result(key, polled, now=time.time()).fingerprint
        if fingerprint != polled.fingerprint:
            polled.fingerprint = fingerprint
            self._on_change(key)

    def _result(self, key: Key, polled: _Polled, *, now: float) -> ScalingResult:
        target, poller = polled.target, polled.poller
        loads = tuple((e, poller.latest[e.name]) for e in target.pods if e.name in poller.latest)
        counts = polled.log.reported if polled.log else None
        seen = ScalingResult(loads=loads, trial=target.trial, counts=counts, verdict=polled.verdict)
        if not (target.policy and target.scale):
            return seen
        activators = None
        if target.policy.reaches_zero or target.scale.routed:
            activators = self.activators.state_for(key, target.port, present=target.routed_to)
        known = activators or ActivatorState({})
        traffic = Traffic(
            samples=poller.samples,
            pods_idle=poller.idle_seconds(target.pods, now=now),
            activator_idle=known.idle_seconds,
            held=known.held,
            is_wakeable=known.is_wakeable,
        )
        scale = decide(target.policy, target.scale, target.cluster, traffic, now=now)
        return seen._replace(scale=scale, activators=activators)


def _policy_in(spec: Manifest, scale: Scale | None) -> Autoscaling | None:
    try:
        return Autoscaling.parse(as_stored(spec["autoscaling"])) if "autoscaling" in spec else None
    except InvalidSpec:
        # The CRD is newer than we are. The status says so, and the count stays as it is.
        return _fixed_at(max(1, scale.replicas if scale else spec["replicas"]))


def _fixed_at(replicas: int) -> Autoscaling:
    return Autoscaling.parse({"minReplicas": replicas, "maxReplicas": replicas})
