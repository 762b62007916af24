"""The part of a reconcile that finds out how many replicas there should be, and records it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from modelet.errors import InvalidSpec
from modelet.spec.autoscaling import Autoscaling
from modelet.spec.normalize import as_stored
from modelet_operator.kube.kinds import CONFIG_MAP, ENDPOINT_SLICE, Manifest
from modelet_operator.manifests.children import build_scale_record
from modelet_operator.manifests.names import Key, own_name
from modelet_operator.manifests.route_slice import addresses_in, port_in
from modelet_operator.problem import Problem
from modelet_operator.reconcile.children import Children
from modelet_operator.revision import Revision
from modelet_operator.scaling.decision import Cluster, first_scale
from modelet_operator.scaling.scaler import Outcome, Scaler, Subject
from modelet_operator.scaling.state import Scale


@dataclass(frozen=True)
class Size:
    replicas: int
    policy: Autoscaling | None = None
    outcome: Outcome = field(default_factory=Outcome)

    @property
    def on_demand(self) -> bool:
        return bool(self.policy and self.policy.reaches_zero)

    @property
    def is_routed(self) -> bool:
        """Whether requests should go to the activator."""
        return bool(self.outcome.scale and self.outcome.scale.routed)


def size_of(
    key: Key,
    spec: Manifest,
    children: Children,
    revisions: Sequence[Revision],
    scaler: Scaler,
    *,
    now: float,
) -> Size:
    """It reads `spec` itself, so that a fault elsewhere in it keeps no service from waking."""
    record = children.of(CONFIG_MAP).get(own_name(key.name), {})
    scale = Scale.decode(record["data"]) if "data" in record else None
    asked = _policy_in(spec, scale)
    policy = asked
    if not asked and scale and scale.routed and spec["replicas"]:
        # Autoscaling was removed during sleep. The activator stays until there is a pod.
        policy = _fixed_at(spec["replicas"])
    if not policy and "canary" not in spec:
        scaler.forget(key)
        return Size(spec["replicas"])

    served = [revision for revision in revisions if revision.record.promotion]
    if policy and not scale:
        present = sum(revision.replicas for revision in served)
        scale = first_scale(policy, max(present, spec["replicas"]), now=now)
    route_slice = children.of(ENDPOINT_SLICE).get(own_name(key.name), {})
    routed_to = addresses_in(route_slice)
    subject = Subject(
        pods=tuple(pod for revision in revisions for pod in revision.ready_pods),
        cluster=Cluster(
            has_served=bool(served),
            ready=sum(revision.ready for revision in revisions),
            is_confirmed=any(revision.confirmed for revision in served),
            is_routed=bool(routed_to),
            has_activator=scaler.activators.are_installed,
        ),
        policy=policy,
        scale=scale if policy else None,
        port=port_in(route_slice),
        routed_to=routed_to,
    )
    outcome = scaler.follow(key, subject, now=now)
    return Size(outcome.scale.replicas if outcome.scale else spec["replicas"], asked, outcome)


async def write_size(key: Key, children: Children, size: Size) -> list[Problem]:
    scale = size.outcome.scale if size.policy or size.is_routed else None
    record = build_scale_record(key, scale.encode()) if scale else None
    return await children.keep(CONFIG_MAP, own_name(key.name), record)


def _policy_in(spec: Manifest, scale: Scale | None) -> Autoscaling | None:
    try:
        return Autoscaling.parse(as_stored(spec["autoscaling"])) if "autoscaling" in spec else None
    except InvalidSpec:
        # The CRD is newer than we are. The status says so, and the count stays as it is.
        return _fixed_at(max(1, scale.replicas if scale else spec["replicas"]))


def _fixed_at(replicas: int) -> Autoscaling:
    return Autoscaling.parse({"minReplicas": replicas, "maxReplicas": replicas})
