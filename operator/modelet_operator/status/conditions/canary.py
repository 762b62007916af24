"""How far the canary has got, and whether it gets its share."""

from modelet.spec.status import ShadowStatus, Status
from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.problem import Problem, counted
from modelet_operator.rollout.canary import CanaryPlan
from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.conditions.rollout import revision_stall
from modelet_operator.status.inputs import StatusInputs

CANARY_PULLED = "CanaryPulled"

_TOO_OLD = Problem(
    "StablePodsTooOld",
    "The canary: The stable pods' image knows neither shadow nor maxErrorPercent, so they answer "
    "all requests and give the canary none. Refresh the service, or name a newer "
    "spec.runtime.image if that is set.",
)


def canary_stall(
    inputs: StatusInputs, canary: CanaryPlan, previous: ConditionValue | None
) -> Problem | None:
    """`previous` is what CanaryServing said."""
    if canary.pull and canary.pull.is_final:
        return Problem(
            CANARY_PULLED,
            f"The canary: {canary.pull.message} It was stopped, and the stable pods answer all "
            "requests. Change spec.canary to try again, or remove it.",
        )
    if canary.share and canary.share.trial and _are_too_old(inputs, previous):
        return _TOO_OLD
    plan = canary.plan
    wanted = plan.revisions.get(plan.wanted.id) if plan.wanted else None
    if not (problem := canary.fault or (revision_stall(wanted, plan.serving) if wanted else None)):
        return None
    instead = "The stable pods answer all requests."
    if plan.serving and plan.serving.ready:
        instead = f"Revision {plan.serving.id} goes on as the canary."
    return Problem(problem.reason, f"The canary: {problem.message} {instead}")


def _are_too_old(inputs: StatusInputs, previous: ConditionValue | None) -> bool:
    if not (loads := inputs.loads.values()):  # As after our own restart.
        return previous is not None and previous.reason == _TOO_OLD.reason
    return any(each.canary_percent is not None and not each.canary_tally for each in loads)


def canary_progress(inputs: StatusInputs, canary: CanaryPlan) -> ConditionValue | None:
    """What is still to happen before this spec is rolled out, if anything."""
    plan = canary.plan
    if inputs.is_stopped:
        return None
    if not plan.wanted:
        once = "spec.model is serving"
        if canary.is_held_back and inputs.plan.current:
            once = "no stable pod has the earlier canary's share"
        return ConditionValue(False, "RollingOut", f"The canary starts once {once}.")
    wanted = plan.revisions[plan.wanted.id]
    if wanted is not plan.serving or not wanted.record.rolled_out:
        activity = f" One is {wanted.activity}." if wanted.activity else ""
        message = f"Waiting for the pods of canary revision {wanted.id}.{activity}"
        return ConditionValue(False, "RollingOut", message)
    if canary.is_held_back:
        return ConditionValue(False, "RollingOut", "Waiting for an earlier canary's pods to stop.")
    if behind := inputs.pods_without_share:
        message = f"The canary's share has not reached {counted(len(behind), 'stable pod')} yet."
        return ConditionValue(False, "RollingOut", message)
    return None


def canary_serving(
    inputs: StatusInputs, canary: CanaryPlan, previous: ConditionValue | None
) -> ConditionValue:
    """Whether the spec's canary is getting its share now."""
    if stall := canary_stall(inputs, canary, previous):
        return ConditionValue(False, stall.reason, stall.message)
    if progress := canary_progress(inputs, canary):
        return progress
    serving = canary.plan.serving
    if inputs.is_stopped or not (serving and canary.share):
        return ConditionValue(False, "Stopped", "spec.replicas is 0.")
    if not inputs.replicas:
        return ConditionValue(
            True, "ScaledToZero", f"Revision {serving.id} wakes with the service."
        )
    if not serving.ready:
        return ConditionValue(
            False, "Starting", f"No pod of canary revision {serving.id} is ready."
        )
    if cut_off := [name for name, load in inputs.loads.items() if not load.canary_pods]:
        return ConditionValue(
            False,
            "CanaryUnreachable",
            f"Pod {min(cut_off)} reaches no canary pod, and answers all its requests itself. If "
            "this lasts, let it reach DNS, and the canary pods' ports 8080 and 8081.",
        )
    trial, readings = canary.share.trial, inputs.readings or {}
    if trial and trial.shadow:
        message = f"Revision {serving.id} gets copies of {trial.percent}% of requests."
        return ConditionValue(True, "Shadowing", message)
    if trial and (unread := [n for n, each in readings.items() if isinstance(each, Unreachable)]):
        return ConditionValue(
            False,
            "CanaryUnguarded",
            f"The operator cannot read the failures that pod {min(unread)} counts, so that pod "
            "gives the canary nothing. PodsReachable has the cause.",
        )
    message = f"Revision {serving.id} answers {canary.share.answered_percent}% of requests."
    return ConditionValue(True, "Serving", message)


def shadow_status(
    inputs: StatusInputs, canary: CanaryPlan, previous: Status
) -> ShadowStatus | None:
    trial, result = canary.share.trial if canary.share else None, inputs.size.result
    if not (trial and trial.shadow):
        return None
    if result.trial == trial and (counts := result.counts) and counts.compared:
        percent = 10_000 * counts.agreed // counts.compared / 100
        return ShadowStatus(compared=counts.compared, agreement_percent=percent)
    # As after our own restart. What was last read stands, or it would vanish and come back.
    is_same = previous.observed_generation == inputs.generation
    before = previous.canary if is_same else None
    return before.shadow if before and before.serving_revision == trial.revision else None
