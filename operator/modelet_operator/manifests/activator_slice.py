"""The EndpointSlice that leads a service's requests to the activator, by `spec.activator_api`."""

from collections.abc import Mapping

from modelet.spec.activator_api import (
    ACTIVATION_ANNOTATION,
    ACTIVATOR_PORTS,
    MANAGER,
    MANAGER_LABEL,
    SERVICE_LABEL,
    Activation,
)
from modelet.spec.pod_api import GRPC_PORT_NAME, HTTP_PORT_NAME, HTTPS_PORT_NAME
from modelet_operator.kube.kinds import ENDPOINT_SLICE, Key, Manifest
from modelet_operator.manifests.children import ENCRYPTED, GRPC_APP_PROTOCOL, child_metadata
from modelet_operator.manifests.names import own_name

Addresses = Mapping[str, Manifest]
"""Each with what its endpoint says of its pod."""


def addresses_of(pod: Manifest) -> Addresses:
    """AWS's and Google's load balancers pass over an endpoint that names no pod, or no node."""
    metadata = pod["metadata"]
    target = {"kind": "Pod", **{name: metadata[name] for name in ("namespace", "name", "uid")}}
    fields = {"targetRef": target, "nodeName": pod["spec"]["nodeName"]}
    return {each["ip"]: fields for each in pod["status"].get("podIPs", ())}


def build_activator_slice(
    key: Key, service: Manifest, activation: Activation, *, port: int, addresses: Addresses
) -> Manifest:
    """`service` is the Service as the API server has it, with its IP family."""
    family = service["spec"]["ipFamilies"][0]
    labels = {SERVICE_LABEL: service["metadata"]["name"], MANAGER_LABEL: MANAGER}
    annotations = {ACTIVATION_ANNOTATION: activation.model_dump_json(by_alias=True)}
    endpoints = [
        {"addresses": [address], "conditions": {"ready": True}, **addresses[address]}
        for address in sorted(addresses)
        if (":" in address) == (family == "IPv6")
    ]
    http, grpc = {"name": HTTP_PORT_NAME, "port": port}, {"name": GRPC_PORT_NAME, "port": port + 1}
    ports = [http, grpc | {"appProtocol": GRPC_APP_PROTOCOL}]
    if activation.tls:
        ports = [each | ENCRYPTED for each in (http, grpc, http | {"name": HTTPS_PORT_NAME})]
    return ENDPOINT_SLICE.manifest(
        child_metadata(key, own_name(key.name), labels) | {"annotations": annotations},
        addressType=family,
        ports=ports,
        # The API server drops an empty list, which would look like drift.
        **({"endpoints": endpoints} if endpoints else {}),
    )


def port_in(activator_slice: Manifest) -> int | None:
    ports = (each.get("port") for each in activator_slice.get("ports") or ())
    return next((port for port in ports if port in ACTIVATOR_PORTS), None)


def addresses_in(activator_slice: Manifest) -> Addresses:
    return {
        address: {name: each[name] for name in ("targetRef", "nodeName") if name in each}
        for each in activator_slice.get("endpoints") or ()
        for address in each["addresses"]
    }


def activation_in(activator_slice: Manifest) -> Activation | None:
    annotations = activator_slice["metadata"].get("annotations", {})
    return Activation.decode(annotations.get(ACTIVATION_ANNOTATION, ""))
