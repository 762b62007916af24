"""A stable pod gives its canary an exact share of the requests that either could answer."""

import gzip
import http.client
import io
import json
import socket
from collections import Counter

import numpy as np
import pytest

from modelet.protos import message
from modelet.spec.pod_api import ROUTE_HEADER
from tests.support.captures import captured_in
from tests.support.models import constant
from tests.support.pods import CANARY, INFER, ROUTE, STABLE, free_ports, infer_request, pod
from tests.support.server import metric
from tests.support.text_models import TEXT_POSTS
from tests.support.waiting import eventually

PREDICT = "/v1/models/m:predict"
V2 = {"inputs": [{"name": "x", "datatype": "FP32", "shape": [1], "data": [0]}]}
ADDS = {STABLE: 1, CANARY: 2}


@pytest.fixture(scope="module")
def claim(tmp_path_factory):
    return tmp_path_factory.mktemp("logs")


@pytest.fixture(scope="module")
def pair(tmp_path_factory, claim):
    ports, folder = {**free_ports(), "GRPC_CONNECTION_SECONDS": 3600}, tmp_path_factory.mktemp
    as_canary = {"revision": CANARY, "canaryOf": STABLE}
    shared = {"exposedAt": "models.invalid/v1", "capture": {"uri": "pvc://logs/m"}}
    ports["CAPTURE_FOLDER"] = str(claim)
    with (
        pod(folder("stable"), "127.0.0.2", ports, constant(1), **shared) as stable,
        pod(folder("canary"), "127.0.0.3", ports, constant(2), **shared, **as_canary) as canary,
    ):
        yield stable, canary


@pytest.fixture
def canary(pair):
    return pair[1]


@pytest.fixture
def stable(pair, canary):
    """It begins by giving everything to the canary."""
    pair[0].share(100, canary.host)
    return pair[0]


def over_http(to):
    reply = to.http.post(PREDICT, json={"instances": [0]})
    assert reply.json() == {"predictions": [ADDS[reply.headers["modelet-revision"]]]}
    return reply.headers["modelet-revision"]


def over_grpc(to):
    body, call = to.channel.unary_unary(INFER).with_call(infer_request(0))
    (raw,) = message("inference.ModelInferResponse").FromString(body).raw_output_contents
    revision = dict(call.initial_metadata())["modelet-revision"]
    assert np.frombuffer(raw, np.float32).tolist() == [ADDS[revision]]
    return revision


def grpc_revision(to, method, request):
    call = to.channel.unary_unary(method).future(request)
    return dict(call.trailing_metadata())["modelet-revision"]


def tensorflow(method, kind, **fields):
    request = message(f"tensorflow.serving.{kind}Request")(**fields)
    return f"/tensorflow.serving.PredictionService/{method}", request.SerializeToString()


def tensorflow_inferences(**version):
    spec = {"name": "m", **version}
    tasks = [{"model_spec": {"name": "m"}}, {"model_spec": spec}]
    return [
        tensorflow("Predict", "Predict", model_spec=spec),
        tensorflow("Classify", "Classification", model_spec=spec),
        tensorflow("Regress", "Regression", model_spec=spec),
        tensorflow("MultiInference", "MultiInference", tasks=tasks),
    ]


@pytest.mark.parametrize("ask", [over_http, over_grpc])
def test_the_share_is_exact_on_one_connection_and_each_pod_counts_its_own(stable, canary, ask):
    def counts():
        answered = (metric(each.admin, "modelet_requests_total") for each in (stable, canary))
        return np.array([*answered, stable.forwards("answered")])

    stable.share(10, canary.host)
    before, revisions = counts(), []
    for index in range(300):
        revisions.append(ask(stable))
        if index % 7 == 0:  # It must use no card, or the hundreds would drift.
            stable.http.post("/v1/models/m/versions/1:predict", json={"instances": [0]})

    hundreds = [revisions[start : start + 100] for start in (0, 100, 200)]
    assert [each.count(CANARY) for each in hundreds] == [10, 10, 10]
    assert hundreds[0] != hundreds[1]
    assert (counts() - before).tolist() == [270 + 43, 30, 30]


