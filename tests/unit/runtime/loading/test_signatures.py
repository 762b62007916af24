import math

import pytest

from modelet.errors import InvalidSignature
from tests.support.models import HALF_PLUS_TWO, TEMPERED, identity

TABLE = identity("float", "[N, 3]")
SCALED_BY_ONE = "(float[N, 1] x, float[1] k) => (float[N, 1] y) { y = Mul(x, k) }"


def default_signature(**fields):
    return [{"name": "serving_default", **fields}]


def tempered(serve, *, x=None, t=None, **fields):
    inputs = [
        {"name": "point", "node": "x", **(x or {})},
        {"name": "temperature", "node": "t", **(t or {})},
    ]
    fields.setdefault("outputs", [{"name": "sum", "node": "total"}])
    return serve(TEMPERED, signatures=default_signature(inputs=inputs, **fields))


def test_aliases_replace_the_nodes_names(serve):
    client = tempered(
        serve, outputs=[{"name": "a", "node": "total"}, {"name": "b", "node": "total"}]
    )
    instances = [{"point": [2, 4], "temperature": 2}]
    assert client.answer("predict", instances=instances) == [{"a": [3], "b": [3]}]
    assert "'point'" in client.refusal("predict", instances=[{"x": [2, 4], "t": 2}])


@pytest.mark.parametrize("default", [2, [2.0], [[2.0]]])
def test_a_default_is_repeated_for_each_row(serve, default):
    client = tempered(serve, t={"default": default})
    rows, expected = [[2, 4], [6, 8]], [[3], [7]]
    assert client.answer("predict", instances=rows) == expected
    assert client.answer("predict", instances=[{"point": row} for row in rows]) == expected
    assert client.answer("predict", inputs={"point": rows}) == expected
    assert client.answer("regress", examples=[{"point": row} for row in rows]) == [3, 7]


def test_some_rows_may_override_a_default_and_it_stays_unchanged(serve):
    client = tempered(serve, t={"default": [2]})
    rows = [{"point": [2, 4]}, {"point": [2, 4], "temperature": 1}]
    assert client.answer("predict", instances=rows) == [[3], [6]]
    assert client.answer("regress", examples=rows) == [3, 6]
    assert client.answer("predict", instances=rows[:1]) == [[3]]


def test_a_misspelt_input_never_falls_back_to_its_default(serve):
    client = tempered(serve, t={"default": [2]})
    assert "'temprature'" in client.refusal(
        "predict", inputs={"point": [[1, 2]], "temprature": [1]}
    )
    assert "'temprature'" in client.refusal(
        "regress", examples=[{"point": [1, 2], "temprature": 1}]
    )


def test_an_input_without_rows_is_shared_by_all_examples(serve):
    inputs = [{"name": "x"}, {"name": "k", "default": 10}]
    client = serve(SCALED_BY_ONE, signatures=default_signature(inputs=inputs))
    examples = [{"x": 1}, {"x": 2}]
    assert client.answer("regress", examples=examples) == [10, 20]
    assert client.answer("regress", examples=examples, context={"k": 3}) == [3, 6]
    assert "same value" in client.refusal("regress", examples=[{"x": 1, "k": 1}, {"x": 1, "k": 2}])
    assert "every row" in client.refusal("predict", instances=[{"x": 1, "k": 1}, {"x": 1}])


