"""The Services, the disruption budget, the records, and each revision's Deployment."""

from modelet.spec import InferenceService
from modelet.spec.canary import Canary
from modelet.spec.group import NAME_LABEL
from modelet.spec.pod_api import (
    GRPC_PORT_NAME,
    HTTP_PORT,
    HTTP_PORT_NAME,
    HTTPS_PORT_NAME,
    CanaryShare,
)
from modelet_operator.kube.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    SERVICE,
    Key,
    Manifest,
)
from modelet_operator.manifests.names import (
    canary_labels,
    canary_service_name,
    is_canary,
    own_name,
    revision_labels,
    revision_name,
    traffic_labels,
)

GRPC_APP_PROTOCOL = "kubernetes.io/h2c"
# Without it, a mesh goes by a port's name, and parses TLS as plain HTTP.
ENCRYPTED = {"appProtocol": "https"}
TRAEFIK_SCHEME = "traefik.ingress.kubernetes.io/service.serversscheme"
# For that appProtocol, Azure would probe with GET /, which needs a token or is not gRPC.
_AZURE_PROBE = "service.beta.kubernetes.io/port_{}_health-probe_protocol"


def build_service(key: Key, service: InferenceService, *, has_tls: bool) -> Manifest:
    """It selects the pods of all revisions, so readiness is the gate even with no operator.

    `has_tls` is of the pods that serve, so that a refused change cuts no proxy off from them.
    """
    wanted, expose = service.spec.service, service.spec.expose
    metadata = child_metadata(key, service.service_name, wanted.labels)
    ours = {TRAEFIK_SCHEME: "https"} if has_tls and expose and expose.ingress else {}
    if has_tls and wanted.type == "LoadBalancer":
        ours |= {_AZURE_PROBE.format(port): "Tcp" for port in (wanted.http_port, wanted.grpc_port)}
    if annotations := ours | wanted.annotations:
        metadata["annotations"] = annotations
    ports = [
        {
            "name": HTTP_PORT_NAME,
            "port": wanted.http_port,
            "targetPort": HTTP_PORT_NAME,
            **(ENCRYPTED if has_tls else {}),
        },
        grpc_port(wanted.grpc_port, has_tls=has_tls),
    ]
    if has_tls and wanted.https_port:
        ports.append(ports[0] | {"name": HTTPS_PORT_NAME, "port": wanted.https_port})
    spec = {"type": wanted.type, "selector": traffic_labels(key.name), "ports": ports}
    return SERVICE.manifest(metadata, spec=spec)


def grpc_port(number: int, *, has_tls: bool) -> Manifest:
    protocol = ENCRYPTED if has_tls else {"appProtocol": GRPC_APP_PROTOCOL}
    return {"name": GRPC_PORT_NAME, "port": number, "targetPort": GRPC_PORT_NAME, **protocol}


def is_encrypted(service: Manifest) -> bool:
    """Whether a Service of ours leads to pods that speak TLS."""
    return any(ENCRYPTED.items() <= port.items() for port in service["spec"]["ports"])


def port_named(service: Manifest, *names: str) -> int:
    """By the first of these names that it has."""
    ports = service["spec"]["ports"]
    named = (each for name in names for each in ports if each.get("name") == name)
    return int(next(named, ports[0])["port"])


def build_canary_service(key: Key, *, has_tls: bool) -> Manifest:
    """Headless: its name gives the stable pods the addresses of the canary's ready ones."""
    spec = {
        "clusterIP": "None",
        "selector": canary_labels(key.name),
        "ports": [{"name": HTTP_PORT_NAME, "port": HTTP_PORT, **(ENCRYPTED if has_tls else {})}],
    }
    return SERVICE.manifest(child_metadata(key, canary_service_name(key.name)), spec=spec)


def build_share(key: Key, canary: Canary) -> CanaryShare:
    host = f"{canary_service_name(key.name)}.{key.namespace}.svc"
    return CanaryShare(percent=canary.percent, host=host)


def build_scale_record(key: Key, data: dict[str, str]) -> Manifest:
    return CONFIG_MAP.manifest(child_metadata(key, own_name(key.name)), data=data)


def build_disruption_budget(key: Key, replicas: int) -> Manifest | None:
    """One pod at a time may be drained. A lone one has no budget, which would block every drain."""
    spec = {
        # maxUnavailable would count a candidate's unready pod, and let that hold up a drain.
        "minAvailable": replicas - 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": traffic_labels(key.name)},
    }
    metadata = child_metadata(key, own_name(key.name))
    return DISRUPTION_BUDGET.manifest(metadata, spec=spec) if replicas > 1 else None


def build_config_map(key: Key, revision: str, data: dict[str, str]) -> Manifest:
    return CONFIG_MAP.manifest(_revision_metadata(key, revision), data=data)


def build_deployment(key: Key, revision: str, template: Manifest, *, replicas: int) -> Manifest:
    spec = {
        "replicas": replicas,
        # A pod that dies of its first requests must not count for a promotion.
        "minReadySeconds": 5,
        "revisionHistoryLimit": 0,
        "selector": {"matchLabels": revision_labels(key.name, revision)},
        "template": template,
    }
    metadata = _revision_metadata(key, revision)
    if is_canary(template):
        metadata["labels"] |= canary_labels(key.name)
    return DEPLOYMENT.manifest(metadata, spec=spec)


def _revision_metadata(key: Key, revision: str) -> Manifest:
    return child_metadata(
        key, revision_name(key.name, revision), revision_labels(key.name, revision)
    )


def child_metadata(key: Key, name: str, labels: dict[str, str] | None = None) -> Manifest:
    return {
        "name": name,
        "namespace": key.namespace,
        "labels": {
            NAME_LABEL: key.name,
            **(labels or {}),
            "app.kubernetes.io/managed-by": "modelet",
        },
    }
