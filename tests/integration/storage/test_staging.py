"""A pod's server has only what its init container fetched from the bucket."""

import json
import secrets

import pytest

from modelet.cli import pod
from modelet.errors import ModelLoadFailed
from modelet.gate import before_serving
from modelet.spec import pod_api
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport import listeners
from tests.support.models import constant, parse
from tests.support.pods import free_ports, pod_from
from tests.support.stores.site import Reply, relay

PYTHON = {"adapter": {"output": {"python": {"entrypoint": "adapter:write"}}}}
KEYS = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY")
BROKEN = b"no model"


class Pods:
    """Runs a revision's two containers in this process, up to where the server would listen."""

    def __init__(self, seaweed, start_site, monkeypatch, folders):
        self.key, self.bucket = secrets.token_hex(4), seaweed.bucket()
        self.pass_on = lambda request: relay(request, seaweed.host)
        self.site = start_site(self.pass_on)
        self.monkeypatch, self.folders = monkeypatch, folders
        self.pin = None

    def put(self, name, content):
        self.bucket.put(f"{self.key}/{name}", content)

    def publish(self, *versions, under=""):
        for version in versions:
            self.put(f"{under}{version}/model.onnx", parse(constant(version)).SerializeToString())

    def settings(self, gpu=None, **model):
        models = [{"uri": f"s3://models/{self.key}", **model}]
        return json.dumps({"format": 1, "name": "m", "revision": "r", "models": models, "gpu": gpu})

    def fetch(self, **model):
        """The versions that it staged. The first pod's pin holds for the later ones."""
        folder = self.folders.mktemp("pod")
        for name in ("SETTINGS_FILE", "REVISION_CONFIG_FILE", "NAMESPACE_FILE", "TERMINATION_LOG"):
            self.monkeypatch.setattr(pod_api, name, folder / name)
        self.monkeypatch.setattr(pod_api, "STAGING_FOLDER", folder)
        pod_api.NAMESPACE_FILE.write_text("ml")
        pod_api.SETTINGS_FILE.write_text(self.settings(**model))
        pod_api.REVISION_CONFIG_FILE.write_text(json.dumps({"pin": self.pin}))
        pod.fetch()
        self.pin = self.pin or json.loads(pod_api.TERMINATION_LOG.read_bytes())["pin"]
        staged = folder.glob("0/v1/models/*/model/**/model.onnx")
        return sorted(int(each.parent.name) for each in staged)

    def serve(self):
        """Each model's default version."""
        serving, asked = {}, len(self.site.paths())

        def run(manager, sources, *_, admit, pod_files):
            manager.before_serving += before_serving(TensorflowServing())
            with manager.polling():
                manager.apply(sources)
                admit(manager.catalog)
                serving.update({each.name: each.version for each in manager.catalog.defaults()})

        self.monkeypatch.setattr("modelet.server.run.run", run)
        self.monkeypatch.setattr(listeners, "open_listeners", lambda *_, **ports: None)
        try:
            pod.serve()
        finally:
            assert self.site.paths()[asked:] == []
        return serving


@pytest.fixture
def pods(seaweed, start_site, setenv, monkeypatch, tmp_path_factory):
    pods = Pods(seaweed, start_site, monkeypatch, tmp_path_factory)
    setenv(**seaweed.environment | {"AWS_ENDPOINT_URL": pods.site.url})
    return pods


def test_a_sound_version_is_all_that_is_fetched(pods):
    pods.publish(1, 2, 3)

    assert (pods.fetch(), pods.serve()) == ([3], {"m": 3})
    assert [path for path in pods.site.paths() if path.endswith(".onnx")] == [
        f"/models/{pods.key}/3/model.onnx"
    ]


