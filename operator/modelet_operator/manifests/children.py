"""The Service, the disruption budget, and each revision's ConfigMap and Deployment."""

from modelet.spec import InferenceService
from modelet.spec.handoff import GRPC_PORT_NAME, HTTP_PORT_NAME
from modelet_operator.kinds import CONFIG_MAP, DEPLOYMENT, DISRUPTION_BUDGET, SERVICE, Manifest
from modelet_operator.names import (
    NAME_LABEL,
    Key,
    own_name,
    revision_labels,
    revision_name,
    traffic_labels,
)
from modelet_operator.record import Record


def build_service(key: Key, service: InferenceService) -> Manifest:
    """It selects the pods of all revisions, so readiness is the gate even with no operator."""
    wanted = service.spec.service
    metadata = _metadata(key, service.service_name, {NAME_LABEL: key.name})
    if wanted.annotations:
        metadata["annotations"] = wanted.annotations
    ports = [
        {"name": HTTP_PORT_NAME, "port": wanted.http_port, "targetPort": HTTP_PORT_NAME},
        {
            "name": GRPC_PORT_NAME,
            "port": wanted.grpc_port,
            "targetPort": GRPC_PORT_NAME,
            "appProtocol": "kubernetes.io/h2c",
        },
    ]
    spec = {"type": wanted.type, "selector": traffic_labels(key.name), "ports": ports}
    return SERVICE.manifest(metadata, spec=spec)


def build_disruption_budget(key: Key, replicas: int) -> Manifest | None:
    """One pod at a time may be drained. A lone one has no budget, which would block every drain."""
    spec = {
        # maxUnavailable would count a candidate's unready pod, and let that hold up a drain.
        "minAvailable": replicas - 1,
        "unhealthyPodEvictionPolicy": "AlwaysAllow",
        "selector": {"matchLabels": traffic_labels(key.name)},
    }
    metadata = _metadata(key, own_name(key.name), {NAME_LABEL: key.name})
    return DISRUPTION_BUDGET.manifest(metadata, spec=spec) if replicas > 1 else None


def build_config_map(key: Key, revision: str, record: Record) -> Manifest:
    return CONFIG_MAP.manifest(_revision_metadata(key, revision), data=record.encode())


def build_deployment(key: Key, revision: str, template: Manifest, *, replicas: int) -> Manifest:
    spec = {
        "replicas": replicas,
        # A pod that dies of its first requests must not count for a promotion.
        "minReadySeconds": 5,
        "revisionHistoryLimit": 0,
        "selector": {"matchLabels": revision_labels(key.name, revision)},
        "template": template,
    }
    return DEPLOYMENT.manifest(_revision_metadata(key, revision), spec=spec)


def _revision_metadata(key: Key, revision: str) -> Manifest:
    return _metadata(key, revision_name(key.name, revision), revision_labels(key.name, revision))


def _metadata(key: Key, name: str, labels: dict[str, str]) -> Manifest:
    return {
        "name": name,
        "namespace": key.namespace,
        "labels": {**labels, "app.kubernetes.io/managed-by": "modelet"},
    }
