"""Table models on every route, with one server for all cases.

answers.jsonl has what MLServer 1.7.1 and KServe 0.21 answered to their own clients' requests.
tests/examples/test_table_servers.py records it.
"""

import io
import json

import grpc
import numpy as np
import pytest

from modelet.protos import message
from tests.support import tables
from tests.support.clients import run_client_tests
from tests.support.server import serving
from tests.support.table_servers import assert_same_answer, recorded, write_models

FRAME = tables.penguins()[0].iloc[[0, 3, 8, 200, 300]]
NAMES, RECORDS = list(FRAME), tables.records(FRAME)
ROWS = [list(each.values()) for each in RECORDS]
COLUMNS = {name: [each[name] for each in RECORDS] for name in NAMES}
PLAIN = [[0.39, 0.18, 1.81, 37.5], [0.46, 0.13, 2.11, 55.0]]
PREDICT, INFER = "/v1/models/pipeline:predict", "/v2/models/pipeline/infer"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    models = write_models(tmp_path_factory.mktemp("models"))
    with serving(tmp_path_factory.mktemp("log") / "server.log", models, "--allow-pickle") as server:
        yield server


@pytest.fixture(scope="module")
def species():
    return tables.pipeline().predict(FRAME).tolist()


@pytest.fixture(scope="module")
def scores():
    return pytest.approx(tables.pipeline().predict_proba(FRAME), abs=1e-12)


def post(server, path, body, status=200):
    reply = server.client.post(path, content=json.dumps(body))
    assert reply.status_code == status, reply.text
    return reply.json()


def call(server, method, request, reply):
    with grpc.insecure_channel(server.grpc_address) as channel:
        return message(reply).FromString(channel.unary_unary(method)(request.SerializeToString()))


def tensor(name, data, datatype=None, **fields):
    datatype = datatype or ("BYTES" if name in tables.CATEGORIES else "FP64")
    return {"name": name, "datatype": datatype, "shape": [len(data)], "data": data, **fields}


def tensors(**replaced):
    return [replaced.get(name) or tensor(name, cells) for name, cells in COLUMNS.items()]


@pytest.mark.parametrize("case", recorded(), ids=lambda case: case["title"])
def test_the_answer_is_the_other_servers(server, case):
    reply = server.client.post(case["path"], content=case["request"])

    assert reply.status_code == 200, reply.text
    assert_same_answer(reply.json(), case["answer"])


def test_kserves_client_works(server, species):
    given = {"FRAME": json.dumps(COLUMNS), "SPECIES": json.dumps(species)}

    assert run_client_tests("with_kserve_tables.py", server, **given) > 0


@pytest.mark.parametrize(
    ("body", "key"),
    [
        ({"instances": ROWS}, "predictions"),
        ({"instances": RECORDS}, "predictions"),
        ({"instances": {"columns": NAMES, "data": ROWS}}, "predictions"),
        ({"inputs": RECORDS}, "predictions"),
        ({"inputs": COLUMNS}, "outputs"),
    ],
)
def test_predict_takes_every_form(server, species, scores, body, key):
    assert post(server, PREDICT, body) == {key: species}
    answer = post(server, PREDICT, {**body, "signature_name": "predict_proba"})
    assert np.array(answer[key]) == scores


def test_infer_answers_one_row_by_column_as_it_answers_many(server, scores):
    def ask(record, status=200, **datatypes):
        inputs = [tensor(name, [cell], datatypes.get(name)) for name, cell in record.items()]
        return post(
            server, INFER, {"inputs": inputs, "outputs": [{"name": "predict_proba"}]}, status
        )

    backwards = (dict(reversed(each.items())) for each in RECORDS)
    assert np.array([ask(each)["outputs"][0]["data"] for each in backwards]) == scores
    whole, huge = (RECORDS[0] | {"body_mass_g": mass} for mass in (3750, 2**53 + 1))
    assert ask(whole, body_mass_g="INT64") == ask(RECORDS[0])
    assert "would round" in ask(huge, 400, body_mass_g="INT64")["error"]
    assert "lacks the column 'island'" in ask(dict([*whole.items()][1:]), 400)["error"]


