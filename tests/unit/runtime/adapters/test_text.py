import pytest

from tests.support.adapters import ECHO, write_json, write_sentiment_model, write_text_model
from tests.support.server import metric

TEXT = {"text": {}}
ONE_WORKER = {"workers": 1}  # Several would share out a batch.
LOGITS = {"classification": {"activation": "None"}}


def tokens(answer):
    ((row,),) = answer["outputs"]
    return [int(each) for each, _ in row]


def counted(answer):
    return next(each["score"] for each in answer["classes"] if each["label"] == "long")


def batches(client):
    return metric(client, "modelet_batch_rows_count")


def test_a_text_is_tokenised_without_the_padding_and_limit_that_the_tokenizer_was_saved_with(
    serve, tmp_path
):
    write_text_model(tmp_path)
    client = serve(TEXT)
    assert tokens(client.ask({"text": "Good"})) == [2, 4, 3]
    assert tokens(client.ask({"text": "it is a good test é"})) == [2, 6, 7, 8, 4, 9, 1, 3]
    assert tokens(client.ask({"text": ""})) == [2, 3]


def test_a_pair_gets_token_types(serve, tmp_path):
    write_text_model(tmp_path)
    answer = serve(TEXT).ask({"text": "good", "textPair": "bad"})
    assert answer == {"outputs": [[[[2, 0], [4, 0], [3, 0], [5, 1], [3, 1]]]]}


def test_a_text_that_is_too_long_is_refused_unless_truncate_is_set(serve, tmp_path):
    write_text_model(tmp_path, limit=5)
    fits, too_long = {"text": "it is a"}, {"text": "it is a test"}
    assert tokens(serve(TEXT).ask(fits)) == [2, 6, 7, 8, 3]
    error = serve(TEXT).ask({"items": [fits, too_long]}, 400)
    assert error.startswith("items[1]: The text has more than the 5 tokens")
    assert "truncate" in error
    assert tokens(serve({"text": {"truncate": True}}).ask(too_long)) == [2, 6, 7, 8, 3]
    assert tokens(serve({"text": {"maxTokens": 6}}).ask(too_long)) == [2, 6, 7, 8, 9, 3]


@pytest.mark.parametrize(
    ("config", "limit"),
    [
        ({"max_position_embeddings": 20}, 20),
        ({"max_position_embeddings": 20, "model_type": "roberta"}, 18),
        ({}, 5),
    ],
)
def test_the_limit_comes_from_the_models_positions_where_the_tokenizer_states_none(
    serve, tmp_path, config, limit
):
    write_text_model(tmp_path, limit=int(1e30), **config)
    assert serve(TEXT).manager.catalog.first.adapter.spec.input.text.max_tokens == limit


def test_requests_of_different_lengths_share_a_batch_and_get_only_their_own_tokens(serve, tmp_path):
    write_text_model(tmp_path)
    client = serve(TEXT, inference=ONE_WORKER)
    items = [{"text": "good " * count} for count in (1, 9, 4, 30)]
    results = client.ask({"items": items})["results"]
    assert batches(client) == 1
    assert results == [client.ask(item) for item in items]


def test_separate_callers_share_padded_batches(serve, tmp_path):
    write_sentiment_model(tmp_path)
    client = serve(TEXT, LOGITS, inference=ONE_WORKER)
    posts = [("/v1/serving", {"text": "good " * count}) for count in range(30)]
    answers = [counted(reply.json()) for reply in client.post_at_once(*posts)]
    assert answers == list(range(2, 32))
    assert batches(client) < 30


def test_one_long_text_does_not_make_the_short_ones_as_costly(serve, tmp_path):
    write_text_model(tmp_path)
    client = serve(TEXT, inference=ONE_WORKER)
    client.ask({"items": [{"text": "good " * count} for count in (1, 60, 2, 40)]})
    assert batches(client) == 2


def test_a_model_that_ignores_its_mask_is_never_padded(serve, tmp_path):
    write_sentiment_model(tmp_path, masked=False)
    client = serve(TEXT, LOGITS, inference=ONE_WORKER)
    results = client.ask({"items": [{"text": "good " * count} for count in (1, 9, 1)]})["results"]
    assert list(map(counted, results)) == [3, 11, 3]
    assert batches(client) == 2


def test_more_items_than_the_queue_holds_are_answered_in_order(serve, tmp_path):
    write_sentiment_model(tmp_path)
    client = serve(TEXT, LOGITS, inference={"maxQueueSize": 2})
    results = client.ask({"items": [{"text": "a " * count} for count in range(9)]})["results"]
    assert list(map(counted, results)) == list(range(2, 11))
    assert client.ask({"items": []}) == {"results": []}


