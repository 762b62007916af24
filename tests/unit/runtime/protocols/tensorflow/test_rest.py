import gzip
from dataclasses import replace

import pytest

from modelet.serving.catalog import Entry, VersionStatus
from tests.support.in_process import serve_in_process
from tests.support.models import HALF_PLUS_TWO, constant, write_model

PREDICT = "/v1/models/m:predict"
ROW = b'{"instances": [2]}'


@pytest.fixture
def versions(tmp_path):
    for version in (1, 2):
        write_model(tmp_path / str(version), constant(version))
    return serve_in_process(tmp_path, versions={"all": True, "labels": {"très stable": 1}})


def change_signature(client, **fields):
    """Gives serving_default what no small ONNX model has."""
    signatures = client.manager.catalog.first.signatures
    signatures["serving_default"] = replace(signatures["serving_default"], **fields)


@pytest.mark.parametrize(
    ("selector", "version"),
    [("", 2), ("/versions/1", 1), ("/versions/0002", 2), ("/LABELS/tr%C3%A8s%20stable", 1)],
)
def test_the_path_picks_a_version(versions, selector, version):
    path = f"/v1/models/m{selector}"
    reply = versions.post(f"{path}:predict", content=ROW)
    assert reply.json() == {"predictions": [2 + version]}
    assert reply.headers["modelet-model-version"] == str(version)
    assert versions.post(f"{path}:regress", json={"examples": [{"x": 0}]}).json() == {
        "results": [version]
    }
    assert versions.get(f"{path}/metadata").json()["model_spec"]["version"] == str(version)


@pytest.mark.parametrize(
    ("path", "status"),
    [
        ("m/versions/0/metadata", 404),
        (f"m/versions/{2**63 - 1}", 404),
        (f"m/versions/{2**63}", 400),
        ("m/versions/-1", 400),
        ("m/versions/1/labels/stable", 400),
        ("m/labels/new/metadata", 400),
        ("absent/labels/new/metadata", 400),
        ("absent/labels/new", 404),
        ("absent/metadata", 404),
        ("m/metadata/", 400),
    ],
)
def test_a_selector_that_picks_nothing_gets_the_originals_status(versions, path, status):
    assert versions.get(f"/v1/models/{path}").status_code == status


@pytest.mark.parametrize(
    ("selector", "listed"),
    [
        ("", ["2", "1"]),
        ("/versions/1", ["1"]),
        ("/labels/new", ["2", "1"]),
        ("/METADATA", ["2", "1"]),
    ],
)
def test_status_lists_versions_highest_first(versions, selector, listed):
    statuses = versions.get(f"/v1/models/m{selector}").json()["model_version_status"]
    assert [each["version"] for each in statuses] == listed


def test_status_answers_while_no_version_is_loaded(versions):
    statuses = (
        VersionStatus(3, "LOADING"),
        VersionStatus(2, "END", "ModelNotFound", "No file \udcff."),
        VersionStatus(0, "END"),
    )
    versions.manager.catalog.entries = {"m": Entry("m", statuses=statuses)}

    ok = {"error_code": "OK", "error_message": ""}
    failed = {"error_code": "NOT_FOUND", "error_message": "No file ?."}
    assert versions.get("/v1/models/m").json()["model_version_status"] == [
        {"version": "3", "state": "LOADING", "status": ok},
        {"version": "2", "state": "END", "status": failed},
        {"version": "0", "state": "END", "status": ok},
    ]
    assert versions.post(PREDICT, content=ROW).status_code == 404


def test_a_gzip_body_is_inflated_and_the_reply_never_compressed(serve):
    client, headers = serve(HALF_PLUS_TWO), {"Content-Encoding": "gzip", "Accept-Encoding": "gzip"}
    reply = client.post(PREDICT, content=gzip.compress(ROW), headers=headers)
    assert reply.json() == {"predictions": [[3]]}
    assert "content-encoding" not in reply.headers
    for broken in (ROW, gzip.compress(ROW)[:-9]):
        assert client.post(PREDICT, content=broken, headers=headers).status_code == 400


