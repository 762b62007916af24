"""Decides the next step of a rollout from what exists. Pure.

Each plan is safe to apply in part, in any order and more than once: a revision is only scaled
down for pods of another that are ready already.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from modelet_operator.kinds import Manifest
from modelet_operator.pods import ReadyPod
from modelet_operator.problem import EVICTED, Problem
from modelet_operator.record import Record, Refusal

_FIRST_RETRY_SECONDS = 10
_LONGEST_RETRY_SECONDS = 300
# For its pod to stop, and for the serving revision's to be tried again first.
_YIELD_SECONDS = 60

_YIELDED = Problem(
    "Yielded",
    "Its pod was not ready yet, and was stopped because the serving revision had no room for one.",
)
_NO_RETRY = (
    "It is not retried, as its higher priority lets it displace serving pods. "
    "Change the spec, or refresh."
)


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A revision as it was observed or, in a plan, with the record and replicas it should have."""

    id: str
    record: Record
    # False if its Deployment does not exist.
    deployed: bool = True
    # False until that Deployment's controller has acted on its last change.
    settled: bool = True
    replicas: int = 0
    # Pods that are not stopping, and those of them that are ready.
    pods: int = 0
    ready: int = 0
    # Of those pods too: the ones that have a node, and the unready ones that have no problem.
    scheduled: int = 0
    starting: int = 0
    # Pods that are stopping, and still hold their room.
    draining: int = 0
    # That of its pods, if it has any.
    priority: int | None = None
    # The ready pods that the Deployment's controller vouches for, at its present size. Just after
    # a change, a pod that looks ready may be about to be deleted.
    confirmed: int = 0
    ready_pods: tuple[ReadyPod, ...] = ()
    problem: Problem | None = None
    # In a plan: why it is kept from starting.
    lacks: Problem | None = None

    @property
    def stuck(self) -> bool:
        """No pod is ready or on its way. Evictions can go on for ever, with a new pod each time."""
        if self.ready or not self.problem:
            return False
        return not self.starting or self.problem.reason == EVICTED

    @property
    def failure(self) -> Problem | None:
        return self.problem if self.stuck and self.problem and self.problem.fatal else None


@dataclass(frozen=True)
class Wanted:
    id: str
    template: Manifest
    # Something is missing that its pods would wait for on a node, holding their GPUs.
    lacks: Problem | None = None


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
    revisions |= _demote_if_failed(_by_promotion(revisions.values()))
    if wanted:
        fresh = Revision(id=wanted.id, record=Record(template=wanted.template), deployed=False)
        revisions[wanted.id] = _promote_if_ready(revisions.get(wanted.id, fresh), revisions)
    served = _by_promotion(revisions.values())
    serving = served[0] if served else None
    candidate = revisions[wanted.id] if wanted and revisions[wanted.id] is not serving else None
    others = [entry for entry in revisions.values() if entry not in (serving, candidate)]

    planned = _phase_out(others, shortfall=replicas - (serving.confirmed if serving else 0))
    if wanted and candidate and replicas and not candidate.ready:
        candidate = replace(candidate, lacks=wanted.lacks)
    if serving and not _stays_stopped(serving, candidate):
        outgoing = sum(revision.replicas for revision in planned)
        serving = _scale_serving(serving, replicas=replicas, outgoing=outgoing)
    if serving:
        planned.append(serving)
    if wanted and candidate:
        # One pod proves a candidate. With nothing to protect, they may as well all start.
        size = min(1, replicas) if serving and serving.replicas else replicas
        planned.append(_try_candidate(candidate, wanted, serving, size=size, now=now))

    # The last good revision stays at zero, so that going back to it finds its frozen template.
    fallbacks = sorted(served[1:], key=lambda revision: not revision.record.rolled_out)
    retained = {revision.id for revision in fallbacks[:1]}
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


def _demote_if_failed(served: list[Revision]) -> dict[str, Revision]:
    """One that fails before it is rolled out is a candidate again, and its predecessor serves."""
    match served:
        case [latest, _, *_] if latest.failure and not latest.record.rolled_out:
            return {latest.id: replace(latest, record=latest.record.changed(promotion=0))}
        case _:
            return {}


def _promote_if_ready(revision: Revision, revisions: Mapping[str, Revision]) -> Revision:
    latest = max((entry.record.promotion for entry in revisions.values()), default=0)
    if not revision.confirmed or 0 < revision.record.promotion == latest:
        return revision
    # Its refusal stays until it is rolled out, so that a demotion goes on with the back-off.
    record = revision.record.changed(promotion=latest + 1, rolled_out=False)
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
        and not (candidate.stuck or candidate.lacks or candidate.record.refusal)
    )


