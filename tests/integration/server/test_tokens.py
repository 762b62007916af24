"""With bearer tokens, only the probes answer a caller that has none."""

import socket
import subprocess
from contextlib import ExitStack

import grpc
import pytest

from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from tests.support.activator.calls import PREDICT, head, read_reply
from tests.support.models import constant
from tests.support.mounted_secrets import mount
from tests.support.pods import CANARY, INFER, STABLE, free_ports, infer_request, pod
from tests.support.server import MODELET, metric
from tests.support.text_models import TEXT_POSTS, vector_of
from tests.support.waiting import eventually

AUTH = {"bearerTokens": {"secretName": "tokens"}}
TOKEN = "s3cr3t-one"
METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS")
PROBES = {
    "/",
    "/healthz",
    "/readyz",
    "/v2/health/live",
    "/v2/health/ready",
    "/ping",
    "/health",
    "/v2/models/m/ready",
    "/v2/models/m/versions/1/ready",
    "/v1/models/m",
    "/v1/models/m/versions/1",
    *("/docs", "/docs/swagger-ui.css", "/page/try.js"),
}
# Beside those of the OpenAPI document.
OTHER_PATHS = (
    *("/page/models.json", "/page/model.json", "/v1/serving/m/versions/1"),
    *("/v1/rerank/versions/1", "/v2/rerank/versions/1"),
    *("/openapi.json", "/openapi/example", "/metrics", "/status"),
    *("/swagger.json", "/models/m/swagger.json", "/models/m/serving_default/predict/"),
    *("/v1", "/v1/serving", "/v1/serving/m", "/V1/models/m/METADATA", "/v1/models/m%2Fmetadata"),
    *(
        f"/v1/models/m/versions/1{end}"
        for end in (":predict", ":classify", ":regress", "/metadata")
    ),
    *("/v2", "/v2/models/m/config", "/v2/models/m/versions/1", "/v2/models/m/versions/1/infer"),
    *("/invocations", "/models/m/invocations", "/v1/models/m/columns", "/v1/models/m/outputs"),
    *TEXT_POSTS,
    *("/embeddings", "/info"),
    *("/v2/repository/index", "/v2/repository/models/m/load", "/healthz/predict", "/anything"),
)


def bearer(token):
    return {"authorization": f"Bearer {token}"}


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    ports, as_canary = free_ports(), {"revision": CANARY, "canaryOf": STABLE}
    with ExitStack() as running:

        def start(number, **settings):
            folder, host = tmp_path_factory.mktemp("pod"), f"127.0.9.{number}"
            mount(folder / "TOKENS_FOLDER", {"web": f"{TOKEN}\r\n\r\nsecond\n"})
            return running.enter_context(
                pod(folder, host, ports, constant(number), auth=AUTH, **settings)
            )

        yield start(1), start(2, embeds=True, **as_canary)


@pytest.fixture
def stable(pair):
    return pair[0]


def over_http(to, token):
    return to.http.post(PREDICT, json={"instances": [0]}, headers=bearer(token))


def over_grpc(to, token):
    metadata = list(bearer(token).items())
    return to.channel.unary_unary(INFER).future(infer_request(0), metadata=metadata, timeout=60)


def test_every_http_route_but_the_probes_needs_a_token(stable):
    documented = stable.http.get("/openapi.json", headers=bearer(TOKEN)).json()["paths"]
    assert PREDICT in documented
    paths = {*documented, *OTHER_PATHS, *PROBES}

    statuses = {
        (method, path): stable.http.request(method, path, headers=bearer("wrong")).status_code
        for method in METHODS
        for path in paths
    }

    assert {call for call, status in statuses.items() if status != 401} == {
        (method, path) for method in ("GET", "HEAD") for path in PROBES
    }
    assert {statuses["GET", path] for path in PROBES} == {200}
    with_token = (stable.http.post(path, headers=bearer(TOKEN)) for path in paths)
    assert 401 not in {reply.status_code for reply in with_token}
    assert stable.http.get("/").json() == {"status": "alive"}
    assert stable.admin.get("/status").status_code == 200


def test_a_refused_token_is_told_in_the_protocols_own_words(stable):
    assert stable.http.get("/v1/models").json()["error"]["code"] == "invalid_api_key"
    assert "Bearer TOKEN" in stable.http.post("/v2/rerank", json={}).json()["message"]
    assert stable.http.post("/embed", json={}).json().keys() == {"error", "error_type"}


def test_every_grpc_method_but_the_probes_needs_a_token(stable):
    methods = list(route_table(ProtocolSettings()).grpc_methods)

    def open_to(token):
        metadata = list(bearer(token).items())
        return {
            method.rpartition("/")[2]
            for method in methods
            if stable.channel.unary_unary(method).future(b"", metadata=metadata).code()
            != grpc.StatusCode.UNAUTHENTICATED
        }

    assert open_to("wrong") == {"ServerLive", "ServerReady", "ModelReady", "GetModelStatus"}
    assert len(open_to(TOKEN)) == len(methods) > 10


