import gzip

import pytest

from modelet.limits import LIMITS
from modelet.server.telemetry import metrics
from tests.support.in_process import serve_in_process, sources_at
from tests.support.models import HALF_PLUS_TWO, TEMPERED, constant, write_model
from tests.support.server import metric

ROW = {"instances": [2]}


@pytest.mark.parametrize(
    ("method", "path", "status", "word"),
    [
        ("POST", "/v1/models/m:predict?a=b", 200, "predictions"),
        ("POST", "/V1/Models/%6d/Versions/001:predict", 200, "predictions"),
        ("POST", "/v1/models/M:predict", 404, "'m'"),
        ("POST", "/v1/models/m/versions/77:predict", 404, "77"),
        ("POST", "/v1/models/m/labels/nightly:predict", 400, "nightly"),
        ("POST", "/v1/models/m:Predict", 400, "Malformed"),
        ("POST", "/v1/models/m:explain", 400, "Malformed"),
        ("POST", "/v1/models/m/versions/one:predict", 400, "Malformed"),
        ("POST", "/v1/models/m", 400, "Malformed"),
        ("GET", "/v1/models/m:predict", 400, "Malformed"),
        ("GET", "/v1/models/m/", 400, "Malformed"),
        ("POST", "/v1/models", 400, "Malformed"),
        ("GET", "/v1/models", 200, '"id":"m"'),
        ("GET", "/v1/models/absent", 404, "absent"),
        ("GET", "/v1/models/m/labels/any", 200, "AVAILABLE"),
        ("GET", "/predict", 404, "/v1/models/NAME"),
        ("GET", "/", 200, "alive"),
        ("GET", "/healthz", 200, "alive"),
        ("GET", "/readyz", 200, "ready"),
    ],
)
def test_routes(serve, method, path, status, word):
    reply = serve(HALF_PLUS_TWO).request(method, path, json=ROW)
    assert (reply.status_code, reply.headers["content-type"]) == (status, "application/json")
    assert word in reply.text


def test_bad_json_is_reported_ahead_of_an_unknown_model(serve):
    assert serve(HALF_PLUS_TWO).post("/v1/models/absent:predict", content="{").status_code == 400


def test_status_is_tensorflow_servings_document(serve):
    ok = {"error_code": "OK", "error_message": ""}
    assert serve(HALF_PLUS_TWO).get("/v1/models/m").json() == {
        "model_version_status": [{"version": "1", "state": "AVAILABLE", "status": ok}]
    }


def test_metadata_gives_aliases_nodes_types_and_shapes(serve):
    declared = {"name": "line", "method": "Regress", "inputs": [{"name": "in", "node": "x"}]}
    document = serve(HALF_PLUS_TWO, signatures=[declared]).get("/v1/models/m/metadata").json()

    assert document["model_spec"] == {"name": "m", "signature_name": "", "version": "1"}
    signatures = document["metadata"]["signature_def"]["signature_def"]
    dimensions = [{"size": "-1", "name": ""}, {"size": "1", "name": ""}]
    column = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": dimensions, "unknown_rank": False}}
    assert list(signatures) == ["serving_default", "line"]
    assert signatures["line"] == {
        "inputs": {"in": {**column, "name": "x"}},
        "outputs": {"outputs": {**column, "name": "y"}},
        "method_name": "tensorflow/serving/regress",
        "defaults": {},
    }


@pytest.mark.parametrize("body", [ROW, {"instances": ["bad"]}])
def test_replies_carry_version_revision_and_the_callers_id(serve, body):
    client = serve(HALF_PLUS_TWO, revision="7f3a9c1b")
    headers = client.post("/v1/models/m:predict", json=body, headers={"X-Request-Id": "r1"}).headers
    assert headers["modelet-model-version"] == "1"
    assert headers["modelet-revision"] == "7f3a9c1b"
    assert headers["x-request-id"] == "r1"


def test_off_the_cluster_there_is_no_revision(serve):
    headers = serve(HALF_PLUS_TWO).call("predict", **ROW).headers
    assert not {"modelet-revision", "x-request-id"} & set(headers)


def test_metrics_count_requests_and_rows(serve):
    client = serve(HALF_PLUS_TWO)
    client.answer("predict", instances=[1, 2, 3])
    client.refusal("predict", instances=[])
    client.post("/v1/models/made-up:predict", json=ROW)

    labels = {"model": "m", "version": "1", "protocol": "tensorflow", "operation": "predict"}
    assert metric(client, "modelet_requests_total", **labels, code="200") == 1
    assert metric(client, "modelet_requests_total", **labels, code="400") == 1
    assert metric(client, "modelet_requests_total", model="", code="404") == 1
    assert metric(client, "modelet_batch_rows_sum", model="m") == 3
    assert "made-up" not in client.get("/metrics").text


