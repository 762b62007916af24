"""http(s)://, and through it what all downloads share: parts, retries, the cache and progress."""

import gzip
import logging
import os
import pty
import select
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
import trustme

from modelet.storage import transfer
from modelet.storage.cache import Cache
from modelet.storage.remote import retrying
from modelet.storage.stores import http_client
from tests.support.in_process import serve_in_process
from tests.support.lax_authority import lax_authority, verify_strictly
from tests.support.stores.fetching import contents, fetch, refusal, tar_of, with_side_file
from tests.support.stores.site import Reply, file_reply
from tests.support.waiting import eventually

OBTAIN = """import sys
from modelet.spec.model import Model
from modelet.storage import fetch
fetch(Model.parse({"uri": sys.argv[1]}))"""


@pytest.fixture
def files():
    return {"/m/m.onnx": b"graph"}


@pytest.fixture
def site(start_site, files):
    return start_site(lambda request: file_reply(request, files.get(request.path)))


def is_download(request):
    return request.headers["Range"] != "bytes=0-0"


def test_side_files_come_along_with_the_same_signature(site, files):
    files["/m/m.onnx"], files["/m/w 1/m.data"] = with_side_file("./w 1/m.data")

    client = serve_in_process(fetch(f"{site.url}/m/m.onnx?sig=1").root)

    assert client.answer("predict", instances=[[2, 3]]) == [[32]]
    assert all(request.target.endswith("?sig=1") for request in site.requests)


@pytest.mark.parametrize("location", ["../x", "/etc/passwd", "a/../../x"])
def test_a_side_file_outside_the_folder_is_never_asked_for(site, files, location):
    files["/m/m.onnx"], _ = with_side_file(location)

    assert "outside its folder" in refusal("ModelLoadFailed", f"{site.url}/m/m.onnx")
    assert set(site.paths()) == {"/m/m.onnx"}


@pytest.mark.parametrize("tokenizer", ["tokenizer.json", "vocab.txt"])
def test_an_adapter_gets_the_files_that_it_reads(site, files, tokenizer):
    files |= {f"/m/{name}": b"x" for name in (tokenizer, "vocab.txt", "config.json", "README.md")}

    fetched = fetch(f"{site.url}/m/m.onnx", adapter={"input": {"text": {}}})

    assert contents(fetched.folder).keys() == {"m.onnx", tokenizer, "config.json"}


def test_a_url_signed_for_the_model_alone_is_not_blamed_for_an_adapters_files(site):
    site.respond = lambda each: file_reply(each, b"g") if each.path == "/m.onnx" else Reply(403)

    error = refusal(
        "AccessDenied", f"{site.url}/m.onnx?sig=hidden", adapter={"input": {"text": {}}}
    )

    assert "can be read" in error
    assert "as an archive" in error
    assert "hidden" not in error


def test_parts_are_downloaded_at_the_same_time(site, files, monkeypatch):
    monkeypatch.setattr(transfer, "_PART_BYTES", 100)
    content, together = os.urandom(350), threading.Barrier(4, timeout=30)

    def respond(request):
        if is_download(request):
            together.wait()
        return file_reply(request, content)

    site.respond = respond

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == content


@pytest.mark.parametrize("server", [{}, {"ranges": False}, {"tag": False}], ids=str)
def test_a_download_that_breaks_ends_whole(site, server):
    content, breaks = os.urandom(3 * 2**20), [True]

    def respond(request):
        reply = file_reply(request, content, **server)
        return reply.cut_short() if is_download(request) and breaks and breaks.pop() else reply

    site.respond = respond

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == content
    assert bool(site.requests[-1].headers["Range"]) == server.get("tag", True)


@pytest.mark.parametrize("tag", [True, False])
def test_a_file_replaced_while_the_download_was_broken_is_never_mixed(site, tag):
    old, new = os.urandom(4 * 2**20), os.urandom(2**20 + 9)

    def respond(request):
        if len(site.requests) > 2:
            return file_reply(request, new, tag=tag)
        reply = file_reply(request, old, tag=tag)
        return reply.cut_short() if is_download(request) else reply

    site.respond = respond

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == new


def test_a_body_that_the_server_compresses_anyway_is_decoded(site):
    headers = {"Content-Encoding": "gzip", "ETag": '"a"'}
    site.respond = lambda request: Reply(200, gzip.compress(b"graph" * 99), headers)

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == b"graph" * 99


@pytest.mark.parametrize("name", ["m.onnx", "m.tgz"])
@pytest.mark.parametrize("tag", [True, False])
def test_the_cache_is_used_only_where_the_server_confirms_it(site, tag, name):
    def serve(graph):
        content = graph if name == "m.onnx" else tar_of({"m.onnx": graph})
        site.respond = lambda request: file_reply(request, content, tag=tag)

    serve(b"one")
    assert fetch(f"{site.url}/{name}") == fetch(f"{site.url}/{name}")
    assert sum(map(is_download, site.requests)) == (1 if tag else 2)

    serve(b"two")
    assert fetch(f"{site.url}/{name}").model.read_bytes() == b"two"
    site.respond = lambda request: Reply(503)
    assert "down or busy" in refusal("StoreUnreachable", f"{site.url}/{name}")


def test_two_downloads_into_one_cache_both_succeed(site, cache):
    content, together = tar_of({"m.onnx": b"graph"}), threading.Barrier(2, timeout=30)

    def respond(request):
        together.wait()
        return file_reply(request, content)

    site.respond = respond
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(fetch, [f"{site.url}/m.tgz"] * 2)

    assert first == second and first.model.read_bytes() == b"graph"
    assert not list((cache / "v1/work").iterdir())


