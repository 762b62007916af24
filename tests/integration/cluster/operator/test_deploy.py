"""`modelet deploy`, with the real kubectl and operator. A thread plays the kubelet."""

import base64
import os
import threading
from pathlib import Path

import httpx
import pytest
import yaml

from modelet.cli.deploy import claim_upload, kubectl, rollout_watch, steps
from modelet.cli.deploy.changes import settings_of
from modelet.cli.deploy.config_map import ConfigMapUpload
from modelet.cli.deploy.kubectl import DeployFailed
from modelet.spec.files import dump_yaml
from modelet.storage.digest import digest_of
from tests.support.cli import modelet
from tests.support.models import HALF_PLUS_TWO, constant, padded, write_model
from tests.support.operator import pod_states
from tests.support.operator.api import path_of
from tests.support.operator.namespace import is_ready
from tests.support.operator.process import CPU_IMAGE
from tests.support.resources import a_service
from tests.support.tools import tool

UPLOADS = "serving.modelet.dev/uploaded-for"
# No node runs `kubectl exec`, so its command runs here.
KUBECTL = """#!/bin/sh
case " $* " in
*" exec "*) while [ "$1" != -- ]; do shift; done; shift; exec "$@" ;;
*) exec {kubectl} "$@" ;;
esac
"""
RUNNING = {"name": "upload", "image": "", "imageID": "", "state": {"running": {}}}


class Kubelet:
    def __init__(self, namespace):
        self.pod_status = pod_states.ready()
        """What becomes of a model's pods. None leaves them starting."""
        self.uploaders = {}
        self.stop = threading.Event()
        self._namespace = namespace

    def run(self):
        while not self.stop.wait(0.05):
            for pod in self._namespace.list("pods", ""):
                try:
                    self._see_to(pod)
                except httpx.HTTPStatusError as error:
                    assert error.response.status_code == 404

    def _see_to(self, pod):
        name, namespace = pod["metadata"]["name"], self._namespace
        if "deletionTimestamp" in pod["metadata"]:
            namespace.api.delete(namespace.path("pods", name), gracePeriodSeconds=0)
        elif "nodeName" in pod["spec"] and UPLOADS in pod["metadata"]["labels"]:
            self.uploaders[name] = pod
            namespace.report(pod, {"phase": "Running", "containerStatuses": [RUNNING]})
        elif "nodeName" in pod["spec"] and self.pod_status and not is_ready(pod):
            namespace.report(pod, self.pod_status)


@pytest.fixture
def kubelet(namespace):
    kubelet = Kubelet(namespace)
    thread = threading.Thread(target=kubelet.run)
    thread.start()
    yield kubelet
    kubelet.stop.set()
    thread.join()


@pytest.fixture
def deploy(cluster, namespace, kubelet, tmp_path, monkeypatch):
    for folder in ("bin", "volume"):
        (tmp_path / folder).mkdir()
    (tmp_path / "bin/kubectl").write_text(KUBECTL.format(kubectl=tool("kubectl")))
    (tmp_path / "bin/kubectl").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path / 'bin'}{os.pathsep}{os.environ['PATH']}")
    for name in ("KUBECONFIG", "KUBECACHEDIR"):
        monkeypatch.setenv(name, cluster.environment[name])
    monkeypatch.setattr(rollout_watch, "POLL_SECONDS", 0.1)
    monkeypatch.setattr(claim_upload, "_MOUNT", str(tmp_path / "volume"))
    monkeypatch.chdir(tmp_path)
    return lambda *words: modelet("deploy", "--timeout=60s", "-n", namespace.name, *words)


@pytest.fixture
def large(tmp_path):
    return write_model(tmp_path, padded(HALF_PLUS_TWO, 2**21), "large.onnx")


@pytest.fixture
def as_an_editor(cluster, namespace, deploy, monkeypatch):
    """With no right outside the namespace."""
    everyone = "--group=system:serviceaccounts"
    namespace.kubectl("create", "rolebinding", "edit", "--clusterrole=edit", everyone)
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig_for(namespace.name, "default")))


def uploads(namespace, plural):
    found = namespace.list(plural, UPLOADS)
    return [each for each in found if "deletionTimestamp" not in each["metadata"]]


def stored(namespace, name):
    return namespace.api.get(namespace.path("inferenceservices", name))


