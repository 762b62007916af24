"""The autoscaler's next step: a count from the load, or a step into or out of sleep. Pure.

A request must always have somewhere to go. So the pods stop only after the activator has been in
the Service for a while, and it leaves only after a pod has been.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from modelet.spec.activator_api import Activation, StartFailure
from modelet.spec.autoscaling import Autoscaling
from modelet_operator.manifests.settings import exposed_at, has_tls, longest_timeout
from modelet_operator.pods.report import AVAILABLE, Readings
from modelet_operator.pods.samples import Sample
from modelet_operator.problem import Problem
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.count import SCALED_UP, Count, count_for
from modelet_operator.scaling.state import WAKE_FAILED, FailedWake, Scale, Size

# How long nodes and ingress controllers get to learn of a new endpoint.
SETTLE_SECONDS = 3
# After a failed wake, one that nobody calls is tried again, or its status would never recover.
_RETRY_SECONDS = 300
# An object's annotations end at 256 KiB. A probe of any further model wakes the service.
_MAX_MODELS = 256
_MAX_VERSIONS = 32


@dataclass(frozen=True, kw_only=True)
class Cluster:
    """What the API server shows of the service."""

    has_served: bool = True
    """Whether a revision has passed the gate, so that there is one to wake."""
    ready: int = 0
    is_confirmed: bool = False
    """Whether one of the ready pods has stayed so for some seconds."""
    is_routed: bool = False
    """Whether its EndpointSlice leads to an activator."""
    has_activator: bool = True
    """False if there is none, or soon will be. An outage is no reason to wake every service."""
    failure: Problem | None = None
    """Why its pods do not start, if no other is on its way."""


@dataclass(frozen=True, kw_only=True)
class Traffic:
    """What its pods and the activators say."""

    samples: Sequence[Sample] = ()
    pods_idle: float | None = None
    """The seconds since any ready pod had a request. None unless all have just been read."""
    activator_idle: float = math.inf
    held: int = 0
    is_wakeable: bool = False
    """Whether a ready activator is listening for it."""


def first_scale(policy: Autoscaling, replicas: int, *, now: float) -> Scale:
    """With at least one pod, as a new model has to pass the gate before it may sleep."""
    count = min(max(1, policy.min_replicas, replicas), policy.max_replicas)
    message = f"Autoscaling began with {count}."
    return Scale(replicas=count, reason="Initial", message=message, since=int(now))


def decide(
    policy: Autoscaling, scale: Scale, cluster: Cluster, traffic: Traffic, *, now: float
) -> Scale:
    may_sleep = policy.reaches_zero and cluster.has_served and cluster.has_activator
    if scale.failure and (cluster.ready or not may_sleep):
        scale = scale.changed(failure=None)
    if scale.replicas == 0 and may_sleep:
        if scale.failure and cluster.failure:
            return scale  # That pod is still there, and must not count against the next request.
        if not _was_called(policy, scale, traffic, now=now):
            is_due = scale.failure and now - scale.since >= _RETRY_SECONDS
            return _with_count(scale, _RETRIED, now=now) if is_due else scale
        count = count_for(policy, 1, (), held=traffic.held, now=now)
        woken = Count(count.replicas, "Woken", count.why) if count else _WOKEN
        return _with_count(scale, woken, now=now)
    if scale.replicas == 0 and policy.reaches_zero and not cluster.has_activator:
        return _with_count(scale, _UNWAKEABLE, now=now)
    if may_sleep and cluster.failure and cluster.is_routed and traffic.is_wakeable:
        return _given_up(scale, cluster.failure, now=now)

    is_podless = may_sleep and not cluster.ready
    scale = scale.changed(podless_since=(scale.podless_since or int(now)) if is_podless else None)
    if may_sleep and traffic.is_wakeable and _is_idle(policy, scale, cluster, traffic, now=now):
        return _towards_sleep(policy, scale, cluster, now=now)

    has_settled = cluster.is_confirmed and now - scale.since > SETTLE_SECONDS
    routed = (scale.routed and not has_settled) or is_podless
    scale = scale.changed(routed=routed, routed_since=None)
    grown_at = scale.since if scale.reason == SCALED_UP else -math.inf
    count = count_for(
        policy, scale.replicas, traffic.samples, held=traffic.held, grown_at=grown_at, now=now
    )
    return _with_count(scale, count, now=now) if count else scale


_WOKEN = Count(1, "Woken", "A request came.")
_RETRIED = Count(1, "Woken", "Its model is tried again.")
_UNWAKEABLE = Count(
    1, "Woken", "Nothing could wake it later: activator.enabled is false, or the chart is going."
)


def _was_called(policy: Autoscaling, scale: Scale, traffic: Traffic, *, now: float) -> bool:
    """Since it fell asleep, or so shortly before that we had not heard."""
    asleep_for = max(0, now - scale.since)
    # After a failure, the requests that are being refused for it do not count.
    margin = -SETTLE_SECONDS if scale.failure else SETTLE_SECONDS
    return traffic.activator_idle < min(policy.idle_seconds, asleep_for + margin)


def _given_up(scale: Scale, problem: Problem, *, now: float) -> Scale:
    failure = FailedWake(reason=problem.reason, message=problem.message, at=int(now))
    asleep = Count(0, WAKE_FAILED, f"Its pod did not start ({problem.reason}).")
    return _with_count(scale.changed(failure=failure, podless_since=None), asleep, now=now)


def _is_idle(
    policy: Autoscaling, scale: Scale, cluster: Cluster, traffic: Traffic, *, now: float
) -> bool:
    if cluster.ready:
        return min(traffic.pods_idle or 0, traffic.activator_idle) >= policy.idle_seconds
    # A pod that never starts must not ask for its GPU for ever, when nobody is waiting for it.
    timeout = max(policy.idle_seconds, policy.activation_timeout_seconds)
    waited = now - max(scale.since, scale.podless_since or now)
    return cluster.is_routed and min(traffic.activator_idle, waited) >= timeout


def _towards_sleep(policy: Autoscaling, scale: Scale, cluster: Cluster, *, now: float) -> Scale:
    since = (scale.routed_since or now) if cluster.is_routed else None
    if since is None or now - since < SETTLE_SECONDS:
        return scale.changed(routed=True, routed_since=since)
    asleep = Count(0, "ScaledToZero", f"No request came for {policy.idle_seconds} s.")
    return _with_count(scale, asleep, now=now)


def _with_count(scale: Scale, count: Count, *, now: float) -> Scale:
    return scale.changed(
        replicas=count.replicas,
        reason=count.reason,
        message=f"From {scale.replicas} to {count.replicas}. {count.why}",
        since=int(now),
        routed_since=None,
    )


def plan_activation(
    size: Size, serving: Revision, readings: Readings, earlier: Activation | None
) -> Activation:
    """What the activator is told of a service: its models, and how long to hold a request."""
    policy, failed = size.policy, size.failure
    models = earlier.models if earlier and earlier.revision == serving.id else {}
    reports = (readings.get(pod.name) for pod in serving.ready_pods)
    if report := next((each for each in reports if isinstance(each, dict)), None):
        models = {
            name: [each.version for each in versions if each.state == AVAILABLE][:_MAX_VERSIONS]
            for name, versions in sorted(report.items())[:_MAX_MODELS]
        }
    if earlier and not (policy and policy.reaches_zero):
        seconds = earlier.timeout_seconds  # Those that are held keep the time they were promised.
    else:
        seconds = (policy or Autoscaling.parse({"maxReplicas": 1})).activation_timeout_seconds
    available = {name: versions for name, versions in models.items() if versions}
    place, tls = exposed_at(serving.record.template), has_tls(serving.record.template)
    return Activation(
        format=2 if place or tls else 1,
        timeout_seconds=seconds,
        exposed_at=place,
        tls=tls,
        request_seconds=longest_timeout(serving.record.template) if tls else None,
        revision=serving.id,
        models=available,
        failure=StartFailure(reason=failed.reason, at=failed.at) if failed else None,
    )
