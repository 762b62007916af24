from dataclasses import replace

import pytest

from tests.support.adapters import write_text_model
from tests.support.in_process import serve_models, sources_at
from tests.support.text_models import EMBEDDER, text_model, write_embedder

EMBED = "/v1/embeddings"


def answering_model(client, name):
    """Only 'unit' normalises."""
    (vector,) = client.ask(EMBED, model=name, input="a")["data"]
    return "unit" if max(vector["embedding"]) <= 1 else "embedder"


@pytest.mark.parametrize("name", ["unit", "Acme/Unit-v2", "acme/unit-v2", "Unit-v2", "UNIT"])
def test_a_model_goes_by_its_own_name_and_its_repositorys(client, name):
    assert answering_model(client, name) == "unit"


@pytest.mark.parametrize("name", [None, "", "owner/embedder"])
def test_no_name_means_the_first_and_a_local_copy_may_have_any_owner(client, name):
    assert answering_model(client, name) == "embedder"


@pytest.mark.parametrize("name", ["text-embedding-3-small", "Other/Unit-v2", "Other/unit"])
def test_another_models_name_is_refused_with_those_that_work(client, name):
    error = client.ask(EMBED, 404, model=name, input="a")["error"]
    assert error["code"] == "model_not_found"
    assert all(each in error["message"] for each in ("'embedder'", "'Acme/Unit-v2'", "--name"))


def test_a_repository_that_is_served_twice_names_neither(tmp_path):
    model = text_model(write_embedder(tmp_path), "embedding") | {
        "uri": "hf://a/b",
        "root": tmp_path,
    }
    client = serve_models(model | {"name": "queries"}, model | {"name": "passages"})
    reply = client.post(EMBED, json={"model": "a/b", "input": "a"})
    assert (reply.status_code, "'queries', 'passages'" in reply.text) == (400, True)


@pytest.mark.parametrize(
    ("model", "words"),
    [
        ("reranker", "is a reranker. It answers /v1/rerank, /v2/rerank, /rerank, /predict"),
        ("classifier", "is a text classifier. It answers /predict and /v1/serving"),
        ("python", "has a Python adapter"),
        ("tensors", "takes tensors, as it has no spec.model.adapter"),
    ],
)
def test_a_route_that_a_model_cannot_answer_says_what_kind_it_is(client, model, words):
    for message in (
        client.ask(EMBED, 400, model=model, input="a")["error"]["message"],
        client.ask(f"/embed?model={model}", 422, inputs="a")["error"],
    ):
        assert f"needs a text embedding model, but {model!r} {words}" in message
        assert "These models can answer: 'embedder', 'unit'." in message


def test_an_encoder_whose_files_settle_no_adapter_says_what_to_set(tmp_path):
    client = serve_models()
    (source,) = sources_at(write_text_model(tmp_path, EMBEDDER))
    client.manager.apply([replace(source, suggests_adapter=True)])

    message = client.post(EMBED, json={"input": "a"}).json()["error"]["message"]

    assert "`modelet init`" in message
    assert "set pooling to Mean" in message


def test_a_token_classifier_does_not_predict(client):
    error = client.ask("/predict?model=tagger", 422, inputs="a")["error"]
    assert "gives entities, as it is a token classifier. It answers /v1/serving." in error


@pytest.mark.parametrize("model", ["embedder", "classifier"])
def test_only_a_reranker_reranks(client, model):
    error = client.ask("/v1/rerank", 400, model=model, query="a", documents=["a"])
    assert f"needs a reranker, but {model!r} is a text " in error["message"]
