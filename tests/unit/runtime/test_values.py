"""Values reach the model exactly or not at all, and come back exactly."""

import json

import numpy as np
import pytest

from tests.support.models import identity

PREDICT = "/v1/models/m:predict"
LOG = "(float[N] x) => (float[N] y, float[N] z) { y = Log(x) z = Neg(y) }"


@pytest.mark.parametrize(
    ("kind", "values"),
    [
        ("float", [555557.5, 0.96, 3, -0.0, 1e-45, 3.4028235e38]),
        ("double", [0.1 + 0.2, 5e-324, 1.7976931348623157e308]),
        ("float16", [0.5, 65504, -2]),
        ("int64", [9007199254740993, -(2**63), 2**63 - 1]),
        ("uint64", [2**64 - 1, 0]),
        ("int8", [-128, 127]),
        ("uint16", [65535]),
        ("bool", [True, False]),
        ("string", ["", "a\u0000b", "ends\u0000", "é", "😀", "NaN", "null"]),
    ],
)
def test_values_come_back_unchanged(serve, kind, values):
    client = serve(identity(kind))
    assert client.answer("predict", instances=values) == values
    assert client.post("/v1/serving", json={"inputs": [values]}).json() == {"outputs": [values]}


def test_every_float32_survives_the_round_trip(serve):
    bits = np.random.default_rng(0).integers(0, 2**32, 20_000, dtype=np.uint32).view(np.float32)
    values = bits[np.isfinite(bits)]
    answer = serve(identity("float")).answer("predict", instances=values.tolist())
    assert np.array(answer, np.float32).tobytes() == values.tobytes()


def test_a_whole_float_is_an_integer_and_its_neighbours_stay_exact(serve):
    answer = serve(identity("int64")).answer("predict", instances=[1.0, 9007199254740993])
    assert answer == [1, 9007199254740993]


@pytest.mark.parametrize(
    ("kind", "value", "words"),
    [
        ("int8", "1.5", ["int8", "1.5"]),
        ("int8", "300", ["300", "-128 to 127"]),
        ("uint8", "-1", ["-1", "0 to 255"]),
        ("int64", str(2**63), [str(2**63)]),
        ("int64", str(-(2**63) - 1), ["int64"]),
        ("uint64", str(2**64), ["uint64"]),
        ("int64", "9007199254740993.0", ["no point or exponent"]),
        ("int64", "4503599627370497.5", ["no point or exponent"]),
        ("int32", "NaN", ["NaN"]),
        ("int32", "true", ["true"]),
        ("float", "true", ["float32", "true"]),
        ("float", "null", ["null", "nullAs"]),
        ("float", '"1.5"', ['string "1.5"']),
        ("float", '"NaN"', ["without the quotes"]),
        ("float", '{"b64": "AA=="}', ["an object"]),
        ("float", "1" + "0" * 400, ["range"]),
        ("float16", "70000", ["70000", "range"]),
        ("bool", "1", ["bool", "got 1"]),
        ("string", "3", ["string", "got 3"]),
        ("string", "null", ["null"]),
        ("string", '{"b64": "not base64!"}', ["base64"]),
        ("string", '{"b64": "/w=="}', ["UTF-8"]),
        ("string", '"\\ud800"', ["UTF-8"]),
    ],
)
def test_a_value_that_does_not_fit_is_refused_by_position(serve, kind, value, words):
    good = {"string": '"a"', "bool": "true"}.get(kind, "0")
    body = f'{{"inputs": [{good}, {good}, {value}, {good}]}}'
    reply = serve(identity(kind)).post(PREDICT, content=body)
    assert reply.status_code == 400
    assert all(word in reply.json()["error"] for word in ["'x'", "at [2]", *words]), reply.text


def test_base64_is_decoded_to_text(serve):
    instances = [{"b64": "w6\nk=\n"}, "plain", {"b64": "YQ"}]
    assert serve(identity("string")).answer("predict", instances=instances) == ["é", "plain", "a"]


def test_an_output_named_bytes_is_base64(serve):
    signature = {"name": "serving_default", "outputs": [{"name": "text_bytes", "node": "y"}]}
    client = serve(identity("string"), signatures=[signature])
    assert client.answer("predict", instances=["é"]) == [{"b64": "w6k="}]


def test_non_finite_floats_are_bare_tokens_on_tensorflow_routes(serve):
    client = serve(LOG)
    assert client.call("predict", inputs=[0, -1, 1]).text == (
        '{"outputs":{"y":[-Infinity,NaN,0.0],"z":[Infinity,NaN,-0.0]}}'
    )
    assert client.call("predict", instances=[0, 1]).text == (
        '{"predictions":[{"y":-Infinity,"z":Infinity},{"y":0.0,"z":-0.0}]}'
    )


def test_non_finite_floats_are_words_where_clients_parse_strictly(serve):
    reply = serve(LOG).post("/v1/serving", json={"inputs": [[0, -1, "Infinity"]]})
    assert json.loads(reply.text, parse_constant=pytest.fail) == {
        "outputs": [["-Infinity", "NaN", "Infinity"], ["Infinity", "NaN", "-Infinity"]]
    }


def test_float32_overflows_only_where_tensorflow_serving_lets_it(serve):
    client = serve(identity("float"))
    reply = client.post(PREDICT, content='{"instances": [1e39, -Infinity, NaN]}')
    assert reply.text == '{"predictions":[Infinity,-Infinity,NaN]}'
    assert client.post("/v1/serving", json={"inputs": [[1e39]]}).status_code == 400


def test_dividing_integers_by_zero_fails_only_that_request(serve):
    client = serve("(int64[N] x) => (int64[N] y) <int64 six = {6}> { y = Div(six, x) }")
    assert "Div" in client.refusal("predict", instances=[0])
    assert client.answer("predict", instances=[2]) == [3]


@pytest.mark.parametrize(
    "body",
    [
        '{"inputs": ["a"], "inputs": ["b"]}',
        '{"inputs": {"x": ["a"], "x": ["b"]}}',
        '{"instances": [{"x": "a:b"}, {"x": "a", "\\u0078": "b"}]}',
    ],
)
def test_a_repeated_key_is_refused_and_a_colon_in_a_string_is_not(serve, body):
    client = serve(identity("string"))
    assert "twice" in client.post(PREDICT, content=body).json()["error"]
    assert client.answer("predict", instances=[{"x": "a:b"}]) == ["a:b"]
