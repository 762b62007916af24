import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from modelet.errors import DigestMismatch, FetchFailed, InvalidSpec, ModelLoadFailed, ModelNotFound
from modelet.spec import pod_api
from modelet.spec.model import Model
from modelet.storage import fetch, fetch_into, fetched_root, remote, verify
from tests.support.in_process import serve_in_process
from tests.support.stores.fetching import tar_of, with_side_file, write_files


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def staging(tmp_path_factory):
    return tmp_path_factory.mktemp("staging")


@pytest.fixture
def get(staging, tmp_path, monkeypatch):
    monkeypatch.setattr(pod_api, "SOURCE_FOLDER", tmp_path)
    monkeypatch.setenv("MODELET_CACHE_DIR", str(staging))

    def get(uri, *, in_pod=False, fetches=True, **fields):
        spec = Model.parse({"uri": str(uri), **fields})
        if not in_pod:
            return verify(fetch(spec), spec)
        return verify(fetch_into(spec, staging) if fetches else fetched_root(staging), spec)

    return get


def fill(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(name)
    return folder


def test_a_files_digest_is_its_sha256(get, tmp_path):
    path = fill(tmp_path, "my model.onnx") / "my model.onnx"
    digest = f"sha256:{sha256(b'my model.onnx')}"
    assert get(path.as_uri(), digest=digest).digest == digest
    path.write_text("other bytes")
    with pytest.raises(DigestMismatch, match=f"{sha256(b'other bytes')}.*{digest}"):
        get(path, digest=digest)


def test_a_folders_digest_is_that_of_its_sorted_listing(get, tmp_path):
    fill(tmp_path, "m.onnx", "a/labels", "a.txt", ".hidden", ".git/x", "lost+found/y")
    names = ["a.txt", "a/labels", "m.onnx"]
    listing = "".join(f"{sha256(name.encode())}  {name}\n" for name in names)
    assert get(tmp_path).digest == f"sha256:{sha256(listing.encode())}"


def test_file_picks_among_several(get, tmp_path):
    fill(tmp_path, "a.onnx", "onnx/b.onnx")
    assert get(tmp_path).model == tmp_path / "a.onnx"
    chosen = get(tmp_path, file="onnx/b.onnx")
    assert (chosen.model, chosen.folder) == (tmp_path / "onnx/b.onnx", tmp_path)


@pytest.mark.parametrize(
    ("names", "path", "fields", "error", "message"),
    [
        (["a.onnx", "b.onnx"], "", {}, ModelNotFound, "'a.onnx', 'b.onnx'.*spec.model.file"),
        (["1/model.onnx"], "", {}, ModelNotFound, "'1/model.onnx'"),
        (["model.pkl"], "", {}, ModelNotFound, "no .onnx file.*'model.pkl'"),
        (["a.onnx"], "", {"file": "b.onnx"}, ModelNotFound, "no file 'b.onnx'.*'a.onnx'"),
        (["a.onnx"], "b.onnx", {}, ModelNotFound, "b.onnx does not exist.*'a.onnx'"),
        (["a.onnx"], "a.onnx", {"file": "a.onnx"}, InvalidSpec, "no effect"),
    ],
)
def test_a_model_is_never_guessed(get, tmp_path, names, path, fields, error, message):
    with pytest.raises(error, match=message):
        get(fill(tmp_path, *names) / path, **fields)


def test_a_claim_is_read_in_place(get, tmp_path):
    fill(tmp_path, "pvc/models/iris/model.onnx")
    assert get("pvc://models/iris/", in_pod=True).model == tmp_path / "pvc/models/iris/model.onnx"


def test_a_pod_keeps_its_model_when_the_config_map_changes(get, tmp_path):
    mounted = fill(tmp_path / "configmap/iris", "..data/model.onnx", "..data/labels.txt")
    for key in ("model.onnx", "labels.txt"):
        (mounted / key).symlink_to(f"..data/{key}")
    fetched = get("configmap://iris/model.onnx", in_pod=True)
    (mounted / "model.onnx").write_text("edited")

    assert get("configmap://iris/model.onnx", in_pod=True, fetches=False) == fetched
    assert (fetched.folder / "labels.txt").is_file()


def test_side_files_load_from_behind_a_config_maps_links(get, tmp_path):
    graph, weights = with_side_file("m.onnx.data")
    keys = {"m.onnx": graph, "m.onnx.data": weights, "stray.onnx": with_side_file("../x")[0]}
    mounted = write_files(tmp_path / "configmap/m/..data", keys).parent
    for key in keys:
        (mounted / key).symlink_to(f"..data/{key}")

    client = serve_in_process(get("configmap://m/m.onnx", in_pod=True).root)

    assert client.answer("predict", instances=[[2, 3]]) == [[32]]
    with pytest.raises(ModelLoadFailed, match="outside its folder"):
        serve_in_process(get("configmap://m/stray.onnx", in_pod=True).root)


def test_a_pod_unpacks_an_archive_on_its_claim_once(get, tmp_path, staging):
    write_files(tmp_path, {"pvc/models/m.tgz": tar_of({"model.onnx": b"graph"})})
    fetched = get("pvc://models/m.tgz", in_pod=True)
    (tmp_path / "pvc/models/m.tgz").unlink()

    assert get("pvc://models/m.tgz", in_pod=True, fetches=False) == fetched
    assert fetched.model.is_relative_to(staging) and fetched.model.read_bytes() == b"graph"


def test_a_copy_of_a_hugging_face_repository_serves_its_plain_model(get, tmp_path):
    fill(tmp_path, "config.json", "onnx/model.onnx", "onnx/model_int8.onnx")
    assert get(tmp_path).model == tmp_path / "onnx/model.onnx"


@pytest.mark.parametrize("uri", ["pvc://models/iris", "configmap://iris/model.onnx"])
def test_off_the_cluster_a_volume_needs_a_local_copy(get, uri):
    with pytest.raises(ModelNotFound, match="--model-uri"):
        get(uri)


class TestDownloads:
    @pytest.fixture
    def site(self, monkeypatch):
        """Gives the URL of a server that sends these (status, headers, body) in turn, and the last
        from then on."""
        monkeypatch.setattr(remote, "_RETRY_DELAYS", (0, 0))
        replies = []

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, headers, body = replies.pop(0) if replies[1:] else replies[0]
                self.send_response(status)
                for header in {"Content-Length": len(body), **headers}.items():
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        with HTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=[0.01]).start()

            def site(*given):
                replies.extend(given)
                return f"http://user:hunter2@127.0.0.1:{server.server_port}/m.onnx?sig=hunter2"

            yield site
            server.shutdown()

    CUT_SHORT = (200, {"Content-Length": 100}, b"half")

    def test_redirects_and_passing_faults_are_ridden_out(self, get, site):
        moved = (302, {"Location": "/elsewhere"}, b"")
        files = get(
            site((503, {}, b""), self.CUT_SHORT, self.CUT_SHORT, moved, (200, {}, b"whole"))
        )
        assert (files.model.name, files.model.read_bytes()) == ("m.onnx", b"whole")

    @pytest.mark.parametrize(
        ("replies", "error", "message"),
        [
            ([(404, {}, b"")], ModelNotFound, "404"),
            ([(403, {}, b"")], FetchFailed, "403.*login"),
            ([CUT_SHORT] * 3, FetchFailed, "Cannot download"),
        ],
    )
    def test_a_failure_leaves_no_file_and_shows_no_secret(
        self, get, site, staging, caplog, replies, error, message
    ):
        with pytest.raises(error, match=message) as raised:
            get(site(*replies))
        assert not [path for path in staging.rglob("*") if path.is_file()]
        assert "hunter2" not in f"{raised.value} {caplog.text}"

    def test_other_bytes_are_refused(self, get, site):
        with pytest.raises(DigestMismatch) as raised:
            get(site((200, {}, b"other")), digest=f"sha256:{sha256(b'pinned')}")
        assert "hunter2" not in str(raised.value)
