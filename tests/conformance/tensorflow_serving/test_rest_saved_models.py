import base64
import json

import pytest

from tests.support.tfserving import example

SERIALISED = {"b64": base64.b64encode(example({"x": 22.0}).SerializeToString()).decode()}


@pytest.fixture
def post(server):
    def post(route, body, signature=""):
        content = json.dumps({"signature_name": signature, **body})
        return server.client.post(f"/v1/models/{route}", content=content)

    return post


@pytest.mark.parametrize("model", ["tf1", "tf2"])
@pytest.mark.parametrize(
    ("verb", "signature", "body", "expected"),
    [
        ("predict", "", {"instances": [6, -1.0]}, [5, 1.5]),
        ("predict", "", {"instances": [[2, 4], [6, 8]]}, [[3, 4], [5, 6]]),
        ("predict", "", {"instances": [{"x": 7}]}, [5.5]),
        ("predict", "", {"instances": [float("inf"), -1e39]}, [float("inf"), -float("inf")]),
        ("predict", "", {"inputs": 2}, 3),
        ("predict", "", {"inputs": []}, []),
        ("predict", "", {"inputs": {"x": [[2]], "more": None}}, [[3]]),
        ("predict", "regress_x_to_y", {"instances": [SERIALISED]}, [[13]]),
        ("regress", "regress_x_to_y", {"examples": [{"x": 6.0}, {"x": [2e0]}]}, [5, 3]),
        (
            "regress",
            "regress_x_to_y",
            {"examples": [{}, {"x": 4.0}], "context": {"x": 2.0}},
            [3, 4],
        ),
        (
            *("regress", "regress_x_to_y"),
            {"examples": [{"x": 2.0, "a": [], "b": [1, True], "c": ["s", {"b64": "/w=="}]}]},
            [3],
        ),
        ("classify", "classify_x_to_y", {"examples": [{"x": 3.0}]}, [[["", 3.5]]]),
    ],
)
def test_the_models_operations_decide_what_it_takes(post, model, verb, signature, body, expected):
    reply = post(f"{model}:{verb}", body, signature)
    assert (reply.status_code, *reply.json().values()) == (200, expected)


@pytest.mark.parametrize(
    ("route", "signature", "body", "words"),
    [
        ("tf2:predict", "", {"inputs": {}}, ["lacks", "'x'"]),
        ("tf2:predict", "", {"instances": [{}]}, ["lacks", "'x'"]),
        ("tf2:predict", "", {"instances": ["3.5"]}, ["float"]),
        ("tf2:predict", "__saved_model_init_op", {"inputs": {}}, ["__saved_model_init_op"]),
        ("tf1:predict", "regress_x_to_y", {"instances": ["no example"]}, ["parse"]),
        ("counter:predict", "", {"inputs": 0}, ["serving_default"]),
        ("counter:predict", "get_counter", {"inputs": {}}, ["no inputs"]),
        ("counter:predict", "get_counter", {"instances": [{}]}, ["no inputs"]),
        ("tf1:regress", "regress_x_to_y", {"examples": [{"x": 6}]}, ["int64", "float"]),
        ("tf1:regress", "regress_x_to_y", {"examples": [{"x": [1.0, 2.0]}]}, ["x"]),
        ("tf1:regress", "regress_x_to_y", {"examples": [{"y": 1.0}]}, ["x", "required"]),
        ("tf1:regress", "regress_x_to_y", {"examples": [{"x": 1.0, "y": None}]}, ["'y'", "null"]),
        ("tf1:regress", "regress_x_to_y", {"examples": [{"x": [1, 2.5]}]}, ["'x'", "float"]),
        ("tf1:regress", "regress_x_to_y", {"examples": [{"x": "\ud800"}]}, ["surrogate"]),
        ("tf1:regress", "regress_x_to_y", {"examples": []}, ["examples"]),
        ("tf1:classify", "regress_x_to_y", {"examples": [{"x": 1.0}]}, ["scores"]),
        ("tf1:classify", "classify_x_to_y", {"instances": [{"x": 1.0}]}, ["examples"]),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(post, route, signature, body, words):
    reply = post(route, body, signature)
    assert reply.status_code == 400
    assert all(word in reply.json()["error"] for word in words), reply.text


def test_bytes_that_are_not_text_pass_through_as_base64(post):
    binary = {"b64": "/wA="}
    assert post("saved-echo:predict", {"inputs": binary}, "string").json() == {"outputs": binary}


def test_metadata_prints_stored_signatures_with_their_empty_fields(server):
    document = server.client.get("/v1/models/tf2/metadata").json()

    signatures = document["metadata"]["signature_def"]["signature_def"]
    init = signatures["__saved_model_init_op"]
    assert (init["inputs"], init["method_name"], init["defaults"]) == ({}, "", {})
    assert init["outputs"]["__saved_model_init_op"] == {
        "name": "NoOp",
        "dtype": "DT_INVALID",
        "tensor_shape": {"dim": [], "unknown_rank": True},
    }
    default = signatures["serving_default"]["defaults"]["x"]
    assert (default["float_val"], default["int_val"], default["variant_val"]) == ([0], [], [])
