"""Without the guard, most of these would end the process that runs them."""

import onnx
import pytest

from tests.support.models import parse

TEXT = """(int64[N, T] ids, float[M] other) => (float[N, 1] y, float[M] same)
<float[2, 1] e = {1, 2}, float[1, %d, 1] w = {%s}, int64[1] first = {0}, bool yes = {1}> {
    same = Identity(other)
    embedded = Gather(e, ids)
    steps = Transpose <perm = [1, 0, 2]> (embedded)
    %s
    y = Squeeze(last, first)
}"""
BRANCH = """last = If(yes) <
    then_branch = a () => (float[1, N, 1] h) { all, h = GRU <hidden_size = 1> (steps, w, w) },
    else_branch = b () => (float[1, N, 1] h) { h = Identity(steps) }
>"""
FUNCTIONS = """
<domain: "own", opset_import: ["own": 1]>
Outer (x, w) => (h) { h = own.Inner(x, w) }
<domain: "own", opset_import: ["": 20]>
Inner (x, w) => (h) { all, h = GRU <hidden_size = 1> (x, w, w) }
"""


def text_model(body, gates=3, functions=""):
    model = parse(TEXT % (gates, ", ".join("1" * gates), body) + functions)
    model.opset_import.add(domain="own", version=1)
    return model


def infer(client, name, datatype, shape, *more):
    given = {"name": name, "datatype": datatype, "shape": shape, "data": []}
    return client.post("/v2/models/m/infer", json={"inputs": [given, *more]})


@pytest.mark.parametrize(
    ("model", "operator", "answer"),
    [
        (text_model("all, last = GRU <hidden_size = 1> (steps, w, w)"), "GRU", 0.20482),
        (text_model("all, last = LSTM <hidden_size = 1> (steps, w, w)", 4), "LSTM", 0.36961),
        (text_model(BRANCH), "GRU", 0.20482),
        (text_model("last = own.Outer(steps, w)", functions=FUNCTIONS), "GRU", 0.20482),
    ],
    ids=["gru", "lstm", "subgraph", "function"],
)
def test_only_an_input_that_reaches_a_recurrent_layer_may_not_be_empty(
    serve, model, operator, answer
):
    client = serve(model)
    refusal = client.refusal("predict", inputs={"ids": [[]], "other": [1]})
    assert "'ids' is empty" in refusal and operator in refusal
    no_rows = infer(
        client,
        "ids",
        "INT64",
        [0, 2],
        {"name": "other", "datatype": "FP32", "shape": [0], "data": []},
    )
    assert no_rows.status_code == 400 and "'ids' is empty" in no_rows.text
    outputs = client.answer("predict", inputs={"ids": [[0]], "other": []})
    assert outputs == {"y": [[pytest.approx(answer, abs=1e-4)]], "same": []}


def test_a_cut_that_stops_before_the_layer_takes_empty_inputs(serve):
    client = serve(text_model(BRANCH), orderedInputNodes=["ids"], orderedOutputNodes=["embedded"])
    assert client.answer("predict", inputs=[[]]) == [[]]


@pytest.mark.parametrize(
    ("call", "weights", "shape"),
    [
        (
            "ConvTranspose(x, w)",
            "float[1, 1, 2, 2, 2] w = {1, 1, 1, 1, 1, 1, 1, 1}",
            [1, 1, 0, 4, 5],
        ),
        ("InstanceNormalization(x, w, w)", "float[1] w = {1}", [1, 1, 0]),
        ("Unique <axis = 0> (x)", "", [3, 0]),
        ("STFT(signal, step, x)", "float[1, 2, 1] signal = {1, 2}, int64 step = {1}", [0]),
        (
            "com.microsoft.DynamicQuantizeLSTM <hidden_size = 1> (x, w, w, , , , , , s, z, s, z)",
            "int8[1, 1, 4] w = {1, 1, 1, 1}, float[1] s = {1}, int8[1] z = {0}",
            [2, 0, 1],
        ),
    ],
    ids=lambda value: str(value)[:20],
)
def test_other_operators_that_cannot_take_an_empty_tensor(serve, call, weights, shape):
    sizes = ", ".join("ABCDE"[: len(shape)])
    model = parse(f"(float[{sizes}] x) => (float[] y) <{weights}> {{ y = {call} }}")
    model.opset_import.append(onnx.helper.make_opsetid("com.microsoft", 1))
    reply = infer(serve(model), "x", "FP32", shape)
    assert reply.status_code == 400 and "'x' is empty" in reply.text
