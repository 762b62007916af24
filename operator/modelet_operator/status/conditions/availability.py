"""Whether a request would be answered, by a pod or by way of the activator."""

from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.inputs import StatusInputs

AWAITING_ACTIVATOR = "AwaitingActivator"

_NO_ACTIVATOR = (
    "No activator is listening for this service. Look at the activator's pods, beside the "
    "operator's, and let the operator reach their port 9090."
)


def available(inputs: StatusInputs, wakeable: ConditionValue | None) -> ConditionValue:
    url, serving = inputs.internal_url, inputs.plan.serving
    if inputs.is_stopped:
        return ConditionValue(False, "Stopped", "spec.replicas is 0.")
    is_held = inputs.size.is_routed and url and not (serving and serving.problem)
    if is_held and not (inputs.ready and inputs.replicas):
        if wakeable and not wakeable.status:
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
    if not activators.is_wakeable:
        if activators.any_answers and (not previous or previous.reason == AWAITING_ACTIVATOR):
            return ConditionValue(
                False, AWAITING_ACTIVATOR, "The activator has yet to open its ports."
            )
        return ConditionValue(False, "NoActivator", _NO_ACTIVATOR)
    return ConditionValue(
        True, "ActivatorReady", "An activator can hold its requests while it is at zero."
    )
