"""Plans a canary's pods, which are a rollout of their own beside the stable one. Pure.

A canary revision belongs to the stable revision whose contract it was held to. It goes when that
one stops serving, and the stable pods then answer everything themselves.

A shadow, or a canary with `maxErrorPercent`, is on trial: the stable pods count how both models
fare. One that `canary_guard` finds failing is pulled, which the stable revisions' records keep.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from modelet.spec import InferenceService
from modelet.spec.pod_api import CanaryShare, Load, Trial
from modelet.spec.revision import canary_digest
from modelet.spec.rollout import Rollout
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.children import build_share
from modelet_operator.manifests.settings import canary_of, shown_uris_in
from modelet_operator.problem import Problem
from modelet_operator.rollout.plan import Plan, plan_rollout
from modelet_operator.rollout.record import Pull
from modelet_operator.rollout.revisions import DesiredRevision, Revision


class CanaryPlan(NamedTuple):
    share: CanaryShare | None
    plan: Plan
    fault: Problem | None = None
    pull: Pull | None = None
    is_held_back: bool = False
    """Whether it waits for what is left of an earlier canary."""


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
    loads: Sequence[Load] = (),
    verdict: Pull | None = None,
) -> tuple[Plan, CanaryPlan]:
    """The stable `plan` with the share that its pods forward, and the plan for the canary.

    `loads` are the stable pods' last words, and `verdict` is what their tallies prove.
    """
    stable, canary = plan.serving, service.spec.canary if service else None
    asked = had = stable.record.canary if stable else None  # It stands while the spec is unusable.
    if service:
        asked = build_share(key, canary) if canary else None
    pull = _pull(service, plan, observed, wanted, verdict)
    if pull and pull.is_final:
        # Stopping its pods does not wait for the stable ones to learn of their new share.
        share = asked and CanaryShare(percent=0, host=asked.host)
        gone = Plan({}, discarded=tuple(each.id for each in observed))
        return _with_share(plan, share, pull), CanaryPlan(share, gone, pull=pull)

    # Any canary before the pulled one goes too, or it would take that one's place.
    pulled = tuple(each.id for each in observed if pull and wanted and not _is(wanted, each))
    observed = [each for each in observed if each.id not in pulled]
    had_percent = had.answered_percent if had else 0
    is_shadow = bool(canary and canary.shadow)
    safe = safe_share(asked, observed, stable) if canary and not is_shadow else asked
    # A pod that still has an earlier share would give its callers a new shadow's answers.
    has_unread = len(loads) < sum(len(each.ready_pods) for each in plan.revisions.values())
    may_be_behind = has_unread and any(each.record.promotion for each in observed)
    must_wait = (
        is_shadow
        and bool(had_percent or may_be_behind or any(load.canary_percent for load in loads))
        and not any(each.record.promotion and _is(wanted, each) for each in observed)
    )
    canary_plan = plan_canary(
        observed,
        None if must_wait else wanted,
        stable=stable,
        share=safe,
        replicas=replicas,
        now=now,
        rollout=service.spec.rollout if service else None,
        on_demand=on_demand,
    )
    canary_plan = replace(canary_plan, discarded=(*canary_plan.discarded, *pulled))
    share = asked if _has_only_wanted(canary_plan, to_the_last_pod=not had_percent) else safe
    is_held_back = must_wait or share != asked
    if service and share:
        share = _on_trial(share, service, canary_plan)
    return _with_share(plan, share, pull), CanaryPlan(share, canary_plan, None, pull, is_held_back)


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
        replicas=_size(own, stable, replicas, (share.trial or share).percent),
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
    own = _own(observed, stable) if stable else ()
    if not (asked and stable and any(each.record.promotion or each.ready for each in own)):
        return asked
    had = stable.record.canary.answered_percent if stable.record.canary else 0
    return asked.model_copy(update={"percent": min(asked.percent, had)})


def _pull(
    service: InferenceService | None,
    plan: Plan,
    observed: Sequence[Revision],
    wanted: DesiredRevision | None,
    verdict: Pull | None,
) -> Pull | None:
    """The one that stands. It outlasts stable revisions, but not the spec that it was made on."""
    pulls = [each.record.pull for each in plan.revisions.values() if each.record.pull]
    if verdict and (failing := next((e for e in observed if e.id == verdict.revision), None)):
        (uri,) = shown_uris_in(failing.record.template)
        message = f"Revision {failing.id} ({uri}) {verdict.message}"
        # The failure of an earlier canary must not keep out the one that is to replace it.
        is_final = not wanted or _is(wanted, failing)
        pulls.append(verdict.changed(message=message, is_final=is_final))
    if service:
        spec = service.spec.canary and canary_digest(service.spec.canary)
        pulls = [each for each in pulls if each.spec == spec]
    return max(pulls, key=lambda each: (each.is_final, each.at), default=None)


def _is(wanted: DesiredRevision | None, revision: Revision) -> bool:
    return wanted is not None and wanted.id == revision.origin


def _on_trial(share: CanaryShare, service: InferenceService, plan: Plan) -> CanaryShare:
    canary, stable = service.spec.canary, service.spec.model
    if not (canary and stable and (canary.shadow or canary.max_error_percent is not None)):
        return share
    if not (tried := plan.serving or plan.wanted):
        return CanaryShare(percent=0, host=share.host)
    replay = canary.standing_in_for(stable).replay
    trial = Trial(
        revision=tried.id,
        spec=canary_digest(canary),
        percent=share.percent,
        shadow=canary.shadow,
        max_error_percent=canary.max_error_percent,
        tolerance=replay.tolerance if replay else None,
    )
    return CanaryShare(percent=0, host=share.host, trial=trial)


def _has_only_wanted(plan: Plan, *, to_the_last_pod: bool) -> bool:
    """Whether no other revision would get any of the share.

    A pod that is about to stop may get a few requests, unless it was to answer no caller at all.
    """
    wanted = plan.wanted.id if plan.wanted else None
    return not any(
        each is plan.serving
        or (each.ready + each.draining if to_the_last_pod else each.replicas and each.ready)
        for each in plan.revisions.values()
        if each.id != wanted
    )


def _with_share(plan: Plan, share: CanaryShare | None, pull: Pull | None) -> Plan:
    """Only the serving revision's pods forward. All remember a pull, as any may serve next."""
    revisions = {
        name: revision.with_record(canary=share if revision is plan.serving else None, pull=pull)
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
