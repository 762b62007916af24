"""What the page is told of a model, and the examples that both pages offer."""

import io
import json

import numpy as np
import pytest

from modelet.errors import StartupError
from tests.support import tables
from tests.support.documents import try_openapi
from tests.support.examples import EXAMPLES
from tests.support.in_process import serve_in_process, serve_models
from tests.support.models import DENSE, TEMPERED, constant, identity, write_model

MODEL = """from modelet import Model


class Echo(Model):
    example_request = EXAMPLE

    def predict(self, items):
        return items
"""
ADAPTER = """from modelet.adapters import Adapter


class Sum(Adapter):
    def to_tensors(self, request, context):
        return [[request["pair"]]]

    def from_tensors(self, outputs, context):
        return {"sum": outputs[0]}
"""


def forms(client):
    return client.get("/page/model.json?name=m").json()["forms"]


def examples(form):
    return {each["title"]: json.loads(each["body"]) for each in form["examples"]}


def check(name, request):
    return {"name": name, "request": request, "expect": {"response": {"any": 1}}}


def offered(client):
    """The OpenAPI document's examples, by path."""
    paths = client.get("/openapi.json").json()["paths"]
    bodies = {path: e["post"]["requestBody"]["content"] for path, e in paths.items() if "post" in e}
    return {
        path: [each["value"] for each in body["application/json"].get("examples", {}).values()]
        for path, body in bodies.items()
    }


def python_model(folder, example):
    (folder / "model.py").write_text(MODEL.replace("EXAMPLE", example))
    return serve_in_process(folder, format="Python", entrypoint="model:Echo")


def test_a_pipelines_encoder_gives_the_categories_and_its_classes_come_first(tmp_path):
    client = serve_in_process(tables.save(tables.pipeline(), tmp_path / "model.skops"))
    first, *others = forms(client)

    assert (first["signature"], first["editor"], first["upload"]) == (
        "predict_proba",
        "fields",
        "csv",
    )
    assert first["outputs"][0]["labels"] == ["Adelie", "Chinstrap", "Gentoo"]
    assert [each["signature"] for each in others] == ["serving_default", "decision_function"]
    categories = {
        each["name"]: list(map(json.loads, each["categories"])) for each in first["fields"]
    }
    assert {name: each for name, each in categories.items() if each} == {
        "island": ["Biscoe", "Dream", "Torgersen"],
        "sex": ["female", "male"],
    }


def test_every_example_of_a_booster_has_a_category_that_it_knows():
    client = serve_in_process(EXAMPLES / "penguins/model.json")
    posted = try_openapi(client)
    (form,) = forms(client)

    assert {"/v1/models/m:regress", "/v2/models/m/infer", "/invocations"} <= posted.keys()
    assert examples(form)["Made up"] in posted["/v1/models/m:predict"]


def test_checks_fill_the_forms_of_their_own_signature(serve):
    named = {"name": "named", "inputs": [{"name": "x", "features": ["a", "b"]}]}
    checks = [
        check("row", {"signature_name": "named", "examples": [{"b": 2, "a": 1}]}),
        check("tensor", {"inputs": [[3, 4]]}),
        check("example", {"examples": [{"x": [5, 6]}]}),
    ]
    table, tensors = forms(serve(DENSE, signatures=[named], checks=checks))

    assert examples(table) == {"row": {"instances": [{"a": 1, "b": 2}]}}
    assert examples(tensors) == {
        "tensor": {"inputs": [[3, 4]]},
        "example": {"instances": [{"x": [5, 6]}]},
    }


def test_the_short_checks_of_a_file_fill_the_form(tmp_path):
    write_model(tmp_path, constant(0))
    checks = [
        {"name": name, "request": {"instances": x}, "expect": {"response": {"predictions": x}}}
        for name, x in (("long", [1] * 10_000), ("short", [2]))
    ]
    (tmp_path / "checks.json").write_text(json.dumps(checks))
    model = {"name": "m", "uri": str(tmp_path), "checksFile": "checks.json"}

    assert examples(forms(serve_models(model, gated=True))[0]) == {"short": {"instances": [2]}}


@pytest.mark.parametrize(("activation", "are_known"), [("Sigmoid", True), ("None", False)])
def test_the_form_knows_whether_an_adapter_gives_probabilities(serve, activation, are_known):
    output = {"classification": {"labels": ["a", "b"], "activation": activation}}
    form = forms(serve(identity("float", "[N, 2]"), adapter={"output": output}))[0]
    assert form["gives_probabilities"] is are_known


def test_a_very_wide_table_is_typed_as_json(serve):
    inputs = [{"name": "x", "features": [f"c{n}" for n in range(201)]}]
    form = forms(
        serve(identity("float", "[N, 201]"), signatures=[{"name": "a", "inputs": inputs}])
    )[0]
    assert (form["editor"], form["upload"]) == ("json", "csv")
    assert len(examples(form)["Made up"]["instances"][0]) == 201


def test_a_python_model_offers_the_example_of_its_class(tmp_path):
    client = python_model(tmp_path, '{"id": 2**70}')
    (form,) = forms(client)

    assert examples(form) == {"Example": {"id": 2**70}}
    assert offered(client)["/v1/models/m:predict"] == [{"instances": [{"id": 2**70}]}]


def test_an_example_that_is_no_json_fails_the_load_by_name(tmp_path):
    with pytest.raises(StartupError, match=r"model:Echo\.example_request as JSON failed"):
        python_model(tmp_path, "b'bytes'")


def test_an_adapter_has_its_checks_as_examples_or_else_none(tmp_path):
    write_model(tmp_path, DENSE)
    (tmp_path / "adapter.py").write_text(ADAPTER)
    adapter = {"python": {"entrypoint": "adapter:Sum"}}

    client = serve_in_process(tmp_path, adapter=adapter)
    assert examples(forms(client)[0]) == {}
    assert offered(client)["/v1/serving"] == offered(client)["/v1/models/m:classify"] == []

    checks = [check("two", {"items": [{"pair": [1, 2]}, {"pair": [3, 4]}]})]
    client = serve_in_process(tmp_path, adapter=adapter, checks=checks)
    assert examples(forms(client)[0]) == {"two": {"pair": [1, 2]}}
    assert offered(client)["/v1/serving"][0] == {"pair": [1, 2]}
    assert offered(client)["/v1/models/m:classify"] == []


def test_a_version_can_be_described_and_called_by_its_number(tmp_path):
    for version in (1, 2):
        write_model(tmp_path / str(version), constant(version))
    client = serve_in_process(tmp_path, versions={"all": True})

    older = client.get("/page/model.json?name=m&version=1").json()
    assert (older["version"], [e["number"] for e in older["versions"]]) == ("1", ["2", "1"])
    assert client.post("/v1/serving/m/versions/1", json={"inputs": [[0]]}).json() == {
        "outputs": [[1]]
    }
    assert client.get("/page/model.json?name=m&version=3").status_code == 404
    assert client.post("/v1/serving/m/versions/3", json={"inputs": [[0]]}).status_code == 404


def test_npy_arrays_go_to_the_signature_that_the_query_names(serve):
    client = serve(TEMPERED, signatures=[{"name": "sum", "outputs": [{"name": "total"}]}])
    np.save(body := io.BytesIO(), np.float32([[2, 4]]))
    np.save(body, np.float32([[2]]))

    binary = {"content-type": "application/octet-stream"}
    reply = client.post("/v1/serving?signature_name=sum", content=body.getvalue(), headers=binary)
    assert np.load(io.BytesIO(reply.content)).tolist() == [[3]]