@pytest.mark.parametrize("cors", [False, True])
def test_options_needs_an_origin_and_only_cors_adds_headers(serve, cors):
    client = serve(HALF_PLUS_TWO, tensorflowServing={"cors": cors})
    replies = [
        client.options(PREDICT, headers={"Origin": "https://app.example"}),
        client.options(PREDICT, headers={"Origin": "null"}),
        client.options(PREDICT),
        client.post(PREDICT, content=ROW),
        client.get("/v1/models/absent"),
    ]
    assert [reply.status_code for reply in replies] == [200, 400, 400, 200, 404]
    for reply in replies:
        names = ("origin", "methods", "headers")
        allowed = [reply.headers.get(f"access-control-allow-{name}") for name in names]
        assert allowed == (["*", "POST, GET", "Content-Type"] if cors else [None] * 3)


@pytest.mark.parametrize(
    "feature",
    [
        None,
        [[1.0]],
        {"a": 1},
        {"b64": 1},
        {"b64": "!"},
        [1, 2.5],
        ["a", 1],
        2**63,
        [{"b64": ""}, 1],
    ],
)
@pytest.mark.parametrize("verb", ["classify", "regress"])
def test_a_malformed_feature_is_reported_ahead_of_an_unknown_model(serve, verb, feature):
    client = serve(HALF_PLUS_TWO)
    for body in (
        {"examples": [{"f": feature}]},
        {"examples": [{"f": 1}], "context": {"f": feature}},
    ):
        reply = client.post(f"/v1/models/absent:{verb}", json=body)
        assert reply.status_code == 400
        assert "Feature 'f'" in reply.json()["error"]


@pytest.mark.parametrize(
    ("route", "body", "status"),
    [
        ("absent:regress", {"examples": [{"f": [1, True], "g": [], "h": {"b64": "QQ"}}]}, 404),
        ("absent:regress", {"examples": []}, 400),
        ("absent:regress", {"examples": [{}], "context": None}, 400),
        ("absent:predict", {"signature_name": 1}, 400),
        ("absent:predict", {"instances": []}, 404),
    ],
)
def test_checks_come_in_the_originals_order(serve, route, body, status):
    assert serve(HALF_PLUS_TWO).post(f"/v1/models/{route}", json=body).status_code == status


def test_method_names_count_only_when_the_check_is_on(serve):
    declared = [{"name": "line", "method": "Regress"}]
    examples = [{"x": 2}]
    assert serve(HALF_PLUS_TWO).answer("regress", examples=examples) == [3]

    client = serve(HALF_PLUS_TWO, signatures=declared, tensorflowServing={"checkMethodName": True})
    assert "tensorflow/serving/regress" in client.refusal("regress", examples=examples)
    assert "serving/classify" in client.refusal(
        "classify", examples=examples, signature_name="line"
    )
    assert client.answer("regress", examples=examples, signature_name="line") == [3]
    assert client.answer("predict", instances=[2], signature_name="line") == [[3]]
    change_signature(client, method_name="custom")
    assert "'custom'" in client.refusal("predict", instances=[2])


def test_an_input_may_be_called_b64(serve):
    client = serve("(float[N] b64) => (float[N] y) { y = Neg(b64) }")
    assert client.answer("predict", instances=[{"b64": 1}]) == [-1]
    assert client.answer("predict", inputs={"b64": [1]}) == [-1]


def test_only_an_output_named_as_bytes_comes_as_base64(serve):
    nodes = "y = Identity(x) y_bytes = Identity(x)"
    client = serve(f"(string[N] x) => (string[N] y, string[N] y_bytes) {{ {nodes} }}")
    hi = {"b64": "aGk="}
    assert client.answer("predict", instances=[hi]) == [{"y": "hi", "y_bytes": hi}]
    assert client.answer("predict", inputs=["hi"]) == {"y": ["hi"], "y_bytes": [hi]}
