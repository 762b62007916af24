"""A real Traefik for one namespace, on a loopback address of the node, and callers outside it."""

import base64
import json
import sys
from contextlib import contextmanager
from pathlib import Path

import trustme

from modelet_operator.manifests.ingress import TRAEFIK
from tests.e2e.harness.caller import Reply
from tests.e2e.harness.namespace import Namespace
from tests.support import gateway_api
from tests.support.daemons import Daemons
from tests.support.tools import tool

DOMAIN, SECRET = "models.invalid", "edge-tls"
_CALLER = Path(__file__).with_name("caller_outside.py")


class Edge:
    def __init__(self, namespace: Namespace, folder: Path, address: str):
        self._namespace = namespace
        self._folder = folder
        self._address = address
        self._trusted = folder / "ca.pem"

    @contextmanager
    def for_ingresses(self):
        """Gives the `ingress` of an `expose`. TLS is on port 443."""
        name = self._namespace.name
        self._namespace.apply(
            "networking.k8s.io/v1", "IngressClass", name, spec={"controller": TRAEFIK}
        )
        # As Traefik's own chart has them.
        flags = (
            "--entrypoints.tls.http.tls=true",
            "--providers.kubernetesingress.allowemptyservices",
            f"--providers.kubernetesingress.ingressendpoint.ip={self._address}",
            # In place of a ServersTransport, whose CRD the node lacks.
            "--serverstransport.insecureskipverify",
        )
        with self._running("kubernetesingress", 443, *flags):
            yield {"className": name, "tlsSecretName": SECRET}

    @contextmanager
    def for_routes(self):
        """Gives the `gateway` of an `expose`. TLS is on port 8443, and port 80 has none."""
        namespace, name = self._namespace, self._namespace.name
        gateway_api.install(namespace.cluster)
        controller = {"controllerName": "traefik.io/gateway-controller"}
        namespace.apply(gateway_api.API_VERSION, "GatewayClass", name, spec=controller)
        listeners = [
            gateway_api.a_listener("web", "HTTP", 80),
            gateway_api.a_listener(port=8443, tls={"certificateRefs": [{"name": SECRET}]}),
        ]
        spec = {"gatewayClassName": name, "listeners": listeners}
        namespace.apply(gateway_api.API_VERSION, "Gateway", "edge", spec=spec)
        with self._running(
            "kubernetesgateway", 8443, f"--entrypoints.web.address={self._address}:80"
        ):
            yield {"name": "edge"}

    @contextmanager
    def _running(self, provider: str, port: int, *flags: str):
        cluster = self._namespace.cluster
        self._issue_certificate()
        with Daemons(self._folder, launcher=cluster.launcher) as daemons:
            daemons.start(
                tool("traefik"),
                "--global.checknewversion=false",
                "--global.sendanonymoususage=false",
                "--log.level=INFO",
                "--accesslog",
                f"--entrypoints.tls.address={self._address}:{port}",
                f"--providers.{provider}.namespaces={self._namespace.name}",
                *flags,
                under=("env", "--ignore-environment", f"KUBECONFIG={cluster.kubeconfig}"),
            )
            try:
                yield
            finally:
                print((self._folder / "traefik.log").read_text()[-6000:])

    def _issue_certificate(self):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(self._trusted)
        issued = authority.issue_cert(f"*.{DOMAIN}")
        parts = {"tls.crt": issued.cert_chain_pems[0], "tls.key": issued.private_key_pem}
        data = {name: base64.b64encode(pem.bytes()).decode() for name, pem in parts.items()}
        self._namespace.apply("v1", "Secret", SECRET, type="kubernetes.io/tls", data=data)

    def trust_pods_of(self, service: str):
        """For the Gateway, where the pods have the edge's own certificate."""
        self._namespace.apply("v1", "ConfigMap", "ca", data={"ca.crt": self._trusted.read_text()})
        authority = {"group": "", "kind": "ConfigMap", "name": "ca"}
        spec = {
            "targetRefs": [{"group": "", "kind": "Service", "name": service}],
            "validation": {"hostname": f"{service}.{DOMAIN}", "caCertificateRefs": [authority]},
        }
        self._namespace.apply(gateway_api.API_VERSION, "BackendTLSPolicy", service, spec=spec)

    def send(self, *requests: tuple[str, object]) -> list[Reply]:
        """Each is a URL and a body, as for `Caller.send`, and is sent once. A string means gRPC."""
        command = (sys.executable, _CALLER, self._address, self._trusted, json.dumps(requests))
        return [Reply(*each) for each in json.loads(self._namespace.cluster.run(*command).stdout)]
