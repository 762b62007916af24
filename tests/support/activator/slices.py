"""EndpointSlices as the operator and Kubernetes write them."""

from modelet.spec import activator_api
from modelet.spec.group import NAME_LABEL
from tests.support.pods import NAMESPACE

PORT = activator_api.ACTIVATOR_PORTS[0]
EXPOSED_AT = "models.invalid/team/m"


def activator_slice(
    name="m", port=PORT, *, seconds=60, models=None, wanted=True, namespace=NAMESPACE, **told
):
    activation = activator_api.Activation(timeout_seconds=seconds, models=models or {}, **told)
    endpoints = [{"addresses": ["192.0.2.1"]}] if wanted else []
    document = _slice(namespace, f"{name}-route", name, name, (port, port + 1), endpoints)
    document["metadata"]["labels"][activator_api.MANAGER_LABEL] = activator_api.MANAGER
    annotation = activation.model_dump_json(by_alias=True)
    document["metadata"]["annotations"] = {activator_api.ACTIVATION_ANNOTATION: annotation}
    return document


def pod_slice(hosts, ports, *, name="m", service=None, namespace=NAMESPACE, **conditions):
    conditions = {"ready": True, **conditions}
    endpoints = [{"addresses": [host], "conditions": conditions} for host in hosts]
    service = service or name
    return _slice(namespace, f"{service}-pods", name, service, ports, endpoints)


def _slice(namespace, own_name, name, service, ports, endpoints):
    labels = {NAME_LABEL: name, activator_api.SERVICE_LABEL: service}
    return {
        "apiVersion": "discovery.k8s.io/v1",
        "kind": "EndpointSlice",
        "metadata": {"namespace": namespace, "name": own_name, "labels": labels},
        "addressType": "IPv4",
        "ports": [{"name": "http", "port": ports[0]}, {"name": "grpc", "port": ports[1]}],
        "endpoints": endpoints,
    }
