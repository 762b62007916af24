"""s3:// on SeaweedFS, and az:// on Azurite. gs:// speaks S3's dialect, so SeaweedFS stands in."""

import logging
import os
import secrets
from dataclasses import dataclass

import pytest

from modelet.errors import AccessDenied
from modelet.storage import transfer
from modelet.storage.digest import digest_of
from modelet.storage.stores.buckets import upload as uploading
from modelet.storage.stores.buckets.upload import upload
from tests.support.stores.azurite import running_azurite
from tests.support.stores.fetching import (
    contents,
    fetch,
    refusal,
    tar_of,
    with_side_file,
    write_files,
)
from tests.support.stores.seaweed import PUBLIC_BUCKET
from tests.support.stores.site import Reply, relay

# Valid as an Azure key too.
WRONG = "aHVudGVyMmh1bnRlcjJodW50ZXIy"


@dataclass
class Cloud:
    uri: str
    """An empty folder of this test's."""
    endpoint: str
    secret: str
    """The names of those two variables."""


@pytest.fixture(scope="module")
def azurite(tmp_path_factory):
    with running_azurite(tmp_path_factory.mktemp("azurite")) as environment:
        yield environment


@pytest.fixture(params=["s3", "gs", "az"])
def cloud(request, seaweed, setenv, start_site):
    folder = secrets.token_hex(4)
    if request.param == "az":
        setenv(**request.getfixturevalue("azurite"))
        return Cloud(f"az://models/{folder}", "AZURE_STORAGE_ENDPOINT", "AZURE_STORAGE_ACCESS_KEY")
    if request.param == "s3":
        setenv(**seaweed.environment)
        return Cloud(f"s3://models/{folder}", "AWS_ENDPOINT_URL", "AWS_SECRET_ACCESS_KEY")

    def google(asked):
        if asked.headers["Authorization"] != "Bearer right":
            return Reply(401, f"<Error>{asked.headers['Authorization']}</Error>".encode())
        return relay(asked, seaweed.host, without=["authorization"])

    setenv(GOOGLE_BASE_URL=start_site(google).url, GOOGLE_BEARER_TOKEN="right")
    return Cloud(f"gs://{PUBLIC_BUCKET}/{folder}", "GOOGLE_BASE_URL", "GOOGLE_BEARER_TOKEN")


@pytest.fixture
def put(cloud, tmp_path_factory):
    return lambda files: upload(write_files(tmp_path_factory.mktemp("up"), files), cloud.uri)


def test_a_uri_takes_everything_under_its_folder_and_no_sibling(cloud, put, tmp_path):
    model = {"model.onnx": b"graph", "sub/model.bin": b"nested", "a b+%20é.txt": b"odd", "nil": b""}
    put({f"m/{name}": content for name, content in model.items()} | {"m-old/model.onnx": b"old"})

    files = fetch(f"{cloud.uri}/m")

    assert contents(files.root) == model
    assert files.digest == digest_of(write_files(tmp_path, model))
    assert fetch(f"{cloud.uri}/m/") == files


def test_a_uri_that_names_an_object_takes_it_with_its_side_files_and_labels(cloud, put):
    graph, weights = with_side_file("data/m.onnx.data")
    needed = {"m.onnx": graph, "data/m.onnx.data": weights, "labels.txt": b"a"}
    put(needed | {"m.onnx.old": b"sibling", "other.onnx": b"sibling"})
    signature = {"name": "s", "method": "Classify", "classLabelsFile": "labels.txt"}

    assert contents(fetch(f"{cloud.uri}/m.onnx", signatures=[signature]).folder) == needed


def test_a_large_file_goes_up_and_comes_down_in_parts(cloud, tmp_path, monkeypatch):
    monkeypatch.setattr(uploading, "_PART_BYTES", 5 * 2**20)
    monkeypatch.setattr(transfer, "_PART_BYTES", 2**20)
    content = os.urandom(6 * 2**20 + 1)
    upload(write_files(tmp_path, {"big.onnx": content}) / "big.onnx", f"{cloud.uri}/")

    assert fetch(f"{cloud.uri}/big.onnx").model.read_bytes() == content


def test_an_archive_is_unpacked(cloud, put):
    put({"model.tar.gz": tar_of({"model.onnx": b"graph"})})

    assert fetch(f"{cloud.uri}/model.tar.gz").model.read_bytes() == b"graph"


def test_the_cache_follows_a_replaced_or_removed_object(cloud, put, caplog):
    caplog.set_level(logging.INFO, "modelet")
    put({"model.onnx": b"one"})
    first = fetch(cloud.uri)
    caplog.clear()
    assert fetch(cloud.uri) == first
    assert "Downloading" not in caplog.text

    put({"model.onnx": b"two"})

    assert fetch(cloud.uri).model.read_bytes() == b"two"
    assert first.model.read_bytes() == b"one"


def test_three_failures_have_three_messages_and_none_shows_a_secret(
    cloud, put, setenv, nowhere, caplog, tmp_path
):
    caplog.set_level(logging.INFO, "modelet")
    put({"m/model.onnx": b"graph"})
    right = os.environ[cloud.secret]

    missing = refusal("ModelNotFound", f"{cloud.uri}/m/mod")
    setenv(**{cloud.secret: WRONG})
    denied = refusal("AccessDenied", f"{cloud.uri}/m")
    with pytest.raises(AccessDenied):
        put({"m/model.onnx": b"other"})
    setenv(**{cloud.endpoint: f"http://{nowhere}"})
    unreachable = refusal("StoreUnreachable", f"{cloud.uri}/m")

    assert "does not exist" in missing
    assert "refused access" in denied and "spec.storage.secretName" in denied
    assert "connection was refused" in unreachable and cloud.endpoint in unreachable
    said = f"{missing}{denied}{unreachable}{caplog.text}"
    assert WRONG not in said and right not in said
