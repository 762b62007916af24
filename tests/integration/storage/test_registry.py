"""oci:// on a real registry."""

import base64
import json
import logging
import os
import platform
import secrets
import sys
import tarfile
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from modelet.spec import pod_api
from tests.support.deeplearning4j import write_deeplearning4j
from tests.support.stores.fetching import (
    contents,
    fetch,
    fetch_as_pod,
    refusal,
    tar_of,
    write_files,
)
from tests.support.stores.registry import LAYER, PASSWORD, USER, running_registry
from tests.support.stores.site import Reply, relay

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

TITLE = "org.opencontainers.image.title"


def encoded(password):
    return base64.b64encode(f"{USER}:{password}".encode()).decode()


def docker_config(**config):
    write_files(Path(os.environ["DOCKER_CONFIG"]), {"config.json": json.dumps(config).encode()})


def log_in(host, password=PASSWORD):
    docker_config(auths={host: {"auth": encoded(password)}})


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running


@pytest.fixture(autouse=True)
def logged_in(registry, cache, setenv):
    setenv(MODELET_PLAIN_HTTP_REGISTRIES=registry.host)
    log_in(registry.host)


@pytest.fixture
def name():
    return f"team/{secrets.token_hex(4)}"


@pytest.fixture
def image(registry, name):
    """Pushes one of these layers, and gives its URI."""

    def image(*layers):
        registry.push_image(name, "latest", *map(tar_of, layers))
        return f"oci://{registry.host}/{name}"

    return image


def test_an_artifact_gives_its_files_and_folders(registry, name, tmp_path):
    files = {"model.onnx": b"graph", "1_Pooling/config.json": b"{}", "code/adapter.py": b"pass"}
    paths = ("model.onnx", "1_Pooling", "code/adapter.py")
    uri = registry.oras_push(f"{name}:v1", write_files(tmp_path, files), *paths)

    assert contents(fetch(uri).root) == files


@pytest.mark.parametrize("pushed", ["export", "export.tar.gz"])
def test_an_artifact_of_one_folder_or_archive_gives_what_is_in_it(registry, name, tmp_path, pushed):
    files = {"export/model.onnx": b"graph"}
    write_files(tmp_path, files | {"export.tar.gz": tar_of(files)})
    uri = registry.oras_push(f"{name}:v1", tmp_path, pushed)

    assert contents(fetch(uri).root) == {"model.onnx": b"graph"}


def test_a_zip_that_is_a_model_stays_whole(registry, name, tmp_path):
    content = write_deeplearning4j(tmp_path / "net.zip").read_bytes()

    files = fetch(registry.oras_push(f"{name}:v1", tmp_path, "net.zip"))

    assert (files.format, files.model.read_bytes()) == ("Deeplearning4j", content)


def test_an_image_gives_what_its_layers_leave_in_models(image):
    base = {
        "bin/sh": b"shell",
        "bin/ls": (tarfile.SYMTYPE, "/bin/sh"),
        "dev/null": (tarfile.CHRTYPE, ""),
        "models-old/model.onnx": b"sibling",
        "./models/model.onnx": b"old",
        "./models/twin": (tarfile.LNKTYPE, "./models/model.onnx"),
        "./models/gone.onnx": b"x",
        "./models/emptied/old": b"x",
    }
    top = {
        "models/model.onnx": b"new",
        "models/.wh.gone.onnx": b"",
        "models/emptied/-new": b"kept",
        "models/emptied/.wh..wh..opq": b"",
        "models/alias": (tarfile.SYMTYPE, "/models/model.onnx"),
    }

    assert contents(fetch(image(base, {}, top)).root) == {
        "model.onnx": b"new",
        "alias": b"new",
        "twin": b"old",
        "emptied/-new": b"kept",
    }


@pytest.mark.parametrize(
    ("top", "reason", "words"),
    [
        ({".wh.models": b""}, "ModelNotFound", "nothing in /models"),
        ({"models/x": (tarfile.SYMTYPE, "/etc/passwd")}, "FetchFailed", "leaves the model's"),
        ({"models/x": (tarfile.LNKTYPE, "bin/sh")}, "FetchFailed", "leaves the model's"),
        ({"models/../../x": b"x"}, "FetchFailed", "leave the model's"),
    ],
)
def test_an_image_with_no_whole_model_in_models_is_refused(image, cache, top, reason, words):
    assert words in refusal(reason, image({"models/model.onnx": b"graph", "bin/sh": b"x"}, top))
    assert not contents(cache)


