"""The little that the activator keeps of each EndpointSlice, and the ports that they ask for."""

import logging
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from ipaddress import ip_address
from typing import Any, NamedTuple

from modelet.spec.activator_api import (
    ACTIVATION_ANNOTATION,
    ACTIVATOR_PORTS,
    MANAGER,
    MANAGER_LABEL,
    SERVICE_LABEL,
    Activation,
)
from modelet.spec.group import NAME_LABEL
from modelet.spec.pod_api import GRPC_PORT_NAME, HTTP_PORT_NAME, HTTPS_PORT_NAME

logger = logging.getLogger(__name__)


class Pod(NamedTuple):
    host: str
    http_port: int
    grpc_port: int


class Owner(NamedTuple):
    """An InferenceService."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


@dataclass(frozen=True, slots=True)
class PodSlice:
    owner: Owner
    service: str
    pods: tuple[Pod, ...]
    """Those that are ready."""


@dataclass(frozen=True, slots=True)
class ActivatorSlice:
    owner: Owner
    service: str
    created: str
    ports: tuple[int, ...]
    """In ascending order."""
    has_endpoints: bool
    activation: Activation | None
    """None if it cannot be served. Requests may still come to its ports, so it keeps its claim."""


Slice = PodSlice | ActivatorSlice


def read_slice(document: dict[str, Any]) -> Slice | None:
    """None for one that says nothing of use."""
    metadata = document["metadata"]
    labels = metadata.get("labels") or {}
    owner = Owner(metadata["namespace"], labels.get(NAME_LABEL, ""))
    service = labels.get(SERVICE_LABEL, "")
    ports = {
        each.get("name"): each["port"] for each in document.get("ports") or () if each.get("port")
    }
    endpoints = document.get("endpoints") or ()
    if labels.get(MANAGER_LABEL) == MANAGER:
        created, claimed = metadata.get("creationTimestamp") or "", tuple(sorted(ports.values()))
        activation = _activation(metadata, ports)
        return ActivatorSlice(owner, service, created, claimed, bool(endpoints), activation)
    if HTTP_PORT_NAME not in ports or GRPC_PORT_NAME not in ports:
        return None
    hosts = filter(None, map(_ready_host, endpoints))
    pods = tuple(Pod(host, ports[HTTP_PORT_NAME], ports[GRPC_PORT_NAME]) for host in hosts)
    return PodSlice(owner, service, pods) if pods else None


def _activation(metadata: dict[str, Any], ports: dict[str | None, int]) -> Activation | None:
    first = ports.get(HTTP_PORT_NAME, 0)
    pair = {HTTP_PORT_NAME: first, GRPC_PORT_NAME: first + 1}
    if first not in ACTIVATOR_PORTS or ports not in (pair, pair | {HTTPS_PORT_NAME: first}):
        fault = f"its ports are {ports}, which is not a pair of the activator's"
    else:
        annotation = (metadata.get("annotations") or {}).get(ACTIVATION_ANNOTATION, "")
        if activation := Activation.decode(annotation):
            return activation
        fault = f"its annotation {ACTIVATION_ANNOTATION} is unreadable: {annotation!r:.200}"
    logger.error(
        "EndpointSlice %s/%s is not served, as %s. Delete it, and the operator makes it anew.",
        *(metadata["namespace"], metadata["name"], fault),
    )
    return None


def _ready_host(endpoint: dict[str, Any]) -> str | None:
    conditions = endpoint.get("conditions") or {}
    # Kubernetes says to take an unknown readiness for ready.
    if conditions.get("ready") is False or conditions.get("terminating"):
        return None
    try:
        return str(ip_address(endpoint["addresses"][0]))
    except (LookupError, ValueError):  # A slice may also list DNS names.
        return None


@dataclass(frozen=True, slots=True)
class Target:
    port: int
    """For HTTP. The next is for gRPC."""
    activation: Activation
    is_wanted: bool
    """Whether the Service still sends new connections to the activator."""
    pods: tuple[Pod, ...]


@dataclass(frozen=True)
class Table:
    targets: dict[Owner, Target]
    disputes: dict[int, list[Owner]]
    """Ports that several services claim. None of these has a target."""


def table_of(slices: Iterable[Slice]) -> Table:
    pods: dict[tuple[Owner, str], set[Pod]] = defaultdict(set)
    claims: dict[int, set[Owner]] = defaultdict(set)
    by_owner: dict[Owner, list[ActivatorSlice]] = defaultdict(list)
    for each in slices:
        if isinstance(each, PodSlice):
            pods[each.owner, each.service].update(each.pods)
        else:
            by_owner[each.owner].append(each)
            for port in each.ports:
                claims[port].add(each.owner)

    disputes = {port: sorted(owners) for port, owners in claims.items() if len(owners) > 1}
    targets = {}
    for owner, own in by_owner.items():
        # A service has two for a moment if one is being replaced.
        newest = max(own, key=lambda each: (each.created, each.ports, each.service))
        if newest.activation and disputes.keys().isdisjoint(newest.ports):
            is_wanted = any(each.has_endpoints for each in own)
            ready = tuple(sorted(pods.get((owner, newest.service), ())))
            targets[owner] = Target(newest.ports[0], newest.activation, is_wanted, ready)
    return Table(targets, disputes)
