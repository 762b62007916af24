"""An admission webhook on loopback that refuses what GKE Autopilot's does of GPU pods."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from modelet.spec.pod import required_node_terms
from tests.support.waiting import eventually

_HOOKS = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations"
_CHOICES = {"cloud.google.com/gke-accelerator", "cloud.google.com/compute-class"}
_ALLOWED = {*_CHOICES, "cloud.google.com/gke-gpu-driver-version"}


def _violations(pod):
    selected = pod.get("nodeSelector", {}).keys()
    terms = required_node_terms(pod.get("affinity", {}))
    keys = {*selected, *(each["key"] for term in terms for each in term["matchExpressions"])}
    found = {}
    if "nvidia.com/gpu" in str(pod["containers"]) and not selected & _CHOICES:
        found["[denied by autogke-gpu-limitation]"] = ["Select an accelerator or a compute class."]
    if foreign := sorted(keys - _ALLOWED):
        found["[denied by autogke-node-affinity-selector-limitation]"] = foreign
    return found


class _Warden(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        spec = request["object"]["spec"]
        found = _violations(spec["template"]["spec"] if "template" in spec else spec)
        status = {"code": 400, "message": f"Violations details: {json.dumps(found)}"}
        review["response"] = {"uid": request["uid"], "allowed": not found, "status": status}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(review).encode())


@contextmanager
def autopilot(namespace):
    """For the Deployments and pods of one test's namespace."""
    authority, serving = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Warden) as server:
        server.socket = serving.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, daemon=True).start()
        rule = {
            "apiGroups": ["", "apps"],
            "apiVersions": ["v1"],
            "operations": ["CREATE", "UPDATE"],
        }
        hook = {
            "name": "warden.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {
                "url": f"https://127.0.0.1:{server.server_port}",
                "caBundle": base64.b64encode(authority.cert_pem.bytes()).decode(),
            },
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}},
            "rules": [rule | {"resources": ["pods", "deployments"]}],
        }
        namespace.api.create(_HOOKS, {"metadata": {"name": "warden"}, "webhooks": [hook]})
        try:
            eventually(lambda: _is_in_force(namespace))
            yield
        finally:
            namespace.api.delete(f"{_HOOKS}/warden")
            server.shutdown()


def _is_in_force(namespace):
    pod = {"nodeSelector": {"other": "label"}, "containers": [{"name": "a", "image": "a"}]}
    labels = {"a": "b"}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    trial = {"apiVersion": "apps/v1", "kind": "Deployment", "metadata": {"name": "a"}, "spec": spec}
    arguments = ("create", "--dry-run=server", "--filename=-")
    return "autogke" in namespace.kubectl(*arguments, stdin=json.dumps(trial), check=False).stderr
