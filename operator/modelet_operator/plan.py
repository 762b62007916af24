"""Decides the next step of a rollout from what exists. Pure.

Each plan is safe to apply in part, in any order and more than once: a revision is only scaled
down for pods of another that are ready already.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from modelet_operator.kinds import Manifest
from modelet_operator.pods import ReadyPod
from modelet_operator.problem import Problem
from modelet_operator.record import Record, Refusal

_FIRST_RETRY_SECONDS = 10
_LONGEST_RETRY_SECONDS = 300


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A revision as it was observed or, in a plan, with the record and replicas it should have."""

    id: str
    record: Record
    # False if its Deployment does not exist.
    deployed: bool = True
    replicas: int = 0
    # Pods that are not stopping, and those of them that are ready.
    pods: int = 0
    ready: int = 0
    # The ready pods that the Deployment's controller vouches for, at its present size. Just after
    # a change, a pod that looks ready may be about to be deleted.
    confirmed: int = 0
    ready_pods: tuple[ReadyPod, ...] = ()
    problem: Problem | None = None


@dataclass(frozen=True)
class Wanted:
    id: str
    template: Manifest


@dataclass(frozen=True)
class Plan:
    revisions: Mapping[str, Revision]
    discarded: tuple[str, ...] = ()

    @property
    def serving(self) -> Revision | None:
        return next(iter(_by_promotion(self.revisions.values())), None)


def plan_rollout(
    observed: Iterable[Revision], wanted: Wanted | None, *, replicas: int, now: float
) -> Plan:
    """`wanted` is None when the spec cannot be used. What serves is then kept, and scaled."""
    revisions = {revision.id: revision for revision in observed}
    if wanted:
        fresh = Revision(id=wanted.id, record=Record(template=wanted.template), deployed=False)
        revisions[wanted.id] = _promote_if_ready(revisions.get(wanted.id, fresh), revisions)
    served = _by_promotion(revisions.values())
    serving = served[0] if served else None
    candidate = revisions[wanted.id] if wanted and revisions[wanted.id] is not serving else None
    others = [entry for entry in revisions.values() if entry not in (serving, candidate)]

    planned = _phase_out(others, shortfall=replicas - (serving.confirmed if serving else 0))
    if serving and not _stays_stopped(serving, candidate):
        outgoing = sum(revision.replicas for revision in planned)
        serving = _scale_serving(serving, replicas=replicas, outgoing=outgoing)
    if serving:
        planned.append(serving)
    if wanted and candidate:
        # One pod proves a candidate. With nothing to protect, they may as well all start.
        size = min(1, replicas) if serving and serving.replicas else replicas
        planned.append(_try_candidate(candidate, wanted, size=size, now=now))

    # The last good revision stays at zero, so that going back to it finds its frozen template.
    retained = {revision.id for revision in served[:2]}
    discarded = tuple(
        revision.id
        for revision in others
        if revision.id not in retained and not revision.replicas and not revision.pods
    )
    return Plan({entry.id: entry for entry in planned if entry.id not in discarded}, discarded)


def _by_promotion(revisions: Iterable[Revision]) -> list[Revision]:
    """The revisions that ever served, the latest first."""
    served = (revision for revision in revisions if revision.record.promotion)
    return sorted(served, key=lambda revision: -revision.record.promotion)


def _promote_if_ready(revision: Revision, revisions: Mapping[str, Revision]) -> Revision:
    latest = max((entry.record.promotion for entry in revisions.values()), default=0)
    if not revision.confirmed or 0 < revision.record.promotion == latest:
        return revision
    record = revision.record.changed(promotion=latest + 1, rolled_out=False, refusal=None)
    return replace(revision, record=record)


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
        replace(entry, replicas=sizes[entry.id], record=entry.record.changed(refusal=None))
        for entry in ordered
    ]


def _stays_stopped(serving: Revision, candidate: Revision | None) -> bool:
    """A service that was changed while stopped starts with the change, unless that goes wrong."""
    return (
        candidate is not None
        and serving.deployed
        and serving.replicas == 0
        and not (candidate.problem or candidate.record.refusal)
    )


def _scale_serving(serving: Revision, *, replicas: int, outgoing: int) -> Revision:
    """All revisions together get one pod more than was asked for, so one spare GPU is enough."""
    size = min(replicas, max(serving.replicas, replicas + 1 - outgoing))
    rolled_out = serving.record.rolled_out or 0 < replicas <= serving.confirmed
    return replace(serving, replicas=size, record=serving.record.changed(rolled_out=rolled_out))


def _try_candidate(candidate: Revision, wanted: Wanted, *, size: int, now: float) -> Revision:
    record, refusal = candidate.record, candidate.record.refusal
    if refusal and refusal.retry_at is not None:
        # Any problem now is that of the last attempt's pods, which are on their way out.
        if now < refusal.retry_at or not size:
            return replace(candidate, replicas=0, problem=None)
        record = record.changed(refusal=refusal.changed(retry_at=None))
        if not record.promotion:
            # It has no pod to restart, and the administrator may have fixed a default image.
            record = record.changed(template=wanted.template)
        return replace(candidate, replicas=size, record=record, problem=None)
    if candidate.problem and candidate.problem.fatal and not candidate.ready:
        refusal = _refuse(candidate.problem, previous=refusal, now=now)
        return replace(candidate, replicas=0, record=record.changed(refusal=refusal))
    # After a revert it may have ready pods, which are not given up.
    keep = min(candidate.ready, candidate.replicas) if size else 0
    return replace(candidate, replicas=max(size, keep))


def _refuse(problem: Problem, *, previous: Refusal | None, now: float) -> Refusal:
    failures = previous.attempts if previous else 0
    pause = min(_FIRST_RETRY_SECONDS * 2**failures, _LONGEST_RETRY_SECONDS)
    return Refusal(
        reason=problem.reason,
        message=problem.message,
        attempts=failures + 1,
        retry_at=int(now) + pause,
    )