def test_zstd_layers_are_read_in_all_their_frames_and_a_cut_one_is_refused(registry, name):
    plain = tar_of({"models/model.onnx": b"graph", "models/labels.txt": b"a"}, "w")
    # As zstd:chunked has it: many frames, and then an index in one that is to be skipped.
    frames = [zstd.compress(plain[at : at + 700]) for at in range(0, len(plain), 700)]
    chunked = b"".join(frames) + b"\x50\x2a\x4d\x18\x05\0\0\0index"
    for tag, layer in (("whole", chunked), ("cut", zstd.compress(plain)[:-9]), ("bad", plain[:9])):
        content = frames[0] + layer if tag == "bad" else layer
        registry.push_image(name, tag, (content, {}, f"{LAYER}+zstd"))
    uri = f"oci://{registry.host}/{name}"

    assert contents(fetch(f"{uri}:whole").root) == {"model.onnx": b"graph", "labels.txt": b"a"}
    for tag in ("cut", "bad"):
        assert "damaged or cut short" in refusal("FetchFailed", f"{uri}:{tag}")


def packed(part, packing, path, content, *, owner="cncf"):
    """A layer as ModelPack's specification has it, and as `modctl` writes it."""
    if packing != "raw":
        content = tar_of({path: content}, "w:gz" if packing == "tar+gzip" else "w")
    content = zstd.compress(content) if packing == "tar+zstd" else content
    kind = f"application/vnd.{owner}.model.{part}.v1.{packing}"
    return content, {f"org.{owner}.model.filepath": path}, kind


@pytest.mark.parametrize(
    ("packing", "owner"),
    [("raw", "cncf"), ("tar", "cncf"), ("tar+gzip", "cncf"), ("tar+zstd", "cncf"), ("raw", "cnai")],
)
def test_a_modelpack_gives_its_files_without_its_data_sets(registry, name, packing, owner):
    files = {"model.onnx": b"graph", "1_Pooling/config.json": b"{}", "README.md": b"{}"}
    parts = zip(("weight", "weight.config", "doc"), files.items(), strict=True)
    layers = [packed(part, packing, *file, owner=owner) for part, file in parts]
    registry.push_image(name, "latest", *layers, packed("dataset", packing, "train.csv", b"1"))

    assert contents(fetch(f"oci://{registry.host}/{name}").root) == files


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (packed("weight", "raw", "../model.onnx", b"graph"), "leave the model's folder"),
        ((b"graph", {}, "application/vnd.cncf.model.weight.v1.raw"), "org.cncf.model.filepath"),
    ],
    ids=["outside", "unnamed"],
)
def test_a_modelpacks_file_needs_a_place_in_the_folder(registry, name, layer, words):
    registry.push_image(name, "latest", layer)

    assert words in refusal("FetchFailed", f"oci://{registry.host}/{name}")


@pytest.mark.parametrize("title", ["../model.onnx", "/tmp/model.onnx"])
def test_a_title_that_leaves_the_folder_is_refused(registry, name, title):
    registry.push_image(name, "latest", (b"graph", {TITLE: title}))

    assert title in refusal("FetchFailed", f"oci://{registry.host}/{name}")


@pytest.mark.parametrize(("machine", "chosen"), [("aarch64", b"arm64"), ("riscv64", b"amd64")])
def test_an_index_gives_this_machines_image_or_else_any(
    registry, name, monkeypatch, machine, chosen
):
    monkeypatch.setattr(platform, "machine", lambda: machine)
    manifests = [
        registry.push_image(name, kind, tar_of({"models/model.onnx": kind.encode()}))
        | {"platform": {"os": system, "architecture": kind}}
        for system, kind in [("unknown", "unknown"), ("linux", "amd64"), ("linux", "arm64")]
    ]
    registry.push_index(name, "all", manifests)

    assert fetch(f"oci://{registry.host}/{name}:all").model.read_bytes() == chosen


def test_a_moved_tag_is_followed_and_a_digest_is_not(registry, name, image):
    first = registry.push_image(name, "latest", tar_of({"models/model.onnx": b"one"}))
    assert fetch(f"oci://{registry.host}/{name}").model.read_bytes() == b"one"

    uri = image({"models/model.onnx": b"two"})

    assert fetch(uri).model.read_bytes() == b"two"
    assert fetch(f"{uri}:latest@{first['digest']}").model.read_bytes() == b"one"


def test_a_pull_secret_logs_in_before_dockers_own_login(registry, image):
    log_in(registry.host, "stale")
    others = {"auths": {"example.com": {"auth": encoded("other")}}}
    ours = {"auths": {f"https://{registry.host}/team": {"username": USER, "password": PASSWORD}}}
    for index, config in enumerate((others, ours)):
        secret = {f"{index}/.dockerconfigjson": json.dumps(config).encode()}
        write_files(pod_api.SECRETS_FOLDER, secret)

    assert fetch(image({"models/model.onnx": b"graph"})).model.read_bytes() == b"graph"