def test_every_protocols_inference_is_shared(stable):
    for path, body in {
        PREDICT: {"instances": [0]},
        "/v1/models/m:classify": {},
        "/v1/models/m:regress": {},
        "/v2/models/m/infer": V2,
        "/v1/serving": {"inputs": [[0]]},
        "/v1/serving/%6d?a=b": {"inputs": [[0]]},
        "/serving_default/predict/": {"instances": [0]},
        "/models/m/serving_default/predict/": {"instances": [0]},
        **TEXT_POSTS,
    }.items():
        assert stable.http.post(path, json=body).headers["modelet-revision"] == CANARY, path
    assert {grpc_revision(stable, *each) for each in tensorflow_inferences()} == {CANARY}


def test_named_versions_metadata_and_probes_are_never_shared(stable):
    for line in (
        *("POST /v1/models/m/versions/1:predict", "POST /v1/models/m/labels/a:predict"),
        *("POST /v2/models/m/versions/1/infer", "POST /v2/repository/index", "GET /v1", "GET /v2"),
        *("GET /v1/models/m", "GET /v1/models/m/metadata", "GET /v2/models/m/ready"),
        *("GET /v2/models/m", "GET /v2/models/m/config", "POST /v2/repository/models/m/load"),
        *("GET /v1/models", "GET /info"),
        *("POST /v1/serving/m/versions/1", "POST /v1/rerank/versions/1"),
    ):
        assert stable.http.request(*line.split()).headers["modelet-revision"] == STABLE, line
    for method, request in (
        *tensorflow_inferences(version={"value": 0}),
        *tensorflow_inferences(version_label="a"),
        tensorflow("GetModelMetadata", "GetModelMetadata", model_spec={"name": "m"}),
        (INFER, infer_request(0, model_version="1")),
        ("/inference.GRPCInferenceService/ModelMetadata", b"\n\x01m"),
        ("/inference.GRPCInferenceService/ServerReady", b""),
        ("/tensorflow.serving.ModelService/HandleReloadConfigRequest", b""),
    ):
        assert grpc_revision(stable, method, request) == STABLE, method


@pytest.mark.parametrize("is_valid", [True, False])
def test_a_reply_has_each_header_once_and_the_canarys_errors_are_passed_on(stable, is_valid):
    sent = {"x-request-id": "r-1", ROUTE_HEADER: ROUTE}
    expected = sorted({**sent, "modelet-revision": CANARY, "modelet-model-version": "1"}.items())

    def ours(headers):
        return sorted((k, v) for k, v in headers if k.startswith(("modelet-", "x-")))

    reply = stable.http.post(PREDICT, json={"instances": [0 if is_valid else "a"]}, headers=sent)
    assert reply.status_code == (200 if is_valid else 400)
    assert ours(reply.headers.multi_items()) == expected
    assert max(Counter(name for name, _ in reply.headers.multi_items()).values()) == 1

    request = infer_request(0, steps=None if is_valid else 1)
    call = stable.channel.unary_unary(INFER).future(request, metadata=list(sent.items()))
    assert call.code().name == ("OK" if is_valid else "INVALID_ARGUMENT")
    assert is_valid or "'steps'" in call.details()
    assert ours(call.trailing_metadata()) == expected
    assert ours(call.initial_metadata()) == (expected if is_valid else [])