def test_a_long_request_keeps_its_order(server, species):
    assert post(server, PREDICT, {"instances": RECORDS * 600}) == {"predictions": species * 600}


def test_classify_and_regress_take_columns_as_features(server, scores):
    results = post(server, "/v1/models/pipeline:classify", {"examples": RECORDS})["results"]
    assert [label for label, _ in results[0]] == ["Adelie", "Chinstrap", "Gentoo"]
    assert np.array([[score for _, score in row] for row in results]) == scores

    shared = {"bill_length": None, "bill_depth_mm": 13.2, **{f"other{n}": n for n in range(30)}}
    own = {"flipper_length_mm": [211], "body_mass_g": 4500}
    body = {"context": dict(reversed(shared.items())), "examples": [own]}
    values = post(server, "/v1/models/regressor:regress", body)["results"]
    by_position = {"instances": [[None, 13.2, 211, 4500]]}
    assert values == post(server, "/v1/models/regressor:predict", by_position)["predictions"]


@pytest.mark.parametrize("inputs", [[ROWS], RECORDS, COLUMNS, {"columns": NAMES, "data": ROWS}])
def test_serving_takes_every_form(server, species, inputs):
    assert post(server, "/v1/serving/pipeline", {"inputs": inputs}) == {"outputs": [species]}


def test_the_forms_with_no_names_take_one_tensor(server):
    expected = post(server, "/v1/models/linear:predict", {"instances": PLAIN})["predictions"]
    samples = {"samples": [[{"data": row, "shape": [4]}] for row in PLAIN]}
    np.save(saved := io.BytesIO(), PLAIN)
    raw = {"inference-header-content-length": "0"}

    by_sample = post(server, "/v1/serving/linear", samples)["samples"]
    binary = server.client.post("/v1/serving/linear", content=saved.getvalue())
    whole = server.client.post(
        "/v2/models/linear/infer", content=saved.getvalue()[-64:], headers=raw
    )

    assert [each["data"][0] for (each,) in by_sample] == expected
    assert np.load(io.BytesIO(binary.content)).tolist() == expected
    assert np.frombuffer(whole.content[-16:], np.int64).tolist() == expected


def test_tfdeploy_takes_rows_and_records(server, species):
    body = {"instances": [*RECORDS[:2], *ROWS[2:]]}

    answer = post(server, "/models/pipeline/serving_default/predict/", body)

    assert answer == {"predictions": [{"predict": each} for each in species]}


@pytest.mark.parametrize(
    "inputs",
    [
        tensors(),
        tensors(body_mass_g=tensor("body_mass_g", [3750, None, 3475, 5100, 3300], "INT64")),
        tensors(sex=tensor("sex", [each or float("nan") for each in COLUMNS["sex"]])),
        tensors(
            sex=tensor(
                "sex", list(map(json.dumps, COLUMNS["sex"])), parameters={"content_type": "pd_json"}
            )
        ),
        [tensor("any name", ROWS, "BYTES", shape=[5, 6])],
    ],
)
def test_infer_takes_each_way_to_write_a_missing_value(server, scores, inputs):
    body = {"inputs": inputs, "outputs": [{"name": "predict_proba"}]}

    (output,) = post(server, INFER, body)["outputs"]

    assert np.reshape(output["data"], output["shape"]) == scores


def test_a_method_can_be_ranked(server, species):
    outputs = [{"name": "predict_proba", "parameters": {"classification": 1}}]

    (output,) = post(server, INFER, {"inputs": tensors(), "outputs": outputs})["outputs"]

    assert [each.split(":")[2] for each in output["data"]] == species


def test_tensorflows_grpc_takes_a_tensor_for_each_column(server, species):
    request = message("tensorflow.serving.PredictRequest")(model_spec={"name": "pipeline"})
    for name, cells in COLUMNS.items():
        given = request.inputs[name]
        given.tensor_shape.dim.add(size=len(cells))
        if name in tables.CATEGORIES:
            given.dtype = "DT_STRING"
            given.string_val.extend(each.encode() if each else b"\xff" for each in cells)
        else:
            given.dtype = "DT_FLOAT"
            given.float_val.extend(FRAME[name])

    method = "/tensorflow.serving.PredictionService/Predict"
    reply = call(server, method, request, "tensorflow.serving.PredictResponse")

    assert [each.decode() for each in reply.outputs["predict"].string_val] == species


