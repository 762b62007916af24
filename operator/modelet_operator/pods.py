"""Facts about one pod."""

from modelet.spec.handoff import Fetched
from modelet_operator.kinds import Manifest
from modelet_operator.manifests.pod import FETCH_CONTAINER


def is_live(pod: Manifest) -> bool:
    """Neither stopping nor over. An evicted pod lingers, and is replaced."""
    over = pod["status"].get("phase") in ("Failed", "Succeeded")
    return not over and "deletionTimestamp" not in pod["metadata"]


def is_ready(pod: Manifest) -> bool:
    return is_live(pod) and condition_of(pod, "Ready").get("status") == "True"


def condition_of(observed: Manifest, kind: str) -> Manifest:
    conditions = observed.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), {})


def fetched_digest(pod: Manifest) -> str | None:
    for container in pod["status"].get("initContainerStatuses", []):
        if container["name"] == FETCH_CONTAINER:
            message = container.get("state", {}).get("terminated", {}).get("message", "")
            if report := Fetched.decode(message):
                return report.digest
    return None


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