def test_a_config_map_lasts_while_its_revision_is_in_the_history_and_belongs_to_the_service(
    deploy, namespace, tmp_path
):
    contents = []
    for number in range(4):
        # More than the annotation of `kubectl apply` could hold.
        model = write_model(tmp_path, padded(constant(number), 300_000), "Adder.onnx")
        contents.append(model.read_bytes())
        result = deploy(model)
        limit = {"spec": {"rollout": {"historyLimit": 3}}}
        namespace.api.patch(namespace.path("inferenceservices", "adder"), limit)

    service, kept = stored(namespace, "adder"), uploads(namespace, "configmaps")
    assert {base64.b64decode(each["binaryData"]["model.onnx"]) for each in kept} == {*contents[1:]}
    owners = {each["metadata"]["ownerReferences"][0]["uid"] for each in kept}
    assert owners == {service["metadata"]["uid"]}
    assert service["spec"]["model"]["digest"] == digest_of(model)
    assert f"--namespace={namespace.name} port-forward service/adder 8080:80" in result.stdout
    assert "/v1/models/Adder:predict" in result.stdout


def test_flags_size_a_service_and_each_replaces_only_its_own_setting(deploy, namespace, tmp_path):
    model = write_model(tmp_path, HALF_PLUS_TWO, "sized.onnx")

    def preview(*flags):
        return yaml.safe_load(deploy(model, "--no-load", "--dry-run", *flags).stdout)["spec"]

    deploy(model, "--no-load", "--cpu=500m", "--memory=1Gi", "--replicas=2")

    amounts = {"cpu": "500m", "memory": "1Gi"}
    assert [pod["spec"]["containers"][0]["resources"] for pod in namespace.pods()] == [
        {"requests": amounts, "limits": amounts}
    ] * 2
    changed = preview("--cpu=2", "--gpu=2")
    assert (changed["replicas"], changed["gpu"]) == (2, {"count": 2})
    assert changed["resources"]["limits"] == amounts | {"cpu": "2"}


def test_a_claim_is_filled_once_by_a_restricted_pod_like_the_services_own(
    deploy, as_an_editor, namespace, kubelet, large, tmp_path
):
    volume = {
        "capacity": {"storage": "1Gi"},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": namespace.name,
        "hostPath": {"path": "/nowhere"},
    }
    metadata = {"name": namespace.name}
    namespace.api.create(path_of("persistentvolumes"), {"metadata": metadata, "spec": volume})
    spec = {
        "model": {"uri": large.name},
        "pod": {
            "nodeSelector": {"kubernetes.io/hostname": "cpu"},
            "sidecars": [{"name": "proxy", "image": "proxy"}],
        },
    }
    beside = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "beside"}}
    Path("service.yaml").write_text(dump_yaml([beside, a_service("large") | {"spec": spec}]))

    deploy("service.yaml", "--storage-class", namespace.name)
    again = deploy("service.yaml", "--storage-class", namespace.name)

    (claim,), (pod,) = uploads(namespace, "persistentvolumeclaims"), kubelet.uploaders.values()
    service = stored(namespace, "large")
    assert service["spec"]["model"]["uri"] == f"pvc://{claim['metadata']['name']}/model.onnx"
    assert (tmp_path / "volume/model.onnx").read_bytes() == large.read_bytes()
    assert claim["metadata"]["ownerReferences"][0]["uid"] == service["metadata"]["uid"]
    assert pod["spec"]["containers"][0]["image"] == CPU_IMAGE
    assert pod["spec"]["nodeSelector"] == spec["pod"]["nodeSelector"]
    assert "already in persistentvolumeclaim/" in again.stderr
    assert not uploads(namespace, "pods")
    assert [each["metadata"]["name"] for each in namespace.list("inferenceservices", "")] == [
        "large"
    ]
    assert namespace.api.get(namespace.path("configmaps", "beside"))


def test_a_cluster_with_no_volumes_is_told_the_other_ways_and_left_clean(deploy, namespace, large):
    with pytest.raises(DeployFailed, match=r"no volume for it.*--storage-class, or --to"):
        deploy(large)

    assert not uploads(namespace, "persistentvolumeclaims") + uploads(namespace, "pods")
    assert not namespace.list("inferenceservices", "")


def test_a_stall_gives_its_cause_and_deploying_again_tries_again(deploy, kubelet):
    kubelet.pod_status = pod_states.fetch_failed("ModelNotFound", "There is no such file")
    with pytest.raises(DeployFailed, match=r"(?s)ModelNotFound.*no such file.*describe msvc/m"):
        deploy("file:///models/m.onnx")

    kubelet.pod_status = pod_states.ready()

    assert "m is ready at http://m." in deploy("file:///models/m.onnx").stdout


