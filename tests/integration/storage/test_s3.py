"""What goes wrong between a client and a bucket, with a relay in front of SeaweedFS."""

import os
import secrets

import pytest

from modelet.storage import transfer
from modelet.storage.remote import retrying
from modelet.storage.stores.buckets import download
from tests.support.stores.fetching import contents, fetch, fetch_as_pod, refusal, with_side_file
from tests.support.stores.seaweed import ACCESS_KEY, PUBLIC_BUCKET, SECRET_KEY
from tests.support.stores.site import Reply, relay


@pytest.fixture
def folder():
    return secrets.token_hex(4)


@pytest.fixture
def put(seaweed, folder):
    def put(files, bucket="models"):
        for name, content in files.items():
            seaweed.bucket(bucket).put(f"{folder}/{name}", content)
        return f"s3://{bucket}/{folder}"

    return put


@pytest.fixture
def front(seaweed, start_site, setenv):
    """Its `meddle` gets each download's request and reply, and may give another reply."""

    def respond(request):
        reply = relay(request, seaweed.host)
        is_download = request.method == "GET" and "list-type" not in request.target
        return (is_download and site.meddle(request, reply)) or reply

    site = start_site(respond)
    site.meddle = lambda request, reply: None
    setenv(**seaweed.environment | {"AWS_ENDPOINT_URL": site.url})
    return site


def test_a_download_goes_on_from_where_it_broke(front, put):
    content = os.urandom(5 * 2**20)
    uri = put({"model.onnx": content})
    faults = [lambda reply: Reply(503), Reply.cut_short]
    front.meddle = lambda request, reply: faults and faults.pop(0)(reply)

    assert fetch(f"{uri}/model.onnx").model.read_bytes() == content
    assert not front.requests[-1].headers["Range"].startswith("bytes=0-")


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [(Reply(429), 10), (Reply(503, b"<Error><Code>SlowDown</Code></Error>"), 10), (Reply(503), 0)],
)
def test_a_bucket_that_throttles_is_given_time(front, put, monkeypatch, reply, seconds):
    pauses, pass_on = [], front.respond
    monkeypatch.setitem(retrying.__kwdefaults__, "pause", pauses.append)
    front.respond = lambda asked: pass_on(asked) if pauses or asked.method != "GET" else reply

    assert contents(fetch(put({"model.onnx": b"graph"})).root) == {"model.onnx": b"graph"}
    assert pauses == [seconds]


@pytest.mark.parametrize("without", [[], ["if-match"]], ids=["heeded", "ignored"])
def test_an_object_replaced_between_two_parts_is_never_mixed(
    seaweed, start_site, setenv, put, monkeypatch, without
):
    monkeypatch.setattr(transfer, "_PART_BYTES", 4)
    monkeypatch.setattr(transfer, "STREAMS", 1)
    uri = put({"model.onnx": b"old-old-old-"}, PUBLIC_BUCKET)

    def respond(request):
        if request.headers["Range"] == "bytes=4-7":
            put({"model.onnx": b"new-new-new-"}, PUBLIC_BUCKET)
        return relay(request, seaweed.host, without=without)

    setenv(AWS_ENDPOINT_URL=start_site(respond).url, AWS_SKIP_SIGNATURE="true")

    assert fetch(f"{uri}/model.onnx").model.read_bytes() == b"new-new-new-"


@pytest.mark.parametrize("path", ["", "/m.onnx"])
def test_an_old_graph_never_gets_new_weights(front, put, path):
    graph, _ = with_side_file("m.data")
    new = {"m.onnx": graph + b"\x28\x02", "m.data": b"new"}
    uri = put({"m.onnx": graph, "m.data": b"old"})
    uploads = [new]
    front.meddle = lambda request, reply: (
        request.path.endswith("m.onnx") and uploads and put(uploads.pop()) and None
    )

    assert contents(fetch(uri + path).folder) == new


def test_an_object_that_keeps_changing_is_given_up_on(front, put, cache):
    uri = put({"model.onnx": b"first"})
    front.meddle = lambda request, reply: put({"model.onnx": os.urandom(5)}) and None

    assert "changed while it was downloaded" in refusal("FetchFailed", uri)
    assert not list(cache.glob("*/models/*"))


def test_a_missing_side_file_is_named_and_one_outside_is_never_asked_for(front, put):
    uri = put(
        {
            "a/m.onnx": with_side_file("m.data")[0],
            "a/out.onnx": with_side_file("../x")[0],
            "x": b"x",
        }
    )

    assert "needs 'm.data' beside it" in refusal("ModelNotFound", f"{uri}/a/m.onnx")
    assert "'../x', outside its folder" in refusal("ModelLoadFailed", f"{uri}/a/out.onnx")
    assert not [request for request in front.requests if request.path.endswith("/x")]


def test_a_key_that_leaves_the_folder_is_refused(front, put, seaweed, cache):
    uri = put({"model.onnx": b"graph", "sub/outside": b"x"})

    def respond(request):
        reply = relay(request, seaweed.host)
        reply.body = reply.body.replace(b"/sub/outside", b"/../outsides")
        return reply

    front.respond = respond

    assert "leave the model's folder" in refusal("FetchFailed", uri)
    assert not contents(cache)