def test_a_model_of_one_length_and_one_row_is_padded_to_it(serve, tmp_path):
    write_text_model(tmp_path, ECHO.replace("N, T", "1, 6"), pad_token_id=1)
    assert tokens(serve(TEXT).ask({"text": "bad"})) == [2, 5, 3, 1, 1, 1]
    client = serve(TEXT, {"embedding": {"pooling": "Mean"}})
    assert client.ask({"items": [{"text": "good"}] * 2})["results"] == [{"embedding": [3, 0]}] * 2
    assert "6 tokens" in client.ask({"text": "a " * 5}, 400)


def test_inputs_with_other_names_go_by_the_ordered_nodes(serve, refusal, tmp_path):
    graph = ECHO.replace("input_ids", "p").replace("attention_mask", "q")
    write_text_model(tmp_path, graph.replace("token_type_ids", "r"))
    assert "orderedInputNodes" in refusal(TEXT)
    assert tokens(serve(TEXT, orderedInputNodes=["p", "q", "r"]).ask({"text": "bad"})) == [2, 5, 3]


@pytest.mark.parametrize(
    ("request_", "words"),
    [
        ({"text": None}, "must be a string"),
        ({"text": 3}, "must be a string"),
        ({"text": ["a", "b"]}, '{"items"'),
        ({"text": "a", "text_pair": "b"}, "Did you mean 'textPair'?"),
        ({"text": "a", "textPair": None}, "'textPair' must be a string"),
        ({"inputs": [[1]]}, ":predict"),
        ("good", '{"text": "..."}'),
        ({"items": {"text": "a"}}, "'items' must be a list"),
        ({"items": [{"text": "a"}], "text": "a"}, "'items'"),
    ],
)
def test_anything_else_is_refused_with_the_cause(serve, tmp_path, request_, words):
    write_text_model(tmp_path)
    assert words in serve(TEXT).ask(request_, 400)


@pytest.mark.parametrize(
    "body",
    [
        '\ufeff{"text": "good é"}'.encode(),
        '\r\n\r\n{\r\n  "text": "good é"\r\n}\r\n\r\n'.encode(),
        b'{"text": "good \\u00e9"}',
    ],
)
@pytest.mark.parametrize("kind", ["", "application/x-www-form-urlencoded", "Text/Plain; charset=x"])
def test_a_body_as_people_save_it_gives_the_same_answer(serve, tmp_path, body, kind):
    write_text_model(tmp_path)
    assert tokens(serve(TEXT).ask(content=body, headers={"content-type": kind})) == [2, 4, 1, 3]


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ('{"text": "é"}'.encode("cp1252"), "Save it as UTF-8"),
        ('{"text": "a"}'.encode("utf-16"), "Save it as UTF-8"),
        ('{"text": "a"}'.encode("utf-16-le"), "Save it as UTF-8"),
        (b'{"text": "\\ud800"}', "surrogate"),
        (b'{"text": "a"}\n{"text": "b"}', "Extra data"),
        (b'{"items": [{"text": "a", "text": "b"}]}', "twice"),
    ],
)
def test_a_body_that_is_ambiguous_is_refused(serve, tmp_path, body, words):
    write_text_model(tmp_path)
    assert words in serve(TEXT).ask(status=400, content=body)


def test_the_tensor_routes_stay_open(serve, tmp_path):
    write_sentiment_model(tmp_path)
    inputs = {"input_ids": [[2, 3]], "attention_mask": [[1, 1]]}
    assert serve(TEXT, LOGITS).answer("predict", inputs=inputs) == [[2, 4]]


def test_a_missing_or_broken_tokenizer_stops_the_start(refusal, tmp_path):
    write_text_model(tmp_path)
    write_json(tmp_path, "tokenizer.json", {"model": 3})
    assert "input.text: 'tokenizer.json' is not a Hugging Face tokenizer" in refusal(TEXT)
    (tmp_path / "tokenizer.json").unlink()
    assert "no file 'tokenizer.json'" in refusal(TEXT)
    (tmp_path / "vocab.txt").touch()
    assert "save_pretrained" in refusal(TEXT)


def test_a_model_in_a_subfolder_gets_its_own_labels_and_not_those_on_top(serve, tmp_path):
    write_sentiment_model(tmp_path / "small")
    write_json(tmp_path, "config.json", {"id2label": {"0": "short", "1": "long"}})
    assert counted(serve(TEXT, LOGITS, file="small/model.onnx").ask({"text": "good"})) == 3


@pytest.mark.parametrize(("kind", "first"), [("bert", 0), ("roberta", 2)])
def test_positions_start_where_the_model_counts_from(serve, tmp_path, kind, first):
    write_text_model(tmp_path, ECHO.replace("token_type_ids", "position_ids"), model_type=kind)
    ((row,),) = serve(TEXT).ask({"text": "good"})["outputs"]
    assert [position for _, position in row] == [first, first + 1, first + 2]


def test_a_bare_sentence_is_told_the_object_to_send(serve, tmp_path):
    write_text_model(tmp_path)
    error = serve(TEXT).ask(None, 400, content="good", headers={"Content-Type": "text/plain"})
    assert error.endswith('This model takes {"text": "..."}.')
