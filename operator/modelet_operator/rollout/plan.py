"""Decides the next step of a rollout from what exists. Pure.

Each plan is safe to apply in part, in any order and more than once: a revision is only scaled
down for pods of another that are ready already, or by the one pod that ReplaceFirst gives up.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace

from modelet.spec.rollout import Rollout
from modelet_operator.rollout.candidates import (
    leaves_a_waking_pod_alone,
    try_candidate,
    with_constraints,
)
from modelet_operator.rollout.pins import present_epoch, record_pin, successor_of
from modelet_operator.rollout.record import RETIRED, Record
from modelet_operator.rollout.revisions import DesiredRevision, Revision


@dataclass(frozen=True)
class Plan:
    revisions: Mapping[str, Revision]
    discarded: tuple[str, ...] = ()
    # What was asked for, or what has taken its place because a pin was lost.
    wanted: DesiredRevision | None = None
    # Those that keep their record, and no Deployment.
    retired: Mapping[str, Record] = field(default_factory=dict)

    @property
    def serving(self) -> Revision | None:
        return _serving(self.revisions)

    @property
    def current(self) -> Revision | None:
        """The serving revision, if it is also the wanted one."""
        serving = self.serving
        return serving if serving and self.wanted and serving.id == self.wanted.id else None


def plan_rollout(
    observed: Iterable[Revision],
    wanted: DesiredRevision | None,
    *,
    replicas: int,
    now: float,
    rollout: Rollout | None = None,
    on_demand: bool = False,
    baseline: Revision | None = None,
) -> Plan:
    """`wanted` is None when the spec cannot be used. What serves is then kept, and scaled.

    `on_demand` means that 0 replicas is sleep, and not a stop: a change is tried at once, and
    waking never waits for it. `baseline` has the contract to keep, if not the serving revision.
    """
    least = int(on_demand)
    rollout = rollout or Rollout()
    revisions = {revision.id: record_pin(revision) for revision in observed}
    revisions |= _demote_if_failed(_by_promotion(revisions.values()))
    wanted = wanted and present_epoch(wanted, revisions.values())
    for each in _targets(wanted, revisions):
        record = Record(template=each.template, origin=each.origin, epoch=each.epoch)
        fresh = Revision(id=each.id, record=record, deployed=False)
        revisions[each.id] = _promote_if_ready(revisions.get(each.id, fresh), revisions)
    serving = _serving(revisions)
    targets = [each for each in _targets(wanted, revisions) if revisions[each.id] is not serving]
    candidates = {
        each.id: with_constraints(
            replace(
                revisions[each.id],
                blocked_by=each.blocked_by
                if (replicas or least) and not revisions[each.id].ready
                else None,
            ),
            serving,
            rollout,
            baseline=baseline or serving,
            may_replace=each is wanted
            and not _has_lost_pods_room(each, serving)
            and not (on_demand and leaves_a_waking_pod_alone(revisions[each.id], serving)),
        )
        for each in targets
    }
    others = [e for e in revisions.values() if e is not serving and e.id not in candidates]

    def make_room(pods: int) -> tuple[Revision | None, list[Revision]]:
        stays = serving and any(_stays_stopped(serving, each) for each in candidates.values())
        room, stopped = max(0, replicas - pods), bool(stays) and not on_demand
        return _share(serving, others, replicas, room, rollout, stopped=stopped)

    if serving and on_demand and not replicas:
        serving = serving.with_record(rolled_out=True)  # There is no pod to replace.
    scaled, outgoing = make_room(0)
    # One pod proves a candidate. With nothing to protect, they may as well all start.
    size = min(1, replicas) if scaled and scaled.replicas else max(least, replicas)
    tried = [
        try_candidate(candidates[each.id], each, scaled, size=size, now=now) for each in targets
    ]
    if any(each.replicas and each.record.replaces for each in tried):
        scaled, outgoing = make_room(1)

    # The last good revision stays at zero, so that going back to it finds its frozen template.
    served = _by_promotion(revisions.values())
    fallbacks = sorted(served[1:], key=lambda each: (each.record.lost, not each.record.rolled_out))
    retained = {revision.id for revision in fallbacks[:1]}
    discarded = tuple(
        revision.id
        for revision in others
        if revision.id not in retained and not revision.replicas and not revision.pods
    )
    planned = [*outgoing, *([scaled] if scaled else []), *tried]
    return Plan({e.id: e for e in planned if e.id not in discarded}, discarded, wanted)


def _targets(
    wanted: DesiredRevision | None, revisions: Mapping[str, Revision]
) -> list[DesiredRevision]:
    """The wanted one comes last, so that it wins if both turn ready at once."""
    successor = successor_of(_serving(revisions), revisions.values())
    return list({each.id: each for each in (successor, wanted) if each}.values())


def _has_lost_pods_room(target: DesiredRevision, serving: Revision | None) -> bool:
    """The pod that found a pin lost leaves its room to the successor, which then needs no other.

    So that one is retried, and no pod is stopped that could never come back. Pods that differ
    from each other have left no room.
    """
    if not serving or not serving.record.lost or target.origin != serving.origin:
        return False
    pins = [pod.pin for pod in serving.ready_pods if pod.pin]
    return all(pins[0].admits(pin) for pin in pins)


def _serving(revisions: Mapping[str, Revision]) -> Revision | None:
    return next(iter(_by_promotion(revisions.values())), None)


def _by_promotion(revisions: Iterable[Revision]) -> list[Revision]:
    """The revisions that ever served, the latest first."""
    served = (revision for revision in revisions if revision.record.promotion)
    return sorted(served, key=lambda revision: -revision.record.promotion)


def _demote_if_failed(served: list[Revision]) -> dict[str, Revision]:
    """One that fails before it is rolled out is a candidate again, and its predecessor serves."""
    match served:
        case [latest, _, *_] if latest.failure and not latest.record.rolled_out:
            return {
                latest.id: latest.with_record(promotion=RETIRED if latest.record.returned else 0)
            }
        case _:
            return {}


def _promote_if_ready(revision: Revision, revisions: Mapping[str, Revision]) -> Revision:
    latest = max([0, *(entry.record.promotion for entry in revisions.values())])
    if not revision.confirmed or 0 < revision.record.promotion == latest:
        return revision
    is_hopeless = any(pod.is_given_up_on or pod.relay == "ended" for pod in revision.ready_pods)
    if revision.record.contract_unread and not is_hopeless:
        return revision  # A sleeping service's pod is stopped on promotion.
    # Its refusal stays until it is rolled out, so that a demotion goes on with the back-off.
    returned = revision.record.returned or revision.record.rolled_out
    return revision.with_record(
        promotion=latest + 1, rolled_out=False, returned=returned, keep=None
    )


def _share(
    serving: Revision | None,
    others: list[Revision],
    replicas: int,
    room: int,
    rollout: Rollout,
    *,
    stopped: bool,
) -> tuple[Revision | None, list[Revision]]:
    """Sizes the serving revision and the outgoing ones, which together may have `room` pods.

    Under SurgeFirst they get maxSurge more while they change over, so one spare GPU can do.
    """
    surge = rollout.surge(replicas)
    can_grow = serving and not (serving.problem or serving.record.lost or stopped)
    kept = replicas - 1 if can_grow and not surge else room
    outgoing = _phase_out(others, shortfall=kept - (serving.confirmed if serving else 0))
    if not serving or stopped:
        return serving, outgoing
    size = min(room, max(serving.replicas, room + surge - sum(each.replicas for each in outgoing)))
    if serving.record.lost:
        # A further pod would only fail, and hold the GPU that its successor needs.
        size = min(room, serving.replicas, max(serving.ready, serving.pods - serving.unpinned))
    if serving.record.rolled_out or 0 < replicas <= serving.confirmed:
        serving = serving.with_record(rolled_out=True, refusal=None, replaces=False)
    return replace(serving, replicas=size), outgoing


def _phase_out(revisions: list[Revision], *, shortfall: int) -> list[Revision]:
    """Keep just as much of them as the serving revision is still short of."""
    ordered = sorted(revisions, key=lambda revision: -revision.record.promotion)
    sizes = dict.fromkeys((revision.id for revision in ordered), 0)
    # Ready pods come first. Then those that a good revision is starting, as after an eviction.
    for starting in (False, True):
        for revision in ordered:
            sound = revision.record.promotion and not revision.problem
            usable = revision.replicas if starting and sound else revision.ready
            extra = max(0, min(min(usable, revision.replicas) - sizes[revision.id], shortfall))
            sizes[revision.id] += extra
            shortfall -= extra
    return [
        replace(entry.with_record(refusal=None, replaces=False), replicas=sizes[entry.id])
        for entry in ordered
    ]


def _stays_stopped(serving: Revision, candidate: Revision) -> bool:
    """A service that was changed while stopped starts with the change, unless that goes wrong."""
    return (
        serving.deployed
        and serving.replicas == 0
        and not (candidate.stuck or candidate.blocked_by or candidate.record.refusal)
    )