def test_markers_of_folders_and_hidden_files_are_left_out(front, put, seaweed, folder):
    uri = put({"model.onnx": b"graph", "sub/a": b"a", ".git/config": b"x"}, PUBLIC_BUCKET)
    marker = "<Contents><Key>{}</Key><Size>0</Size><LastModified>2026-01-01T00:00:00Z"
    marker += "</LastModified></Contents>"
    markers = "".join(marker.format(f"{folder}/{name}") for name in ("", "assets/", "sub/"))

    def respond(request):
        reply = relay(request, seaweed.host)
        if "list-type" in request.target:
            return Reply(200, reply.body.replace(b"<Contents>", f"{markers}<Contents>".encode(), 1))
        return reply

    front.respond = respond

    assert contents(fetch(uri).root) == {"model.onnx": b"graph", "sub/a": b"a"}


def test_a_policy_for_the_folder_alone_is_enough(front, put, seaweed, folder):
    uri = put({"model.onnx": b"graph"})
    front.respond = lambda request: (
        Reply(403) if request.path == f"/models/{folder}" else relay(request, seaweed.host)
    )

    assert fetch(uri).model.read_bytes() == b"graph"


def test_an_object_that_may_be_listed_but_not_read_is_not_called_missing(front, put, seaweed):
    uri = put({"model.onnx": b"graph"})
    front.respond = lambda request: (
        relay(request, seaweed.host) if "list-type" in request.target else Reply(403)
    )

    assert "refused access" in refusal("AccessDenied", f"{uri}/model.onnx")


def test_a_large_folder_with_no_model_is_not_downloaded(front, put, monkeypatch):
    monkeypatch.setattr(download, "_WORTH_A_LOOK_BYTES", 4)

    assert "'model.safetensors'" in refusal("ModelNotFound", put({"model.safetensors": b"weights"}))
    assert not [path for path in front.paths() if path.endswith("safetensors")]


def test_safetensors_come_with_their_folder_however_they_are_named(front, put, monkeypatch):
    monkeypatch.setattr(download, "_WORTH_A_LOOK_BYTES", 4)
    uri = put(files := {"config.json": b"{}", "model.safetensors": b"weights"})
    assert (fetch(uri).format, contents(fetch(uri).model)) == ("Transformers", files)

    put({"model.onnx": b"graph"})

    assert (fetch(uri).format, fetch(f"{uri}/model.safetensors").format) == ("ONNX", "Transformers")


def test_a_missing_bucket_is_named(front):
    assert "has no 'absent'" in refusal("ModelNotFound", "s3://absent/model")


def test_a_secret_as_kserve_and_echo_make_it_works(seaweed, setenv, put):
    setenv(
        AWS_ENDPOINT_URL=None,
        S3_ENDPOINT=f"{seaweed.host}\n",
        S3_USE_HTTPS="0",
        awsAccessKeyID=f"{ACCESS_KEY}\n",
        AWS_SECRET_ACCESS_KEY=f"{SECRET_KEY}\n",
    )

    assert fetch(put({"model.onnx": b"graph"})).model.read_bytes() == b"graph"


def test_a_public_bucket_needs_only_to_be_called_one(seaweed, setenv, put):
    uri = put({"model.onnx": b"graph"}, PUBLIC_BUCKET)
    setenv(AWS_ENDPOINT_URL=seaweed.url)
    assert "AWS_SKIP_SIGNATURE=true" in refusal("AccessDenied", uri)

    setenv(AWS_SKIP_SIGNATURE="true")
    assert fetch(uri).model.read_bytes() == b"graph"


def test_a_private_authority_is_trusted_once_its_bundle_is_given(
    seaweed, start_site, setenv, put, authority
):
    bundle, certificate = authority
    uri = put({"model.onnx": b"graph"})
    site = start_site(lambda request: relay(request, seaweed.host), certificate=certificate)
    setenv(**seaweed.environment | {"AWS_ENDPOINT_URL": site.url})
    assert "spec.storage.caBundle" in refusal("StoreUnreachable", uri)

    setenv(MODELET_CA_BUNDLE=bundle)
    assert fetch(uri).model.read_bytes() == b"graph"


@pytest.mark.parametrize("named", ["", "/model.onnx"])
def test_a_later_pod_gets_the_first_ones_objects_if_the_bucket_keeps_versions(
    seaweed, setenv, put, tmp_path, named
):
    setenv(**seaweed.environment)
    seaweed.keep_versions("versioned")
    graph, weights = with_side_file("weights")
    old, new = {"model.onnx": graph, "weights": weights}, {"model.onnx": b"new"}
    kept, plain = (put(old, bucket) + named for bucket in ("versioned", "models"))
    locators = {kept: {}, plain: {}}
    for uri, locator in locators.items():
        fetch_as_pod(uri, tmp_path, locator)
    for bucket in ("versioned", "models"):
        put(new | {"weights": b"other", "further": b"file"}, bucket)

    assert fetch_as_pod(kept, tmp_path, locators[kept]) == old
    assert fetch_as_pod(plain, tmp_path, locators[plain])["model.onnx"] == b"new"
