"""What one real server captured, replayed on a file and on another real server."""

import json

import numpy as np
import pytest
import trustme

from modelet.errors import ModeletError
from modelet.spec.files import dump_yaml
from tests.support.cli import modelet
from tests.support.models import write_model
from tests.support.mounted_secrets import channel_to, mount, tls_secret, trusting
from tests.support.replay import adds, write_records
from tests.support.resources import a_service
from tests.support.server import serving
from tests.support.wire import EVERY_WAY

ROWS = np.array([[1, 0], [2, 0]], np.float32)
PETS = {"name": "pets", "outputs": [{"name": "scores", "node": "y"}], "classLabels": ["cat", "dog"]}


def classifier(folder, weight):
    graph = f"""(float[N, 2] x) => (float[N, 2] y) <float[2] w = {{1, {weight}}}> {{
        y = Mul(x, w) }}"""
    model = {"name": "m", "signatures": [PETS | {"method": "Classify"}]}
    service = a_service(uri=write_model(folder, graph).name, model=model)
    (file := folder / "service.yaml").write_text(dump_yaml([service]))
    return file


def replayed(*arguments, exit_code=0):
    return json.loads(modelet("replay", *arguments, "--json", exit_code=exit_code).stdout)


def test_requests_on_every_route_are_replayed_here_and_on_a_service(tmp_path, monkeypatch):
    logs, old = tmp_path / "logs", classifier(tmp_path / "old", 1)
    with serving(tmp_path / "log", old, "--capture", logs, "--drain-seconds", "0") as server:
        with channel_to(server.grpc_address) as channel:
            for send in EVERY_WAY:
                send(server, channel, "m", ROWS)
        for row in ([1, 0.5], [1, 0.95]):
            body = {"signature_name": "pets", "instances": [row]}
            close = server.client.post("/v1/models/m:predict", json=body).headers["x-request-id"]
        server.process.terminate()
        assert server.process.wait(60) == 0
    count, new = len(EVERY_WAY) + 2, classifier(tmp_path / "new", 1.1)

    assert replayed(logs, old)["agreed"] == count
    here = replayed(logs, new, exit_code=1)
    assert (here["agreed"], here["requests"]) == (count - 1, count)
    assert here["changedLabels"] == [{"was": "cat", "now": "dog", "rows": 1}]
    assert here["largestDifferences"][0]["requestId"] == close

    (authority := trustme.CA()).cert_pem.write_to_path(tmp_path / "ca.crt")
    monkeypatch.setenv("MODELET_CA_BUNDLE", str(tmp_path / "ca.crt"))
    mount(tmp_path / "tls", tls_secret(authority, "127.0.0.1"))
    (tokens := tmp_path / "tokens").write_text("a-long-enough-token-for-a-test\n")
    flags = "--tls-cert", tmp_path / "tls/tls.crt", "--tls-key", tmp_path / "tls/tls.key"
    with serving(
        tmp_path / "log", new, *flags, "--tokens", tokens, verify=trusting(authority)
    ) as server:
        url, login = server.url, ("--token-file", tokens)
        rpc = "--grpc-url", f"https://{server.grpc_address}"
        assert replayed(logs, url, *login, *rpc, exit_code=1) == here
        write_records(odd := tmp_path / "odd", adds(1, path="/pets/predict/../../elsewhere"))
        assert "not sent" in replayed(odd, url, *login, exit_code=1)["failures"][0]["error"]
        with pytest.raises(ModeletError, match="Give its token in MODELET_TOKEN"):
            modelet("replay", logs, url, *rpc)
        with pytest.raises(ModeletError, match="address for gRPC with --grpc-url"):
            modelet("replay", logs, url, *login)
