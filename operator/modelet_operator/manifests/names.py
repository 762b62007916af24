"""The names and labels of a service's children. Frozen pod templates hold them, so they stay."""

import hashlib

from modelet.spec.group import GROUP, NAME_LABEL, REVISION_LABEL
from modelet_operator.kube.kinds import Manifest

# The Service selects on it, so a canary's pods, which have another value, stay out of it.
TRAFFIC_LABEL = f"{GROUP}/traffic"

# A pod's name adds 17 characters to its Deployment's and ends at 63, and the revision takes 9.
_MAX_STEM = 63 - 17 - 9


def revision_name(service: str, revision: str) -> str:
    """The name of a revision's Deployment and ConfigMap."""
    if len(service) > _MAX_STEM:
        digest = hashlib.sha256(service.encode()).hexdigest()[:8]
        service = f"{service[: _MAX_STEM - 9].rstrip('.-')}-{digest}"
    return f"{service}-{revision}"


def own_name(service: str) -> str:
    """The name of each child that a service has one of, but for its Service."""
    return revision_name(service, "modelet")


def canary_service_name(service: str) -> str:
    return _service_name("canary", service)


def grpc_name(service: str) -> str:
    """The name of each child that carries gRPC through an Ingress."""
    return _service_name("grpc", service)


def _service_name(purpose: str, service: str) -> str:
    """A Service's name has fewer liberties than the resource's."""
    digest = hashlib.sha256(service.encode()).hexdigest()[:8]
    return f"{purpose}-{service[:40].replace('.', '-').rstrip('-')}-{digest}"


def revision_labels(service: str, revision: str) -> dict[str, str]:
    return {NAME_LABEL: service, REVISION_LABEL: revision}


def traffic_labels(service: str) -> dict[str, str]:
    return {NAME_LABEL: service, TRAFFIC_LABEL: "service"}


def canary_labels(service: str) -> dict[str, str]:
    return {NAME_LABEL: service, TRAFFIC_LABEL: "canary"}


def is_canary(labelled: Manifest) -> bool:
    """Of a pod template or a Deployment."""
    return bool(labelled["metadata"].get("labels", {}).get(TRAFFIC_LABEL) == "canary")


def as_selector(labels: dict[str, str]) -> str:
    return ",".join(map("=".join, labels.items()))
