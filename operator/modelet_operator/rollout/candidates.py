"""A revision that is wanted and does not serve yet: when it is tried, refused, and tried again."""

from dataclasses import replace

from modelet.errors import ContractBroken
from modelet.spec.pod_api import ADMIN_PORT, RequiredContract
from modelet.spec.rollout import Rollout
from modelet_operator.problem import Problem
from modelet_operator.rollout.record import FailedAttempt
from modelet_operator.rollout.revisions import DesiredRevision, Revision

_FIRST_RETRY_SECONDS = 10
_LONGEST_RETRY_SECONDS = 300
# For its pod to stop, and for the serving revision's to be tried again first.
_YIELD_SECONDS = 60

_YIELDED = Problem(
    "Yielded",
    "Its pod was not ready yet, and was stopped because the serving revision had no room for one.",
)
_NO_RETRY = "It is not retried, as {}. Change the spec, or refresh."


def with_constraints(
    candidate: Revision,
    serving: Revision | None,
    rollout: Rollout,
    *,
    baseline: Revision | None,
    may_replace: bool,
) -> Revision:
    """With the contract that it must keep, and whether it takes the room of a serving pod."""
    record, keep = candidate.record, None
    # Going back to a revision that has served is never refused.
    is_guarded = rollout.guards_contract_from(candidate.id) and not record.promotion
    if baseline and baseline.record.contract and is_guarded:
        keep = RequiredContract(revision=baseline.id, contract=baseline.record.contract)
    elif baseline and baseline.record.contract_unread and is_guarded and not candidate.ready:
        candidate = replace(candidate, blocked_by=_unread_contract(baseline, candidate))
    is_idle = not (candidate.replicas or candidate.pods or candidate.problem)
    takes_room = record.replaces or bool(serving and serving.replicas and is_idle)
    may_replace = may_replace and rollout.strategy == "ReplaceFirst"
    replaces = may_replace and takes_room
    is_waiting = candidate.stuck and candidate.problem and candidate.problem.needs_room
    if may_replace and not replaces and serving and serving.replicas and is_waiting:
        # It has waited since before the strategy changed. By way of zero, it gets its time anew.
        candidate = replace(candidate, blocked_by=candidate.problem)
    refusal = record.refusal
    is_accepted = refusal and refusal.reason == ContractBroken.reason and not keep
    if is_accepted or (record.replaces and not replaces):
        refusal = None
    return candidate.with_record(keep=keep, replaces=replaces, refusal=refusal)


def _unread_contract(baseline: Revision, candidate: Revision) -> Problem:
    return Problem(
        "ContractUnread",
        f"Revision {candidate.id} must keep the contract of revision {baseline.id}, which no pod "
        f"has given yet. Let the operator reach port {ADMIN_PORT} of a ready one, or add an "
        "ephemeral container to one. To go on unchecked, "
        f'set spec.rollout.acceptBreakingRevision: "{candidate.id}".',
    )


def leaves_a_waking_pod_alone(candidate: Revision, serving: Revision | None) -> bool:
    """Callers are waiting for that pod. And what failed at zero can be retried at zero for free."""
    refusal = candidate.record.refusal
    has_failed = refusal is not None and refusal.reason != _YIELDED.reason
    return not candidate.record.replaces and (has_failed or not (serving and serving.ready))


def try_candidate(
    candidate: Revision, wanted: DesiredRevision, serving: Revision | None, *, size: int, now: float
) -> Revision:
    if candidate.blocked_by:
        return replace(candidate, replicas=0)
    candidate = _forget_yield_that_helped(candidate, serving)
    refusal = candidate.record.refusal
    if refusal and refusal.retry_at is not None:
        # Room that it gave up must be free, for the serving revision to take first.
        yielding = refusal.yielded_to is not None and candidate.draining
        # Any problem now is that of the last attempt's pods, which are on their way out.
        if now < refusal.retry_at or refusal.final or yielding or not size:
            return replace(candidate, replicas=0, problem=None)
        retry = candidate.with_record(refusal=refusal.changed(retry_at=None))
        return replace(_renewed(retry, wanted), replicas=size, problem=None)
    if candidate.failure:
        return _refuse(candidate, candidate.failure, serving, now=now)
    if candidate.record.replaces and candidate.stuck and candidate.problem:
        # Whatever it waits for, the pod that made room for it must not wait too.
        return _refuse(candidate, candidate.problem, serving, now=now)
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


def without_back_off(candidate: Revision, *, refused_by: int) -> Revision:
    """It is due for its retry, if it was refused no later than that Unix time."""
    refusal = candidate.record.refusal
    if refusal and refusal.retry_at and refusal.retry_at - _pause(refusal.attempts) <= refused_by:
        return candidate.with_record(refusal=refusal.changed(retry_at=refused_by))
    return candidate


def _pause(attempts: int) -> int:
    return min(_FIRST_RETRY_SECONDS << (attempts - 1), _LONGEST_RETRY_SECONDS)


def _renewed(candidate: Revision, wanted: DesiredRevision) -> Revision:
    """One that never served takes the present defaults, which the administrator may have fixed."""
    if candidate.record.promotion:
        return candidate
    return candidate.with_record(template=wanted.template)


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
    return candidate.with_record(refusal=refusal.changed(yielded_to=None))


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
    pause = _pause(failures + 1)
    if problem is _YIELDED:
        pause = max(pause, _YIELD_SECONDS)
    why_final = None
    if candidate.record.replaces:
        why_final = "under ReplaceFirst each try stops a serving pod"
    elif serving and _outranks(candidate, serving):
        why_final = "its higher priority lets it displace serving pods"
    refusal = FailedAttempt(
        reason=problem.reason,
        message=problem.message + (f" {_NO_RETRY.format(why_final)}" if why_final else ""),
        attempts=failures + 1,
        retry_at=int(now) + pause,
        final=why_final is not None,
        yielded_to=serving.scheduled if serving and problem is _YIELDED else None,
    )
    return replace(candidate.with_record(refusal=refusal), replicas=0)