class TestFeatures:
    @pytest.fixture
    def client(self, serve):
        inputs = [{"name": "in", "node": "x", "features": ["b", "a"], "nullAs": "NaN"}]
        signatures = default_signature(
            method="Classify", inputs=inputs, classLabels=["p", "q", "r"]
        )
        return serve(TABLE, signatures=signatures)

    def test_features_are_joined_in_the_declared_order(self, client):
        results = client.answer("classify", examples=[{"a": [1, 2.5], "id": "ignored", "b": 3}])
        assert results == [[["p", 3], ["q", 1], ["r", 2.5]]]

    def test_an_example_wins_over_the_context(self, client):
        examples = [{"b": 0}, {"b": 0, "a": [3, 4]}]
        results = client.answer("classify", context={"a": [1, 2]}, examples=examples)
        assert [[score for _, score in row] for row in results] == [[0, 1, 2], [0, 3, 4]]

    def test_null_takes_its_declared_meaning(self, client):
        ((first, *_),) = client.answer("classify", examples=[{"b": None, "a": [1, 2]}])
        assert math.isnan(first[1])
        assert math.isnan(client.answer("predict", instances=[[1, None, 3]])[0][1])

    @pytest.mark.parametrize(
        ("body", "words"),
        [
            (
                {"examples": [{"a": [1, 2], "B": 1}]},
                ["examples[0]", "lacks the feature 'b'", "'B'"],
            ),
            ({"examples": [{"a": 1, "b": 1}]}, ["'in'", "[any, 3]"]),
            ({"examples": [{"a": [], "b": [1, 2, 3]}]}, ["'a'", "empty"]),
            ({"examples": [{"a": [1, 2], "b": 3}, {"a": 1, "b": [2, 3]}]}, ["'b'", "ragged"]),
            ({"examples": [{"a": [[1, 2]], "b": 3}]}, ["'a'", "flat list"]),
            ({"examples": [{"a": [1, 2], "b": "3"}]}, ["'b'", "float32", 'string "3"']),
            ({"examples": [{"a": [1, 2], "b": True}]}, ["'b'", "true"]),
            ({"examples": []}, ["examples", "empty"]),
            ({"examples": [[1, 2, 3]]}, ["examples[0]", "object"]),
            ({"instances": [{}]}, ["'examples'", "'instances'"]),
            ({"examples": [{}], "context": []}, ["context"]),
        ],
    )
    def test_a_bad_example_is_refused(self, client, body, words):
        message = client.refusal("classify", **body)
        assert all(word in message for word in words), message


def test_labels_come_from_a_file_as_any_editor_saves_it(serve, tmp_path):
    (tmp_path / "labels.txt").write_bytes("\ufeffcat \r\nhot dog\r\ncafé\r\n\r\n".encode())
    signatures = default_signature(method="Classify", classLabelsFile="labels.txt")
    results = serve(TABLE, signatures=signatures).answer("classify", examples=[{"x": [1, 2, 3]}])
    assert results == [[["cat", 1], ["hot dog", 2], ["café", 3]]]


def test_scores_without_labels_and_classes_without_scores(serve):
    scored = serve(HALF_PLUS_TWO, signatures=default_signature(method="Classify"))
    assert scored.answer("classify", examples=[{"x": 3}]) == [[["", 3.5]]]
    outputs = [{"name": "classes", "node": "y"}]
    named = serve(
        identity("string"), signatures=default_signature(method="Classify", outputs=outputs)
    )
    assert named.answer("classify", examples=[{"x": "cat"}]) == [[["cat", 0.0]]]


def test_a_signature_that_cannot_classify_points_to_one_that_can(serve):
    client = serve(TABLE, signatures=[{"name": "kinds", "method": "Classify"}])
    message = client.refusal("classify", examples=[{"x": [1, 2, 3]}])
    assert "'scores'" in message
    assert "'kinds'" in message


def test_labels_are_never_put_on_the_wrong_number_of_scores(serve):
    signatures = default_signature(method="Classify", classLabels=["a", "b"])
    client = serve(identity("float", "[N, C]"), signatures=signatures)
    assert "[1, 2]" in client.refusal("classify", examples=[{"x": [1, 2, 3]}])


X, T = {"name": "x"}, {"name": "t"}
SCORES = {"method": "Classify", "outputs": [{"name": "scores", "node": "scaled"}]}


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"outputs": [{"name": "totl"}]}, ["Did you mean 'total'", "'scaled'", "'hidden'", "'t'"]),
        ({"inputs": [X]}, ["needs the model's input 't'"]),
        ({"inputs": [X, {**T, "default": [1, 2]}]}, ["default", "'t'", "one row", "[2]"]),
        ({"inputs": [X, {**T, "default": "warm"}]}, ["default", "float32", "warm"]),
        ({"inputs": [X, {**T, "nullAs": "none"}]}, ["nullAs", "float32"]),
        ({"inputs": [{**X, "features": ["a", "b", "c"]}, T]}, ["3 features", "[any, 2]"]),
        ({"method": "Classify"}, ["'scaled', 'total'", "name: scores"]),
        ({**SCORES, "classLabels": ["a", "b", "c"]}, ["3 class labels", "2 columns"]),
        ({**SCORES, "classLabelsFile": "absent.txt"}, ["absent.txt", "no file"]),
        ({"method": "Regress", "outputs": [{"name": "outputs", "node": "scaled"}]}, ["one float"]),
    ],
)
def test_a_signature_that_does_not_fit_fails_the_load(load, fields, words):
    with pytest.raises(InvalidSignature) as raised:
        load(TEMPERED, signatures=[{"name": "mine", **fields}])
    assert all(word in str(raised.value) for word in ["Signature 'mine'", *words]), raised.value
