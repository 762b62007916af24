"""The requests that our containers have where nobody has set any, so that a quota admits them."""

from collections.abc import Collection

from modelet.spec.compute import Resources
from modelet.spec.group import GROUP
from modelet_operator.kube.kinds import Manifest

BUILT_IN_REQUESTS = {"cpu": "50m", "memory": "256Mi"}
# On a pod: which of its requests are those.
BUILT_IN_ANNOTATION = f"{GROUP}/built-in-requests"


def built_in_requests(resources: Resources, *, defaulted: Collection[str]) -> dict[str, str]:
    """`defaulted` has what a LimitRange gives a request for. Kubernetes also makes a lone limit
    the request."""
    settled = {*resources.requests, *resources.limits, *defaulted}
    return {name: amount for name, amount in BUILT_IN_REQUESTS.items() if name not in settled}


def has_built_in_cpu(pod: Manifest) -> bool:
    return "cpu" in pod["metadata"].get("annotations", {}).get(BUILT_IN_ANNOTATION, "").split()
