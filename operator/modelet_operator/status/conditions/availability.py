"""Whether a request would be answered, by a pod or by way of the activator."""

from modelet_operator.status.conditions import Verdict
from modelet_operator.status.inputs import Situation

AWAITING_ACTIVATOR = "AwaitingActivator"

_NO_ACTIVATOR = (
    "No activator is listening for this service. Look at the activator's pods, beside the "
    "operator's, and let the operator reach their port 9090."
)


def available(situation: Situation, wakeable: Verdict | None) -> Verdict:
    url, serving = situation.internal_url, situation.plan.serving
    if situation.is_stopped:
        return Verdict(False, "Stopped", "spec.replicas is 0.")
    is_held = situation.size.is_routed and url and not (serving and serving.problem)
    if is_held and not (situation.ready and situation.replicas):
        if wakeable and not wakeable.holds:
            return wakeable
        if not situation.replicas:
            return Verdict(True, "ScaledToZero", f"A request to {url} starts a pod, and waits.")
        return Verdict(True, "Waking", f"Requests to {url} wait for a pod that is starting.")
    if not situation.ready:
        return Verdict(False, "NoReadyPods", "No pod is ready.")
    if not url:
        return Verdict(False, "NoService", "Pods are ready, but they have no Service.")
    return Verdict(True, "Serving", f"Requests are answered at {url}.")


def wakeable(situation: Situation, *, previous: Verdict | None) -> Verdict | None:
    """None for a service that does not sleep, or has not served yet."""
    if not (situation.size.on_demand and situation.plan.serving):
        return None
    if not (listening := situation.size.outcome.listening):
        return previous  # As after our own restart.
    if not listening.is_wakeable:
        if listening.any_answers and (not previous or previous.reason == AWAITING_ACTIVATOR):
            return Verdict(False, AWAITING_ACTIVATOR, "The activator has yet to open its ports.")
        return Verdict(False, "NoActivator", _NO_ACTIVATOR)
    return Verdict(
        True, "ActivatorReady", "An activator can hold its requests while it is at zero."
    )
