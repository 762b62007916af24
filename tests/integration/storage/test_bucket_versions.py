"""Numbered versions in a bucket."""

import asyncio
import gc
import secrets
import threading

import numpy as np
import pytest

from modelet.adapters.folder import ModelFolder
from modelet.errors import ModelNotFound
from modelet.loading.sources import discover
from modelet.loading.versions.loader import Retries
from modelet.loading.versions.manager import ModelManager
from modelet.spec.model import Model
from modelet.storage import fetch, fetch_into, fetched_root
from modelet.storage.digest import digest_of
from tests.support.deeplearning4j import write_deeplearning4j
from tests.support.models import constant, parse
from tests.support.server import MODELET, running
from tests.support.stores.fetching import contents, tar_of, write_files
from tests.support.stores.ports import free_ports
from tests.support.stores.site import Reply, relay
from tests.support.waiting import eventually

POLLED = {"pollSeconds": 1e-9}


def adding(number):
    return parse(constant(number)).SerializeToString()


class Folder:
    """In a bucket behind a relay, which sees what is downloaded."""

    def __init__(self, seaweed, start_site):
        self.key = secrets.token_hex(4)
        self.uri = f"s3://models/{self.key}"
        self.bucket = seaweed.bucket()
        self.pass_on = lambda request: relay(request, seaweed.host)
        self.site = start_site(self.pass_on)

    def put(self, name, content):
        self.bucket.put(f"{self.key}/{name}", content)

    def publish(self, *versions, under=""):
        for version in versions:
            self.put(f"{under}{version}/model.onnx", adding(version))

    def downloads(self):
        prefix = f"/models/{self.key}/"
        return sorted(p.removeprefix(prefix) for p in self.site.paths() if p.startswith(prefix))

    def spec(self, **fields):
        return Model.parse({"uri": self.uri, **fields})

    def manage(self, root=None, **fields):
        spec = self.spec(**fields)
        manager = ModelManager(gpu=None, retries=Retries(count=0, interval_seconds=0))
        manager.apply(discover("m", spec, root or fetch(spec)))
        return manager


@pytest.fixture
def folder(seaweed, start_site, setenv):
    folder = Folder(seaweed, start_site)
    setenv(**seaweed.environment | {"AWS_ENDPOINT_URL": folder.site.url})
    return folder


def answer(manager, name="m", **selector):
    runner = manager.catalog.find(name, **selector).positional.batcher.runner
    return asyncio.run(runner.run([np.zeros(1, np.float32)], 0))[0].item()


def test_only_the_versions_that_are_served_are_downloaded(folder):
    folder.publish(1, 2, 9, 10)

    manager = folder.manage(versions={"labels": {"stable": 2}})

    assert (answer(manager), answer(manager, label="stable")) == (10, 2)
    assert folder.downloads() == ["10/model.onnx", "2/model.onnx"]


def test_an_older_version_is_fetched_when_the_newest_is_broken(folder):
    folder.publish(1, 2)
    folder.put("3/model.onnx", adding(3)[:40])

    assert answer(folder.manage()) == 2
    assert folder.downloads() == ["2/model.onnx", "3/model.onnx"]


def test_a_folder_of_models_follows_each_ones_policy(folder):
    folder.publish(1, 2, under="a/")
    folder.publish(3, 4, under="b/")
    folder.put("b/config.pbtxt", b"version_policy { specific { versions: 3 } }")

    manager = folder.manage()

    assert [manager.catalog.find(name).version for name in "ab"] == [2, 3]
    assert "a/1/model.onnx" not in folder.downloads()


def test_a_version_that_is_not_there_is_named(folder):
    folder.publish(1, 2)

    with pytest.raises(ModelNotFound, match=r"no version 7.*holds: 1, 2"):
        folder.manage(versions={"specific": [7]})


def test_a_digest_covers_every_version(folder, tmp_path):
    folder.publish(1, 2)
    local = write_files(tmp_path, {f"{n}/model.onnx": adding(n) for n in (1, 2)})

    assert answer(folder.manage(digest=digest_of(local))) == 2


def test_a_version_may_be_a_zip_that_is_a_model(folder, tmp_path):
    content = write_deeplearning4j(tmp_path / "net.zip").read_bytes()
    for version in (1, 2):
        folder.put(f"{version}/net.zip", content)

    assert folder.manage().catalog.first.version == 2
    assert folder.downloads() == ["2/net.zip"]
    assert folder.manage(uri=f"{folder.uri}/1/net.zip").catalog.first.files.model.name == "net.zip"