def _scale_serving(serving: Revision, *, replicas: int, outgoing: int) -> Revision:
    """All revisions together get one pod more than was asked for, so one spare GPU is enough."""
    size = min(replicas, max(serving.replicas, replicas + 1 - outgoing))
    record = serving.record
    if record.rolled_out or 0 < replicas <= serving.confirmed:
        record = record.changed(rolled_out=True, refusal=None)
    return replace(serving, replicas=size, record=record)


def _try_candidate(
    candidate: Revision, wanted: Wanted, serving: Revision | None, *, size: int, now: float
) -> Revision:
    if candidate.lacks:
        return replace(candidate, replicas=0)
    candidate = _forget_yield_that_helped(candidate, serving)
    refusal = candidate.record.refusal
    if refusal and refusal.retry_at is not None:
        # Room that it gave up must be free, for the serving revision to take first.
        yielding = refusal.yielded_to is not None and candidate.draining
        # Any problem now is that of the last attempt's pods, which are on their way out.
        if now < refusal.retry_at or refusal.final or yielding or not size:
            return replace(candidate, replicas=0, problem=None)
        retry = _with_refusal(candidate, refusal.changed(retry_at=None))
        return replace(_renewed(retry, wanted), replicas=size, problem=None)
    if candidate.failure:
        return _refuse(candidate, candidate.failure, serving, now=now)
    if serving and _must_yield(candidate, serving):
        return _refuse(candidate, _YIELDED, serving, now=now)
    renewed = _renewed(candidate, wanted)
    if renewed != candidate and (candidate.stuck or not candidate.scheduled):
        # By way of zero, or its Deployment would keep the old pods until new ones are ready.
        idle = not (candidate.replicas or candidate.pods) and candidate.settled
        return replace(renewed, replicas=size) if idle else replace(candidate, replicas=0)
    # After a revert it may have ready pods, which are not given up.
    keep = min(candidate.ready, candidate.replicas) if size else 0
    return replace(candidate, replicas=max(size, keep))


def _renewed(candidate: Revision, wanted: Wanted) -> Revision:
    """One that never served takes the present defaults, which the administrator may have fixed."""
    if candidate.record.promotion:
        return candidate
    return replace(candidate, record=candidate.record.changed(template=wanted.template))


def _must_yield(candidate: Revision, serving: Revision) -> bool:
    """Not twice in vain: the change may be the very cure for pods that no node fits any more."""
    if not _needs_room(serving) or not candidate.scheduled or candidate.ready:
        return False
    if _outranks(candidate, serving) and not candidate.stuck:
        return False  # The serving pod is lost already, and this one is nearer to being ready.
    refusal = candidate.record.refusal
    return not refusal or refusal.yielded_to is None


def _forget_yield_that_helped(candidate: Revision, serving: Revision | None) -> Revision:
    refusal = candidate.record.refusal
    if not refusal or candidate.draining:
        return candidate
    if serving and _needs_room(serving) and serving.scheduled == refusal.yielded_to:
        return candidate
    return _with_refusal(candidate, refusal.changed(yielded_to=None))


def _needs_room(revision: Revision) -> bool:
    return bool(revision.replicas and revision.problem and revision.problem.needs_room)


def _outranks(candidate: Revision, serving: Revision) -> bool:
    if candidate.priority is None or serving.priority is None:
        return False
    return candidate.priority > serving.priority


def _refuse(
    candidate: Revision, problem: Problem, serving: Revision | None, *, now: float
) -> Revision:
    previous = candidate.record.refusal
    failures = previous.attempts if previous else 0
    pause = min(_FIRST_RETRY_SECONDS * 2**failures, _LONGEST_RETRY_SECONDS)
    if problem is _YIELDED:
        pause = max(pause, _YIELD_SECONDS)
    final = serving is not None and _outranks(candidate, serving)
    refusal = Refusal(
        reason=problem.reason,
        message=f"{problem.message} {_NO_RETRY}" if final else problem.message,
        attempts=failures + 1,
        retry_at=int(now) + pause,
        final=final,
        yielded_to=serving.scheduled if serving and problem is _YIELDED else None,
    )
    return replace(_with_refusal(candidate, refusal), replicas=0)


def _with_refusal(revision: Revision, refusal: Refusal) -> Revision:
    return replace(revision, record=revision.record.changed(refusal=refusal))
