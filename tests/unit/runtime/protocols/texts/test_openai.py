import base64

import numpy as np
import pytest

from tests.support.text_models import LIMIT, unit, vector_of

PATH = "/v1/embeddings"
TEXTS = ["it is a test", "good", ""]


def vectors(client, **body):
    return np.array([each["embedding"] for each in client.ask(PATH, **body)["data"]])


def test_each_text_gets_the_adapters_vector_and_tokens_are_counted(client):
    reply = client.ask(PATH, model="embedder", input=TEXTS, user="me", dimensions=None)

    assert reply == {
        "object": "list",
        "data": [
            {"object": "embedding", "index": index, "embedding": pytest.approx(vector_of(text))}
            for index, text in enumerate(TEXTS)
        ],
        "model": "embedder",
        "usage": {"prompt_tokens": 11, "total_tokens": 11},
    }
    assert client.ask("/embeddings", input=TEXTS) == reply
    assert client.ask("/v1/serving", text="good")["embedding"] == reply["data"][1]["embedding"]


def test_base64_is_the_same_vector_in_float32(client):
    (encoded,) = vectors(client, input="good", encoding_format="base64")
    (numbers,) = vectors(client, input="good", encoding_format="float")
    assert base64.b64decode(encoded) == numbers.astype("<f4").tobytes()


@pytest.mark.parametrize("model", ["embedder", "unit"])
@pytest.mark.parametrize("size", [2, 3.0, 4])
def test_dimensions_cuts_and_then_normalises(client, model, size):
    (cut,) = vectors(client, model=model, input="good", dimensions=size)
    assert cut == pytest.approx(unit(vector_of("good")[: int(size)]))


def test_a_long_text_is_cut_only_if_the_adapter_says_so(client):
    fits = "a " * (LIMIT - 2)
    error = client.ask(PATH, 400, input=[fits, fits + "good"])["error"]
    assert error["message"].startswith(f"input[1]: The text has more than the {LIMIT} tokens")
    assert "spec.model.adapter.input.text.truncate" in error["message"]
    assert error["param"] == "input"

    reply = client.ask(PATH, model="unit", input=fits + "good")
    assert reply["data"][0]["embedding"] == pytest.approx(unit(vector_of(fits)))
    assert reply["usage"]["total_tokens"] == LIMIT


@pytest.mark.parametrize(
    ("body", "param", "words"),
    [
        ({"input": [1, 2]}, "input", "check_embedding_ctx_length=False"),
        ({"input": [[1, 2], [3]]}, "input", "check_embedding_ctx_length=False"),
        ({"input": None}, "input", "is missing"),
        ({"input": []}, "input", "empty list"),
        ({"input": ["a", None]}, "input", "input[1] must be a string, but is null"),
        ({"input": ["a"] * 2049}, "input", "at most 2048"),
        ({"dimensions": 5}, "dimensions", "more than the 4"),
        ({"dimensions": 0}, "dimensions", "above 0"),
        ({"dimensions": 2.5}, "dimensions", "above 0"),
        ({"dimensions": True}, "dimensions", "above 0"),
        ({"encoding_format": "int8"}, "encoding_format", "'float', 'base64'"),
        ({"model": 1}, "model", "a string"),
        ({"model": "m" * 2000}, "model", "1024 characters"),
        ({"dimension": 2}, None, "Did you mean 'dimensions'?"),
    ],
)
def test_a_bad_field_is_refused_by_name(client, body, param, words):
    error = client.ask(PATH, 400, **{"input": "a", **body})["error"]
    assert words in error.pop("message")
    assert error == {"type": "invalid_request_error", "param": param, "code": None}


def test_half_of_a_surrogate_pair_is_no_text(client):
    reply = client.post(PATH, content=rb'{"input": ["a", "\ud800"]}')
    assert (reply.status_code, "input[1] holds half" in reply.text) == (400, True)


@pytest.mark.parametrize("encoding", ["float", "base64"])
def test_a_vector_that_is_not_finite_is_an_error(client, encoding):
    error = client.ask(PATH, 500, input=["good", "bad"], encoding_format=encoding)["error"]
    assert error["message"].startswith("input[1]: The model gave a vector that is not finite")
    assert error["type"] == "server_error"


def test_the_models_are_listed(client):
    reply = client.get("/v1/models").json()
    assert reply["object"] == "list"
    assert [each["id"] for each in reply["data"]] == list(client.manager.catalog.entries)
    assert reply["data"][0].keys() == {"id", "object", "created", "owned_by"}
