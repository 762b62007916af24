"""Each example against the library that its model came from. `make examples` has the slow ones."""

import json
import math
import runpy

import numpy as np
import pytest
from PIL import Image, ImageOps

from tests.support.captures import captured_in
from tests.support.clients import run_with_clients
from tests.support.examples import EXAMPLES, MINILM_ANSWERS, assert_readme_is_true, copy_example
from tests.support.manual import code_blocks
from tests.support.paths import ROOT


@pytest.mark.hub
def test_minilm_embeds_as_sentence_transformers_does(start):
    recorded = json.loads(MINILM_ANSWERS.read_bytes())
    items = [{"text": each["text"] * each["times"]} for each in recorded]
    server = start(EXAMPLES / "minilm/service.yaml")
    results = server.client.post("/v1/serving", json={"items": items}).json()["results"]
    for result, expected in zip(results, recorded, strict=True):
        assert len(result["embedding"]) == 384
        assert result["embedding"][::16] == pytest.approx(expected["every16th"], abs=1e-5)
    assert_readme_is_true("minilm", server)


@pytest.mark.hub
@pytest.mark.parametrize(
    "target",
    [
        "hf://Xenova/all-MiniLM-L6-v2",
        "hf://sentence-transformers/all-MiniLM-L6-v2 --file model.safetensors",
    ],
)
def test_a_hugging_face_name_is_enough_to_embed_a_sentence(start, target):
    short, *_, long = json.loads(MINILM_ANSWERS.read_bytes())
    client = start(*target.split()).client
    embedding = client.post("/v1/serving", json={"text": short["text"]}).json()["embedding"]
    assert embedding[::16] == pytest.approx(short["every16th"], abs=1e-5)
    refused = client.post("/v1/serving", json={"text": long["text"] * long["times"]})
    assert "more than the 256 tokens" in refused.json()["error"]


@pytest.mark.hub
def test_the_readmes_text_example_prints_what_it_says(start):
    blocks = code_blocks((ROOT / "README.md").read_text())
    target = next(text.split()[-1] for _, text in blocks if "serve hf://" in text)
    (script,) = (text for language, text in blocks if language == "python")

    printed = run_with_clients("-c", script.replace("http://localhost:8080", start(target).url))

    shown = json.loads(script.partition("# About ")[2])
    assert json.loads(printed) == pytest.approx(shown, abs=1e-5)


def test_the_xgboost_pipeline_answers_as_xgboost_does(start, tmp_path):
    folder = copy_example("xgboost", tmp_path)
    script = runpy.run_path(str(folder / "train.py"))
    pipeline = script["train"]()
    script["export"](pipeline, folder / "model")
    table, _ = script["customers"](200, seed=1)
    table.loc[0, "plan"] = "never seen"
    examples = [
        {key: None if value == "" or value != value else value for key, value in row.items()}
        for row in table.to_dict("records")
    ]
    assert {key for each in examples for key in each if each[key] is None} == {
        "monthly_fee",
        "region",
    }

    server = start(folder / "service.yaml")
    reply = server.client.post("/v1/models/churn:classify", json={"examples": examples})

    scores = [
        [dict(row)[label] for label in ("stays", "leaves")] for row in reply.json()["results"]
    ]
    np.testing.assert_allclose(scores, pipeline.predict_proba(table), atol=1e-5)
    assert_readme_is_true("xgboost", server)


def test_the_python_adapter_answers_as_scikit_learn_does(start, tmp_path):
    folder = copy_example("python-adapter", tmp_path)
    script = runpy.run_path(str(folder / "train.py"))
    classifier = script["train"]()
    script["export"](classifier, folder / "model")
    risk = classifier.predict_proba([[math.log(500), 1]])[0, 1]
    payment = {"amount": 400, "currency": "GBP", "time": "2030-01-05T03:20"}
    items = [payment | {"threshold": risk + step} for step in (-0.01, 0.01)]

    server = start(folder / "service.yaml")
    results = server.client.post("/v1/serving", json={"items": items}).json()["results"]

    expected = {"risk": pytest.approx(risk, abs=1e-5), "euros": 500}
    assert results == [expected | {"review": True}, expected | {"review": False}]
    assert_readme_is_true("python-adapter", server)


def test_each_digit_on_the_page_is_found_and_classified(start, tmp_path):
    folder = copy_example("find-and-classify", tmp_path)
    script = runpy.run_path(str(folder / "train.py"))
    digits = script["main"](folder)

    server = start(folder / "service.yaml", "--capture", tmp_path / "log", "--drain-seconds", "0")
    reply = server.client.post("/v1/serving", content=(folder / "page.png").read_bytes())
    refused = server.client.post("/v1/serving", json={})
    clear = Image.new("LA", (page := Image.open(folder / "page.png")).size)
    clear.putalpha(ImageOps.invert(page))
    clear.save(folder / "clear.png")
    on_clear = server.client.post("/v1/serving", content=(folder / "clear.png").read_bytes())
    server.process.terminate()

    assert on_clear.json() == reply.json()
    found = [(tuple(each["box"][:2]), each["digit"]) for each in reply.json()]
    assert found == list(zip(script["CORNERS"], digits, strict=True))
    assert reply.text in (folder / "README.md").read_text()
    assert refused.json() == {"error": "Send a PNG file as the body."}
    server.process.wait(60)
    records = captured_in(tmp_path / "log")  # Calls between its models are no callers' requests.
    assert [each.response for each in records] == [reply.content, refused.content, reply.content]
