"""Stand-ins for the Gateway API's CRDs, which no registry that tests install from has.

They make a real API server store those kinds, and fill in the defaults that controllers and our
operator rely on or must put up with. They validate next to nothing. So GATEWAY_API_CRDS may name
a folder with the real ones, such as config/crd/standard in a checkout of the Gateway API.
"""

import json
import os
from pathlib import Path

import yaml

GROUP = "gateway.networking.k8s.io"
API_VERSION = f"{GROUP}/v1"


def _object(default=None, **properties):
    schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    return schema | {"properties": properties} | ({} if default is None else {"default": default})


def _list_of(**properties):
    return {"type": "array", "items": _object(**properties)}


def _text(default):
    return {"type": "string", "default": default}


_ROUTE = _object(
    parentRefs=_list_of(group=_text(GROUP), kind=_text("Gateway")),
    rules=_list_of(
        backendRefs=_list_of(
            group=_text(""), kind=_text("Service"), weight={"type": "integer", "default": 1}
        )
    ),
)
_GATEWAY = _object(
    listeners=_list_of(
        allowedRoutes=_object({}, namespaces=_object({}, **{"from": _text("Same")})),
        tls=_object(
            mode=_text("Terminate"), certificateRefs=_list_of(group=_text(""), kind=_text("Secret"))
        ),
    )
)
# Traefik waits for the last three too.
_KINDS = {
    "gatewayclasses": ("GatewayClass", _object()),
    "gateways": ("Gateway", _GATEWAY),
    "httproutes": ("HTTPRoute", _ROUTE),
    "grpcroutes": ("GRPCRoute", _ROUTE),
    "backendtlspolicies": ("BackendTLSPolicy", _object()),
    "referencegrants": ("ReferenceGrant", _object()),
    "tlsroutes": ("TLSRoute", _object()),
}


def _definition(plural):
    if folder := os.environ.get("GATEWAY_API_CRDS"):
        return yaml.load(Path(folder, f"{GROUP}_{plural}.yaml").read_text(), yaml.CSafeLoader)
    kind, spec = _KINDS[plural]
    schema = {"type": "object", "properties": {"spec": spec, "status": _object()}}
    version = {"served": True, "schema": {"openAPIV3Schema": schema}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {
            "name": f"{plural}.{GROUP}",
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
        },
        "spec": {
            "group": GROUP,
            "names": {"kind": kind, "plural": plural},
            "scope": "Cluster" if kind == "GatewayClass" else "Namespaced",
            "versions": [
                version | {"name": name, "storage": name == "v1", "subresources": {"status": {}}}
                for name in ("v1", "v1beta1")
            ],
        },
    }


def install(cluster, *plurals):
    """All of them, unless some are named."""
    definitions = "\n".join(json.dumps(_definition(each)) for each in plurals or _KINDS)
    cluster.kubectl("apply", "--server-side", "--filename=-", stdin=definitions)
    cluster.kubectl("wait", "--for=condition=Established", "--filename=-", stdin=definitions)


def uninstall(cluster):
    cluster.kubectl("delete", "crd", *(f"{each}.{GROUP}" for each in _KINDS), "--ignore-not-found")


def a_listener(name="https", protocol="HTTPS", port=443, **fields):
    return {"name": name, "protocol": protocol, "port": port, **fields}


def a_gateway(*listeners, name="edge", namespace="ml", class_name="edge"):
    return {
        "apiVersion": API_VERSION,
        "kind": "Gateway",
        "metadata": {"name": name, "namespace": namespace},
        "spec": {"gatewayClassName": class_name, "listeners": list(listeners)},
    }


def route_status(route, **refusals):
    """What a controller says of it. `Accepted="Reason"` makes that condition false."""
    conditions = [
        {
            "type": kind,
            "status": str(kind not in refusals),
            "reason": refusals.get(kind, kind),
            "message": "",
            "lastTransitionTime": "2026-01-01T00:00:00Z",
            "observedGeneration": route["metadata"]["generation"],
        }
        for kind in ("Accepted", "ResolvedRefs")
    ]
    parent = {"parentRef": route["spec"]["parentRefs"][0], "controllerName": "example.com/edge"}
    return {"parents": [parent | {"conditions": conditions}]}