def without_sex(holder):
    return {name: value for name, value in holder.items() if name != "sex"}


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (PREDICT, {"instances": [without_sex(RECORDS[0])]}, "lacks the column 'sex'"),
        (PREDICT, {"inputs": without_sex(COLUMNS)}, "lacks the column 'sex'"),
        (PREDICT, {"inputs": {"input": [[1, 2, 3, 4]], "text": [["a", "b"]]}}, "lacks the column"),
        ("/v1/models/pipeline:classify", {"examples": [without_sex(RECORDS[0])]}, "column 'sex'"),
        ("/v1/serving/pipeline", {"inputs": [without_sex(RECORDS[0])]}, "lacks the column 'sex'"),
        ("/v1/serving/linear", {"inputs": [[1, 2, 3, 4]] * 4}, "one list of rows"),
        ("/v1/models/linear:predict", {"instances": [[1, None, 3, 4]]}, "1 of rows[0] is missing"),
        ("/models/linear/predict/predict/", {"instances": [PLAIN[0], [1]]}, "instances[1]: It has"),
        (INFER, {"inputs": tensors()[:-1]}, "lacks the column 'sex'"),
        (INFER, {"inputs": []}, "lacks the column 'island'"),
        (INFER, {"inputs": tensors() * 2}, "given twice"),
        (
            INFER,
            {"inputs": [tensor("x", [1] * 6, shape=[1, 6])]},
            "'island' of rows[0] must be text",
        ),
        (INFER, {"inputs": [tensor("x", [1] * 6)]}, "must have shape [rows, 6]"),
        (INFER, {"inputs": [tensor("x", [1], "FP128")]}, "Use one of BOOL"),
        (INFER, {"inputs": [tensor("x", [1.5], "INT64")]}, "must hold int64"),
        (
            INFER,
            {"inputs": [tensor("sex", ["AA=="], parameters={"content_type": "base64"})]},
            "is not decoded",
        ),
        (INFER, {"inputs": tensors(), "outputs": [{"name": "proba"}]}, "'predict_proba'"),
        (
            "/v2/models/linear/infer",
            {"inputs": [tensor("x", [1, 2, 2**53 + 1, 4], "INT64", shape=[1, 4])]},
            "Column 2 of rows[0] is 9007199254740993, which float64 would round",
        ),
    ],
)
def test_a_bad_table_is_refused_by_name(server, path, body, words):
    assert words in post(server, path, body, 400)["error"]


def test_descriptions_show_columns_and_not_how_they_are_grouped(server):
    metadata = server.client.get("/v2/models/pipeline").json()
    config = server.client.get("/v2/models/pipeline/config").json()
    definitions = server.client.get("/v1/models/pipeline/metadata").json()["metadata"]
    unnamed = server.client.get("/v2/models/linear").json()

    assert metadata["inputs"][:2] == [
        {"name": "island", "datatype": "BYTES", "shape": [-1, 1]},
        {"name": "bill length", "datatype": "FP64", "shape": [-1, 1]},
    ]
    assert {"name": "predict_proba", "datatype": "FP64", "shape": [-1, 3]} in metadata["outputs"]
    assert [each["name"] for each in config["input"]] == NAMES
    assert definitions["signature_def"]["signature_def"]["predict"]["inputs"].keys() == set(NAMES)
    assert unnamed["inputs"] == [{"name": "input", "datatype": "FP64", "shape": [-1, 4]}]


@pytest.mark.parametrize("model", ["pipeline", "linear", "lightgbm"])
def test_each_example_in_the_docs_is_answered(server, model):
    paths = server.client.get("/openapi.json", params={"model": model}).json()["paths"]
    examples = [
        (path, example["value"])
        for path, item in paths.items()
        if "post" in item
        for example in item["post"]["requestBody"]["content"]["application/json"][
            "examples"
        ].values()
    ]

    assert len(examples) > 6
    for path, body in examples:
        post(server, path, body)
    assert ("Column `sex`: string, may be null" in json.dumps(paths)) == (model == "pipeline")
