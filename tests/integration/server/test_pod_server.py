"""What a server does only in a pod: its identity, its load, and connections that make way."""

import http.client
import socket
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
import pytest

from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.spec.pod_api import ROUTE_HEADER
from tests.support.models import SLOW, constant, write_model
from tests.support.pods import CANARY_ROUTE, INFER, ROUTE, free_ports, infer_request, pod
from tests.support.server import metric
from tests.support.waiting import eventually
from tests.support.workers import cpu_seconds, descendants

ENDLESS = 2**62
PREDICT = "/v1/models/m:predict"
QUICK = {"inputs": {"x": [7], "steps": 1}}
FIND = route_table(ProtocolSettings()).find
PROBES = (
    *("/", "/healthz", "/readyz", "/v2/health/live", "/v2/health/ready", "/v2/models/m/ready"),
    *("/v2/models/m/versions/1/ready", "/v1/models/m", "/v1/models/m/versions/1"),
    *("/docs", "/docs/swagger-ui.css", "/page/try.js", "/page/try.css"),
)
METHODS = [
    (INFER, infer_request(7, steps=1), "OK"),
    (INFER, b"\xff", "INVALID_ARGUMENT"),
    ("/grpc.health.v1.Health/Check", b"", "OK"),
    ("/grpc.health.v1.Health/Check", b"\n\x01?", "NOT_FOUND"),
    ("/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", b":\x00", "OK"),
    ("/inference.GRPCInferenceService/ModelStreamInfer", b"", "UNIMPLEMENTED"),
]


@pytest.fixture(scope="module")
def one(tmp_path_factory):
    constants = {**free_ports(), "GRPC_CONNECTION_SECONDS": 0.5}
    with pod(tmp_path_factory.mktemp("pod"), "127.0.0.2", constants, SLOW) as started:
        yield started


def ended(channel, method, body, route):
    """The call's status, and the routes in its trailers."""
    call = channel.unary_unary(method).future(body, metadata=[(ROUTE_HEADER, route)], timeout=60)
    return call.code().name, [v for k, v in call.trailing_metadata() if k == ROUTE_HEADER]


def test_every_http_reply_repeats_the_pods_own_route(one):
    named = {ROUTE_HEADER: ROUTE}
    replies = [
        one.http.post(PREDICT, json=QUICK, headers=named),
        one.http.post(PREDICT, content=b"{", headers=named),
        one.http.get("/readyz", headers=named),
        one.http.put("/nothing", headers=named),
        one.admin.get("/load", headers=named),
    ]
    assert [reply.status_code for reply in replies] == [200, 400, 200, 404, 200]
    assert all(reply.headers.get_list(ROUTE_HEADER) == [ROUTE] for reply in replies)
    assert ROUTE_HEADER not in one.http.post(PREDICT, json=QUICK).headers


@pytest.mark.parametrize(("method", "body", "code"), METHODS)
def test_every_grpc_reply_repeats_the_pods_own_route(one, method, body, code):
    assert ended(one.channel, method, body, ROUTE) == (code, [ROUTE])


@pytest.mark.parametrize("route", ["shop/other", "other/m", CANARY_ROUTE, ""])
def test_a_request_for_another_identity_reaches_no_model(one, route):
    before = metric(one.admin, "modelet_requests_total"), one.load().request_seconds
    named = {ROUTE_HEADER: route}
    for reply in (
        one.http.post(PREDICT, json=QUICK, headers=named),
        one.http.get("/readyz", headers=named),
        one.admin.get("/load", headers=named),
    ):
        assert (reply.status_code, reply.headers.get(ROUTE_HEADER)) == (421, None)
    for method, body, _ in METHODS:
        assert ended(one.channel, method, body, route) == ("UNAVAILABLE", [])
    assert (metric(one.admin, "modelet_requests_total"), one.load().request_seconds) == before


def test_off_the_cluster_there_is_no_route_and_no_load(start, tmp_path):
    server = start(write_model(tmp_path, constant(1), "m.onnx"), "--grpc-port", "0")
    assert server.client.get("/healthz", headers={ROUTE_HEADER: ROUTE}).status_code == 421
    assert server.client.get("/load").status_code == 404
    with grpc.insecure_channel(server.grpc_address) as channel:
        assert ended(channel, INFER, infer_request(7), ROUTE) == ("UNAVAILABLE", [])


def is_probe(method, path):
    return FIND(method, path).route.kind == "probe"


