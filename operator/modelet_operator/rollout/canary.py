"""Plans a canary's pods, which are a rollout of their own beside the stable one. Pure.

A canary revision belongs to the stable revision whose contract it was held to. It goes when that
one stops serving, and the stable pods then answer everything themselves.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from modelet.spec import InferenceService
from modelet.spec.pod_api import CanaryShare
from modelet.spec.rollout import Rollout
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.children import build_share
from modelet_operator.manifests.settings import canary_of
from modelet_operator.problem import Problem
from modelet_operator.rollout.plan import Plan, plan_rollout
from modelet_operator.rollout.revisions import DesiredRevision, Revision


class CanaryPlan(NamedTuple):
    share: CanaryShare | None
    plan: Plan
    fault: Problem | None = None


def plan_split(
    key: Key,
    service: InferenceService | None,
    plan: Plan,
    observed: Sequence[Revision],
    wanted: DesiredRevision | None,
    *,
    replicas: int,
    now: float,
    on_demand: bool,
) -> tuple[Plan, CanaryPlan]:
    """The stable `plan` with the share that its pods forward, and the plan for the canary."""
    stable = plan.serving
    share = stable.record.canary if stable else None  # Which stands while the spec is unusable.
    if service:
        share = build_share(key, service.spec.canary) if service.spec.canary else None
    safe = safe_share(share, observed, stable)
    canary_plan = plan_canary(
        observed,
        wanted,
        stable=stable,
        share=safe,
        replicas=replicas,
        now=now,
        rollout=service.spec.rollout if service else None,
        on_demand=on_demand,
    )
    share = share if _has_only_wanted(canary_plan) else safe
    return _with_share(plan, share), CanaryPlan(share, canary_plan)


def plan_canary(
    observed: Sequence[Revision],
    wanted: DesiredRevision | None,
    *,
    stable: Revision | None,
    share: CanaryShare | None,
    replicas: int,
    now: float,
    rollout: Rollout | None = None,
    on_demand: bool = False,
) -> Plan:
    """`stable` is the serving revision as planned, and `replicas` the service's count."""
    if not (stable and share):
        return Plan({}, discarded=tuple(revision.id for revision in observed))
    own = _own(observed, stable)
    plan = plan_rollout(
        own,
        wanted,
        replicas=_size(own, stable, replicas, share.percent),
        now=now,
        rollout=rollout,
        on_demand=on_demand and not replicas,
        baseline=stable,
    )
    orphans = (revision.id for revision in observed if revision not in own)
    return replace(plan, discarded=(*plan.discarded, *orphans))


def safe_share(
    asked: CanaryShare | None, observed: Sequence[Revision], stable: Revision | None
) -> CanaryShare | None:
    """What any revision of the canary may have. A larger share may be meant for a new one."""
    if not (asked and stable and any(each.record.promotion for each in _own(observed, stable))):
        return asked
    had = stable.record.canary.percent if stable.record.canary else 0
    return asked.model_copy(update={"percent": min(asked.percent, had)})


def _has_only_wanted(plan: Plan) -> bool:
    """Whether no other revision would get any of the share."""
    wanted = plan.wanted.id if plan.wanted else None
    return all(
        each.id == wanted or not (each is plan.serving or (each.replicas and each.ready))
        for each in plan.revisions.values()
    )


def _with_share(plan: Plan, share: CanaryShare | None) -> Plan:
    """Only the serving revision's pods forward."""
    revisions = {
        name: revision.with_record(canary=share if revision is plan.serving else None)
        for name, revision in plan.revisions.items()
    }
    return replace(plan, revisions=revisions)


def _own(observed: Sequence[Revision], stable: Revision) -> list[Revision]:
    return [each for each in observed if canary_of(each.record.template) == stable.id]


def _size(own: Sequence[Revision], stable: Revision, replicas: int, percent: int) -> int:
    """Every request needs a stable pod, so those get the room first."""
    if not replicas or (not stable.ready and stable.problem and stable.problem.needs_room):
        return 0
    size = max(1, math.ceil(replicas * percent / 100))
    if not stable.scheduled:
        return min(size, sum(revision.replicas for revision in own))
    if stable.scheduled < stable.replicas:
        return min(size, max(1, sum(revision.replicas for revision in own)))
    return size
