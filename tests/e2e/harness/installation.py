"""Modelet on a cluster, put there the way a user does it."""

import json
import os
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version

import pytest

from tests.support.cluster import Cluster
from tests.support.commands import run
from tests.support.paths import ROOT
from tests.support.tools import tool
from tests.support.waiting import eventually

CRD = "crd/inferenceservices.serving.modelet.dev"
NAMESPACE = "modelet-e2e"
OPERATOR = "deployment/modelet-operator"
ACTIVATOR = "deployment/modelet-activator"
RESTRICTED_CONTAINER = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def make(target, images, *, settings, checkout=ROOT, runner=run):
    tools = (str(tool("kubectl").parent), str(tool("helm").parent), os.environ["PATH"])
    variables = {"IMAGES": images, "NAMESPACE": NAMESPACE, **settings}
    variables["PATH"] = os.pathsep.join(tools)
    assignments = [f"{name}={value}" for name, value in variables.items()]
    return runner("make", "-C", checkout, target, *assignments, timeout=1800)


class Installation:
    def __init__(self, cluster: Cluster, settings: dict[str, str]):
        self.cluster = cluster
        self._settings = settings

    @classmethod
    @contextmanager
    def on(cls, cluster: Cluster, *, settings: dict[str, str]):
        """`settings` are variables for `make install`. The cluster is left as it was found."""
        if cluster.kubectl("get", CRD, "--ignore-not-found").stdout:
            pytest.exit(f"This cluster has {CRD}, which the tests would delete. Use another.", 2)
        installation = cls(cluster, settings)
        cluster.create_restricted_namespace(NAMESPACE)
        try:
            yield installation
        finally:
            installation.purge()
            cluster.kubectl("delete", "namespace", NAMESPACE)

    def install(self, checkout=ROOT, *, images="operator runtime"):
        make("install", images, settings=self._settings, checkout=checkout, runner=self.cluster.run)

    def ensure(self, variants=()):
        """The runtime's `variants` are large, so each is installed only when asked for."""
        if not self._kubectl("get", OPERATOR, "--ignore-not-found").stdout:
            self.install(images=" ".join(["operator runtime", *map("runtime-{}".format, variants)]))
        # Until one is installed, the chart names it by the bare version.
        elif absent := [e for e in variants if self.image(e).endswith(f":{version('modelet')}")]:
            self.install(images=" ".join(map("runtime-{}".format, absent)))

    def pull(self, variants):
        """Unpacking a large image can take minutes, which no test's pod has time for."""
        for variant in variants:
            name = f"pull-{variant}"
            container = {
                "name": name,
                "image": self.image(variant),
                "command": ["true"],
                "securityContext": RESTRICTED_CONTAINER,
            }
            spec = {"containers": [container], "restartPolicy": "Never"}
            pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name}, "spec": spec}
            self._kubectl("create", "--filename=-", stdin=json.dumps(pod))
            wait = ("wait", "--for=jsonpath={.status.phase}=Succeeded", f"pod/{name}")
            eventually(partial(self._kubectl, *wait), timeout=900)
            self._kubectl("delete", f"pod/{name}")

    def uninstall(self):
        """Returns once the operator's pod has gone."""
        self.cluster.helm("uninstall", "modelet", "-n", NAMESPACE, "--ignore-not-found")
        self._kubectl("wait", "--for=delete", "pods", "--all", "--timeout=120s")

    def kill_operator(self):
        """With no time to finish a write, or to give up its Lease."""
        operator = "--selector=app.kubernetes.io/name=modelet-operator"
        self._kubectl("delete", "pods", operator, "--force", "--grace-period=0", "--wait=false")

    def replace_activator(self):
        """As an upgrade does. It does not wait for the old pod to go."""
        self._kubectl("rollout", "restart", ACTIVATOR)
        self._kubectl("rollout", "status", ACTIVATOR, "--timeout=180s")

    @contextmanager
    def down(self):
        """With neither an operator nor an activator."""
        self._kubectl("scale", OPERATOR, ACTIVATOR, "--replicas=0")
        try:
            self._kubectl("wait", "--for=delete", "pods", "--all", "--timeout=120s")
            yield
        finally:
            self._kubectl("scale", OPERATOR, ACTIVATOR, "--replicas=1")
            self._kubectl("rollout", "status", "deployment", "--timeout=180s")

    def purge(self):
        self.uninstall()
        self.cluster.kubectl("delete", CRD, "--ignore-not-found")

    def image(self, variant: str) -> str:
        operator = json.loads(self._kubectl("get", OPERATOR, "--output=json").stdout)
        (container,) = operator["spec"]["template"]["spec"]["containers"]
        return dict(argument.split("=", 1) for argument in container["args"])[f"--{variant}-image"]

    def python(self, code: str) -> str:
        """Run `code` in the operator's container."""
        return self._kubectl("exec", OPERATOR, "--", "python", "-c", code).stdout.strip()

    def describe(self) -> str:
        pods = self._kubectl("get", "pods", check=False)
        logs = [self._kubectl("logs", e, "--tail=60", check=False) for e in (OPERATOR, ACTIVATOR)]
        return pods.stdout + "".join(log.stdout + log.stderr for log in logs)

    def _kubectl(self, *args, **options):
        return self.cluster.kubectl("--namespace", NAMESPACE, *args, **options)
