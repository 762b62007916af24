import pytest

from tests.support.in_process import serve_models
from tests.support.text_models import (
    LIMIT,
    sigmoid,
    text_model,
    unit,
    vector_of,
    write_embedder,
)

FITS = "a " * (LIMIT - 2)
POOLED = """(int64[N, T] input_ids) => (float[N, 1] sentence_embedding) <int64[1] across = {1}> {
    ids = Cast<to = 1>(input_ids)
    sentence_embedding = ReduceMean(ids, across)
}"""


@pytest.mark.parametrize("path", ["/embed", "/embed?model=unit", "/"])
def test_embed_normalises_unless_told_not_to(client, path):
    good, test = vector_of("good"), vector_of("a test")
    assert client.ask(path, inputs="good") == [pytest.approx(unit(good))]
    raw = client.ask(path, inputs=["good", "a test"], normalize=False)
    assert raw == [pytest.approx(good), pytest.approx(test)]
    assert client.ask(path, inputs="good", dimensions=2) == [pytest.approx(unit(good[:2]))]
    cut = client.ask(path, inputs="good", dimensions=2, normalize=False)
    assert cut == [pytest.approx(good[:2])]


@pytest.mark.parametrize(("model", "skip"), [("embedder", 0), ("unit", 3)])
def test_a_named_prompt_counts_for_one_request_and_is_pooled_as_the_model_says(client, model, skip):
    path = f"/embed?model={model}"
    prompted = client.ask(path, inputs="good", prompt_name="query")
    assert prompted == [pytest.approx(unit(vector_of("it is good", skip=skip)))]
    assert client.ask(path, inputs="good") == [pytest.approx(unit(vector_of("good")))]


def test_what_a_graph_does_itself_cannot_be_turned_off(tmp_path):
    folder = write_embedder(tmp_path / "m", "Normalize", graph=POOLED, include_prompt=False)
    client = serve_models(text_model(folder, "embedding"))
    for field, words in (({"normalize": False}, "'normalize'"), ({"prompt_name": "query"}, "pool")):
        reply = client.post("/embed", json={"inputs": "a", **field})
        assert (reply.status_code, words in reply.json()["error"]) == (422, True)


@pytest.mark.parametrize("model", ["embedder", "unit"])
def test_the_request_decides_about_a_long_text_and_not_the_adapter(client, model):
    path, text = f"/embed?model={model}", f"good {FITS} test"
    start, end = (
        pytest.approx(unit(vector_of(e))) for e in ("good " + FITS[2:], FITS[2:] + "test")
    )
    assert client.ask(path, inputs=text) == [start]
    assert client.ask(path, inputs=text, truncate=True, truncation_direction="Left") == [end]
    assert client.ask(path, 422, inputs=["a", text], truncate=False) == {
        "error": f"inputs[1]: The text has more than the {LIMIT} tokens that this model takes. "
        "Shorten it, or set 'truncate' to true.",
        "error_type": "Validation",
    }


def test_rerank_gives_scores_or_logits_best_first(client):
    body = {"query": "test", "texts": ["bad", "good é", FITS + "good good"]}
    assert client.ask("/rerank", **body) == [
        {"index": index, "score": pytest.approx(sigmoid(logit))}
        for index, logit in ((1, 1), (2, 0), (0, -1))
    ]
    options = {"raw_scores": True, "return_text": True, "truncation_direction": "left"}
    assert client.ask("/?model=reranker", **body, **options) == [
        {"index": index, "score": logit, "text": body["texts"][index]}
        for index, logit in ((2, 2), (1, 1), (0, -1))
    ]


def test_predict_gives_every_label_and_takes_a_flat_list_as_one_input(client):
    def logits(inputs):
        return client.ask("/predict?model=classifier", inputs=inputs, raw_scores=True)

    one = [{"label": "short", "score": 4}, {"label": "long", "score": 3}]
    pair = [{"label": "long", "score": 5}, {"label": "short", "score": 4}]
    assert logits("a") == logits(["a"]) == one
    assert logits(["a", "test"]) == pair
    assert logits([["a"]]) == [one]
    assert logits([["a"], ["a", "test"]]) == [one, pair]
    scores = client.ask("/?model=classifier", inputs="a", parameters={})
    assert [each["score"] for each in scores] == pytest.approx([sigmoid(1), sigmoid(-1)])


def test_a_reranker_predicts_too(client):
    classes = client.ask("/predict", inputs=["a", "good"])
    assert classes == [{"label": "LABEL_0", "score": pytest.approx(sigmoid(1))}]


@pytest.mark.parametrize(
    ("path", "body", "status", "kind", "words"),
    [
        ("/embed", {"inputs": []}, 400, "Empty", "empty list"),
        ("/embed", {"inputs": ["a", ""]}, 400, "Empty", "inputs[1] is empty"),
        ("/embed", {"inputs": [[1, 2]]}, 422, "Validation", "token ids"),
        ("/embed", {"inputs": "a", "dimensions": 5}, 422, "Validation", "more than the 4"),
        ("/embed", {"inputs": "a", "prompt_name": "x"}, 422, "Validation", "are: 'query'"),
        ("/embed", {"inputs": "a", "encoding_format": "base64"}, 422, "Validation", "'float'"),
        ("/embed", {"inputs": "a", "truncation_direction": "up"}, 422, "Validation", "'left'"),
        ("/embed", {"inputs": "bad"}, 424, "Backend", "not finite"),
        ("/embed?model=x", {"inputs": "a"}, 404, "Validation", "'embedder'"),
        ("/rerank", {"query": "a", "texts": []}, 400, "Empty", "empty list"),
        ("/rerank", {"query": "", "texts": [""]}, 400, "Empty", "texts[0] is empty"),
        ("/rerank", {"query": "a", "documents": ["a"]}, 422, "Validation", "has 'documents'"),
        ("/predict", {"inputs": ""}, 400, "Empty", "'inputs' is empty"),
        ("/predict", {"inputs": ["a"] * 3}, 422, "Validation", "Send several as"),
        ("/predict", {"inputs": [["a"], "a"]}, 422, "Validation", "inputs[1] must be"),
        ("/predict", {"inputs": "a", "parameters": {"top_k": 1}}, 422, "Validation", "top_k"),
    ],
)
def test_errors_have_teis_codes(client, path, body, status, kind, words):
    error = client.ask(path, status, **body)
    assert (error["error_type"], words in error["error"]) == (kind, True), error


def test_info_tells_the_kind_and_the_limits(client):
    info = client.get("/info?model=unit").json()
    assert (
        info.items()
        >= {
            "model_id": "Acme/Unit-v2",
            "served_model_name": "unit",
            "model_dtype": "float32",
            "model_type": {"embedding": {"pooling": "mean"}},
            "max_input_length": LIMIT,
            "max_client_batch_size": 2048,
            "auto_truncate": True,
        }.items()
    )
    assert client.get("/info").json()["model_id"] == "embedder"
    assert client.get("/info?model=reranker").json()["model_type"].keys() == {"reranker"}
    assert client.get("/info?model=classifier").json()["model_type"] == {
        "classifier": {"id2label": {"0": "long", "1": "short"}, "label2id": {"long": 0, "short": 1}}
    }
    assert client.get("/health").status_code == 200
