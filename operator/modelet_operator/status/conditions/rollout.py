"""How far the spec's revision has got."""

from modelet.errors import PinLost
from modelet.spec.group import REFRESH_ANNOTATION
from modelet_operator.kube.kinds import Manifest
from modelet_operator.problem import Problem, counted
from modelet_operator.rollout.pins import successor_of
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import DesiredRevision, Revision
from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.inputs import StatusInputs

_NO_SPARE = (
    "SurgeFirst needs room for one pod more than replicas, with its GPUs. Add that, or set "
    "spec.rollout.strategy to ReplaceFirst, which stops a serving pod first."
)
_LOST = "The bytes that revision {} began with were replaced, so it can start no pod."


def stall_of(inputs: StatusInputs) -> Problem | None:
    """What keeps this spec from serving."""
    serving = inputs.plan.serving
    wanted = inputs.plan.revisions.get(inputs.wanted or "")
    problem = inputs.fault or (revision_stall(wanted, serving) if wanted else None)
    if not problem and (failure := inputs.size.failure):
        problem = Problem(failure.reason, failure.message)
    if problem and problem.needs_room and wanted and _waits_for_a_spare(wanted, inputs.plan):
        problem = Problem(problem.reason, f"{problem.message} {_NO_SPARE}")
    if problem and serving and serving is not wanted and serving.ready:
        return Problem(problem.reason, f"{problem.message} Revision {serving.id} goes on serving.")
    return problem


def _waits_for_a_spare(wanted: Revision, plan: Plan) -> bool:
    older = (each for each in plan.revisions.values() if each is not wanted)
    return not wanted.record.replaces and any(each.ready for each in older)


def revision_stall(wanted: Revision, serving: Revision | None) -> Problem | None:
    problem = wanted.problem if wanted.replicas else wanted.blocked_by
    if wanted is not serving:
        refusal = wanted.record.refusal
        if refusal and (not problem or problem.fatal):
            return Problem(refusal.reason, f"Revision {wanted.id} is refused. {refusal.message}")
    elif problem and not problem.fatal and wanted.record.rolled_out and wanted.ready:
        return None  # Extra replicas that wait for room are a matter for Scaled.
    return problem


def successor_stall(plan: Plan) -> Problem | None:
    """What keeps the bytes that replaced the serving revision's from serving."""
    successor = successor_of(plan.serving, plan.revisions.values())
    tried = plan.revisions.get(successor.id) if successor else None
    if not (tried and (problem := revision_stall(tried, plan.serving))):
        return None
    return Problem(problem.reason, f"The new bytes are tried as {tried.id}. {problem.message}")


def ready(inputs: StatusInputs) -> ConditionValue:
    """Ready means this spec is serving. Healthy pods of an earlier spec do not count."""
    serving, replicas = inputs.plan.serving, inputs.replicas
    promoted = serving if serving and serving.id == inputs.wanted else None
    if inputs.is_stopped:
        untried = "" if promoted else f" Revision {inputs.wanted} is tried when it is raised."
        return ConditionValue(True, "Stopped", f"spec.replicas is 0.{untried}")
    if not promoted:
        return ConditionValue(False, "RollingOut", _waiting(inputs))
    if not promoted.record.rolled_out or promoted.ready < inputs.ready:
        progress = f"{promoted.ready} of {counted(replicas, 'replica')}"
        return ConditionValue(False, "RollingOut", f"Revision {promoted.id} has {progress} ready.")
    if not replicas:
        return ConditionValue(
            True, "ScaledToZero", f"Revision {promoted.id} starts with the next request."
        )
    if not promoted.ready and inputs.size.is_routed:
        return ConditionValue(True, "Waking", f"A pod of revision {promoted.id} is starting.")
    if not promoted.ready:
        return ConditionValue(False, "NoReadyPods", f"No pod of revision {promoted.id} is ready.")
    return ConditionValue(True, "Serving", f"Revision {promoted.id} is serving.")


def _waiting(inputs: StatusInputs) -> str:
    serving, wanted = inputs.plan.serving, inputs.plan.revisions.get(inputs.wanted or "")
    message = f"Waiting for a ready pod of revision {inputs.wanted}."
    if wanted and wanted.activity:
        message += f" One is {wanted.activity}."
    if serving and serving.record.lost:
        message += f" {_LOST.format(serving.id)}"
    elif serving and _has_no_contract(serving.record):
        message += f" Revision {serving.id} recorded no contract, so none is checked."
    return message


def _has_no_contract(record: Record) -> bool:
    return bool(record.pin) and not (record.contract or record.contract_unread)


def up_to_date(serving: Revision, wanted: DesiredRevision | None) -> ConditionValue:
    if wanted and wanted.id != serving.id and wanted.origin == serving.origin:
        message = f"The spec is unchanged. {_LOST.format(serving.id)}"
        return ConditionValue(False, PinLost.reason, message)
    if not wanted or wanted.id != serving.id:
        message = f"Revision {serving.id} serves, and the spec has changed since."
        return ConditionValue(False, "OlderRevision", message)
    if serving.record.template == wanted.template:
        return ConditionValue(
            True, "Current", "The pods have the operator's present image and defaults."
        )
    remedy = f"To take that, give the annotation {REFRESH_ANNOTATION} a new value."
    had, present = map(_image, (serving.record.template, wanted.template))
    if had != present:
        return ConditionValue(
            False, "OlderImage", f"The pods run {had}, and not {present}. {remedy}"
        )
    return ConditionValue(
        False,
        "OlderDefaults",
        "The pods work as before, but the operator, its defaults or a LimitRange would now give a "
        f"new revision other settings. {remedy}",
    )


def _image(template: Manifest) -> str:
    return str(template["spec"]["containers"][0]["image"])


def scaled(inputs: StatusInputs, stall: Problem | None) -> ConditionValue:
    count = f"{inputs.ready} of {counted(inputs.replicas, 'replica')} ready."
    if inputs.ready >= inputs.replicas:
        return ConditionValue(True, "AllReplicasReady", count)
    serving = inputs.plan.serving
    if serving and serving.record.lost:
        message = f"{count} {_LOST.format(serving.id)}"
        # Stalled tells only of the spec's revision, which may be another.
        if problem := successor_stall(inputs.plan):
            message += f" {problem.message}"
        return ConditionValue(False, PinLost.reason, message)
    if problem := (serving.problem if serving else stall):
        return ConditionValue(False, problem.reason, f"{count} {problem.message}")
    return ConditionValue(False, "Starting", count)
