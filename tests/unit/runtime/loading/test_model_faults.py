"""A model that cannot answer fails its load, and one that only dislikes made-up inputs does not."""

import pytest

from modelet.errors import ModelLoadFailed
from tests.support.in_process import serve_in_process
from tests.support.models import DENSE, write_model

BROKEN = {
    "Scaler": """(float[N, 2] x) => (float[N, 2] y) {
        y = ai.onnx.ml.Scaler<offset = [1.0, 2.0, 3.0], scale = [1.0, 2.0, 3.0]>(x)
    }""",
    "MatMul": """(float[N, 2] x) => (float[N, 1] y) <float[3, 1] w = {1, 2, 3}> {
        shape = Shape(x)
        same = Reshape(x, shape)
        y = MatMul(same, w)
    }""",
    "Reshape": "(float[N, 2] x) => (float[7] y) <int64[1] to = {7}> { y = Reshape(x, to) }",
    "Add": """(float[N, 2] x) => (float[N, 2] y) <float[2, 3] w = {1, 2, 3, 4, 5, 6}> {
        shape = Shape(x)
        same = Reshape(x, shape)
        y = Add(same, w)
    }""",
    "Gather": """(float[N, W] x) => (float[N, W] y) <int64[1] at = {7}, float[2] w = {1, 2}> {
        picked = Gather(w, at)
        y = Add(x, picked)
    }""",
}
# Each with an input that it takes, and its answer.
CHOOSY = {
    "an index": (
        "(int64[N, 1] x) => (float[N, 1] y) <float[1] table = {7}, int64 base = {500}>"
        "{ at = Sub(x, base) y = Gather(table, at) }",
        [[500]],
        [[7]],
    ),
    "a text": (
        '(string[N, 1] x) => (float[N, 1] y) <string mark = {"i"}>'
        "{ marked = StringConcat(mark, x) y = Cast<to = 1>(marked) }",
        [["nf"]],
        [[float("inf")]],
    ),
    "a shape from values": (
        "(float[N, 2] x) => (int64[2] y) <float k = {100}, int64[1] to = {2}>"
        "{ big = Greater(x, k) found = NonZero(big) y = Reshape(found, to) }",
        [[0, 101]],
        [0, 1],
    ),
    "a width": (
        "(float[N, W] x) => (float[N, 1] y) <float[3, 1] w = {1, 2, 3}> { y = MatMul(x, w) }",
        [[1, 1, 1]],
        [[6]],
    ),
    "five rows": (
        "(float[N, 1] x) => (float[1, 1] y) <float[1, 5] w = {1, 1, 1, 1, 1}> { y = MatMul(w, x) }",
        [[1]] * 5,
        [[5]],
    ),
    "2000 rows or more": (
        "(float[N, 1] x) => (float y) <int64[1] k = {2000}>"
        "{ top, at = TopK<axis = 0>(x, k) y = ReduceSum<keepdims = 0>(top) }",
        [[1]] * 2500,
        2000,
    ),
    "300 rows": (
        f"(float[N, 1] x) => (float[1, 1] y) <float[300, 1] w = {{{', '.join('1' * 300)}}}>"
        "{ t = Transpose(x) y = MatMul(t, w) }",
        [[1]] * 300,
        [[300]],
    ),
    "as many rows as columns": (
        "(float[N, 3] x) => (float y) { n = Shape<end = 1>(x) to = Concat<axis = 0>(n, n)"
        "square = Reshape(x, to) y = ReduceSum<keepdims = 0>(square) }",
        [[1] * 3] * 3,
        9,
    ),
    "more rows in one input": (
        "(float[?, 1] a, float[?, 1] b) => (float[?, 3] y) <int64[1] three = {3}>"
        "{ n = Shape<end = 1>(b) to = Concat<axis = 0>(n, three) y = Reshape(a, to) }",
        {"a": [[1], [2], [3]], "b": [[0]]},
        [[1, 2, 3]],
    ),
    "3000 rows": (
        "(float[N, 1] x) => (float y) <int64[1] to = {3000}>"
        "{ flat = Reshape(x, to) y = ReduceSum<keepdims = 0>(flat) }",
        [[1]] * 3000,
        3000,
    ),
}


@pytest.mark.parametrize("merging", ["Auto", "Always", "Never"])
@pytest.mark.parametrize("operator", BROKEN)
def test_a_model_that_fails_on_any_values_fails_its_load(load, operator, merging):
    with pytest.raises(ModelLoadFailed, match=f"cannot compute 'y'.*{operator}.*export it again"):
        load(BROKEN[operator], inference={"merging": merging})


@pytest.mark.parametrize(("a", "b"), ["??", "NN", "NM"])
@pytest.mark.parametrize("width", [3, 4])
def test_inputs_that_are_joined_have_as_many_rows_whatever_their_names(load, a, b, width):
    graph = f"""(float[{a}, 1] a, float[{b}, 1] b) => (float[?, ?] y) <int64[1] w = {{{width}}}> {{
        both = Concat<axis = 1>(a, b)
        rows = Shape<end = 1>(a)
        to = Concat<axis = 0>(rows, w)
        y = Reshape(both, to)
    }}"""
    with pytest.raises(ModelLoadFailed, match=r"cannot compute 'y'.*Reshape"):
        load(graph)


def test_the_good_version_stays(tmp_path):
    write_model(tmp_path / "1", DENSE)
    write_model(tmp_path / "2", BROKEN["MatMul"])
    assert serve_in_process(tmp_path).answer("predict", instances=[[1, 2]]) == [[21]]


@pytest.mark.parametrize("wanted", CHOOSY)
def test_a_model_that_needs_particular_inputs_loads(serve, wanted):
    graph, given, expected = CHOOSY[wanted]
    assert serve(graph).answer("predict", inputs=given) == expected


def test_another_number_of_rows_than_is_built_in_is_the_callers_mistake(serve):
    assert "MatMul" in serve(CHOOSY["five rows"][0]).refusal("predict", inputs=[[1]])