def test_a_timeout_says_what_was_still_awaited(deploy, kubelet, monkeypatch):
    kubelet.pod_status = pod_states.loading()
    once_it_loads = property(lambda wait: "Loading" in wait._reported or wait.elapsed > 60)
    monkeypatch.setattr(rollout_watch.Wait, "is_over", once_it_loads)

    with pytest.raises(DeployFailed, match=r"not ready after \d+ s\. Loading the model"):
        deploy("file:///models/m.onnx")


def test_a_cluster_without_modelet_is_told_how_to_install_it(deploy, monkeypatch):
    monkeypatch.setattr(kubectl, "API_VERSION", "absent.modelet.dev/v1")

    with pytest.raises(DeployFailed, match=r"not installed on this cluster.*make install"):
        deploy("file:///models/m.onnx")


def test_an_operator_that_does_not_answer_is_named(deploy, operator, monkeypatch):
    monkeypatch.setattr(rollout_watch, "OPERATOR_SECONDS", 0)

    with operator.stopped(), pytest.raises(DeployFailed, match="not installed or not running"):
        deploy("file:///models/m.onnx")


def a_file(*, canary=None, **spec):
    """A model that adds 1, with a canary that adds `canary`."""
    write_model(Path(), constant(1), "stable.onnx")
    if canary:
        write_model(Path(), constant(canary), "next.onnx")
        spec["canary"] = {"percent": 10, "model": {"uri": "next.onnx"}}
    Path("service.yaml").write_text(dump_yaml([a_service(uri="stable.onnx", **spec)]))
    return "service.yaml"


def test_canaries_come_and_go_beside_the_same_stable_pod(deploy, namespace):
    deploy(a_file())
    (pod,), (upload,) = namespace.pods(), uploads(namespace, "configmaps")

    for canary in (2, 3):
        result = deploy(a_file(canary=canary))

        service = stored(namespace, "iris")
        assert service["spec"]["canary"]["model"]["digest"] == digest_of(Path("next.onnx"))
        assert service["status"]["canary"]["servingRevision"] in result.stdout
        assert upload in uploads(namespace, "configmaps")
        names = {each["metadata"]["name"] for each in uploads(namespace, "configmaps")}
        assert service["spec"]["canary"]["model"]["uri"].split("/")[2] in names
    deploy(a_file())

    serving = stored(namespace, "iris")["status"]["servingRevision"]
    assert [each["metadata"]["uid"] for each in namespace.pods(serving)] == [pod["metadata"]["uid"]]


def test_a_refused_canary_gives_its_cause_and_deploying_again_restarts_no_stable_pod(
    deploy, namespace, kubelet
):
    deploy(a_file())
    stable = stored(namespace, "iris")["status"]["servingRevision"]
    kubelet.pod_status = pod_states.fetch_failed("ModelNotFound", "There is no such file")

    for _ in range(2):
        with pytest.raises(DeployFailed, match=r"(?s)stalled.*canary.*no such file"):
            deploy(a_file(canary=2))

    assert stored(namespace, "iris")["status"]["wantedRevision"] == stable


def test_under_autoscaling_another_initial_count_is_left_out_and_the_rest_applied(
    deploy, namespace
):
    deploy(a_file(replicas=2, autoscaling={"maxReplicas": 4, "targetConcurrency": 8}))

    result = deploy(a_file(replicas=3, autoscaling={"maxReplicas": 5, "targetConcurrency": 8}))

    spec = stored(namespace, "iris")["spec"]
    assert (spec["replicas"], spec["autoscaling"]["maxReplicas"]) == (2, 5)
    assert "spec.replicas of iris stays 2" in result.stderr


def test_a_stopped_service_is_not_called_ready(deploy):
    assert "iris is stopped" in deploy(a_file(replicas=0)).stdout


AUTH = {"bearerTokens": {"secretName": "tokens"}}
ADDS_TWO = {
    "name": "two",
    "request": {"instances": [1]},
    "expect": {"response": {"predictions": [3]}},
}


def guarded():
    """Stopped, so that no test waits for a pod."""
    service = a_service(
        uri="s3://models/iris",
        model={"checks": [ADDS_TWO]},
        annotations={"owner": "ml"},
        storage={"secretName": "s3"},
        auth=AUTH,
        expose={"host": "iris.example.com", "ingress": {}},
        resources={"limits": {"memory": "1Gi"}},
        replicas=0,
    )
    service["metadata"]["labels"] = {"team": "ml"}
    return service


@pytest.fixture
def new(tmp_path):
    return write_model(tmp_path, constant(2), "new.onnx")


