import pytest

from tests.support.models import HALF_PLUS_TWO, TEMPERED, identity

PREDICT = "/v1/models/m:predict"


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": [[8.0], [12.0]]}, {"predictions": [[6.0], [8.0]]}),
        ({"instances": [8, -6.0]}, {"predictions": [[6.0], [-1.0]]}),
        ({"instances": [{"x": [7.0]}, {"x": [9.0]}]}, {"predictions": [[5.5], [6.5]]}),
        ({"instances": [2.0], "signature_name": "", "other": 1}, {"predictions": [[3.0]]}),
        ({"inputs": [[16.0], [18.0]]}, {"outputs": [[10.0], [11.0]]}),
        ({"inputs": {"x": [[1.5]], "ignored": "?"}}, {"outputs": [[2.75]]}),
        ({"inputs": []}, {"outputs": []}),
    ],
)
def test_one_output_comes_without_its_name(serve, body, expected):
    assert serve(HALF_PLUS_TWO).post(PREDICT, json=body).json() == expected


def test_several_outputs_are_keyed_in_each_row_or_as_columns(serve):
    client = serve(TEMPERED)
    rows = [{"x": [2, 4], "t": [2]}, {"t": [1], "x": [3, 5]}]
    assert client.answer("predict", instances=rows) == [
        {"scaled": [1, 2], "total": [3]},
        {"scaled": [3, 5], "total": [8]},
    ]
    columns = {"x": [[2, 4], [3, 5]], "t": [[2], [1]]}
    expected = {"scaled": [[1, 2], [3, 5]], "total": [[3], [8]]}
    assert client.answer("predict", inputs=columns) == expected


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ({"instances": [], "inputs": []}, ["exactly one", "instances", "inputs"]),
        ({"rows": []}, ["exactly one", "'rows'"]),
        ({"instances": []}, ["instances", "empty list"]),
        ({"instances": {"x": 1}}, ["instances", "an object"]),
        ({"instances": [[1, 2]]}, ["'x', 't'", "no name"]),
        ({"inputs": [[1, 2]]}, ["'x', 't'", "no name"]),
        ({"instances": [{"x": [1, 2]}]}, ["instances[0]", "'t'", "float32"]),
        ({"instances": [{"x": [1, 2], "t": 1, "width": 1}]}, ["'width'", "'x', 't'"]),
        ({"instances": [{"x": [1, 2], "t": 1}, [1]]}, ["instances[1]", "a list of 1"]),
        ({"instances": [{"x": [1, 2], "t": 1}, {"x": [1, 2], "t": [1]}]}, ["'t'", "ragged"]),
        ({"instances": [{"x": [1, 2, 3], "t": 1}]}, ["'x'", "[any, 2]", "[1, 3]"]),
        ({"inputs": {"x": [1, 2], "t": [1]}}, ["'x'", "[any, 2]", "[2]", "wrap"]),
        ({"inputs": {"x": [[1, 2]]}}, ["lacks", "'t'"]),
        ({"inputs": {"x": [[1, "2"]], "t": [1]}}, ["'x'", "float32", 'string "2"', "[0][1]"]),
        ({"inputs": {}, "signature_name": None}, ["signature_name", "null"]),
        ({"inputs": {}, "signature_name": "nope"}, ["'nope'", "'serving_default'"]),
    ],
)
def test_a_bad_request_says_what_was_expected_and_what_came(serve, body, words):
    message = serve(TEMPERED).refusal("predict", **body)
    assert all(word in message for word in words), message


def test_an_operator_that_refuses_its_input_is_the_callers_fault(serve):
    inputs = {"x": [[1, 2]] * 3, "t": [[1]] * 2}
    message = serve(TEMPERED).refusal("predict", inputs=inputs)
    assert "'x' [3, 2], 't' [2, 1]" in message
    assert "Div" in message
    assert "::" not in message
    assert ".h:" not in message


def test_outputs_without_rows_need_the_columnar_form(serve):
    client = serve("(float[N] x) => (float y) { y = ReduceSum<keepdims = 0>(x) }")
    assert client.answer("predict", inputs=[1, 2]) == 3
    assert "'inputs' in place of 'instances'" in client.refusal("predict", instances=[1, 2])


def test_a_scalar_input_takes_a_bare_value(serve):
    assert serve(identity("float", "")).answer("predict", inputs=1.5) == 1.5


def test_a_model_exported_for_one_row_takes_several(serve):
    client = serve("(float[1, 2] x) => (float[1, 2] y) { y = Softmax<axis = 0>(x) }")
    assert client.answer("predict", instances=[[1, 2], [3, 4], [5, 6]]) == [[1, 1]] * 3


@pytest.mark.parametrize(
    "body",
    [
        b'\xef\xbb\xbf{"instances": [2]}',
        b' \r\n{"instances": [2]}\r\n',
        b'{"instances": [2]} and then some',
        b'{"instances": [2]}\x00\xff',
    ],
)
def test_a_byte_order_mark_and_bytes_after_the_object_are_passed_over(serve, body):
    assert serve(HALF_PLUS_TWO).post(PREDICT, content=body).json() == {"predictions": [[3.0]]}


@pytest.mark.parametrize(
    "body",
    [b"", b'{"instances": [1.0, ', b"\xff\xfe{", b"[" * 100_000, b'{"inputs": [1e999]}', b"[1]"],
    ids=["empty", "cut", "utf-16", "deep", "huge number", "no object"],
)
def test_a_body_that_is_not_a_json_object_is_refused(serve, body):
    reply = serve(HALF_PLUS_TWO).post(PREDICT, content=body)
    assert reply.status_code == 400
    assert "JSON" in reply.json()["error"]
