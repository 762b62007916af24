"""A release with its monitoring on. Its pods are real processes, which a Prometheus scrapes."""

import copy
import json
from contextlib import ExitStack, closing
from dataclasses import dataclass

import httpx
import pytest
import yaml

from modelet.spec import InferenceService
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from tests.support.activator.calls import infer, inferred, predict, predicted
from tests.support.activator.feed import feeding
from tests.support.activator.process import activating
from tests.support.activator.slices import PORT, activator_slice, pod_slice
from tests.support.chart import MONITORED, MONITORING_KINDS, of_kind
from tests.support.control_plane import ControlPlane
from tests.support.models import constant
from tests.support.operator.api import Api, path_of
from tests.support.operator.process import CPU_IMAGE, Operator
from tests.support.paths import CHART
from tests.support.pods import CANARY, NAMESPACE, STABLE, Pod, free_ports, pod
from tests.support.prometheus import Prometheus, scraping
from tests.support.resources import a_service
from tests.support.waiting import eventually


@dataclass
class Site:
    prometheus: Prometheus
    stable: Pod
    waking: httpx.Client
    asleep: httpx.Client

    def send_traffic(self):
        """Some of everything that is counted."""
        for _ in range(4):
            predicted(predict(self.stable.http))
            inferred(infer(self.stable.channel))
        assert predict(self.stable.http, "not a number").status_code == 400
        predicted(predict(self.waking))
        assert predict(self.asleep, size=2**20 + 1).status_code == 503


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, ports = tmp_path_factory.mktemp, free_ports()
    with ExitStack() as running:
        start = running.enter_context
        cluster = start(ControlPlane.running(folder("cluster")))
        api = start(closing(Api(cluster.kubeconfig)))
        release = _install(cluster)
        monitors = of_kind("PodMonitor", release).values()
        prometheus = start(scraping(folder("prometheus"), cluster.kubeconfig, monitors))

        login = cluster.kubeconfig_for("system", "modelet-operator")
        operator = Operator(login, folder("operator") / "log")
        operator.launch()
        running.callback(operator.stop)
        # Not 'm', whose pods are this fixture's to make.
        api.create(path_of("inferenceservices", NAMESPACE), a_service("other"))

        capture = {"uri": folder("captured").as_uri()}
        stable = start(pod(folder("stable"), "127.0.8.1", ports, constant(1), capture=capture))
        as_canary = {"revision": CANARY, "canaryOf": STABLE}
        canary = start(pod(folder("canary"), "127.0.8.2", ports, constant(2), **as_canary))
        stable.share(50, canary.host)

        feed = start(feeding(folder("feed") / "account"))
        feed.put(
            activator_slice(), pod_slice([stable.host], (ports["HTTP_PORT"], ports["GRPC_PORT"]))
        )
        feed.put(activator_slice("asleep", PORT + 2))
        flags = ["--max-held-mib=1"]
        activator = start(activating(folder("activator") / "log", feed.port, feed.account, *flags))
        eventually(lambda: len(activator.demand().services) == 2 and operator.leads(), timeout=60)

        deployments = of_kind("Deployment", release)
        templates = {name: each["spec"]["template"] for name, each in deployments.items()}
        _add_pod(api, "system/operator", templates["modelet-operator"], operator.get("/readyz").url)
        _add_pod(api, "system/activator", templates["modelet-activator"], activator.admin.base_url)
        _add_pod(api, "shop/stable", _template(STABLE), stable.admin.base_url)
        _add_pod(api, "shop/canary", _template(CANARY, canary_of=STABLE), canary.admin.base_url)
        _add_pod(api, "shop/loading", _template(STABLE), stable.admin.base_url, ready=False)
        yield Site(prometheus, stable, activator.http(), activator.http(PORT + 2))


def _install(cluster):
    """The release's objects. The CRDs are stand-ins, which only make the kinds exist."""
    definitions = "\n".join(json.dumps(_definition(kind)) for kind in MONITORING_KINDS)
    cluster.kubectl("apply", "--filename=-", stdin=definitions)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    options = ("--namespace=system", "--create-namespace", "--values=-")
    cluster.helm("install", "modelet", CHART, *options, stdin=json.dumps(MONITORED))
    cluster.create_restricted_namespace(NAMESPACE)
    cluster.kubectl("wait", "--for=condition=Established", "crd", "--all")
    manifest = cluster.helm("get", "manifest", "modelet", "--namespace=system").stdout
    return list(filter(None, yaml.load_all(manifest, yaml.CSafeLoader)))


def _definition(kind):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{kind.lower()}s.monitoring.coreos.com"},
        "spec": {
            "group": "monitoring.coreos.com",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "scope": "Namespaced",
            "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
        },
    }


def _template(revision, **options):
    defaults = PodDefaults(
        cpu_image=CPU_IMAGE,
        cuda_image=CPU_IMAGE,
        tensorflow_image=CPU_IMAGE,
        tabular_image="tabular:1",
    )
    return build_pod_template(InferenceService.parse(a_service("m")), revision, defaults, **options)


def _add_pod(api, key, template, url, *, ready=True):
    """A Pod from `template`, whose ports all lead to the process at `url`."""
    namespace, name = key.split("/")
    document = copy.deepcopy(template)
    document["metadata"]["name"] = name
    for port in document["spec"]["containers"][0]["ports"]:
        port["containerPort"] = url.port
    api.create(path_of("pods", namespace), document)
    status = {"phase": "Running", "podIP": url.host}
    status["conditions"] = [{"type": "Ready", "status": str(ready)}]
    api.patch(f"{path_of('pods', namespace, name)}/status", {"status": status})