def test_probes_scrapes_and_strays_are_no_load(one):
    before = one.load()
    for path in PROBES:
        assert is_probe("GET", path) and one.http.get(path).status_code == 200
    for path in ("/favicon.ico", "/load", "/v1/api-docs", "/v2/_catalog"):
        assert one.http.get(path).is_client_error
    one.admin.get("/metrics"), one.admin.get("/status")
    for method in ("ServerLive", "ServerReady", "ModelReady"):
        one.channel.unary_unary(f"/inference.GRPCInferenceService/{method}")(b"")
    one.channel.unary_unary("/tensorflow.serving.ModelService/GetModelStatus")(b"\n\x03\n\x01m")
    one.channel.unary_unary("/grpc.health.v1.Health/Check")(b"")
    after = one.load()

    assert (after.route, after.canary_percent, after.canary_pods) == (ROUTE, None, 0)
    assert after.request_seconds == before.request_seconds
    assert after.idle_seconds - before.idle_seconds == pytest.approx(after.seconds - before.seconds)


def test_every_documented_route_is_a_probe_or_is_load(one):
    paths = one.http.get("/openapi.json").json()["paths"]
    routes = [(method.upper(), path) for path, methods in paths.items() for method in methods]
    pages = ("/docs", "/page/models.json", "/openapi.json", "/swagger.json", "/v1", "/v2")
    assert ("POST", PREDICT) in routes
    for method, path in (*routes, *(("GET", page) for page in pages)):
        before = one.load().request_seconds
        one.http.request(method, path)
        was_load = one.load().request_seconds > before
        assert was_load == FIND(method, path).is_use != is_probe(method, path), path


def test_load_counts_requests_that_are_still_there_and_keeps_those_that_were_cancelled(one):
    def concurrency():
        first, second = one.load(), one.load()
        busy = second.request_seconds - first.request_seconds
        return round(busy / (second.seconds - first.seconds), 3)

    body = b'{"inputs": {"x": [7], "steps": %d}}' % ENDLESS
    head = b"POST %b HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % (PREDICT.encode(), len(body))
    before = one.load()
    with socket.create_connection((one.host, one.http.base_url.port)) as caller:
        caller.sendall(head + body)
        call = one.channel.unary_unary(INFER).future(infer_request(7, steps=ENDLESS))
        eventually(lambda: concurrency() == 2)
        during = one.load()
        call.cancel()
    eventually(lambda: concurrency() == 0)
    after = one.load()

    assert during.idle_seconds == 0 < after.idle_seconds < after.seconds - during.seconds
    assert before.request_seconds < during.request_seconds < after.request_seconds
    assert before.cpu_seconds < after.cpu_seconds


def test_the_cpu_time_that_scales_a_service_includes_its_workers(one):
    (worker,) = descendants(server := one.server.process.pid)
    before, of_server, of_worker = one.load(), cpu_seconds(server), cpu_seconds(worker)
    call = one.channel.unary_unary(INFER).future(infer_request(7, steps=ENDLESS))
    eventually(lambda: cpu_seconds(worker) > of_worker + 0.5)
    call.cancel()

    assert one.load().cpu_seconds - before.cpu_seconds > 0.45 > cpu_seconds(server) - of_server


def outlive_a_connection(one):
    with httpx.Client(base_url=one.http.base_url) as younger:
        for _ in range(2):  # One alone might have drawn the shorter life.
            eventually(lambda: younger.get("/healthz").headers.get("connection") == "close")


def test_an_old_connection_ends_with_a_reply_and_never_while_it_waits(one):
    def closes(connection):
        connection.request("GET", "/healthz")  # Unlike httpx, this would not hide a silent close.
        with connection.getresponse() as reply:
            return reply.read() and reply.will_close

    public, admin = (
        http.client.HTTPConnection(one.host, client.base_url.port)
        for client in (one.http, one.admin)
    )
    public.connect(), admin.connect()
    outlive_a_connection(one)

    assert (closes(public), closes(admin)) == (True, False)
    admin.close()


def test_a_caller_that_sends_ahead_loses_nothing_to_its_connections_age(one):
    with socket.create_connection((one.host, one.http.base_url.port), 60) as caller:
        outlive_a_connection(one)
        replies = caller.makefile("rb")
        for count in (20, 1, 20):
            caller.sendall(b"HEAD /healthz HTTP/1.1\r\n\r\n" * count)
            for _ in range(count):
                assert replies.readline() == b"HTTP/1.1 200 OK\r\n"
                assert "connection" not in http.client.parse_headers(replies)


def test_busy_callers_lose_no_request_as_their_connections_are_replaced(one):
    def call_through_three_connections(_):
        with httpx.Client(base_url=one.http.base_url, timeout=60) as client:
            for _ in range(3):
                while "connection" not in (reply := client.post(PREDICT, json=QUICK)).headers:
                    assert reply.json() == {"outputs": [7]}
                assert reply.json() == {"outputs": [7]}

    with ThreadPoolExecutor(4) as callers:
        list(callers.map(call_through_three_connections, range(4)))
