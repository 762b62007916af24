"""What `modelet deploy` would upload and apply, and what it says with no cluster to do it on."""

import io
import json
import os
import shlex
import socket
import subprocess
from pathlib import Path

import httpx
import numpy as np
import onnx
import pytest
import yaml

from modelet.cli.deploy.claim_upload import RECEIVE
from modelet.cli.deploy.kubectl import DeployFailed, Kubectl
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.package import Package
from modelet.cli.deploy.plan import make_plan
from modelet.cli.deploy.summary import request_to_try
from modelet.cli.models import load
from modelet.cli.target import Target, read_target
from modelet.errors import DigestMismatch, InvalidSpec
from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.spec import InferenceService, pod_api, read_services
from modelet.spec.files import dump_yaml
from modelet.spec.tensorflow import TensorflowServing
from modelet.storage import fetch_into
from modelet.storage.digest import digest_of
from tests.support.adapters import write_sentiment_model
from tests.support.cli import modelet
from tests.support.in_process import InProcess
from tests.support.models import HALF_PLUS_TWO, constant, identity, padded, parse, write_model
from tests.support.paths import ROOT
from tests.support.resources import a_service
from tests.support.tools import tool

IRIS = ROOT / "examples/iris"


def dry_run(*arguments):
    return yaml.safe_load(modelet("deploy", "--dry-run", *arguments).stdout)["spec"]


def service_file(**spec):
    Path("service.yaml").write_text(dump_yaml([a_service("m") | {"spec": spec}]))
    return "service.yaml"


def receive(volume, package, content=None):
    """What the pod that fills a claim runs."""
    archive = io.BytesIO()
    package.write_tar(archive)
    volume.mkdir(parents=True)
    command = ["sh", "-c", RECEIVE, "receive", volume, package.name, package.digest]
    sent = content(archive.getvalue()) if content else archive.getvalue()
    return subprocess.run(command, input=sent, capture_output=True, check=False)


@pytest.fixture
def in_a_pod(tmp_path, monkeypatch):
    """Puts a target's upload where a kubelet would, and loads it as a pod does, digest and all."""
    monkeypatch.setattr(pod_api, "SOURCE_FOLDER", tmp_path / ".mounts")

    def in_a_pod(target):
        (service,) = make_plan(str(target), DeployOptions(), tmp_path).services
        (upload,), model = service.uploads, InferenceService.parse(service.resource).spec.model
        volume = pod_api.mount_point(model.source)
        if model.uri.startswith("pvc://"):
            receive(volume, upload.package).check_returncode()
        else:
            volume.mkdir(parents=True)
            for key, content in upload.keys.items():
                (volume / key).write_bytes(content)
        assert model.digest
        return load(Target(service.name, [model]), [fetch_into(model, tmp_path / ".staging")])

    return in_a_pod


