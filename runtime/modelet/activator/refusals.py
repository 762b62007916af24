"""Why the activator turns a request away. Each is worth trying again."""

import re

from modelet.activator.slices import Owner
from modelet.errors import RequestError

RETRY_SECONDS = 2

_STARTING = "The service is being started"


class Rejected(RequestError):
    def __init__(self, cause: str, message: str) -> None:
        super().__init__(message)
        self.cause = cause
        """Its name in metrics."""


def too_many(limit: int) -> Rejected:
    return Rejected(
        "requests",
        f"{_STARTING}, and {limit} requests are waiting for it already. Try again shortly.",
    )


def too_many_bytes(limit: int) -> Rejected:
    return Rejected(
        "bytes",
        f"{_STARTING}. With this request, more than {limit / 2**20:g} MiB would be waiting for "
        "it. Try again shortly.",
    )


def no_memory(limit: int) -> Rejected:
    return Rejected(
        "total_bytes",
        f"The activator, which takes the requests of sleeping services, has no room for this one "
        f"in its {limit / 2**20:g} MiB. Try again shortly: once the service is awake, requests go "
        "straight to its pods.",
    )


def no_pod_in_time(owner: Owner, seconds: float) -> Rejected:
    return Rejected(
        "timeout",
        f"No pod of the service could answer within {seconds:.3g} s. Try again, or see why with "
        f"`kubectl describe msvc {owner.name} -n {owner.namespace}`. If it only starts slowly, "
        "raise spec.autoscaling.activationTimeoutSeconds and the call's own deadline.",
    )


def start_failed(owner: Owner, reason: str) -> Rejected:
    """The caller has shown no token, so it is not told the pod's message, which names files."""
    cause = reason if re.fullmatch("[A-Za-z]{1,64}", reason) else "StartupFailed"
    return Rejected(
        "start_failed",
        f"The service was asleep, and its model could not be started: {cause}. Each request tries "
        f"again. See why with `kubectl describe msvc {owner.name} -n {owner.namespace}`.",
    )


def hung_up(owner: Owner) -> Rejected:
    return Rejected(
        "hung_up",
        "Twice, a pod stopped while it had this request, which may be the cause. See whether they "
        f"ran out of memory with `kubectl describe msvc {owner.name} -n {owner.namespace}`.",
    )


def slow_body() -> Rejected:
    return Rejected("slow_body", "The request's body did not arrive in time. Send it again.")


def closed() -> Rejected:
    return Rejected(
        "closed", "The activator no longer takes this service's requests. Connect and try again."
    )