def test_it_follows_an_onnx_version_only_once_the_format_says_so(folder, tmp_path):
    folder.publish(1)
    polled = folder.manage(versions=POLLED)
    folder.put("2/net.zip", write_deeplearning4j(tmp_path / "net.zip").read_bytes())

    polled.poll()

    assert polled.catalog.first.version == folder.manage().catalog.first.version == 1
    assert folder.manage(format="Deeplearning4j").catalog.first.version == 2


def test_an_archive_may_hold_versions(folder):
    folder.put("m.tgz", tar_of({f"m/{n}/model.onnx": adding(n) for n in (1, 2)}))

    assert answer(folder.manage(uri=f"{folder.uri}/m.tgz", versions={"specific": [1]})) == 1


def test_a_new_version_gets_the_shared_files_as_they_are_now(folder):
    def labels():
        return ModelFolder(manager.catalog.first.files).labels("labels.txt")

    folder.put("labels.txt", b"old")
    folder.publish(1)
    manager = folder.manage(versions=POLLED)
    folder.publish(2)
    manager.poll()
    assert (answer(manager), labels()) == (2, ("old",))
    assert folder.downloads().count("labels.txt") == 1

    folder.put("labels.txt", b"new")
    folder.publish(3)
    manager.poll()

    assert (answer(manager), labels()) == (3, ("new",))


def test_polling_follows_uploads_and_removals_and_gives_the_disk_back(folder, cache):
    folder.publish(1)
    manager = folder.manage(versions=POLLED)

    for version in (2, 3):
        folder.publish(version)
        manager.poll()
        assert answer(manager) == version
    manager.poll()
    assert folder.downloads() == [f"{version}/model.onnx" for version in (1, 2, 3)]
    gc.collect()
    assert list(contents(cache / "v1/work").values()) == [adding(3)]

    folder.bucket.delete(f"{folder.key}/3/model.onnx")
    manager.poll()
    assert answer(manager) == 2


def test_a_half_uploaded_version_serves_once_it_is_whole(folder):
    folder.publish(1)
    manager = folder.manage(versions=POLLED)
    folder.put("2/labels.txt", b"a")
    manager.poll()
    assert answer(manager) == 1
    assert f"{folder.uri}/2 holds no .onnx" in manager.catalog.statuses("m")[0].message

    folder.publish(2)
    manager.poll()
    assert answer(manager) == 2


def test_an_outage_leaves_the_model_serving_and_is_not_held_against_a_version(folder):
    folder.publish(1)
    manager = folder.manage(versions=POLLED)
    folder.publish(2)

    folder.site.respond = lambda request: Reply(503)
    manager.poll()
    folder.site.respond = lambda request: (
        folder.pass_on(request) if "list-type" in request.target else Reply(503)
    )
    manager.poll()
    assert answer(manager) == 1
    assert manager.catalog.statuses("m")[0].reason == "StoreUnreachable"

    folder.site.respond = folder.pass_on
    manager.poll()
    assert answer(manager) == 2


def test_a_restarted_container_keeps_its_versions_unless_it_polls(folder, tmp_path):
    folder.publish(1)
    fetch_into(folder.spec(), tmp_path)
    folder.publish(2)

    assert answer(folder.manage(fetched_root(tmp_path))) == 1
    assert answer(folder.manage(fetched_root(tmp_path), versions=POLLED)) == 2
    folder.site.respond = lambda request: Reply(503)
    assert answer(folder.manage(fetched_root(tmp_path), versions=POLLED)) == 1


def test_a_stopping_server_does_not_see_a_download_out(folder, monkeypatch):
    monkeypatch.setattr("modelet.storage.remote._RETRY_DELAYS", (600,))
    folder.publish(1)
    manager = folder.manage(versions=POLLED)
    asked = threading.Event()
    folder.site.respond = lambda request: (
        folder.pass_on(request) if "list-type" in request.target else asked.set() or Reply(503)
    )
    folder.publish(2)

    with manager.polling():
        assert asked.wait(30)

    assert folder.downloads().count("2/model.onnx") == 1


def test_tensorflow_servings_command_follows_a_bucket(folder, tmp_path):
    folder.publish(1)
    flags = ["--model_name=m", f"--model_base_path={folder.uri}", "--host=127.0.0.1", "--port=0"]
    command = [MODELET, "tensorflow-model-server", *flags, f"--rest_api_port={free_ports(1)[0]}"]

    with running(tmp_path / "log", command) as server:

        def predicted():
            return server.client.post("/v1/models/m:predict", json={"instances": [0]}).json()

        assert predicted() == {"predictions": [1]}
        folder.publish(2)
        eventually(lambda: predicted() == {"predictions": [2]})
