"""The health script, run on resources as the operator left them."""

import json
import os
import re

from tests.support.argo_cd import SCRIPT, health
from tests.support.operator import pod_states
from tests.support.paths import ROOT
from tests.support.resources import a_service
from tests.support.tools import tool
from tests.support.waiting import eventually

REFRESH = "serving.modelet.dev/refresh"


def test_health_follows_a_service_from_its_creation_to_its_stop(namespace):
    path = namespace.path("inferenceservices", "iris")
    unseen = ("Progressing", "Waiting for the operator to see this change.")

    # The reply to a write is the resource before the operator has seen it.
    assert health(namespace.api.create(namespace.path("inferenceservices"), a_service())) == unseen
    old = namespace.apply(a_service())
    assert health(namespace.resource()) == ("Progressing", namespace.condition("Ready")["message"])
    namespace.roll_out(old)
    assert health(namespace.resource()) == ("Healthy", f"Revision {old} is serving.")

    (pod,) = namespace.pods()
    namespace.report(pod, pod_states.loading())
    namespace.wait_for("Ready", "False", "NoReadyPods")
    assert health(namespace.resource())[0] == "Degraded"
    namespace.roll_out(old)

    assert (
        health(namespace.api.patch(path, {"metadata": {"annotations": {REFRESH: "1"}}})) == unseen
    )
    eventually(lambda: namespace.status()["wantedRevision"] != old)
    failure = pod_states.fetch_failed("ModelNotFound", "There is no such file.")
    namespace.report_next(namespace.status()["wantedRevision"], failure)
    namespace.wait_for("Stalled", "True", "ModelNotFound")
    status, told = health(namespace.resource())
    assert (status, told.partition(": ")[0]) == ("Degraded", "ModelNotFound")
    assert "There is no such file." in told

    stop = {"metadata": {"annotations": None}, "spec": {"replicas": 0}}
    namespace.api.patch(path, stop)
    namespace.wait_for("Ready", "True", "Stopped")
    assert health(namespace.resource()) == ("Healthy", "spec.replicas is 0.")
    assert health(namespace.api.patch(path, {"spec": {"replicas": 1}})) == unseen


def test_the_documented_command_adds_the_script_to_argo_cds_settings(cluster):
    (commands,) = re.findall(
        r"(?s)```sh\n(key=.*?)```", (ROOT / "docs/operations/operator.md").read_text()
    )
    cluster.kubectl("create", "namespace", "argocd")
    cluster.kubectl("create", "configmap", "argocd-cm", "-n", "argocd", "--from-literal=url=theirs")

    path = os.pathsep.join([str(tool("kubectl").parent), os.environ["PATH"]])
    cluster.run("sh", "-ec", commands, env={"PATH": path}, cwd=ROOT)

    settings = cluster.kubectl("get", "configmap/argocd-cm", "-n", "argocd", "-ojsonpath={.data}")
    key = "resource.customizations.health.serving.modelet.dev_InferenceService"
    assert json.loads(settings.stdout) == {"url": "theirs", key: SCRIPT}