def test_dockers_credential_helper_logs_in(image, tmp_path, setenv):
    login = json.dumps({"Username": USER, "Secret": PASSWORD})
    write_files(tmp_path, {"docker-credential-tests": f"#!/bin/sh\necho '{login}'".encode()})
    (tmp_path / "docker-credential-tests").chmod(0o755)
    setenv(PATH=tmp_path)
    docker_config(credsStore="tests")

    assert fetch(image({"models/model.onnx": b"graph"})).model.read_bytes() == b"graph"


def test_three_failures_have_three_messages_and_none_shows_a_secret(
    registry, image, nowhere, caplog, setenv
):
    caplog.set_level(logging.INFO, "modelet")
    uri = image({"models/model.onnx": b"graph"})

    missing = refusal("ModelNotFound", f"{uri}:absent")
    log_in(registry.host, "hunter2")
    denied = refusal("AccessDenied", uri)
    unreachable = refusal("StoreUnreachable", f"oci://{nowhere}/model")

    assert "does not exist" in missing
    assert "refused the login" in denied
    assert "Connection refused" in unreachable
    said = f"{missing}{denied}{unreachable}{caplog.text}"
    assert not [each for each in ("hunter2", encoded("hunter2"), PASSWORD) if each in said]
    docker_config()
    assert "wants a login" in refusal("AccessDenied", uri)
    setenv(MODELET_PLAIN_HTTP_REGISTRIES=None)
    assert "MODELET_PLAIN_HTTP_REGISTRIES" in refusal("StoreUnreachable", uri)


class TestBehindATokenService:
    """As the public registries are: TLS, short-lived tokens, and layers on another host."""

    @pytest.fixture
    def hosts(self, registry, start_site, authority, setenv):
        bundle, certificate = authority
        setenv(MODELET_CA_BUNDLE=bundle)
        valid = []

        def passed_on(request):
            del request.headers["Authorization"]
            request.headers["Authorization"] = f"Basic {encoded(PASSWORD)}"
            return relay(request, registry.host)

        def grant(request):
            asked = parse_qs(urlsplit(request.target).query or request.body.decode())
            is_known = request.headers["Authorization"] == f"Basic {encoded(PASSWORD)}"
            if not (is_known or asked.get("refresh_token") == ["refresh"]):
                return Reply(401)
            assert asked["service"] == ["tests"] and asked["scope"][0].endswith(":pull")
            valid.append(f"Bearer {secrets.token_hex(4)}")
            return Reply(200, json.dumps({"access_token": valid[-1].split()[1]}).encode())

        def respond(request):
            if request.path == "/token":
                return grant(request)
            if request.headers["Authorization"] not in valid:
                challenge = f'Bearer realm="{front.url}/token",service="tests"'
                return Reply(401, b"", {"WWW-Authenticate": challenge})
            valid.remove(request.headers["Authorization"])
            if "/blobs/" in request.path:
                return Reply(307, b"", {"Location": layers.url + request.target})
            return passed_on(request)

        def send_layer(request):
            return Reply(400) if request.headers["Authorization"] else passed_on(request)

        front = start_site(respond, certificate=certificate)
        layers = start_site(send_layer, certificate=certificate)
        return front, layers

    @pytest.mark.parametrize("login", [{"auth": encoded(PASSWORD)}, {"identitytoken": "refresh"}])
    def test_tokens_are_renewed_and_kept_from_other_hosts(self, hosts, image, name, login):
        image({"models/model.onnx": b"graph"})
        docker_config(auths={hosts[0].host: login})

        assert fetch(f"oci://{hosts[0].host}/{name}").model.read_bytes() == b"graph"

    def test_a_wrong_login_is_refused(self, hosts, name):
        log_in(hosts[0].host, "hunter2")

        assert "refused the login" in refusal("AccessDenied", f"oci://{hosts[0].host}/{name}")

    def test_a_layer_with_other_bytes_is_refused(self, hosts, image, name, cache):
        front, layers = hosts
        image({"models/model.onnx": b"graph"})
        log_in(front.host)
        honest = layers.respond
        layers.respond = lambda request: Reply(200, honest(request).body[::-1])

        assert "its store lists sha256:" in refusal("FetchFailed", f"oci://{front.host}/{name}")
        assert not contents(cache)


def test_a_later_pod_gets_the_first_ones_image_after_the_tag_has_moved(image, tmp_path):
    fetch_as_pod(image({"models/model.onnx": b"old"}), tmp_path, locator := {})
    uri = image({"models/model.onnx": b"new"})

    assert fetch_as_pod(uri, tmp_path, locator) == {"model.onnx": b"old"}
    assert fetch_as_pod(uri, tmp_path, {}) == {"model.onnx": b"new"}
