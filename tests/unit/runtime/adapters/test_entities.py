import json
from dataclasses import replace

import numpy as np
import pytest

from modelet.adapters.binding import bind_adapter
from modelet.adapters.python_api import Context
from modelet.backends.onnx.translators.transformers import translate
from modelet.errors import CheckFailed, InferenceFailed, InvalidSignature
from modelet.gate.checks import run_checks
from modelet.gate.contract.derive import contract_of
from modelet.loading.versions.manager import ModelManager
from modelet.spec.adapter import Adapter
from modelet.spec.tensorflow import TensorflowServing
from tests.support.adapters import view_of, write_json, write_text_model
from tests.support.documents import try_openapi
from tests.support.in_process import serve_in_process, sources_at
from tests.support.vocabularies import (
    ENTITY_LABELS,
    TEXTS,
    TOKEN_ANSWERS,
    as_entities,
    write_tagger,
    write_vocabulary,
)

ADAPTER = {"input": {"text": {}}, "output": {"tokenClassification": {}}}
IDS = {"input_ids": ("int64", None, None)}
LOGITS = {"logits": ("float32", None, None, None)}


def recorded(aggregation):
    answers = json.loads(TOKEN_ANSWERS.read_bytes())["entities"][aggregation]
    return [
        [each | {"score": pytest.approx(each["score"], abs=1e-5)} for each in as_entities(*pair)]
        for pair in zip(answers, TEXTS, strict=True)
    ]


@pytest.fixture(scope="module")
def tagger(tmp_path_factory):
    folder = write_tagger(tmp_path_factory.mktemp("tagger"))
    translate(folder, folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def client(tagger):
    return serve_in_process(tagger, adapter=ADAPTER)


def bound(folder, text=(), outputs=LOGITS, **settings):
    sides = {"input": {"text": dict(text)}, "output": {"tokenClassification": settings}}
    return bind_adapter(Adapter.parse(sides), view_of(folder, IDS, outputs))


def tagged(folder, text, tags, settings=(), **options):
    """The answer, if the model gives each token between the special ones the next of `tags`."""
    labels = sorted({"O", *tags.split()})
    adapter = bound(folder, settings, labels=labels, **options)
    context = Context(request={"text": text})
    inputs = adapter.reader.read(context)
    logits = np.eye(len(labels), dtype=np.float32)[list(map(labels.index, f"O {tags} O".split()))]
    return adapter.writer.write(inputs, [logits[None]], context)


def found(answer):
    return [(each["label"], each["text"]) for each in answer["entities"]]


def test_entities_are_those_of_transformers_pipeline(client):
    reply = client.post("/v1/serving", json={"items": [{"text": each} for each in TEXTS]})
    assert reply.json()["results"] == [{"entities": each} for each in recorded("Simple")]


@pytest.mark.parametrize("aggregation", ["None", "First"])
def test_other_aggregations_are_those_of_the_pipeline_too(tagger, aggregation):
    output = {"tokenClassification": {"aggregation": aggregation}}
    client = serve_in_process(tagger, adapter=ADAPTER | {"output": output})
    reply = client.post("/v1/serving", json={"items": [{"text": each} for each in TEXTS]})
    assert [each["entities"] for each in reply.json()["results"]] == recorded(aggregation)
    assert list(map(len, recorded(aggregation))) != list(map(len, recorded("Simple")))


def test_a_long_text_and_a_pair_are_refused(client):
    long = client.post("/v1/serving", json={"text": "Bo " * 39})
    pair = client.post("/v1/serving", json={"text": "Bo", "textPair": ""})
    assert (long.status_code, pair.status_code) == (400, 400)
    assert "more than the 40 tokens" in long.text and "one text at a time" in pair.text


def test_a_text_that_would_take_long_to_trace_is_refused(client):
    reply = client.post("/v1/serving", json={"text": "Bo" + " " * 2**19})
    assert reply.status_code == 400 and "run of spaces" in reply.text


def test_an_answer_says_that_its_text_was_cut(tmp_path):
    cut = {"maxTokens": 4, "truncate": True}
    answer = tagged(write_text_model(tmp_path), "it is a test", "B-X I-X", cut)
    assert (found(answer), answer["truncated"]) == ([("X", "it is")], True)


def test_a_prompt_holds_no_entities_and_moves_none(tmp_path):
    answer = tagged(write_text_model(tmp_path), "GOOD it", "B-X I-X I-X O", {"promptText": "a is "})
    assert [(each["start"], each["end"]) for each in answer["entities"]] == [(0, 4)]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ("B-X E-X S-X S-X", [("X", "it is"), ("X", "a"), ("X", "test")]),
        ("U-X B-X L-X I-X", [("X", "it"), ("X", "is a"), ("X", "test")]),
        ("by-day by-day O B-by-day", [("by-day", "it is"), ("by-day", "test")]),
    ],
)
def test_other_schemes_of_labels_give_whole_entities(tmp_path, tags, expected):
    assert found(tagged(write_text_model(tmp_path), "it is a test", tags)) == expected