def test_a_killed_download_leaves_no_model_and_its_remains_are_swept_up(site, cache, monkeypatch):
    content, killed = os.urandom(3 * 2**20), threading.Event()

    def respond(request):
        reply = file_reply(request, content)
        if len(site.requests) == 3:
            killed.wait(30)
        return reply.cut_short() if len(site.requests) == 2 else reply

    site.respond = respond
    with subprocess.Popen([sys.executable, "-c", OBTAIN, f"{site.url}/m.onnx"]) as process:
        try:
            eventually(lambda: len(site.requests) == 3)
            Cache(cache).workspace().close()
            ((name, half),) = contents(cache).items()
        finally:
            process.kill()
            killed.set()
    assert name.startswith("v1/work/") and 0 < len(half) < len(content)

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == content
    assert not list((cache / "v1/work").iterdir())


def test_the_cache_is_where_xdg_says_and_one_that_cannot_be_written_is_explained(
    site, setenv, tmp_path
):
    setenv(MODELET_CACHE_DIR=None, XDG_CACHE_HOME=tmp_path)
    model = fetch(f"{site.url}/m/m.onnx").model
    assert model.is_relative_to(tmp_path / "modelet/v1")

    setenv(MODELET_CACHE_DIR=model)
    assert "MODELET_CACHE_DIR" in refusal("FetchFailed", f"{site.url}/m/m.onnx")


def test_three_failures_have_three_messages_and_none_shows_a_secret(site, nowhere, caplog):
    caplog.set_level(logging.INFO, "modelet")
    signed = "http://user:hunter2@{}/absent.onnx?sig=hunter2".format

    missing = refusal("ModelNotFound", signed(site.host))
    site.respond = lambda request: Reply(403, request.target.encode())
    denied = refusal("AccessDenied", signed(site.host))
    unreachable = refusal("StoreUnreachable", signed(nowhere))

    assert "404" in missing and "403" in denied and "Connection refused" in unreachable
    assert "hunter2" not in f"{missing}{denied}{unreachable}{caplog.text}"


def test_a_bundle_adds_to_the_roots_that_were_trusted(start_site, authority, setenv, tmp_path):
    bundle, certificate = authority
    site = start_site(lambda request: file_reply(request, b"graph"), certificate=certificate)
    assert "spec.storage.caBundle" in refusal("StoreUnreachable", f"{site.url}/m.onnx")

    setenv(MODELET_CA_BUNDLE=bundle)
    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == b"graph"

    trustme.CA().cert_pem.write_to_path(tmp_path / "other.crt")
    setenv(SSL_CERT_FILE=bundle, MODELET_CA_BUNDLE=tmp_path / "other.crt")
    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == b"graph"


def test_an_authority_from_plain_openssl_is_trusted(start_site, setenv, tmp_path, monkeypatch):
    verify_strictly(monkeypatch)
    ca = lax_authority()
    ca.cert_pem.write_to_path(tmp_path / "ca.crt")
    certificate = ca.issue_cert("127.0.0.1")
    site = start_site(lambda request: file_reply(request, b"graph"), certificate=certificate)
    setenv(MODELET_CA_BUNDLE=tmp_path / "ca.crt")

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == b"graph"


@pytest.mark.parametrize(
    ("status", "headers", "seconds"),
    [
        (429, {"Retry-After": "20"}, 20),
        (503, {"Retry-After": "Thu, 01 Jan 2026 00:01:00 GMT"}, 60),
        (429, {"RateLimit": '"api";r=0;t=20, "pages";r=9;t=200'}, 21),
        (503, {"RateLimit": '"api";r=0;t=20', "Retry-After": "soon"}, 0),
    ],
)
def test_a_store_that_asks_for_a_wait_gets_it(start_site, monkeypatch, status, headers, seconds):
    pauses = []
    monkeypatch.setitem(retrying.__kwdefaults__, "pause", pauses.append)
    monkeypatch.setattr(http_client, "time", SimpleNamespace(time=lambda: 1767225600))
    site = start_site(
        lambda asked: file_reply(asked, b"graph") if pauses else Reply(status, b"", headers)
    )

    assert fetch(f"{site.url}/m.onnx").model.read_bytes() == b"graph"
    assert pauses == [seconds]


def test_a_wait_of_hours_is_told_at_once(start_site):
    site = start_site(lambda _: Reply(429, b"", {"Retry-After": "21600"}))

    assert "a wait of 21600 s" in refusal("StoreUnreachable", f"{site.url}/m.onnx")
    assert len(site.requests) == 1


def test_progress_is_a_bar_on_a_terminal_and_lines_elsewhere(site, caplog, setenv, monkeypatch):
    caplog.set_level(logging.INFO, "modelet")
    fetch(f"{site.url}/m/m.onnx?1")
    assert f"Downloading {site.url}/m/m.onnx: done, 5 bytes" in caplog.text

    setenv(TERM="xterm", COLUMNS=120)
    screen, terminal = pty.openpty()
    with os.fdopen(screen, "rb", 0) as shown, os.fdopen(terminal, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        fetch(f"{site.url}/m/m.onnx?2")
        drawn = b""
        while b"5/5 bytes" not in drawn:
            assert select.select([shown], [], [], 10)[0], drawn
            drawn += shown.read(4096)
    assert "━" in drawn.decode(errors="ignore")
