"""An output is split by row only if its first dimension is the rows, whatever its size."""

import numpy as np
import pytest
from skl2onnx import to_onnx
from skl2onnx.common.data_types import FloatTensorType
from sklearn.ensemble import RandomForestClassifier

from modelet.workers.remote import Remote

ROWS = [[501.0, 502.0], [503.0, 504.0]]
COLUMNS = [[501, 503], [502, 504]]
# Passes x on as `checked`, but fails unless its least value is 501, and so on made-up inputs.
_CHOOSY = """low = ReduceMin<keepdims = 0>(x) whole = Cast<to = 7>(low) at = Sub(whole, base)
    zero = Gather(table, at) checked = Add(x, zero)"""


def graph(body, *, given="[N, 2]", gives="[A, B]", choosy=False):
    first = _CHOOSY if choosy else "checked = Identity(x)"
    weights = "int64 base = {501}, float[3] table = {0, 0, 0}, int64[1] first = {0}"
    weights += ", float[2] pair = {7, 8}, int64[2] four = {-1, 4}"
    return f"(float{given} x) => (float{gives} scores) <{weights}> {{ {first} {body} }}"


TURNED = "scores = Transpose(checked)"
TURNED_MODELS = {
    "declared": graph(TURNED, gives="[2, N]"),
    "undeclared": graph(TURNED, given="[N, W]"),
    "choosy": graph(TURNED, given="[N, W]", choosy=True),
}


@pytest.fixture(params=TURNED_MODELS)
def turned(request, serve):
    return serve(TURNED_MODELS[request.param])


def infer(client, **parameters):
    given = {"name": "x", "datatype": "FP32", "shape": [2, 2], "data": ROWS}
    wanted = {"name": "scores", "parameters": parameters}
    return client.post("/v2/models/m/infer", json={"inputs": [given], "outputs": [wanted]})


def test_instances_are_refused_and_columns_get_the_whole_tensor(turned):
    assert "axis 1. For whole tensors, send 'inputs'" in turned.refusal("predict", instances=ROWS)
    assert turned.answer("predict", inputs=ROWS) == COLUMNS


def test_examples_are_refused(turned):
    assert "axis 1" in turned.refusal("classify", examples=[{"x": row} for row in ROWS])


def test_samples_are_refused(turned):
    samples = [[{"data": row, "shape": [2]}] for row in ROWS]
    reply = turned.post("/v1/serving", json={"samples": samples})
    assert reply.status_code == 400
    assert "Send 'inputs' in place of 'samples'" in reply.text


def test_classes_are_not_ranked_across_rows(turned):
    assert "without classification" in infer(turned, classification=1).json()["error"]
    assert infer(turned).json()["outputs"][0]["data"] == [501, 503, 502, 504]


@pytest.mark.parametrize("merging", ["Auto", "Always"])
@pytest.mark.parametrize("model", TURNED_MODELS)
def test_tfdeploy_gives_each_instance_its_own_values(serve, model, merging):
    client = serve(TURNED_MODELS[model], inference={"merging": merging})
    reply = client.post("/serving_default/predict/", json={"instances": ROWS})
    assert reply.json()["predictions"] == [{"scores": [[a], [b]]} for a, b in ROWS]


def test_callers_keep_their_values_though_merging_is_forced(serve):
    client = serve(TURNED_MODELS["choosy"], inference={"merging": "Always", "workers": 1})
    replies = client.post_at_once(*(("/v1/models/m:predict", {"inputs": [row]}) for row in ROWS))
    assert [each.json()["outputs"] for each in replies] == [[[a], [b]] for a, b in ROWS]


def test_a_large_request_stays_whole_though_merging_is_forced(serve):
    client = serve(TURNED_MODELS["choosy"], inference={"merging": "Always", "maxBatchSize": 2})
    assert client.answer("predict", inputs=ROWS * 2) == [column * 2 for column in COLUMNS]


def test_an_output_without_rows_is_not_dealt_out(serve):
    body = "sums = ReduceSum<keepdims = 0>(checked, first) scores = Add(sums, pair)"
    client = serve(graph(body, gives="[2]"))
    assert "no entry for each row" in client.refusal("predict", instances=ROWS)
    assert "no entry" in client.refusal("regress", examples=[{"x": row} for row in ROWS])


def test_a_lone_instance_gets_an_output_that_starts_with_one(serve):
    client = serve(graph("scores = Unsqueeze(checked, first)", gives="[1, N, 2]"))
    assert client.answer("predict", instances=ROWS[:1]) == [ROWS[:1]]
    assert "axis 1" in client.refusal("predict", instances=ROWS)


def test_an_adapter_does_not_take_several_rows_for_one(serve):
    adapter = {"output": {"classification": {"labels": ["a", "b"], "activation": "None"}}}
    client = serve(graph(TURNED, given="[N, 1]", gives="[1, N]"), adapter=adapter)
    reply = client.post("/v1/serving", json={"inputs": [[[1], [2]]]})
    assert (reply.status_code, "several items" in reply.text) == (400, True)


def test_rows_that_run_one_by_one_are_not_joined_along_another_dimension(serve):
    client = serve(
        "(float[1, 2] x, int64[1, 2] n) => (float[1, 2] y) { t = Squeeze(n) y = Tile(x, t) }"
    )
    instances = [{"x": row, "n": [2, 1]} for row in ROWS]
    assert "one row a request" in client.refusal("predict", instances=instances)