def test_a_body_over_the_limit_is_refused(serve, monkeypatch):
    monkeypatch.setattr(LIMITS, "body_bytes", 20)
    client = serve(HALF_PLUS_TWO)
    assert client.call("predict", instances=[1]).status_code == 200
    assert client.call("predict", instances=[1] * 20).status_code == 413
    chunked = client.post("/v1/models/m:predict", content=iter([b" " * 15] * 2))
    assert chunked.status_code == 413


@pytest.mark.parametrize(
    ("encoding", "encode", "status"),
    [
        ("x-gzip", gzip.compress, 200),
        ("UTF-8", bytes, 200),
        ("br", bytes, 400),
        ("gzip", bytes, 400),
    ],
)
def test_content_encodings(serve, encoding, encode, status):
    body, headers = encode(b'{"instances": [2]}'), {"Content-Encoding": encoding}
    reply = serve(HALF_PLUS_TWO).post("/v1/models/m:predict", content=body, headers=headers)
    assert reply.status_code == status


class TestPositional:
    def call(self, client, *inputs, path="/v1/serving"):
        reply = client.post(path, json={"inputs": inputs})
        assert reply.status_code == 200, reply.text
        return reply.json()["outputs"]

    @pytest.mark.parametrize("path", ["/v1/serving", "/v1/serving/", "/v1/serving/m"])
    def test_the_default_order_is_the_graphs(self, serve, path):
        assert self.call(serve(TEMPERED), [[2, 4]], [[2]], path=path) == [[[1, 2]], [[3]]]

    def test_ordered_nodes_set_the_order_and_may_be_inner(self, serve):
        client = serve(
            TEMPERED, orderedInputNodes=["t", "x"], orderedOutputNodes=["total", "hidden"]
        )
        assert self.call(client, [[2]], [[2, 4]]) == [[[3]], [[1, 2]]]
        predictions = client.answer("predict", instances=[{"x": [2, 4], "t": 2}])
        assert predictions == [{"total": [3], "hidden": [1, 2]}]

    def test_feeding_an_inner_node_cuts_off_what_is_before_it(self, serve):
        assert self.call(serve(TEMPERED, orderedInputNodes=["hidden"]), [[1, 2]]) == [
            [[1, 2]],
            [[3]],
        ]

    def test_an_input_may_be_read_back(self, serve):
        client = serve(HALF_PLUS_TWO, orderedOutputNodes=["x", "halved"])
        assert self.call(client, [[4]]) == [[[4]], [[2]]]

    def test_a_declared_default_signature_does_not_move_the_positions(self, serve):
        declared = {"name": "serving_default", "outputs": [{"name": "halved"}]}
        client = serve(HALF_PLUS_TWO, signatures=[declared])
        assert client.answer("predict", instances=[4]) == [[2]]
        assert self.call(client, [[4]]) == [[[4]]]

    @pytest.mark.parametrize(
        ("body", "words"),
        [
            ('{"inputs": [[[1, 2]]]}', ["list of 2", "'x'", "'t'", "a list of 1"]),
            ('{"inputs": {"x": 1, "t": 1}}', ["list of 2", "an object"]),
            ('{"instances": []}', ["'inputs'", "'instances'"]),
            ('{"inputs": [[[1]], [[1]]]}', ["'x'", "[any, 2]", "[1, 1]"]),
            ('{"inputs": [[[1, 2]], [[1]]]} {}', ["JSON"]),
        ],
    )
    def test_a_bad_body_is_refused(self, serve, body, words):
        reply = serve(TEMPERED).post("/v1/serving", content=body)
        assert reply.status_code == 400
        assert all(word in reply.json()["error"] for word in words), reply.text


def test_an_unloaded_versions_series_go_after_a_while(tmp_path, monkeypatch):
    write_model(tmp_path / "1", HALF_PLUS_TWO)
    client = serve_in_process(tmp_path)
    client.answer("predict", instances=[1])
    write_model(tmp_path / "2", HALF_PLUS_TWO)
    client.manager.apply(sources_at(tmp_path))
    client.answer("predict", instances=[1])
    assert metric(client, "modelet_requests_total", version="1") == 1

    monkeypatch.setattr(metrics, "KEPT_SECONDS", 0)

    assert 'version="1"' not in client.get("/metrics").text
    assert metric(client, "modelet_requests_total", version="2") == 1


def test_the_body_of_a_request_for_no_route_is_not_inflated(serve):
    reply = serve(constant(1)).post("/nothing", content=b"x", headers={"content-encoding": "gzip"})
    assert reply.status_code == 404
