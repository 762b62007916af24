"""A service's Ingresses. They lead to its Service, which has no admin port.

An Ingress cannot say that a backend speaks HTTP/2. Controllers take that from an annotation on a
whole Ingress or a whole Service, so gRPC has one of each to itself.
"""

from collections.abc import Iterator

from modelet.spec.activator_api import MANAGER_LABEL, SERVICE_LABEL
from modelet.spec.expose import Expose, Ingress
from modelet.spec.pod_api import GRPC_PORT_NAME, HTTP_PORT_NAME
from modelet_operator.kube.kinds import (
    COPY_MANAGER,
    ENDPOINT_SLICE,
    INGRESS,
    SERVICE,
    Key,
    Manifest,
)
from modelet_operator.manifests.children import (
    TRAEFIK_SCHEME,
    child_metadata,
    grpc_port,
    is_encrypted,
    port_named,
)
from modelet_operator.manifests.names import grpc_name, own_name, traffic_labels
from modelet_operator.manifests.routes import GRPC_SERVICES

NGINX = "k8s.io/ingress-nginx"
TRAEFIK = "traefik.io/ingress-controller"
# Each controller passes over the other's annotation. Traefik's is on the Service.
_NGINX_PROTOCOL = "nginx.ingress.kubernetes.io/backend-protocol"


def build_ingresses(
    key: Key, expose: Expose, ingress: Ingress, service: Manifest, *, class_name: str | None
) -> Iterator[Manifest]:
    """With the Service that gRPC needs. `service` is the one for callers."""

    def build(name: str, host: str, paths: list[Manifest], more: dict[str, str]) -> Manifest:
        spec: Manifest = {"rules": [{"host": host, "http": {"paths": paths}}]}
        if class_name:
            spec["ingressClassName"] = class_name
        if ingress.has_tls:
            secret = {"secretName": ingress.tls_secret_name} if ingress.tls_secret_name else {}
            spec["tls"] = [{"hosts": hosts, **secret}]
        annotations = expose.annotations | more
        metadata = child_metadata(key, name) | ({"annotations": annotations} if annotations else {})
        return INGRESS.manifest(metadata, spec=spec)

    # In both, as cert-manager issues a Secret's certificate for one Ingress only.
    hosts = list(filter(None, (expose.host, expose.grpc_host)))
    http = _backend(service["metadata"]["name"], port_named(service, HTTP_PORT_NAME))
    has_tls = is_encrypted(service)
    for_nginx = {_NGINX_PROTOCOL: "HTTPS"} if has_tls else {}
    yield build(own_name(key.name), expose.host, [_under(expose.path or "/", http)], for_nginx)
    if not expose.has_grpc:
        return

    name, port = grpc_name(key.name), port_named(service, GRPC_PORT_NAME)
    grpc, own = _backend(name, port), ingress.grpc_annotations or {}
    # ingress-nginx refuses a dot in any other type of path.
    paths = [
        {"path": f"/{each}/", "pathType": "ImplementationSpecific", "backend": grpc}
        for each in GRPC_SERVICES
    ]
    for_nginx = {_NGINX_PROTOCOL: "GRPCS" if has_tls else "GRPC"}
    for_traefik = {TRAEFIK_SCHEME: "https" if has_tls else "h2c"}
    yield _build_grpc_service(key, grpc_port(port, has_tls=has_tls), for_traefik | own)
    yield build(
        name, hosts[-1], [_under("/", grpc)] if expose.grpc_host else paths, for_nginx | own
    )


def build_grpc_slice(key: Key, activator_slice: Manifest) -> Manifest:
    """Leads gRPC's Service to the activator whenever `activator_slice` leads the callers' there."""
    name = grpc_name(key.name)
    return ENDPOINT_SLICE.manifest(
        child_metadata(key, name, {SERVICE_LABEL: name, MANAGER_LABEL: COPY_MANAGER}),
        addressType=activator_slice["addressType"],
        ports=[each for each in activator_slice["ports"] if each["name"] == GRPC_PORT_NAME],
        **({"endpoints": activator_slice["endpoints"]} if activator_slice.get("endpoints") else {}),
    )


def _build_grpc_service(key: Key, port: Manifest, annotations: dict[str, str]) -> Manifest:
    return SERVICE.manifest(
        child_metadata(key, grpc_name(key.name)) | {"annotations": annotations},
        spec={
            "type": "ClusterIP",
            "selector": traffic_labels(key.name),
            "ports": [port],
        },
    )


def _backend(service: str, port: int) -> Manifest:
    return {"service": {"name": service, "port": {"number": port}}}


def _under(prefix: str, backend: Manifest) -> Manifest:
    return {"path": prefix, "pathType": "Prefix", "backend": backend}
