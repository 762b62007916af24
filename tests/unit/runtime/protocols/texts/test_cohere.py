import pytest

from tests.support.text_models import LIMIT, sigmoid

V1, V2 = "/v1/rerank", "/v2/rerank"
DOCUMENTS = ["bad", "good good", "", "it is good", "a test"]
# Beside a query of one word, a chunk has twelve. These have 1, 3 and 2 that are good.
LONG = "good " + "a " * 11 + "good " * 3 + "a " * 9 + "good good"


def ranks(client, path, documents, query="test", **body):
    results = client.ask(path, query=query, documents=documents, **body)["results"]
    return [(each["index"], each["relevance_score"]) for each in results]


def scored(*logits_by_index):
    return [(index, pytest.approx(sigmoid(logit))) for index, logit in logits_by_index]


@pytest.mark.parametrize("path", [V1, V2])
def test_the_best_comes_first_with_a_score_from_0_to_1(client, path):
    expected = scored((1, 2), (3, 1), (2, 0), (4, 0), (0, -1))
    assert ranks(client, path, DOCUMENTS, model="reranker") == expected
    assert ranks(client, path, DOCUMENTS, top_n=2, priority=3) == expected[:2]
    assert ranks(client, path, DOCUMENTS, top_n=99) == expected
    logit = client.ask("/v1/serving/reranker", text="test", textPair="good good")["classes"]
    assert logit == [{"label": "LABEL_0", "score": 2}]


@pytest.mark.parametrize(("path", "version"), [(V1, "1"), (V2, "2")])
def test_the_reply_has_the_fields_of_both_cohere_and_jina(client, path, version):
    reply = client.ask(path, query="a test", documents=["good", "it is"])
    assert reply.keys() == {"id", "results", "model", "usage", "meta"}
    assert (reply["model"], reply["usage"]) == ("reranker", {"total_tokens": 13})
    assert reply["meta"] == {"api_version": {"version": version}, "tokens": {"input_tokens": 13}}


def test_documents_come_back_as_they_were_sent(client):
    def returned(path, **body):
        results = client.ask(path, query="a", documents=sent, **body)["results"]
        return [each.get("document") for each in results]

    sent = [{"text": "bad", "id": 2**70, "tags": [{"é": None}]}, 'good "é"']
    assert returned(V1) == returned(V2, return_documents=True) == [{"text": sent[1]}, sent[0]]
    assert returned(V2) == returned(V1, return_documents=False) == [None, None]
    sent[0]["tags"] = ["long"] * 50_000
    assert returned(V1)[1] == sent[0]


def test_rank_fields_picks_what_is_read(client):
    documents = [{"title": "good", "text": "bad bad"}, {"title": "bad", "text": "good"}]
    assert ranks(client, V1, documents, rank_fields=[]) == scored((1, 1), (0, -2))
    assert ranks(client, V1, documents, rank_fields=["title"]) == scored((0, 1), (1, -1))
    assert ranks(client, V1, documents, rank_fields=["title", "text"]) == scored((1, 0), (0, -1))


@pytest.mark.parametrize(
    ("path", "body", "logit", "tokens"),
    [
        (V1, {}, 1, LIMIT),
        (V1, {"max_chunks_per_doc": 2}, 3, 2 * LIMIT),
        (V1, {"max_chunks_per_doc": 10**30}, 3, 2 * LIMIT + 6),
        (V1, {"max_tokens_per_doc": 14}, 2, LIMIT + 6),
        (V2, {}, 3, 2 * LIMIT + 6),
        (V2, {"max_tokens_per_doc": 14}, 2, LIMIT + 6),
        (V2, {"max_tokens_per_doc": 1}, 1, 5),
        (V2, {"max_chunks_per_doc": 1}, 1, LIMIT),
    ],
)
def test_a_long_document_has_the_score_of_its_best_chunk(client, path, body, logit, tokens):
    reply = client.ask(path, query="test", documents=[LONG], **body)
    assert reply["results"][0]["relevance_score"] == pytest.approx(sigmoid(logit))
    assert reply["usage"]["total_tokens"] == tokens


@pytest.mark.parametrize("path", [V1, V2])
def test_a_long_query_leaves_a_document_half_of_the_room(client, path):
    documents = ["good", "good " * 30]
    assert ranks(client, path, documents, "a " * 20) == scored((1, 7), (0, 1))


def test_chunks_of_several_batches_go_to_their_own_documents(client):
    documents = ["good", LONG, "bad", "a " * 30 + "good good", "a"]
    expected = scored((1, 3), (3, 2), (0, 1), (4, 0), (2, -1))
    assert ranks(client, V2, documents, model="small") == expected


def test_of_two_labels_the_one_named_relevant_counts(client):
    assert client.ask("/v1/serving/pair", text="a", textPair="good")["classes"][0]["score"] == 2
    assert ranks(client, V1, ["bad", "good"], model="pair") == scored((1, 3), (0, -3))


def test_an_output_that_holds_scores_is_not_squashed_again(client):
    assert ranks(client, V1, ["good"], model="scored") == [(0, 0.25)]
    documents = ["good " + "a " * 30, "bad"]
    error = client.ask(V2, 500, model="scored", query="a", documents=documents)["message"]
    assert error.startswith("documents[1]: The model gave the score -0.25")
    assert "activation" in error


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"query": ""}, "'query' is empty"),
        ({"query": None}, "'query' is missing"),
        ({"documents": []}, "empty list"),
        ({"documents": "a"}, "must be a list"),
        ({"documents": ["a", 1]}, "documents[1] must be a string or an object"),
        ({"documents": [{"image": "a"}]}, "documents[0] has no field 'text'"),
        ({"documents": [{"text": 1}]}, "'text' of documents[0] must be a string"),
        ({"documents": ["a"] * 10_001}, "at most 10000"),
        ({"rank_fields": ["title"]}, "documents[0] has no field 'title'"),
        ({"rank_fields": ["text", "text"]}, "more than once"),
        ({"top_n": 0}, "'top_n' must be"),
        ({"return_documents": "yes"}, "true or false"),
        ({"relevant_spans": {}}, "has 'relevant_spans'"),
        ({"documents": ["a " * 121_000], "max_tokens_per_doc": 10**6}, "10000 chunks"),
    ],
)
def test_a_bad_field_is_refused_by_name(client, body, words):
    error = client.ask(V2, 400, **{"query": "a", "documents": ["a"], **body})
    assert words in error["message"]
    assert error["detail"] == error["message"]