def test_compressed_chunked_and_large_bodies_cross_whole(stable):
    packed = gzip.compress(json.dumps(V2).encode())
    both_ways = {"content-encoding": "gzip", "accept-encoding": "gzip"}
    chunks = iter([packed[:9], packed[9:]])
    reply = stable.http.post("/v2/models/m/infer", content=chunks, headers=both_ways)
    assert (reply.headers["content-encoding"], reply.json()["outputs"][0]["data"]) == ("gzip", [2])

    tensor, stream = np.arange(2**21, dtype=np.float32), io.BytesIO()
    np.save(stream, tensor)
    reply = stable.http.post("/v1/serving", content=stream.getvalue())
    assert reply.headers["content-type"] == "application/octet-stream"
    assert np.array_equal(np.load(io.BytesIO(reply.content)), tensor + 2)

    body = stable.channel.unary_unary(INFER)(infer_request(*tensor.tolist()))
    (raw,) = message("inference.ModelInferResponse").FromString(body).raw_output_contents
    assert raw == (tensor + 2).tobytes()


def test_pipelined_requests_are_answered_in_order_whoever_answers(stable, canary):
    stable.share(50, canary.host)
    head = b"POST %b HTTP/1.1\r\ncontent-length: 21\r\n\r\n" % PREDICT.encode()
    revisions = Counter()
    with socket.create_connection((stable.host, stable.http.base_url.port), 60) as caller:
        caller.sendall(b"".join(head + b'{"instances": [%4d]}' % (10 * n) for n in range(100)))
        replies = caller.makefile("rb")
        for n in range(100):
            assert b" 200 " in replies.readline()
            headers = http.client.parse_headers(replies)
            revisions[revision := headers["modelet-revision"]] += 1
            answer = json.loads(replies.read(int(headers["content-length"])))
            assert answer == {"predictions": [10 * n + ADDS[revision]]}
    assert revisions == {STABLE: 50, CANARY: 50}


def test_the_share_follows_the_revision_config_and_outlasts_a_damaged_file(stable, canary):
    stable.guide('{"canary": ')
    eventually(lambda: "Cannot read" in stable.server.log.read_text())
    assert (stable.canary(), over_http(stable)) == ((100, 1), CANARY)

    stable.share(0, canary.host)
    assert {over_http(stable) for _ in range(100)} == {STABLE}

    stable.share(100, canary.host)
    stable.guide("{}")
    eventually(lambda: stable.canary() == (None, 0))
    assert (over_http(stable), over_grpc(stable)) == (STABLE, STABLE)


def test_a_path_on_a_shared_host_crosses_the_hop_and_hides_no_route_from_other_hosts(stable):
    def revision(path, host):
        reply = stable.http.post(path, json={"instances": [0]}, headers={"host": host})
        return reply.status_code == 200 and reply.headers["modelet-revision"]

    assert revision(f"/v1{PREDICT}", "models.invalid") == CANARY
    assert revision(f"/v1{PREDICT}", "Models.Invalid.:8443") == CANARY
    assert revision(PREDICT, "m.shop.svc") == CANARY
    assert not revision(f"/v1{PREDICT}", "m.shop.svc")
    assert not revision(f"/v12{PREDICT}", "models.invalid")


def test_a_canary_has_no_canary(stable, canary):
    canary.guide(json.dumps({"canary": {"percent": 100, "host": canary.host}}))
    for percent in (1, 2, 3):  # The stable pod reads its own file thrice meanwhile.
        stable.share(percent, canary.host)
    assert canary.canary() == (None, 0)


def test_a_request_is_captured_once_under_the_revision_that_answered(stable, canary, claim):
    def captured():
        records = [each for each in captured_in(claim / "m") if each.request_id in answered]
        return len(records) >= len(answered) and records

    stable.share(50, canary.host)
    replies = [stable.http.post(PREDICT, json={"instances": [0]}).headers for _ in range(30)]
    calls = [stable.channel.unary_unary(INFER).future(infer_request(0)) for _ in range(30)]
    replies += [dict(call.trailing_metadata()) for call in calls]

    answered = {each["x-request-id"]: each["modelet-revision"] for each in replies}
    records = eventually(captured)
    assert sorted((each.request_id, each.revision) for each in records) == sorted(answered.items())
    assert {(each.revision, each.canary) for each in records} == {(STABLE, False), (CANARY, True)}