def test_where_no_token_marks_a_word_spaces_end_one_and_start_no_entity(tmp_path):
    write_vocabulary(tmp_path, "bytes")
    tags = "B-X O B-X B-Y O B-Y"  # For the tokens a, b, a line feed, c, Ġ and Ġin.
    answer = tagged(tmp_path, "ab\nc  in", tags, aggregation="First")
    assert found(answer) == [("X", "ab"), ("Y", "c"), ("Y", "in")]


@pytest.mark.parametrize(
    ("logits", "message"),
    [(np.full((1, 3, 2), np.nan), "not finite"), (np.zeros((1, 2, 2)), "for 3 tokens")],
)
def test_scores_that_say_nothing_of_the_tokens_fail(tmp_path, logits, message):
    adapter = bound(write_text_model(tmp_path), labels=["O", "X"])
    inputs = adapter.reader.read(context := Context(request={"text": "it"}))
    with pytest.raises(InferenceFailed, match=message):
        adapter.writer.write(inputs, [logits], context)


def test_a_model_that_does_not_fit_is_refused_at_load(tmp_path):
    write_text_model(tmp_path)
    for shape, message in (((None, 2), "must be floats of shape"), ((None, None, 3), "2 labels")):
        with pytest.raises(InvalidSignature, match=message):
            bound(tmp_path, outputs={"logits": ("float32", *shape)}, labels=["O", "X"])
    with pytest.raises(InvalidSignature, match="set input to `text"):
        bind_adapter(Adapter.parse({"output": ADAPTER["output"]}), view_of(tmp_path, IDS, LOGITS))
    stored = json.loads((tmp_path / "tokenizer.json").read_bytes())
    swap = {"type": "Replace", "pattern": {"String": "A b"}, "content": "good"}
    write_json(tmp_path, "tokenizer.json", stored | {"normalizer": swap})
    with pytest.raises(InvalidSignature, match="cannot be traced"):
        bound(tmp_path, labels=["O", "X"])


def test_it_is_suggested_for_a_model_that_labels_tokens(tagger):
    manager = ModelManager(gpu=None)
    manager.apply([replace(each, suggests_adapter=True) for each in sources_at(tagger)])
    assert manager.catalog.first.adapter.spec.as_written() == {
        "input": {"text": {"maxTokens": 40, "truncate": False}},
        "output": {"tokenClassification": {"aggregation": "Simple"}},
    }


def test_the_contract_and_the_documents_describe_it(client):
    (model,) = contract_of([client.manager.catalog.first]).models
    assert model.adapter.output == "tokenClassification"
    assert model.adapter.meaning == {"aggregation": "Simple"}
    assert list(model.adapter.labels.names) == ENTITY_LABELS
    assert "/v1/serving" in try_openapi(client)
    assert "its entities" in client.get("/openapi.json").text


def test_a_check_can_expect_entities(tagger):
    spans = [{"label": each["label"], "text": each["text"]} for each in recorded("Simple")[0]]
    checks = [
        {"name": name, "request": {"text": TEXTS[0]}, "expect": {"response": {"entities": wanted}}}
        for name, wanted in (("right", spans), ("wrong", []))
    ]
    with pytest.raises(CheckFailed, match=r"Check 'wrong' .* at response\.entities") as caught:
        manager = ModelManager(gpu=None)
        manager.apply(sources_at(tagger, adapter=ADAPTER, checks=checks))
        run_checks(manager.catalog.first, TensorflowServing())
    assert "'right'" not in str(caught.value)
