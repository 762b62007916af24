import os
import re
import socket
import ssl
import subprocess
import sys
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import httpx
import pytest
import trustme

from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.paths import ROOT
from tests.support.server import MODELET

EXAMPLE = ROOT / "examples/iris"


def half_plus_two(server, name):
    return server.client.post(f"/v1/models/{name}:predict", json={"instances": [2]}).json()


def failure(*arguments, cwd=None):
    command = [MODELET, "serve", "--port", "0", *arguments]
    ended = subprocess.run(command, capture_output=True, text=True, timeout=60, cwd=cwd)
    assert ended.returncode == 1
    assert ended.stderr.startswith("Error: ")
    assert "Traceback" not in ended.stderr
    return ended.stderr


def test_the_clusters_example_file_answers_on_a_laptop(start):
    server = start(EXAMPLE / "service.yaml", "--model-uri", EXAMPLE / "model.onnx")
    flower = {"sepal_length": 5.1, "sepal_width": 3.5, "petal_length": 1.4, "petal_width": 0.2}
    body = {"signature_name": "species", "examples": [flower]}
    (classes,) = server.client.post("/v1/models/iris:classify", json=body).json()["results"]
    assert max(classes, key=lambda pair: pair[1])[0] == "setosa"
    assert server.url.startswith("http://127.0.0.1:")


@pytest.mark.parametrize(
    ("target", "flags", "name"),
    [("line/v2.onnx", [], "v2"), ("line/", [], "line"), ("line", ["--name", "mine"], "mine")],
)
def test_a_model_is_named_after_its_file_or_folder(start, tmp_path, target, flags, name):
    write_model(tmp_path, HALF_PLUS_TWO, "line/v2.onnx")
    assert half_plus_two(start(target, *flags, cwd=tmp_path), name) == {"predictions": [[3]]}


def test_a_model_comes_over_https_only_from_a_trusted_server(start, tmp_path):
    write_model(tmp_path, HALF_PLUS_TWO, "line.onnx")
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with HTTPServer(("127.0.0.1", 0), handler) as site:
        site.socket = context.wrap_socket(site.socket, server_side=True)
        threading.Thread(target=site.serve_forever, args=[0.01]).start()
        try:
            url = f"https://127.0.0.1:{site.server_port}/line.onnx"
            server = start(url, env=os.environ | {"SSL_CERT_FILE": str(tmp_path / "ca.pem")})
            command = [MODELET, "serve", url, "--port", "0"]
            untrusted = subprocess.run(command, capture_output=True, text=True, timeout=60)
        finally:
            site.shutdown()
    assert half_plus_two(server, "line") == {"predictions": [[3]]}
    assert untrusted.returncode == 1
    assert "certificate" in untrusted.stderr


def test_a_gpu_service_runs_on_the_cpu_only_when_told(start, service_file):
    file = service_file(HALF_PLUS_TWO, gpu={"count": 1})
    assert "--device cpu" in failure(file)
    assert half_plus_two(start(file, "--device", "cpu"), "m") == {"predictions": [[3]]}


def test_an_admin_port_takes_metrics_and_status_off_the_http_port(start, service_file):
    server = start(service_file(HALF_PLUS_TWO), "--admin-port", "0")
    admin = re.search(r"status are at (\S+)", server.log.read_text())[1]
    paths = ["/metrics", "/status", "/readyz", "/v1/models/m"]
    assert [httpx.get(admin + path).status_code for path in paths] == [200, 200, 200, 404]
    assert [server.client.get(path).status_code for path in paths] == [404, 404, 200, 200]


@pytest.mark.skipif(sys.platform != "linux", reason="affinity masks are Linux's")
def test_one_allowed_core_means_one_thread(start, service_file):
    core = min(os.sched_getaffinity(0))
    server = start(service_file(HALF_PLUS_TWO), preexec_fn=lambda: os.sched_setaffinity(0, {core}))
    assert server.client.get("/status").json()["models"][0]["versions"][0]["threadsPerWorker"] == 1


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["absent.onnx"], ["absent.onnx does not exist", "'model.onnx'"]),
        (["absent.yaml"], ["Cannot read absent.yaml"]),
        (["corrupt.onnx"], ["corrupt.onnx", "not an ONNX model"]),
        (["ftp://example/model.onnx"], ["ftp:// is not supported"]),
        (["model.onnx", "--name", "a/b"], ["name", "'/'"]),
        (["model.onnx", "--model-uri", "model.onnx"], ["only one"]),
        (["service.yaml"], ["no node 'z'", "'x'", "'y'"]),
        ([EXAMPLE / "service.yaml"], ["iris-model", "--model-uri"]),
    ],
)
def test_a_bad_target_gets_one_clear_message(service_file, tmp_path, arguments, words):
    service_file(HALF_PLUS_TWO, model={"orderedOutputNodes": ["z"]})
    (tmp_path / "corrupt.onnx").write_text("not a model")
    message = failure(*arguments, cwd=tmp_path)
    assert all(word in message for word in words), message
    assert len(message.splitlines()) == 1


def test_numpy_is_not_imported_before_the_command_has_limited_its_threads():
    script = "import sys, modelet.cli; print('numpy' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"


def test_a_busy_port_is_named(service_file):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        message = failure(service_file(HALF_PLUS_TWO), "--port", port)
    assert port in message
    assert "HTTP port" in message