@pytest.mark.parametrize(
    ("model", "rows", "runs"),
    [
        (graph("scores = Identity(checked)"), ROWS, 3),
        (graph("top = ReduceMax(x) scores = Min(checked, top)", gives="[1, 2]"), ROWS, 3),
        (graph("scores = Identity(checked)", given="[N, W]", choosy=True), ROWS, 4),
        (graph("scores = Reshape(checked, four)", given="[N, W]"), [[1, 2, 3, 4]] * 2, 4),
    ],
    ids=["proven", "misdeclared", "choosy", "needs its own width"],
)
def test_rows_that_come_first_are_split_at_one_further_run_at_most(
    serve, monkeypatch, model, rows, runs
):
    client, seen, run = serve(model), [], Remote.call
    monkeypatch.setattr(Remote, "call", lambda *given, **how: seen.append(1) or run(*given, **how))
    assert [client.answer("predict", instances=rows) for _ in range(3)] == [rows] * 3
    assert len(seen) == runs


def selecting(body, given="[N, W]"):
    weights = "int64[1] any = {-1}, int64[1] zero = {0}, float five = {5}, float half = {0.05}"
    return f"(float{given} x) => (float[K] y) <{weights}> {{ flat = Reshape(x, any) {body} }}"


ABOVE = "is = Greater(flat, five) y = Compress<axis = 0>(flat, is)"
COUNTED = """is = Greater(flat, five) ones = Cast<to = 7>(is) count = ReduceSum(ones)
    y = Slice(flat, zero, count)"""


@pytest.mark.parametrize("merging", ["Auto", "Always"])
@pytest.mark.parametrize("body", [ABOVE, COUNTED], ids=["Compress", "Slice"])
def test_a_detectors_output_is_not_split_though_its_length_was_the_rows(serve, body, merging):
    client = serve(selecting(body), inference={"merging": merging, "maxBatchSize": 2})
    for rows in ([[6, 0], [8, 0]], [[6, 7], [0, 0]], [[6, 0], [7, 0], [8, 9], [0, 0]], ROWS):
        assert "depends on the values" in client.refusal("predict", instances=rows)
    assert client.answer("predict", instances=[[6, 0]]) == [6]
    assert len(client.answer("predict", inputs=[[6, 7], [0, 0], [0, 0], [8, 9]])) == 4


def test_sorted_distinct_values_are_not_split(serve):
    client = serve(selecting("y = Unique(flat)", "[N, 1]"))
    assert "through Unique" in client.refusal("predict", instances=[[9], [3]])


def test_what_selects_by_value_is_split_only_where_each_row_gives_its_entry_alone(serve):
    client = serve(selecting(ABOVE.replace("five", "half"), "[N, 1]"))
    assert client.answer("predict", instances=[[1], [2]]) == [1, 2]
    assert "through Compress" in client.refusal("predict", instances=[[1], [0], [2]])
    client = serve(
        selecting(f"{ABOVE.replace('y =', 'some =')} y = Concat<axis = 0>(some, some)", "[N, 1]")
    )
    assert "through Compress" in client.refusal("predict", instances=[[6], [0]])


def test_a_masked_assignment_keeps_its_rows_with_no_further_run(load):
    body = """is = Greater(flat, five) found = NonZero(is) at = Transpose(found)
        old = GatherND(flat, at) new = Neg(old) y = ScatterND(flat, at, new)"""
    assert load(selecting(body, "[N, 1]")).positional.batcher.rows_come_first


@pytest.mark.parametrize("rows", [[[0, 0], [1, 1]], [[0, 1], [0, 1]]])
def test_a_forest_of_two_targets_and_two_fixed_rows_is_not_split_by_target(serve, rows):
    known = np.float32([[0, 0], [0, 1], [1, 0], [1, 1]])
    forest = RandomForestClassifier(3, bootstrap=False, random_state=0).fit(
        known, known.astype(int)
    )
    types, opsets = [("X", FloatTensorType([2, 2]))], {"": 17, "ai.onnx.ml": 3}
    options = {"zipmap": False}
    client = serve(to_onnx(forest, initial_types=types, options=options, target_opset=opsets))
    client.call("predict", instances=[[0, 1], [1, 0]])  # Either axis would do for these.
    assert "axis 1" in client.refusal("predict", instances=rows)


@pytest.mark.parametrize(
    ("body", "gives", "answer"),
    [
        ("scores = Identity(checked)", "[2, 2]", ROWS),
        ("s = ReduceSum<keepdims = 0>(t, first) scores = CumSum(s, first)", "[2]", [1003, 2010]),
        (TURNED, "[2, 2]", "axis 1"),
        ("scores = ReduceSum<keepdims = 0>(checked, first)", "[2]", "no entry"),
    ],
    ids=["rows", "steps", "turned", "summed"],
)
def test_a_fixed_number_of_rows_is_found_by_moving_them(serve, body, gives, answer):
    client = serve(graph(f"t = Transpose(checked) {body}", given="[2, 2]", gives=gives))
    if isinstance(answer, str):
        assert answer in client.refusal("predict", instances=ROWS)
    else:
        assert client.answer("predict", instances=ROWS) == answer
