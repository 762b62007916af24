"""An ONNX model whose inputs are columns is called as a table, and as before."""

import json

import pytest

from tests.support.in_process import serve_in_process
from tests.support.models import write_model

GRAPH = """(float[N, 1] a, float[N] b, float[N, 2] data) => (float[N, 4] y) <int64[1] one = {1}> {
    column = Unsqueeze(b, one)
    y = Concat <axis = 1> (a, column, data)
}"""
INPUTS = [
    {"name": "a", "nullAs": -1},
    {"name": "b"},
    {"name": "data", "features": ["left", "right"]},
]
NAMES = ["a", "b", "left", "right"]
ROWS = [[None, 2, 3, 4], [5, 6, 7, 8]]
RECORDS = [dict(zip(NAMES, row, strict=True)) for row in ROWS]
COLUMNS = {name: [each[name] for each in RECORDS] for name in NAMES}
SPLIT = {"columns": NAMES[::-1], "data": [row[::-1] for row in ROWS]}
TENSORS = {"a": [[None], [5]], "b": [2, 6], "data": [[3, 4], [7, 8]]}
ANSWER = [[-1, 2, 3, 4], [5, 6, 7, 8]]
FLAT = [*ANSWER[0], *ANSWER[1]]


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("model"), GRAPH)
    return serve_in_process(model, signatures=[{"name": "serving_default", "inputs": INPUTS}])


def infer(client, *inputs):
    given = [
        {"name": name, "datatype": datatype, "shape": shape, "data": data}
        for name, datatype, shape, data in inputs
    ]
    return client.post("/v2/models/m/infer", content=json.dumps({"inputs": given})).json()


@pytest.mark.parametrize(
    ("body", "key"),
    [
        ({"instances": ROWS}, "predictions"),
        ({"instances": RECORDS}, "predictions"),
        ({"instances": SPLIT}, "predictions"),
        ({"inputs": RECORDS}, "predictions"),
        ({"inputs": ROWS}, "outputs"),
        ({"inputs": COLUMNS}, "outputs"),
        ({"inputs": SPLIT}, "outputs"),
        ({"inputs": TENSORS}, "outputs"),
        # The inputs are all there, so the rest is passed over, whatever it looks like.
        ({"inputs": {**TENSORS, "left": [0, 0], "right": [0, 0], "columns": []}}, "outputs"),
    ],
)
def test_predict_takes_a_table(client, body, key):
    assert client.call("predict", **body).json() == {key: ANSWER}


@pytest.mark.parametrize(
    "inputs",
    [
        [("any", "FP64", [2, 4], ROWS)],
        [(name, "INT64", [2, 1], cells) for name, cells in COLUMNS.items()],
        [(name, "FP32", [2], cells) for name, cells in COLUMNS.items()],
    ],
)
def test_infer_takes_a_table(client, inputs):
    (output,) = infer(client, *inputs)["outputs"]

    assert output == {"name": "y", "datatype": "FP32", "shape": [2, 4], "data": FLAT}


def test_null_is_refused_where_the_signature_gives_it_no_meaning(client):
    row = [1, None, 3, 4]

    assert "'b' of rows[0] is missing" in client.refusal("predict", instances=[row])
    assert "'b' of rows[0] is missing" in infer(client, ("x", "FP32", [1, 4], row))["error"]


def test_an_absent_column_is_named(client):
    record = {"a": 1, "b": 2, "left": 3}

    assert "lacks the column 'right'" in client.refusal("predict", instances=[record])


def test_serving_takes_a_table_beside_a_tensor_for_each_input(serve):
    client = serve("(float[N] a, float[N] b) => (float[N] y) { y = Sub(a, b) }")
    forms = [[[5, 9], [1, 2]], [[[5, 1], [9, 2]]], [{"b": 1, "a": 5}, {"a": 9, "b": 2}]]

    for inputs in forms:
        assert client.post("/v1/serving", json={"inputs": inputs}).json() == {"outputs": [[4, 7]]}


def test_its_metadata_keeps_the_inputs_and_the_docs_add_the_columns(client):
    inputs = client.get("/v2/models/m").json()["inputs"]

    assert [each["name"] for each in inputs] == ["a", "b", "data"]
    assert "Column `left`: float32" in client.get("/openapi.json").text
