"""The EndpointSlice that leads a service's requests to the activator, by `spec.activator_api`."""

from collections.abc import Iterable

from modelet.spec.activator_api import (
    ACTIVATION_ANNOTATION,
    ACTIVATOR_PORTS,
    MANAGER,
    MANAGER_LABEL,
    SERVICE_LABEL,
    Activation,
)
from modelet.spec.pod_api import GRPC_PORT_NAME, HTTP_PORT_NAME
from modelet_operator.kube.kinds import ENDPOINT_SLICE, Key, Manifest
from modelet_operator.manifests.children import GRPC_APP_PROTOCOL, child_metadata
from modelet_operator.manifests.names import own_name


def build_activator_slice(
    key: Key, service: Manifest, activation: Activation, *, port: int, addresses: Iterable[str]
) -> Manifest:
    """`service` is the Service as the API server has it, with its IP family."""
    family = service["spec"]["ipFamilies"][0]
    labels = {SERVICE_LABEL: service["metadata"]["name"], MANAGER_LABEL: MANAGER}
    annotations = {ACTIVATION_ANNOTATION: activation.model_dump_json(by_alias=True)}
    endpoints = [
        {"addresses": [address], "conditions": {"ready": True}}
        for address in sorted(addresses)
        if (":" in address) == (family == "IPv6")
    ]
    return ENDPOINT_SLICE.manifest(
        child_metadata(key, own_name(key.name), labels) | {"annotations": annotations},
        addressType=family,
        ports=[
            {"name": HTTP_PORT_NAME, "port": port},
            {"name": GRPC_PORT_NAME, "port": port + 1, "appProtocol": GRPC_APP_PROTOCOL},
        ],
        # The API server drops an empty list, which would look like drift.
        **({"endpoints": endpoints} if endpoints else {}),
    )


def port_in(activator_slice: Manifest) -> int | None:
    ports = (each.get("port") for each in activator_slice.get("ports") or ())
    return next((port for port in ports if port in ACTIVATOR_PORTS), None)


def addresses_in(activator_slice: Manifest) -> frozenset[str]:
    endpoints = activator_slice.get("endpoints") or ()
    return frozenset(address for each in endpoints for address in each["addresses"])


def activation_in(activator_slice: Manifest) -> Activation | None:
    annotations = activator_slice["metadata"].get("annotations", {})
    return Activation.decode(annotations.get(ACTIVATION_ANNOTATION, ""))
