"""A service's routes in the Gateway API. They lead to its Service, which has no admin port.

Of an HTTPRoute and a GRPCRoute with one host name on one listener, the specification has a Gateway
accept only the older. So gRPC has a GRPCRoute on a host of its own, or else a rule of the other.
"""

from collections.abc import Iterator, Mapping

from modelet.spec.expose import Expose, Gateway
from modelet.spec.pod_api import GRPC_PORT_NAME, HTTP_PORT_NAME
from modelet_operator.kube.kinds import GRPC_ROUTE, HTTP_ROUTE, Key, Kind, Manifest
from modelet_operator.manifests.children import child_metadata, port_named
from modelet_operator.manifests.names import own_name

# All that a pod serves. Each is the first part of its calls' paths.
GRPC_SERVICES = (
    "grpc.health.v1.Health",
    "grpc.reflection.v1.ServerReflection",
    "grpc.reflection.v1alpha.ServerReflection",
    "inference.GRPCInferenceService",
    "tensorflow.serving.ModelService",
    "tensorflow.serving.PredictionService",
)


def build_routes(
    key: Key, expose: Expose, gateway: Gateway, service: Manifest, *, listeners: Mapping[str, str]
) -> Iterator[Manifest]:
    """`listeners` names the one that was chosen for each host, if any was."""

    def build(kind: Kind, host: str, rules: list[Manifest]) -> Manifest:
        parent = {"name": gateway.name, "namespace": gateway.namespace or key.namespace}
        if section := gateway.section_name or listeners.get(host):
            parent["sectionName"] = section
        metadata = child_metadata(key, own_name(key.name))
        if expose.annotations:
            metadata["annotations"] = expose.annotations
        return kind.manifest(
            metadata, spec={"parentRefs": [parent], "hostnames": [host], "rules": rules}
        )

    http, grpc = (
        {"backendRefs": [{"name": service["metadata"]["name"], "port": port_named(service, name)}]}
        for name in (HTTP_PORT_NAME, GRPC_PORT_NAME)
    )
    rules = [_under(expose.path or "/") | http]
    if expose.has_grpc and not expose.grpc_host:
        rules.append(_under(*(f"/{each}" for each in GRPC_SERVICES)) | grpc)
    yield build(HTTP_ROUTE, expose.host, rules)
    if expose.grpc_host:
        yield build(GRPC_ROUTE, expose.grpc_host, [grpc])


def _under(*prefixes: str) -> Manifest:
    return {"matches": [{"path": {"type": "PathPrefix", "value": each}} for each in prefixes]}
