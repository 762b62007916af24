"""Values reach the model exactly or not at all, and come back exactly."""

import json

import numpy as np
import pytest

from modelet.protocols.json.codec import parse_value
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


def on_every_route(client, kind, numbers):
    """The replies to one row of these numbers, which are given as JSON spells them."""
    row, size = f"[{','.join(numbers)}]", len(numbers)
    datatype = {"float16": "FP16", "float": "FP32", "double": "FP64", "int64": "INT64"}[kind]
    tensor = {"name": "x", "datatype": datatype, "shape": [1, size], "data": "ROW"}
    bodies = [
        (PREDICT, {"instances": ["ROW"]}),
        (PREDICT, {"instances": [{"x": "ROW"}]}),
        (PREDICT, {"inputs": {"x": ["ROW"]}}),
        ("/v2/models/m/infer", {"inputs": [tensor]}),
        ("/v1/serving", {"inputs": [["ROW"]]}),
        ("/v1/serving", {"samples": [[{"data": "ROW", "shape": [size]}]]}),
        ("/serving_default/predict/", {"instances": [{"x": "ROW"}]}),
    ]
    return [
        client.post(path, content=json.dumps(body).replace('"ROW"', row)) for path, body in bodies
    ]


@pytest.mark.parametrize("count", [0, 5000], ids=["short", "long"])
@pytest.mark.parametrize(
    ("kind", "other", "expected"),
    [
        ("float16", "0", "[-0.0,0.0,"),
        ("float", "1", "[-0.0,1.0,"),
        ("float", "1e-0", "[-0.0,1.0,"),
        ("double", "-0.5", "[-0.0,-0.5,"),
        ("int64", str(2**53 + 1), f"[0,{2**53 + 1},"),
    ],
)
def test_minus_zero_has_a_sign_only_as_a_float(serve, kind, other, expected, count):
    client = serve(identity(kind, "[N, M]"))
    for reply in on_every_route(client, kind, ["-0", other, *["7"] * count, "-0\n"]):
        assert expected in reply.text
        assert (",0]" if kind == "int64" else ",-0.0]") in reply.text


@pytest.mark.parametrize("start", [0, *range(2**16 - 3, 2**16 + 1)])
@pytest.mark.parametrize("rest", ["", " "])
def test_minus_zero_is_found_wherever_it_lies(start, rest):
    assert str(float(parse_value(f"{' ' * start}-0{rest}".encode()))) == "-0.0"


def test_minus_zero_in_a_string_stays_as_it_is(serve):
    texts = ["-0", "[-0, 1]"]
    assert serve(identity("string")).answer("predict", instances=texts) == texts


def test_minus_zero_is_a_size(serve):
    body = '{"inputs": [{"name": "x", "datatype": "FP32", "shape": [-0], "data": []}]}'
    reply = serve(identity("float")).post("/v2/models/m/infer", content=body)
    assert reply.json()["outputs"][0]["shape"] == [0]


def test_a_feature_keeps_its_sign_and_is_held_to_the_range(serve):
    client, path = serve(identity("float", "[N, 1]")), "/v1/models/m:regress"
    assert client.post(path, content='{"examples": [{"x": -0}]}').text == '{"results":[-0.0]}'
    assert "range of float32" in client.refusal("regress", examples=[{"x": 1e39}])


@pytest.mark.parametrize("count", [0, 5000], ids=["short", "long"])
@pytest.mark.parametrize(
    ("kind", "number", "words"),
    [
        ("float16", "65520", "range of float16"),
        ("float", "-1e39", "range of float32"),
        ("float", str(10**39), "range of float32"),
        ("double", "1e999", "1e999 is too large"),
    ],
)
def test_a_float_beyond_the_range_is_refused_on_every_route(serve, kind, number, words, count):
    client = serve(identity(kind, "[N, M]"))
    for reply in on_every_route(client, kind, [*["7"] * count, number]):
        assert reply.status_code == 400
        assert words in reply.text


def test_a_float_that_is_written_as_infinite_is_in_range(serve):
    reply = serve(identity("float")).post(PREDICT, content='{"instances": [-Infinity, NaN]}')
    assert reply.text == '{"predictions":[-Infinity,NaN]}'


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