@pytest.mark.parametrize(
    ("header", "status"),
    [
        (f"bearer  {TOKEN}", 200),
        ("Bearer second", 200),
        (TOKEN, 401),
        (f"Basic {TOKEN}", 401),
        ("Bearer", 401),
        (f"Bearer {TOKEN[:-1]}", 401),
        (f"Bearer {TOKEN}, Bearer second", 401),
    ],
)
def test_only_a_whole_token_passes_and_none_is_repeated(stable, header, status):
    reply = stable.http.post(PREDICT, json={"instances": [0]}, headers={"authorization": header})

    assert reply.status_code == status
    assert reply.headers.get("www-authenticate") == ("Bearer" if status == 401 else None)
    assert TOKEN[:-1] not in reply.text + stable.server.log.read_text()


def test_a_caller_with_no_token_is_refused_before_its_body_and_is_no_load(stable):
    before, url = stable.load(), stable.http.base_url
    refused = metric(stable.admin, "modelet_requests_total", code="401")

    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(head("content-length: 100000000"))
        assert read_reply(connection)[0] == 401
    assert over_grpc(stable, "wrong").code() == grpc.StatusCode.UNAUTHENTICATED

    assert stable.load().request_seconds == before.request_seconds
    assert metric(stable.admin, "modelet_requests_total", code="401") == refused + 1


@pytest.mark.parametrize("framing", ["content-length: 9000000", "transfer-encoding: chunked"])
def test_a_probe_may_bring_no_body_but_the_admin_port_asks_nothing(stable, framing):
    url, admin = stable.http.base_url, stable.admin.base_url
    refused = metric(stable.admin, "modelet_requests_total", protocol="", code="401")

    with socket.create_connection((url.host, url.port)) as connection:
        connection.sendall(f"GET /healthz HTTP/1.1\r\n{framing}\r\n\r\n".encode())
        assert read_reply(connection)[0] == 401
    with socket.create_connection((admin.host, admin.port)) as connection:
        connection.sendall(b"GET /status HTTP/1.1\r\ncontent-length: 99999\r\n\r\n" + bytes(99999))
        assert read_reply(connection)[0] == 200

    assert metric(stable.admin, "modelet_requests_total", protocol="", code="401") == refused + 1


def test_the_canary_gets_only_what_has_a_token_and_checks_it_too(pair):
    stable, canary = pair
    stable.share(100, canary.host)

    assert over_http(stable, TOKEN).json() == {"predictions": [2]}
    assert dict(over_grpc(stable, TOKEN).initial_metadata())["modelet-revision"] == CANARY
    assert [over_http(each, "wrong").status_code for each in pair] == [401, 401]
    assert {over_grpc(each, "wrong").code().name for each in pair} == {"UNAUTHENTICATED"}
    assert stable.forwards("answered") == 2
    embedded = stable.http.post("/v1/embeddings", json={"input": "good"}, headers=bearer(TOKEN))
    assert embedded.json()["data"][0]["embedding"] == pytest.approx(vector_of("good"))
    stable.share(0, canary.host)


def test_tokens_change_with_no_restart_and_an_empty_secret_admits_nobody(stable):
    def admitted():
        return {each for each in (TOKEN, "new", "") if over_grpc(stable, each).code().name == "OK"}

    for values in ({"web": TOKEN, "app": "new"}, {"app": "new"}, {}, {"web": f"{TOKEN}\nsecond"}):
        mount(stable.folder / "TOKENS_FOLDER", values)
        expected = {each.split()[0] for each in values.values()}
        eventually(lambda expected=expected: admitted() == expected)
        assert over_http(stable, "new").status_code == (200 if "app" in values else 401)
    assert "Every request is refused" in stable.server.log.read_text()


def test_a_pod_does_not_start_without_its_secret(tmp_path):
    (tmp_path / "TOKENS_FOLDER").mkdir()
    with (
        pytest.raises(AssertionError),
        pod(tmp_path, "127.0.9.3", free_ports(), constant(1), auth=AUTH),
    ):
        pass

    report = (tmp_path / "TERMINATION_LOG").read_text()
    assert "SecretInvalid" in report
    assert "the Secret 'tokens' (spec.auth.bearerTokens.secretName)" in report


def test_off_the_cluster_they_come_from_a_file_and_cover_the_shared_admin_routes(
    start, service_file, tmp_path
):
    file = service_file(constant(1), auth=AUTH, tensorflowServing={"cors": True})
    (tmp_path / "tokens").write_text(TOKEN, encoding="utf-8-sig")
    client = start(file, "--tokens", tmp_path / "tokens").client

    assert [client.get(path).status_code for path in ("/metrics", "/status")] == [401, 401]
    assert client.get("/metrics", headers=bearer(TOKEN)).status_code == 200
    preflight = client.options(PREDICT, headers={"origin": "https://example.com"})
    assert "Authorization" in preflight.raise_for_status().headers["access-control-allow-headers"]

    assert "runs without it" in start(file).log.read_text()
    elsewhere = [MODELET, "serve", file, "--host", "127.0.9.4", "--port", "0"]
    refused = subprocess.run(elsewhere, capture_output=True, text=True, timeout=60)
    assert (refused.returncode, "give --tokens" in refused.stderr) == (1, True)