@pytest.mark.parametrize("way", ["apply", "apply --server-side", "helm", "deploy"])
def test_a_bare_model_keeps_the_other_settings_whoever_made_them(
    deploy, cluster, namespace, new, way
):
    file = Path("chart/templates/service.yaml")
    file.parent.mkdir(parents=True)
    file.write_text(dump_yaml([guarded()]))
    if way == "helm":
        Path("chart/Chart.yaml").write_text("{apiVersion: v2, name: iris, version: 1.0.0}")
        cluster.helm("install", "iris", "./chart", "--namespace", namespace.name)
    elif way == "deploy":
        deploy(file)
    else:
        namespace.kubectl(*way.split(), "--filename", file)
    before = settings_of(stored(namespace, "iris"))

    result = deploy(new, "--name", "iris")

    after = settings_of(stored(namespace, "iris"))
    assert after["spec"]["model"].pop("uri").startswith("configmap://")
    assert after["spec"]["model"].pop("digest") == digest_of(new)
    del before["spec"]["model"]["uri"], before["spec"]["storage"]
    assert after == before
    assert "has no use for: spec.storage\n" in result.stderr
    if way.startswith("apply"):
        force = ["--force-conflicts"] * ("server" in way)
        namespace.kubectl(*way.split(), *force, "--filename", file)
        assert stored(namespace, "iris")["spec"] == guarded()["spec"]


def test_a_dry_run_shows_what_a_bare_model_makes_of_the_service(deploy, namespace, new):
    namespace.apply(guarded())

    printed = yaml.safe_load(deploy(new, "--name", "iris", "--dry-run").stdout)

    assert (printed["spec"]["auth"], printed["spec"]["model"]["digest"]) == (AUTH, digest_of(new))
    assert stored(namespace, "iris")["spec"] == guarded()["spec"]
    assert not uploads(namespace, "configmaps")


def test_what_a_file_leaves_out_is_named_before_it_goes(deploy, namespace):
    namespace.apply(guarded())
    namespace.patch({"spec": {"limits": {"maxBodyMiB": 4}}})
    gone = (
        "leaves out: metadata.labels.team, metadata.annotations.owner, spec.auth, spec.expose, "
        "spec.model.checks, spec.resources, spec.storage\n"
    )

    assert gone in deploy(a_file(replicas=0), "--dry-run").stderr
    assert "auth" in stored(namespace, "iris")["spec"]
    assert gone in deploy(a_file(replicas=0)).stderr
    assert stored(namespace, "iris")["spec"].keys() == {"model", "replicas", "limits"}


@pytest.mark.parametrize("exists", [True, False])
def test_a_change_made_during_the_upload_is_not_overwritten(
    deploy, namespace, new, monkeypatch, exists
):
    if exists:
        namespace.apply(a_service(replicas=0))
    monkeypatch.setattr(ConfigMapUpload, "send", lambda *_: namespace.apply(guarded()))

    with pytest.raises(DeployFailed, match="Someone else changed iris"):
        deploy(new, "--name", "iris")

    assert stored(namespace, "iris")["spec"] == guarded()["spec"]


def test_a_count_that_is_set_at_the_last_moment_stays(deploy, namespace, new, monkeypatch):
    namespace.apply(a_service(replicas=1))
    patch_for = steps.patch_for

    def after_scaling(*arguments):
        if uploads(namespace, "configmaps"):
            namespace.scale(0)
        return patch_for(*arguments)

    monkeypatch.setattr(steps, "patch_for", after_scaling)

    assert "iris is stopped" in deploy(new, "--name", "iris").stdout
    assert stored(namespace, "iris")["spec"]["model"]["digest"] == digest_of(new)


@pytest.mark.parametrize("flags", [[], ["--dry-run"]])
def test_a_service_that_cannot_be_read_is_not_taken_for_absent(
    deploy, cluster, namespace, new, monkeypatch, flags
):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig_for(namespace.name, "default")))

    with pytest.raises(DeployFailed, match=r"kubectl get failed.*Forbidden.*inferenceservices"):
        deploy(new, *flags)


def test_a_new_claim_is_of_the_same_kind_as_the_earlier_upload(
    deploy, namespace, large, monkeypatch
):
    monkeypatch.setattr("modelet.cli.deploy.claim.fill", lambda *_, **__: None)
    kind = {"accessModes": ["ReadWriteMany"], "storageClassName": "shared"}
    namespace.apply(a_service(replicas=0))
    deploy(large, "--name=iris", "--access-mode=ReadWriteMany", "--storage-class=shared")

    deploy(write_model(Path(), padded(constant(1), 2**21)), "--name=iris")

    spec = stored(namespace, "iris")["spec"]
    name = spec["model"]["uri"].split("/")[2]
    made = namespace.api.get(namespace.path("persistentvolumeclaims", name))
    assert kind.items() <= made["spec"].items()
    assert "pod" not in spec
