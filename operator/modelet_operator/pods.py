"""Facts about one pod."""

from typing import NamedTuple

from modelet.spec.handoff import Fetched
from modelet_operator.kinds import Manifest
from modelet_operator.manifests.pod import FETCH_CONTAINER


class ReadyPod(NamedTuple):
    name: str
    address: str | None
    digests: tuple[str | None, ...]
    """What its init container fetched, in the order of the models."""


def is_live(pod: Manifest) -> bool:
    """Neither stopping nor over. An evicted pod lingers, and is replaced."""
    over = pod["status"].get("phase") in ("Failed", "Succeeded")
    return not over and "deletionTimestamp" not in pod["metadata"]


def is_ready(pod: Manifest) -> bool:
    return is_live(pod) and condition_of(pod, "Ready").get("status") == "True"


def condition_of(observed: Manifest, kind: str) -> Manifest:
    conditions = observed.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), {})


def as_ready_pod(pod: Manifest) -> ReadyPod:
    return ReadyPod(pod["metadata"]["name"], pod["status"].get("podIP"), _fetched_digests(pod))


def _fetched_digests(pod: Manifest) -> tuple[str | None, ...]:
    for container in pod["status"].get("initContainerStatuses", []):
        if container["name"] == FETCH_CONTAINER:
            message = container.get("state", {}).get("terminated", {}).get("message", "")
            if report := Fetched.decode(message):
                return tuple(report.digests)
    return ()


def needed_config_maps(pod: Manifest) -> list[str]:
    """The kubelet waits for these without a word in the pod's status."""
    sources = (
        part.get("configMap")
        for volume in pod["spec"].get("volumes", [])
        for part in (volume, *((volume.get("projected") or {}).get("sources") or []))
    )
    return [
        source["name"]
        for source in sources
        if source and source.get("name") and not source.get("optional")
    ]
