"""What MLflow's routes do beyond the answers that tests/conformance compares with its own."""

import json
import math

import pytest

from modelet.errors import QueueFull, RequestError, RunTimeout, Unauthenticated
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.transport.http.call import HttpCall
from tests.support.in_process import serve_in_process
from tests.support.models import TEMPERED, write_model
from tests.support.paths import IRIS
from tests.support.server import metric

TABLE = route_table(ProtocolSettings())
MEASUREMENTS = ["sepal_length", "sepal_width", "petal_length", "petal_width"]
FLOWER = [5.1, 3.5, 1.4, 0.2]


@pytest.fixture(scope="module")
def tempered(tmp_path_factory):
    return serve_in_process(write_model(tmp_path_factory.mktemp("model"), TEMPERED))


@pytest.fixture(scope="module")
def iris():
    inputs = [{"name": "measurements", "node": "X", "features": MEASUREMENTS}]
    return serve_in_process(IRIS / "model.onnx", signatures=[{"name": "named", "inputs": inputs}])


def test_invocations_are_inference_and_the_others_are_probes():
    """The kind decides on tokens, load, the canary and a wake from zero."""
    calls = [("POST", "/invocations"), ("GET", "/ping"), ("HEAD", "/health")]

    assert [TABLE.find(*each).route.kind for each in calls] == ["inference", "probe", "probe"]


@pytest.mark.parametrize("path", ["/ping", "/health"])
def test_a_probe_gives_a_newline_until_the_server_stops(tempered, monkeypatch, path):
    assert (tempered.get(path).status_code, tempered.get(path).text) == (200, "\n")

    monkeypatch.setattr(tempered.manager.catalog, "draining", True)

    assert tempered.get(path).status_code == 503


@pytest.mark.parametrize(
    ("error", "status", "code"),
    [
        (Unauthenticated, 401, "UNAUTHENTICATED"),
        (QueueFull, 429, "REQUEST_LIMIT_EXCEEDED"),
        (RunTimeout, 504, "DEADLINE_EXCEEDED"),
        (RequestError, 500, "INTERNAL_ERROR"),
    ],
)
def test_the_servers_own_errors_have_mlflows_body(error, status, code):
    call = HttpCall("POST", "/invocations", b"", {})

    body = TABLE.find(call.method, call.path).error_reply(call, error("Why."))

    assert (call.reply_status, json.loads(body)) == (
        status,
        {"error_code": code, "message": "Why."},
    )


def test_tensors_go_by_input_and_are_counted(tempered):
    for body in (
        {"inputs": {"x": [[1, 0]], "t": [[0]]}},
        {"instances": [{"x": [1, 0], "t": [0]}]},
    ):
        scaled = tempered.post("/invocations", json=body).json()["predictions"]["scaled"]

        assert (scaled[0][0], math.isnan(scaled[0][1])) == (math.inf, True)
    assert metric(tempered, "modelet_requests_total", protocol="mlflow", operation="predict") == 2


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"inputs": {"x": [[1, 2]], "t": [[1]]}, "params": {"t": 2}}, "the model takes none"),
        ({"inputs": {"x": [[1, 2]], "t": [[1]]}, "signature_name": "a"}, "in the URL"),
        ({"inputs": {"x": [[1, 2]]}}, "lacks the input 't'"),
        ({"inputs": [[1, 2]]}, "Send objects keyed by input"),
        ({"instances": [{"x": [1, 2], "t": [1]}, {"x": [1, 2]}]}, "rows[1] must have the keys"),
        ({"dataframe_records": [{"x": 1}]}, "takes no table"),
        ({"x": 1}, "exactly one of 'dataframe_split'"),
    ],
)
def test_what_cannot_take_effect_is_refused(tempered, body, words):
    reply = tempered.post("/invocations", json=body)

    assert (reply.status_code, words in reply.json()["message"]) == (400, True), reply.text


def test_features_are_columns_and_a_record_holds_a_rows_scores(iris):
    record = dict(zip(MEASUREMENTS[::-1], FLOWER[::-1], strict=True))

    def invoke(**body):
        return iris.post("/invocations?signature_name=named", json=body).json()["predictions"]

    (answer,), whole = invoke(dataframe_records=[record]), invoke(instances=[record])

    assert answer["output_label"] == "setosa"
    assert whole == {name: [value] for name, value in answer.items()}
    assert whole == invoke(inputs={"measurements": [FLOWER]})


def test_a_python_model_gets_a_list_as_its_items(tmp_path):
    (tmp_path / "echo.py").write_text(
        "import modelet\nclass Echo(modelet.Model):\n    def predict(self, items): return items"
    )
    client, items = serve_in_process(tmp_path, entrypoint="echo:Echo"), ["1", {"a": 1}]

    for key in ("instances", "inputs", "dataframe_records"):
        assert client.post("/invocations", json={key: items}).json() == {"predictions": items}
    assert "a list of items" in client.post("/invocations", json={"inputs": {"a": 1}}).text
