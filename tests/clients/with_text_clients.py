"""The clients of OpenAI, Cohere, Hugging Face and LangChain. One process imports them all once."""

import json
import os
import re

import cohere
import numpy as np
import openai
import pytest
import tiktoken
from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError
from langchain_openai import OpenAIEmbeddings

URL = f"http://{os.environ['MODELET_HTTP']}"
VECTORS = {text: np.array(each) for text, each in json.loads(os.environ["VECTORS"]).items()}
TEXTS = list(VECTORS)
DOCUMENTS = ["bad", "good good", "it is good"]
SCORES = [pytest.approx(1 / (1 + np.exp(-logit))) for logit in (2, 1, -1)]


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.fixture(scope="module")
def client():
    with openai.OpenAI(base_url=f"{URL}/v1", api_key="unused", max_retries=0) as client:
        yield client


@pytest.mark.parametrize("options", [{}, {"encoding_format": "float", "user": "me"}])
def test_openai_gets_vectors_in_base64_by_default_or_as_floats(client, options):
    reply = client.embeddings.create(model="embedder", input=TEXTS, **options)
    assert [each.embedding for each in reply.data] == [pytest.approx(VECTORS[t]) for t in TEXTS]
    assert reply.usage.prompt_tokens == reply.usage.total_tokens == 9
    assert reply.model == "embedder"


def test_openai_asks_for_dimensions_and_lists_the_models(client):
    (cut,) = client.embeddings.create(model="embedder", input="good", dimensions=2).data
    assert cut.embedding == pytest.approx(unit(VECTORS["good"][:2]))
    assert [each.id for each in client.models.list()] == ["embedder", "reranker", "classifier"]


def test_openai_raises_its_own_errors(client):
    with pytest.raises(openai.NotFoundError, match="names work") as caught:
        client.embeddings.create(model="text-embedding-3-small", input="good")
    assert caught.value.code == "model_not_found"
    with pytest.raises(openai.BadRequestError, match="tokens that this model takes") as caught:
        client.embeddings.create(model="embedder", input="good " * 99)
    assert caught.value.param == "input"
    with pytest.raises(openai.BadRequestError, match="is a reranker"):
        client.embeddings.create(model="reranker", input="good")


def test_langchain_is_told_the_setting_that_makes_it_work(monkeypatch):
    # OpenAI's own vocabulary would have to be downloaded.
    ranks = {bytes([each]): each for each in range(256)}
    stand_in = tiktoken.Encoding("bytes", pat_str=".", mergeable_ranks=ranks, special_tokens={})
    monkeypatch.setattr(tiktoken, "encoding_for_model", lambda name: stand_in)
    settings = {"base_url": f"{URL}/v1", "api_key": "unused", "model": "embedder"}

    with pytest.raises(openai.BadRequestError, match="check_embedding_ctx_length=False"):
        OpenAIEmbeddings(**settings).embed_documents(TEXTS)

    embeddings = OpenAIEmbeddings(**settings, check_embedding_ctx_length=False)
    assert embeddings.embed_documents(TEXTS) == [pytest.approx(VECTORS[text]) for text in TEXTS]
    assert embeddings.embed_query("good") == pytest.approx(VECTORS["good"])


@pytest.mark.parametrize("kind", [cohere.Client, cohere.ClientV2])
def test_both_of_coheres_clients_rerank(kind):
    client = kind(base_url=URL, api_key="unused")
    reply = client.rerank(model="reranker", query="a test", documents=DOCUMENTS)
    assert [each.index for each in reply.results] == [1, 2, 0]
    assert [each.relevance_score for each in reply.results] == SCORES
    assert reply.meta.tokens.input_tokens == 21

    with pytest.raises(cohere.BadRequestError, match="is a text embedding model"):
        client.rerank(model="embedder", query="a", documents=DOCUMENTS)
    with pytest.raises(cohere.NotFoundError, match="names work"):
        client.rerank(model="rerank-v3.5", query="a", documents=DOCUMENTS)


def test_coheres_options():
    documents = [{"title": text, "text": "a"} for text in DOCUMENTS]
    options = {"rank_fields": ["title"], "return_documents": True, "max_chunks_per_doc": 2}
    first = cohere.Client(base_url=URL, api_key="unused")
    (best,) = first.rerank(query="a", documents=documents, top_n=1, **options).results
    assert (best.index, best.document.text, best.document.title) == (1, "a", "good good")

    second = cohere.ClientV2(base_url=URL, api_key="unused")
    reply = second.rerank(model="reranker", query="a", documents=DOCUMENTS, max_tokens_per_doc=1)
    assert reply.results[0].relevance_score == SCORES[1]


@pytest.mark.parametrize("path", ["", "/embed"])
def test_the_hubs_client_extracts_features(path):
    client = InferenceClient(URL + path)
    assert client.feature_extraction("good") == pytest.approx(unit(VECTORS["good"])[np.newaxis])
    options = {"normalize": False, "dimensions": 3, "truncate": True}
    cut = client.feature_extraction(TEXTS, truncation_direction="left", **options)
    assert cut == pytest.approx(np.array([VECTORS[text][:3] for text in TEXTS]))
    with pytest.raises(HfHubHTTPError, match="Its prompts are: 'query'"):
        client.feature_extraction("good", prompt_name="passage")


def test_the_hubs_client_classifies_and_reads_the_info():
    # It takes the first of the reply, which from TEI is the best class.
    best = InferenceClient(f"{URL}/predict?model=classifier").text_classification("good")
    assert (best.label, best.score) == ("short", SCORES[1])
    client = InferenceClient(URL, provider="hf-inference")
    assert client.get_endpoint_info()["model_id"] == "embedder"
    assert client.health_check()


@pytest.mark.parametrize("code", json.loads(os.environ["MANUAL"]), ids=lambda code: code.split()[1])
def test_an_example_of_the_manual_prints_its_answer(code, capsys):
    exec(code.replace("http://localhost:8080", URL), {})
    assert re.search(r"\d\.\d", capsys.readouterr().out)