def with_side_file(folder, *, values):
    model = parse(f"(float[N, {values}] x) => (float[N, {values}] y) {{ y = Add(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.ones(values, "f"), "w"))
    (folder / "weights").mkdir(parents=True)
    onnx.save(model, folder / "m.onnx", save_as_external_data=True, location="weights/w.data")
    (folder / "notes.txt").write_text("Private")
    return folder / "m.onnx"


@pytest.mark.parametrize(("values", "scheme"), [(1000, "configmap"), (300_000, "pvc")])
def test_a_file_takes_its_side_files_along_and_nothing_else(tmp_path, in_a_pod, values, scheme):
    served = in_a_pod(with_side_file(tmp_path / "m", values=values)).first

    assert served.source.spec.uri.startswith(scheme)
    files = [each.name for each in served.files.root.rglob("*") if each.is_file()]
    assert sorted(files) == ["m.onnx", "w.data"]


@pytest.mark.parametrize("target", ["text", "text/model.onnx"])
def test_a_suggested_adapter_is_written_down_and_finds_its_files(tmp_path, in_a_pod, target):
    write_sentiment_model(tmp_path / "text")

    assert in_a_pod(target).first.adapter.spec.output.classification.labels == ["long", "short"]


def test_nested_versions_fit_in_a_config_map(tmp_path, in_a_pod):
    for version in (1, 2):
        write_model(tmp_path / f"m/{version}", constant(version))

    catalog = in_a_pod(service_file(model={"uri": "m", "versions": {"all": True}}))

    assert sorted(catalog.entry("m").loaded) == [1, 2]
    assert catalog.first.source.spec.uri.startswith("configmap://")


def test_the_only_model_of_a_folder_of_models_keeps_its_name(tmp_path, in_a_pod):
    write_model(tmp_path / "repository/ranker/1", HALF_PLUS_TWO)

    assert in_a_pod("repository").first.name == "ranker"


def test_a_file_whose_name_is_no_key_is_served_under_that_name(tmp_path, in_a_pod):
    assert in_a_pod(write_model(tmp_path, HALF_PLUS_TWO, "é (1).onnx")).first.name == "é (1)"


def test_other_bytes_never_go_where_earlier_ones_are(tmp_path):
    def uris(number):
        small = write_model(tmp_path, constant(number))
        large = write_model(tmp_path / "large", padded(constant(number), 2**20))
        flags = [[small], [large], [small, "--to", "s3://models/iris/"]]
        return [dry_run(*each)["model"]["uri"] for each in flags]

    first = uris(1)

    assert [uri.partition(":")[0] for uri in first] == ["configmap", "pvc", "s3"]
    assert uris(1) == first
    assert not set(uris(2)) & set(first)


def test_replicas_stay_on_one_node_only_if_their_claim_must(tmp_path):
    large = write_model(tmp_path, padded(HALF_PLUS_TWO, 2**20))

    pod = dry_run(service_file(model={"uri": large.name}, pod={"labels": {"a": "b"}}))["pod"]

    (term,) = pod["affinity"]["podAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
    assert pod["labels"] == {"a": "b", **term["labelSelector"]["matchLabels"]}
    assert "pod" not in dry_run(large, "--access-mode", "ReadWriteMany")


def test_a_service_that_moves_to_other_nodes_gets_a_claim_there(tmp_path):
    model = {"uri": write_model(tmp_path, padded(HALF_PLUS_TWO, 2**20)).name}

    def uri(**spec):
        return dry_run(service_file(model=model, **spec))["model"]["uri"]

    assert uri() == uri(replicas=2)
    assert len({uri(), uri(gpu={}), uri(pod={"nodeSelector": {"zone": "b"}})}) == 3


@pytest.mark.parametrize(
    "damage",
    [
        lambda sent: sent[:1024],  # At the end of the first file, where tar sees nothing wrong.
        lambda sent: sent[:1540],
        lambda sent: sent.replace(b"second", b"SECOND"),
    ],
    ids=["cut between files", "cut within a file", "changed"],
)
def test_a_copy_that_is_not_whole_never_gets_the_models_name(tmp_path, damage):
    (tmp_path / "m").mkdir()
    (tmp_path / "m/a").write_text("first")
    (tmp_path / "m/b c").write_text("second")
    package = Package(tmp_path / "m", None)

    assert receive(tmp_path / "broken", package, damage).returncode != 0
    assert not (tmp_path / "broken/model").exists()
    assert receive(tmp_path / "whole", package).returncode == 0
    assert digest_of(tmp_path / "whole/model") == package.digest


def test_a_file_with_no_local_model_is_applied_as_it_is_but_for_the_flags():
    spec = {"model": {"uri": "s3://models/m"}, "gpu": {}, "replicas": 3}

    assert dry_run(service_file(**spec)) == spec
    assert dry_run("service.yaml", "--secret", "s3") == spec | {"storage": {"secretName": "s3"}}


def test_a_model_for_a_gpu_is_checked_on_the_cpu_and_against_its_digest(tmp_path):
    digest = digest_of(write_model(tmp_path, HALF_PLUS_TWO))
    file = service_file(model={"uri": "model.onnx", "digest": digest}, gpu={})

    assert dry_run(file)["gpu"] == {}
    write_model(tmp_path, constant(1))
    with pytest.raises(DigestMismatch):
        dry_run(file)
    with pytest.raises(DigestMismatch):
        dry_run(file, "--no-load")


def test_a_saved_model_gets_its_format_without_being_loaded(tmp_path):
    (tmp_path / "m/1").mkdir(parents=True)
    (tmp_path / "m/1/saved_model.pb").touch()

    assert dry_run("m", "--no-load")["model"]["format"] == "SavedModel"
    assert dry_run(service_file(model={"uri": "m"}), "--no-load")["model"]["format"] == "SavedModel"


@pytest.mark.parametrize(
    ("model", "flags", "words"),
    [
        ({"uri": "m", "versions": {"pollSeconds": 5}}, [], "An upload never changes"),
        ({"uri": "m"}, ["--to", "pvc://models"], "s3://, gs:// or az://"),
        ({"uri": "pvc://models/m"}, ["--to", "s3://models"], "for a local model"),
        ({"uri": "m"}, ["--secret", "s3"], "no effect"),
    ],
)
def test_what_would_have_no_effect_is_refused(tmp_path, model, flags, words):
    write_model(tmp_path / "m/1", HALF_PLUS_TWO)

    with pytest.raises(InvalidSpec, match=words):
        dry_run(service_file(model=model), *flags)


def wide(folder):
    return write_model(folder, identity("float", "[N, 500]"))


def with_features(folder):
    model = read_services(IRIS / "service.yaml")[0].spec.model.as_written()
    return service_file(model=model | {"uri": str(IRIS / "model.onnx")})


@pytest.mark.parametrize("is_loaded", [True, False])
@pytest.mark.parametrize(
    ("write", "route"),
    [(wide, ":predict"), (with_features, ":classify"), (write_sentiment_model, "/v1/serving")],
)
def test_the_request_to_try_is_answered(tmp_path, write, route, is_loaded):
    (service,) = make_plan(str(write(tmp_path / "m")), DeployOptions(), tmp_path).services
    model, catalog = InferenceService.parse(service.resource).spec.model, service.catalog
    dispatcher = Dispatcher(catalog, Metrics(catalog, None), ServerSettings(0), has_admin_port=True)
    client = httpx.Client(transport=InProcess(dispatcher.dispatch))

    command = request_to_try(
        catalog.first.name, model, catalog if is_loaded else None, TensorflowServing()
    )

    *download, (_, url, *_, body) = map(shlex.split, command.split("|"))
    content = client.get(download[0][-1]).content if download else body
    assert client.post(url, content=content).status_code == 200
    assert url.endswith(route) or not is_loaded


def test_a_request_that_the_model_would_refuse_is_not_offered(tmp_path):
    only_first = "(int64[N] i) => (float[N] y) <float[1] t = {5}> { y = Gather(t, i) }"
    target = read_target(str(write_model(tmp_path, only_first)))

    command = request_to_try("model", target.models[0], load(target), TensorflowServing())

    assert command == "curl http://localhost:8080/v1/models/model/metadata"


class TestAnUploadThatBreaks:
    @pytest.fixture
    def feed(self, tmp_path, monkeypatch):
        (tmp_path / "kubectl").write_text("#!/bin/sh\necho 'No space left on device' >&2; exit 2")
        (tmp_path / "kubectl").chmod(0o755)
        monkeypatch.setenv("PATH", str(tmp_path))
        return lambda write: Kubectl(None, None).feed("exec", write=write)

    def test_the_pods_last_words_are_shown(self, feed):
        with pytest.raises(DeployFailed, match="No space left on device"):
            feed(lambda stream: stream.write(bytes(2**21)))

    def test_ctrl_c_is_not_taken_for_a_failure(self, feed):
        def interrupted(stream):
            try:
                raise KeyboardInterrupt
            finally:
                stream.write(bytes(2**21))  # As an archive does when it is closed.

        with pytest.raises(KeyboardInterrupt):
            feed(interrupted)


class TestWithNoCluster:
    @pytest.fixture(autouse=True)
    def only_our_kubectl(self, monkeypatch):
        monkeypatch.setenv("PATH", f"{tool('kubectl').parent}{os.pathsep}{os.environ['PATH']}")

    def test_a_missing_kubectl_is_named(self, tmp_path, monkeypatch):
        monkeypatch.setenv("PATH", str(tmp_path))
        with pytest.raises(DeployFailed, match="kubectl is not on the PATH"):
            modelet("deploy", "model.onnx")

    def test_a_missing_context_is_named(self):
        with pytest.raises(DeployFailed, match=r"no cluster to use.*--context"):
            modelet("deploy", "model.onnx")

    def test_a_cluster_that_is_down_is_named(self, tmp_path):
        with socket.socket() as unused:
            unused.bind(("127.0.0.1", 0))
            server = f"127.0.0.1:{unused.getsockname()[1]}"
            config = {
                "clusters": [{"name": "c", "cluster": {"server": f"http://{server}"}}],
                "contexts": [{"name": "down", "context": {"cluster": "c"}}],
            }
            (tmp_path / "kubeconfig").write_text(json.dumps(config))
            with pytest.raises(DeployFailed, match=f"cannot use the cluster.*{server}"):
                modelet("deploy", "model.onnx", "--context", "down")
            with pytest.raises(DeployFailed, match="cannot use the cluster"):
                modelet("deploy", "model.onnx", "--context", "down", "--dry-run")
