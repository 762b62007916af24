"""How far the canary has got, and whether it gets its share."""

from modelet_operator.problem import Problem, counted
from modelet_operator.rollout.canary import CanaryPlan
from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.conditions.rollout import revision_stall
from modelet_operator.status.inputs import StatusInputs


def canary_stall(canary: CanaryPlan) -> Problem | None:
    plan = canary.plan
    wanted = plan.revisions.get(plan.wanted.id) if plan.wanted else None
    if not (problem := canary.fault or (revision_stall(wanted, plan.serving) if wanted else None)):
        return None
    instead = "The stable pods answer all requests."
    if plan.serving and plan.serving.ready:
        instead = f"Revision {plan.serving.id} goes on as the canary."
    return Problem(problem.reason, f"The canary: {problem.message} {instead}")


def canary_progress(inputs: StatusInputs, canary: CanaryPlan) -> ConditionValue | None:
    """What is still to happen before this spec is rolled out, if anything."""
    plan = canary.plan
    if inputs.is_stopped:
        return None
    if not plan.wanted:
        return ConditionValue(False, "RollingOut", "The canary starts once spec.model is serving.")
    wanted = plan.revisions[plan.wanted.id]
    if wanted is not plan.serving or not wanted.record.rolled_out:
        activity = f" One is {wanted.activity}." if wanted.activity else ""
        message = f"Waiting for the pods of canary revision {wanted.id}.{activity}"
        return ConditionValue(False, "RollingOut", message)
    if behind := inputs.pods_without_share:
        message = f"The canary's share has not reached {counted(len(behind), 'stable pod')} yet."
        return ConditionValue(False, "RollingOut", message)
    return None


def canary_serving(inputs: StatusInputs, canary: CanaryPlan) -> ConditionValue:
    """Whether the spec's canary is getting its share now."""
    if stall := canary_stall(canary):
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
    message = f"Revision {serving.id} answers {canary.share.percent}% of requests."
    return ConditionValue(True, "Serving", message)
