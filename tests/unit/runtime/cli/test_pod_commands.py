"""A pod's containers say how they ended in their termination message."""

import json
import logging

import pytest

from modelet.cli import pod
from modelet.errors import StartupError
from modelet.gate.contract.schema import Contract
from modelet.spec import pod_api
from modelet.storage.digest import digest_of
from modelet.transport import listeners
from tests.support.formats import write_transformers
from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.pipelines import chain, pipeline, step


@pytest.fixture
def container(tmp_path, monkeypatch):
    for name in (
        "SETTINGS_FILE",
        "REVISION_CONFIG_FILE",
        "SOURCE_FOLDER",
        "STAGING_FOLDER",
        "TERMINATION_LOG",
    ):
        monkeypatch.setattr(pod_api, name, tmp_path / name)
    monkeypatch.setattr(pod_api, "NAMESPACE_FILE", tmp_path / "namespace")
    pod_api.NAMESPACE_FILE.write_text("ml")
    pod_api.STAGING_FOLDER.mkdir()
    pod_api.REVISION_CONFIG_FILE.write_text("{}")
    for kind in ("configmap", "pvc"):
        write_model(pod_api.SOURCE_FOLDER / kind / "models", HALF_PLUS_TWO)
    # A pod's ports and addresses are not a test's to take.
    for name in ("HTTP_PORT", "GRPC_PORT", "ADMIN_PORT"):
        monkeypatch.setattr(pod_api, name, 0)
    monkeypatch.setattr(listeners, "every_address", lambda: "127.0.0.1")

    def configure(model=None, **fields):
        model = {"uri": "configmap://models/model.onnx", **(model or {})}
        settings = {"format": 1, "name": "m", "revision": "7f3a9c1b", "models": [model], **fields}
        pod_api.SETTINGS_FILE.write_text(json.dumps(settings))

    return configure


def test_the_init_container_reports_the_digest(container):
    container()
    pod.fetch()
    report = pod_api.Fetched.decode(pod_api.TERMINATION_LOG.read_text())
    assert report.digests == [digest_of(pod_api.SOURCE_FOLDER / "configmap/models/model.onnx")]


@pytest.mark.parametrize(
    ("settings", "reason", "word"),
    [
        ({"model": {"uri": "pvc://models/absent.onnx"}}, "ModelNotFound", "'model.onnx'"),
        ({"model": {"digest": "sha256:" + "0" * 64}}, "DigestMismatch", "0000"),
        ({"model": {"orderedOutputNodes": ["é" * 500]}}, "InvalidSignature", "no node"),
        ({"gpu": {"count": 1, "allowCpuFallback": False}}, "GpuUnavailable", "CUDA"),
        ({"model": {"fromTheFuture": True}}, "InvalidSpec", "as new as the operator"),
        ({"format": 2}, "InvalidSpec", "as new as the operator"),
    ],
)
def test_a_failure_reaches_the_termination_message(container, settings, reason, word):
    container(**settings)
    with pytest.raises(StartupError):
        pod.fetch()
        pod.serve()
    report = pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text())
    assert report.reason == reason
    assert word in report.message


def test_what_an_adapter_raised_is_not_in_the_termination_message(container):
    container({"uri": "pvc://models", "adapter": {"python": {"entrypoint": "adapter:A"}}})
    (pod_api.SOURCE_FOLDER / "pvc/models/adapter.py").write_text("raise OSError('hunter2')")
    with pytest.raises(StartupError):
        pod.fetch()
        pod.serve()
    message = pod_api.TERMINATION_LOG.read_text()
    assert "OSError in adapter.py, line 1" in message
    assert "hunter2" not in message


@pytest.mark.parametrize("fields", [{}, {"allowPickle": True}])
def test_a_graph_is_built_once_for_all_of_a_pods_containers(container, caplog, monkeypatch, fields):
    caplog.set_level(logging.INFO, "modelet")
    monkeypatch.setattr(
        "modelet.server.run.run", lambda manager, sources, *_, **__: manager.apply(sources)
    )
    write_transformers(pod_api.SOURCE_FOLDER / "pvc/models/bert")
    container({"uri": "pvc://models/bert", **fields})

    for start in (pod.fetch, pod.serve, pod.serve):
        start()

    assert caplog.text.count("Built the graph") == 1
    assert len(list(pod_api.STAGING_FOLDER.rglob("model.onnx"))) == 1


def test_a_pipeline_is_in_the_contract_and_its_misfit_in_the_termination_message(container):
    container(pipelines=[chain("m")])
    pod.fetch()
    recorded = pod_api.Fetched.decode(pod_api.TERMINATION_LOG.read_text()).contract
    assert [each.name for each in Contract.unpack(recorded).models] == ["m", "p"]

    container(pipelines=[pipeline(step("m", z="request.x"), y="m.y")])
    with pytest.raises(StartupError):
        pod.serve()
    report = pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text())
    assert (report.reason, "step 'm'" in report.message) == ("InvalidSignature", True)


def test_a_file_of_another_kind_is_named_in_the_termination_message(container):
    container({"uri": "pvc://models/model.pkl"})
    (pod_api.SOURCE_FOLDER / "pvc/models/model.pkl").write_bytes(b"\x80\x04]\x94.")
    with pytest.raises(StartupError):
        pod.fetch()
        pod.serve()
    assert "is a pickle" in pod_api.Failure.decode(pod_api.TERMINATION_LOG.read_text()).message
