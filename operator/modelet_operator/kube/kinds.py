"""The kinds of object that the operator reads and writes, and the keys and managers it uses."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from modelet.spec.activator_api import MANAGER
from modelet.spec.group import API_VERSION, KIND, NAME_LABEL, PLURAL

# A Kubernetes object, or a part of one, as parsed JSON.
Manifest = dict[str, Any]

FIELD_MANAGER = "modelet-operator"
# The activator would take a slice of MANAGER's for a second claim to the port.
COPY_MANAGER = f"grpc.{MANAGER}"


class Key(NamedTuple):
    """Identifies an InferenceService."""

    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def selector(self) -> str:
        return f"{NAME_LABEL}={self.name}"


@dataclass(frozen=True)
class Kind:
    api_version: str
    name: str
    plural: str

    def path(self, namespace: str | None = None, name: str | None = None) -> str:
        root = "/apis" if "/" in self.api_version else "/api"
        scope = f"namespaces/{namespace}" if namespace else None
        return "/".join(filter(None, [root, self.api_version, scope, self.plural, name]))

    def manifest(self, metadata: Manifest, **fields: object) -> Manifest:
        return {"apiVersion": self.api_version, "kind": self.name, "metadata": metadata, **fields}


INFERENCE_SERVICE = Kind(API_VERSION, KIND, PLURAL)
CONFIG_MAP = Kind("v1", "ConfigMap", "configmaps")
DEPLOYMENT = Kind("apps/v1", "Deployment", "deployments")
DISRUPTION_BUDGET = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
ENDPOINT_SLICE = Kind("discovery.k8s.io/v1", "EndpointSlice", "endpointslices")
EVENT = Kind("v1", "Event", "events")
GATEWAY = Kind("gateway.networking.k8s.io/v1", "Gateway", "gateways")
GRPC_ROUTE = Kind("gateway.networking.k8s.io/v1", "GRPCRoute", "grpcroutes")
HTTP_ROUTE = Kind("gateway.networking.k8s.io/v1", "HTTPRoute", "httproutes")
INGRESS = Kind("networking.k8s.io/v1", "Ingress", "ingresses")
INGRESS_CLASS = Kind("networking.k8s.io/v1", "IngressClass", "ingressclasses")
NETWORK_POLICY = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
NODE = Kind("v1", "Node", "nodes")
POD = Kind("v1", "Pod", "pods")
SERVICE = Kind("v1", "Service", "services")

# A cluster may lack these.
ROUTE_KINDS = (HTTP_ROUTE, GRPC_ROUTE)
CHILD_KINDS = (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    ENDPOINT_SLICE,
    INGRESS,
    NETWORK_POLICY,
    SERVICE,
    *ROUTE_KINDS,
)


def condition_of(observed: Manifest, kind: str) -> Manifest:
    conditions = observed.get("status", {}).get("conditions", [])
    return next((condition for condition in conditions if condition["type"] == kind), {})
