"""The API server as its administrator. Tests poll it, and kubectl costs too much for that."""

import base64
import json
import ssl

import httpx
import yaml

_ROOTS = {
    "deployments": "/apis/apps/v1",
    "inferenceservices": "/apis/serving.modelet.dev/v1",
    "endpointslices": "/apis/discovery.k8s.io/v1",
    **dict.fromkeys(
        ("ingresses", "ingressclasses", "networkpolicies"), "/apis/networking.k8s.io/v1"
    ),
    **dict.fromkeys(("gateways", "grpcroutes", "httproutes"), "/apis/gateway.networking.k8s.io/v1"),
    "poddisruptionbudgets": "/apis/policy/v1",
    "roles": "/apis/rbac.authorization.k8s.io/v1",
    "leases": "/apis/coordination.k8s.io/v1",
    "replicasets": "/apis/apps/v1",
}


class Api:
    def __init__(self, kubeconfig):
        config = yaml.safe_load(kubeconfig.read_text())
        cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
        authority = base64.b64decode(cluster["certificate-authority-data"]).decode()
        self._client = httpx.Client(
            base_url=cluster["server"],
            headers={"Authorization": f"Bearer {user['token']}"},
            verify=ssl.create_default_context(cadata=authority),
            trust_env=False,
            timeout=30,
        )

    def close(self):
        self._client.close()

    def get(self, path, **query):
        return self._send("GET", path, params=query).json()

    def create(self, path, body):
        return self._send("POST", path, json=body).json()

    def patch(self, path, body, *, style="merge"):
        headers = {"Content-Type": f"application/{style}-patch+json"}
        return self._send("PATCH", path, content=json.dumps(body), headers=headers).json()

    def delete(self, path, **query):
        self._send("DELETE", path, params=query)

    def history(self, path, since):
        """Every change to a collection after a resource version, in order."""
        query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 1}
        return [json.loads(line) for line in self._send("GET", path, params=query).iter_lines()]

    def metrics(self):
        return self._send("GET", "/metrics").text

    def _send(self, method, path, **options):
        response = self._client.request(method, path, **options)
        if response.is_error:
            raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
        return response


def path_of(plural, namespace=None, name=None):
    scope = f"namespaces/{namespace}" if namespace else None
    return "/".join(filter(None, [_ROOTS.get(plural, "/api/v1"), scope, plural, name]))


def add_node(api, name, *, labels=None, offers=None, taints=()):
    """A Node that the scheduler believes in. It has no address, and nothing runs on it."""
    capacity = {"cpu": "64", "memory": "256Gi", "pods": "250", **(offers or {})}
    api.create(
        path_of("nodes"),
        {
            "metadata": {
                "name": name,
                "labels": {"kubernetes.io/hostname": name, **(labels or {})},
            },
            "spec": {"taints": list(taints)},
            "status": {"capacity": capacity, "conditions": [{"type": "Ready", "status": "True"}]},
        },
    )
