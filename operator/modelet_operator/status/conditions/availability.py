"""Whether a pod or the activator would take a request, and what the pods themselves report."""

from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.pods.report import Readings
from modelet_operator.problem import counted
from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.conditions.rollout import successor_stall
from modelet_operator.status.inputs import StatusInputs
from modelet_operator.status.models import failed_newest

AWAITING_ACTIVATOR = "AwaitingActivator"
UNINSTALLED = "Uninstalled"

_NO_ACTIVATOR = (
    "No activator is listening for this service. Look at the activator's pods, beside the "
    "operator's, and let the operator reach their port 9090."
)


def available(inputs: StatusInputs, wakeable: ConditionValue | None) -> ConditionValue:
    url, serving = inputs.internal_url, inputs.plan.serving
    if inputs.is_stopped:
        return ConditionValue(False, "Stopped", "spec.replicas is 0.")
    cause = inputs.size.failure or successor_stall(inputs.plan)
    if cause and inputs.size.on_demand and not inputs.ready:
        message = f"No pod could start, and each request tries again. {cause.message}"
        return ConditionValue(False, cause.reason, message)
    is_held = inputs.size.is_routed and url and not (serving and serving.problem)
    if is_held and not (inputs.ready and inputs.replicas):
        activators = inputs.size.result.activators
        if wakeable and not wakeable.status and not (activators and activators.is_wakeable):
            return wakeable
        if not inputs.replicas:
            return ConditionValue(
                True, "ScaledToZero", f"A request to {url} starts a pod, and waits."
            )
        return ConditionValue(True, "Waking", f"Requests to {url} wait for a pod that is starting.")
    if not inputs.ready:
        return ConditionValue(False, "NoReadyPods", "No pod is ready.")
    if not url:
        return ConditionValue(False, "NoService", "Pods are ready, but they have no Service.")
    return ConditionValue(True, "Serving", f"Requests are answered at {url}.")


def wakeable(inputs: StatusInputs, *, previous: ConditionValue | None) -> ConditionValue | None:
    """None for a service that does not sleep, or has not served yet."""
    if not (inputs.size.on_demand and inputs.plan.serving):
        return None
    if not (activators := inputs.size.result.activators):
        return previous  # As after our own restart.
    if activators.are_leaving:
        message = "Modelet was uninstalled, so the service stays awake, and this status ends here."
        return ConditionValue(False, UNINSTALLED, message)
    if not activators.is_wakeable:
        if activators.any_answers and (not previous or previous.reason == AWAITING_ACTIVATOR):
            return ConditionValue(
                False, AWAITING_ACTIVATOR, "The activator has yet to open its ports."
            )
        return ConditionValue(False, "NoActivator", _NO_ACTIVATOR)
    return ConditionValue(
        True, "ActivatorReady", "An activator can hold its requests while it is at zero."
    )


def reported(readings: Readings) -> dict[str, ConditionValue]:
    """A condition that we know nothing of is left out."""
    silent = {pod: each for pod, each in readings.items() if isinstance(each, Unreachable)}
    values = {}
    if silent:
        pod = min(silent)
        values["PodsReachable"] = ConditionValue(
            False,
            "PodsUnreachable",
            f"The operator cannot read {len(silent)} of {counted(len(readings), 'pod')}, so "
            f"status.models may be incomplete, and autoscaling removes no replica. "
            f"Pod {pod}: {silent[pod].cause}",
        )
    elif readings:
        message = f"The operator has read {counted(len(readings), 'pod')}."
        values["PodsReachable"] = ConditionValue(True, "PodsRead", message)
    if failures := failed_newest(readings):
        more = f" It is one of {len(failures)} such models." if len(failures) > 1 else ""
        values["VersionsCurrent"] = ConditionValue(False, "VersionFailed", failures[0] + more)
    elif len(silent) < len(readings):
        message = "No model's newest version has failed to load."
        values["VersionsCurrent"] = ConditionValue(True, "NoVersionFailed", message)
    return values