def test_every_pod_falls_back_past_broken_versions_and_only_the_first_tries_them(pods, monkeypatch):
    pods.publish(1, 2, 3)
    pods.put("3/assets.extra/tf_serving_warmup_requests", BROKEN)
    pods.put("4/model.onnx", BROKEN)
    assert (pods.fetch(), pods.serve()) == ([2, 3, 4], {"m": 2})

    monkeypatch.delattr("modelet.gate.contract.record.record_contract")
    assert (pods.fetch(), pods.serve()) == ([2, 3, 4], {"m": 2})

    pods.bucket.delete(f"{pods.key}/2/model.onnx")
    assert (pods.fetch(), pods.serve()) == ([1, 3, 4], {"m": 1})


def test_a_pod_with_an_earlier_releases_pin_finds_the_fallback_itself(pods):
    pods.publish(1, 2, 3)
    checks = [
        {"name": "c", "request": {"instances": [0]}, "expect": {"response": {"predictions": [2]}}}
    ]
    pods.fetch(checks=checks)
    del pods.pin["oldest"]

    assert (pods.fetch(checks=checks), pods.serve()) == ([2, 3], {"m": 2})


def test_a_later_pod_serves_the_pinned_version_though_a_newer_one_has_come(pods):
    pods.publish(1, 2)
    pods.fetch()
    pods.publish(3)
    pods.fetch()

    assert pods.serve() == {"m": 2}


def test_each_of_a_folder_of_models_gets_what_it_needs(pods):
    pods.publish(1, under="a/")
    pods.put("a/2/model.onnx", BROKEN)
    pods.publish(3, 4, under="b/")
    pods.put("b/config.pbtxt", b"version_policy { specific { versions: 3 } }")
    pods.fetch()

    assert pods.serve() == {"a": 1, "b": 3}


@pytest.mark.parametrize(("versions", "staged"), [(None, [2, 3]), ({"specific": [3]}, [3])])
def test_a_gpu_gets_a_spare_unless_the_version_is_named(pods, versions, staged):
    pods.publish(1, 2, 3)
    gpu = {"count": 1, "allowCpuFallback": False}

    assert pods.fetch(gpu=gpu, **({"versions": versions} if versions else {})) == staged


def test_a_spare_that_cannot_be_read_stops_no_pod(pods):
    pods.publish(1, 2)
    pods.put("adapter.py", b"def write(outputs, context): return 0")
    pods.site.respond = lambda request: (
        Reply(403) if request.target.endswith("/1/model.onnx") else pods.pass_on(request)
    )

    assert (pods.fetch(**PYTHON), pods.serve()) == ([2], {"m": 2})


def test_a_server_with_no_version_left_names_the_newests_fault_and_asks_no_store(pods):
    pods.publish(1)
    pods.put("2/model.onnx", BROKEN)
    pods.site.respond = lambda request: (
        Reply(403) if request.target.endswith("/1/model.onnx") else pods.pass_on(request)
    )
    pods.fetch()

    with pytest.raises(ModelLoadFailed, match="version 2"):
        pods.serve()


def test_python_never_sees_the_keys_and_an_older_version_serves_if_it_fails(pods, tmp_path):
    seen = tmp_path / "seen"
    spy = (
        "import os\n"
        f"with open({str(seen)!r}, 'a') as file: print(os.environ.get({KEYS[1]!r}), file=file)\n"
    )
    pods.publish(1, 2, 3)
    pods.put("2/adapter.py", f"{spy}def write(outputs, context): return 'two'".encode())
    pods.put("3/adapter.py", f"{spy}def write(outputs, context): return 'three'".encode())
    check = {"method": "Serving", "request": {"inputs": [[0]]}, "expect": {"response": '"two"'}}
    settings = pods.settings(**PYTHON, checks=[{"name": "c", **check}])

    with pod_from(tmp_path, "127.0.0.1", free_ports(), settings, withheld=KEYS) as started:
        assert started.http.post("/v1/serving", json={"inputs": [[0]]}).json() == "two"

    assert set(seen.read_text().split()) == {"None"}
