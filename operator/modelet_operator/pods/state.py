"""What a pod's Kubernetes object says of it. Pure."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from modelet.spec.pod_api import Fetched, Pin, Relayed
from modelet_operator.kube.kinds import Manifest, condition_of
from modelet_operator.manifests.containers import (
    FETCH_CONTAINER,
    RELAY_CONTAINER,
    SERVER_CONTAINER,
    field_of,
    is_sidecar,
)
from modelet_operator.manifests.pod import REVISION_CONFIG_VOLUME
from modelet_operator.manifests.requests import has_built_in_cpu

_CORES = re.compile(r"\d+(m|e-?\d+)?$")
_DEFAULT_SCHEDULER = "default-scheduler"


class ReadyPod(NamedTuple):
    name: str
    address: str | None
    digests: tuple[str | None, ...]
    """What its init container fetched, in the order of the models."""
    pin: Pin | None = None
    contract: str | None = None
    cpu_request: float = 1
    """In cores. One for which nobody chose a request is measured against a whole core."""
    is_report_cut_off: bool = False
    contract_in_status: bool = False
    relay: Literal["running", "ended"] | None = None
    """The container that reads that contract from inside the pod, if it was given one."""
    is_given_up_on: bool = False
    """Whether it has been asked for that contract for long enough."""


def is_live(pod: Manifest) -> bool:
    """Neither stopping nor over. An evicted pod lingers, and is replaced."""
    over = pod["status"].get("phase") in ("Failed", "Succeeded")
    return not over and "deletionTimestamp" not in pod["metadata"]


def is_ready(pod: Manifest) -> bool:
    return is_live(pod) and condition_of(pod, "Ready").get("status") == "True"


def as_ready_pod(pod: Manifest) -> ReadyPod:
    fetched = _last_words(pod, FETCH_CONTAINER)
    report = Fetched.decode(fetched) or Fetched(digests=[])
    relay = _state(pod, "ephemeralContainerStatuses", RELAY_CONTAINER).get("terminated", {})
    relayed = Relayed.decode(relay.get("message", ""))
    has_relay = any(
        e["name"] == RELAY_CONTAINER for e in pod["spec"].get("ephemeralContainers", ())
    )
    return ReadyPod(
        pod["metadata"]["name"],
        pod["status"].get("podIP"),
        tuple(report.digests),
        report.pin,
        relayed.contract if relayed else report.contract,
        _cpu_request(pod) or 1,
        Fetched.is_cut_off(fetched),
        report.contract_in_status,
        "ended" if relay else "running" if has_relay else None,
    )


def _cpu_request(pod: Manifest) -> float:
    """The API server has filled in any default, and rounded it to whole thousandths."""
    if has_built_in_cpu(pod):
        return 0
    servers = (e for e in pod["spec"].get("containers", ()) if e["name"] == SERVER_CONTAINER)
    server: Manifest = next(servers, {})
    amount = server.get("resources", {}).get("requests", {}).get("cpu", "0")
    return float(amount.replace("m", "e-3")) if _CORES.match(amount) else 0


def activity_of(pods: Iterable[Manifest]) -> str | None:
    """What the furthest of the pods that are not ready yet is doing."""
    starting = [pod for pod in pods if is_live(pod) and not is_ready(pod)]
    if awaited := next(filter(None, map(_awaited_container, starting)), None):
        return f"waiting for the container {awaited}"
    states = [_init_state(pod, FETCH_CONTAINER) for pod in starting if "nodeName" in pod["spec"]]
    if any(state.get("terminated", {}).get("exitCode") == 0 for state in states):
        return "loading and checking the model"
    if any("running" in state for state in states):
        return "fetching the model"
    if states:
        return "getting its image and volumes"
    return next(filter(None, map(_unseen_by_scheduler, starting)), None)


def _unseen_by_scheduler(pod: Manifest) -> str | None:
    """Nothing in such a pod says why it waits."""
    spec = pod["spec"]
    if condition_of(pod, "PodScheduled"):
        return None
    if (scheduler := spec.get("schedulerName", _DEFAULT_SCHEDULER)) != _DEFAULT_SCHEDULER:
        return f"waiting for the scheduler {scheduler!r}"
    return "waiting for spec.pod.resourceClaims" if spec.get("resourceClaims") else None


def _awaited_container(pod: Manifest) -> str | None:
    """One of the user's that runs, and has yet to end or to pass a probe."""
    status = pod["status"]
    reports = {each["name"]: each for each in status.get("initContainerStatuses", ())}
    is_loaded = any(each.get("ready") for each in status.get("containerStatuses", ()))
    for container in pod["spec"].get("initContainers", ()):
        report = reports.get(container["name"], {})
        has_passed = is_sidecar(container) and report.get("ready" if is_loaded else "started")
        if "running" in report.get("state", {}) and not has_passed and field_of(container):
            return field_of(container)
    return None


def _last_words(pod: Manifest, container: str) -> str:
    return str(_init_state(pod, container).get("terminated", {}).get("message", ""))


def _init_state(pod: Manifest, container: str) -> Manifest:
    return _state(pod, "initContainerStatuses", container)


def _state(pod: Manifest, statuses: str, container: str) -> Manifest:
    containers = pod["status"].get(statuses, [])
    return next((e.get("state", {}) for e in containers if e["name"] == container), {})


def needed_config_maps(pod: Manifest) -> list[str]:
    """The kubelet waits for these without a word in the pod's status."""
    sources = (
        part.get("configMap")
        for volume in pod["spec"].get("volumes", [])
        if volume.get("name") != REVISION_CONFIG_VOLUME  # Which we write before the pod is made.
        for part in (volume, *((volume.get("projected") or {}).get("sources") or []))
    )
    return [
        source["name"]
        for source in sources
        if source and source.get("name") and not source.get("optional")
    ]
