"""Follows a rollout, says what it is waiting for, and gives the cause if it stalls."""

import shlex
import time
from collections.abc import Iterator
from typing import Self

from modelet.cli.deploy.kubectl import SERVICES, DeployFailed, Kubectl, KubectlFailed, Manifest, say
from modelet.spec.group import NAME_LABEL, REFRESH_ANNOTATION, REVISION_LABEL, SHORT_NAME
from modelet.spec.status import Condition, Status

POLL_SECONDS = 1.0
OPERATOR_SECONDS = 30
# A node autoscaler may yet add what is missing.
_MAY_PASS = ("Unschedulable",)


class AnotherRevision(DeployFailed):
    pass


class Wait:
    """Yields itself at each poll, until the time is up."""

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._began = time.monotonic()
        self._reported = ""

    def __iter__(self) -> Iterator[Self]:
        yield self
        while not self.is_over:
            time.sleep(POLL_SECONDS)
            yield self

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self._began

    @property
    def is_over(self) -> bool:
        return self.elapsed >= self._seconds

    def report(self, news: str) -> None:
        if news != self._reported:
            say(f"{self.elapsed:5.0f} s  {news}")
        self._reported = news


def require_operator(status: Manifest, wait: Wait) -> None:
    """Uninstalling the chart leaves the CRD, so a cluster can take a service and do nothing."""
    if status.get("observedGeneration", -1) < 0 and wait.elapsed >= OPERATOR_SECONDS:
        raise DeployFailed(_no_operator(wait))


def stall_of(stored: Manifest) -> Condition | None:
    status = _current_status(stored)
    stalled = status.condition("Stalled") if status else None
    return stalled if stalled and stalled.status == "True" else None


def canary_stall(status: Status) -> Condition | None:
    """Stalled, if the canary is its cause."""
    stalled, canary = status.condition("Stalled"), status.condition("CanaryServing")
    return stalled if stalled and canary and stalled.message == canary.message else None


def wait_until_ready(
    kubectl: Kubectl,
    name: str,
    timeout: int,
    *,
    revision: str | None = None,
    needs_canary: bool = True,
) -> Status:
    """With `revision`, no other will do."""
    describe = shlex.join([*kubectl.command, "describe", f"{SHORT_NAME}/{name}"])
    news = None
    for wait in Wait(timeout):
        stored = kubectl.get(SERVICES, name)
        if not stored:
            raise DeployFailed(f"{SHORT_NAME}/{name} was deleted meanwhile.")
        status = _current_status(stored)
        ready = status.condition("Ready") if status else None
        if not status or not ready:
            if wait.elapsed >= OPERATOR_SECONDS:
                break
            continue
        if revision and status.wanted_revision not in (None, revision):
            raise AnotherRevision(
                f"{name} now wants revision {status.wanted_revision}, and not {revision}.\n"
                f"For more: {describe}"
            )
        if ready.status == "True":
            return status
        if not needs_canary and canary_stall(status):
            if _is_rolled_out(kubectl, status):
                return status
            news = _pod_news(kubectl, name, status) or "Replacing the stable pods."
        elif stall := stall_of(stored):
            # Ready has the same cause, and says if the service is left open.
            news = f"{stall.reason}: {ready.message}"
            if stall.reason not in _MAY_PASS:
                raise DeployFailed(f"{name} is stalled. {news}\nFor more: {describe}")
        else:
            news = _pod_news(kubectl, name, status) or ready.message
        wait.report(news)
    if news is None:
        raise DeployFailed(_no_operator(wait))
    raise DeployFailed(
        f"{name} is not ready after {wait.elapsed:.0f} s. {news}\n"
        f"The rollout goes on. For more: {describe}"
    )


def _current_status(stored: Manifest) -> Status | None:
    """None while it is about an earlier spec."""
    metadata, status = stored["metadata"], Status.parse(stored.get("status", {}))
    wanted = (metadata["generation"], metadata.get("annotations", {}).get(REFRESH_ANNOTATION))
    return status if (status.observed_generation, status.observed_refresh) == wanted else None


def _is_rolled_out(kubectl: Kubectl, status: Status) -> bool:
    """Of the stable pods, while Ready tells only of the canary."""
    reasons = {each.type: each.reason for each in status.conditions}
    if status.serving_revision != status.wanted_revision:
        return reasons["Available"] == "Stopped"
    selector = f"{status.selector},{REVISION_LABEL}!={status.wanted_revision}"
    others = kubectl.find("pods", f"--selector={selector}")
    return reasons["Scaled"] == "AllReplicasReady" and all(
        "deletionTimestamp" in each["metadata"] for each in others
    )


def _pod_news(kubectl: Kubectl, name: str, status: Status) -> str | None:
    """How far the first pod of the new revision is. From then on, status has the count."""
    selector = f"{NAME_LABEL}={name},{REVISION_LABEL}={status.wanted_revision}"
    try:
        pods = kubectl.find("pods", f"--selector={selector}")
    except KubectlFailed:
        return None  # Whoever may apply a service need not be allowed to see pods.
    pod = next((each for each in pods if "deletionTimestamp" not in each["metadata"]), None)
    if pod is None or status.serving_revision == status.wanted_revision:
        return None
    if "nodeName" not in pod["spec"]:
        return "Waiting for a node."
    match pod["status"]:
        case {"containerStatuses": [{"ready": True}]}:
            return "The pod is ready, and must stay so for a moment."
        case {"initContainerStatuses": [*_, {"state": {"terminated": _}}]}:
            return "Loading the model."
        case {"initContainerStatuses": [*_, {"state": {"running": _}}]}:
            return "Fetching the model."
        case _:
            return "Starting the pod, which may pull its image."


def _no_operator(wait: Wait) -> str:
    return (
        f"Modelet's operator has not looked at the service in {wait.elapsed:.0f} s, so it is "
        "not installed or not running. Check with `kubectl get pods --all-namespaces "
        "--selector=app.kubernetes.io/name=modelet-operator`, or run `make install`."
    )
