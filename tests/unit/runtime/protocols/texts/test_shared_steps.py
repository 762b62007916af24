"""These routes have the limits, the queue and the metrics of all others."""

import asyncio
import gzip
import json

import pytest

from modelet.adapters.text import TextReader
from modelet.budget import BUDGET
from modelet.limits import LIMITS
from modelet.serving.scheduling.scheduler import Scheduler
from tests.support.documents import try_openapi
from tests.support.server import metric
from tests.support.text_models import TEXT_POSTS, sigmoid, vector_of
from tests.support.waiting import eventually

LABELS = {
    "/v1/embeddings": ("openai", "embed", "embedder"),
    "/v1/rerank": ("cohere", "rerank", "reranker"),
    "/v2/rerank": ("cohere", "rerank", "reranker"),
    "/embed": ("tei", "embed", "embedder"),
    "/rerank": ("tei", "rerank", "reranker"),
    "/predict": ("tei", "classify", "reranker"),
}


def with_text(path, text):
    *others, (key, _) = TEXT_POSTS[path].items()
    return {**dict(others), key: [text]}


@pytest.fixture
def small_budget():
    usual = BUDGET.limit
    BUDGET.resize(16 * 2**20)
    yield
    BUDGET.resize(usual)


@pytest.fixture
def queued(monkeypatch):
    """The number of tokens of each text, in the order in which they join a queue."""
    lengths, run = [], Scheduler.run

    def noting(self, batcher, tensors):
        lengths.append(tensors[0].shape[1])
        return run(self, batcher, tensors)

    monkeypatch.setattr(Scheduler, "run", noting)
    return lengths


@pytest.mark.parametrize("path", TEXT_POSTS)
def test_a_request_is_counted_and_may_be_compressed(client, path):
    labels = dict(zip(("protocol", "operation", "model"), LABELS[path], strict=True))
    before = metric(client, "modelet_requests_total", code="200", **labels)
    body = gzip.compress(json.dumps(TEXT_POSTS[path]).encode())

    reply = client.post(path, content=body, headers={"content-encoding": "gzip"})

    assert reply.headers["modelet-model-version"] == "1"
    assert metric(client, "modelet_requests_total", code="200", **labels) == before + 1


@pytest.mark.parametrize("path", TEXT_POSTS)
def test_the_budget_and_the_limit_of_a_body_apply(client, path, small_budget, monkeypatch):
    before = BUDGET.bytes
    assert "maxQueueMiB" in str(client.ask(path, 413, **with_text(path, "a " * 2**17)))
    assert BUDGET.bytes <= before

    monkeypatch.setattr(LIMITS, "body_bytes", 100)
    assert "maxBodyMiB" in str(client.ask(path, 413, **with_text(path, "a " * 50)))


@pytest.mark.parametrize("path", TEXT_POSTS)
def test_a_full_queue_says_to_try_again(client, path, monkeypatch):
    monkeypatch.setattr(client.manager.catalog.find(LABELS[path][2]).scheduler, "_max_waiting", 0)
    reply = client.post(path, json=TEXT_POSTS[path])
    assert (reply.status_code, reply.headers["retry-after"]) == (429, "1")
    assert reply.json().get("error_type", "Overloaded") == "Overloaded"


def test_a_full_queue_does_not_refuse_a_question_about_the_model(client, monkeypatch):
    monkeypatch.setattr(client.manager.catalog.first.scheduler, "_max_waiting", 0)
    assert client.get("/info").json()["model_id"] == "embedder"


def test_the_examples_of_the_openapi_document_work(client):
    assert try_openapi(client, "/openapi.json?model=embedder").keys() > {"/v1/embeddings", "/embed"}
    assert try_openapi(client, "/openapi.json?model=pair").keys() > {"/v1/rerank", "/v2/rerank"}


@pytest.mark.parametrize("path", ["/rerank?model=small", "/v1/rerank", "/v2/rerank"])
def test_a_list_longer_than_a_batch_runs_in_order_of_length(client, queued, path):
    counts = [3, 9, 1, 7, 5, 10, 2, 8, 4, 6]
    texts = ["good " * count for count in counts]
    is_tei = "?" in path
    body = {"texts": texts} if is_tei else {"documents": texts, "model": "small"}

    reply = client.ask(path, query="a", **body)

    batches = [sorted(queued[start : start + 4]) for start in (0, 4, 8)]
    assert sorted(batches) == [[5, 6], [7, 8, 9, 10], [11, 12, 13, 14]]
    ranks = [tuple(each.values())[:2] for each in (reply if is_tei else reply["results"])]
    assert ranks == [(counts.index(n), pytest.approx(sigmoid(n))) for n in range(10, 0, -1)]


def test_a_model_with_state_gets_a_long_list_in_the_callers_order(client, queued, monkeypatch):
    runner = client.manager.catalog.find("small").adapter.batcher.runner
    monkeypatch.setattr(runner, "has_state", True)
    counts = [3, 9, 1, 7, 5, 10]

    client.ask("/v1/serving/small", items=[{"text": "good " * count} for count in counts])

    assert queued == [count + 2 for count in counts]


def test_one_batch_is_tokenised_while_another_runs_and_no_more(client, monkeypatch):
    read, run, texts, seen = TextReader.read, Scheduler.run, [], []

    def reading(self, context):
        texts.append(context.request)
        return read(self, context)

    async def running(self, batcher, tensors):
        await asyncio.to_thread(eventually, lambda: len(texts) >= 8)
        seen.append(len(texts))
        return await run(self, batcher, tensors)

    monkeypatch.setattr(TextReader, "read", reading)
    monkeypatch.setattr(Scheduler, "run", running)
    client.ask("/rerank?model=small", query="a", texts=["a"] * 16)

    assert (seen[:4], len(seen)) == ([8] * 4, 16)


def test_a_sorted_list_is_answered_and_refused_by_the_callers_own_places(client):
    texts = ["a " * (index % 7) + "good" for index in range(150)]
    before = BUDGET.bytes

    data = client.ask("/v1/embeddings", input=texts)["data"]
    assert [each["embedding"] for each in data] == [pytest.approx(vector_of(t)) for t in texts]

    for fault, status in (("bad", 500), ("a " * 20, 400)):
        error = client.ask("/v1/embeddings", status, input=[*texts[:99], fault, *texts[99:]])
        assert error["error"]["message"].startswith("input[99]: ")
    items = [{"text": text} for text in texts]
    error = client.ask("/v1/serving", 400, items=[*items, 1])["error"]
    assert error.startswith("items[150]: ")
    eventually(lambda: BUDGET.bytes <= before)


def test_callers_on_different_protocols_share_batches(client):
    before = metric(client, "modelet_batch_rows_count", model="embedder")
    posts = [(path, TEXT_POSTS[path]) for path in ("/v1/embeddings", "/embed")] * 15

    assert {reply.status_code for reply in client.post_at_once(*posts)} == {200}
    assert metric(client, "modelet_batch_rows_count", model="embedder") - before < len(posts)
