"""From IR version 4, a graph input that also has an initializer is an input with a default."""

import asyncio

import numpy as np
import pytest

from tests.support.models import parse

SCALED = "(float[N] x, float[1] k) => (float[N] y) <float[1] k = {2}> { y = Mul(x, k) }"


def with_weights_listed(count, size=1):
    """Adds `count` weights of ones, after a reshape whose target is listed too."""
    inputs = "".join(f", float[{size}] w{n}" for n in range(count))
    values = "".join(f", float[{size}] w{n} = {{{', '.join('1' * size)}}}" for n in range(count))
    return f"""(float[N, {size}] x, int64[2] to {inputs}) => (float[N, {size}] y)
    <int64[2] to = {{-1, {size}}} {values}> {{
        flat = Reshape(x, to)
        y = Sum(flat, {", ".join(f"w{n}" for n in range(count))})
    }}"""


def names(client):
    return [each["name"] for each in client.get("/v2/models/m").json()["inputs"]]


@pytest.mark.parametrize("fields", [{}, {"orderedOutputNodes": ["inner"]}], ids=["whole", "cut"])
def test_a_given_value_replaces_the_default_on_every_route(serve, fields):
    client = serve(SCALED.replace("y = Mul(x, k)", "inner = Mul(x, k) y = Abs(inner)"), **fields)
    assert names(client) == ["x", "k"]
    for given, answer in (({"x": 1, "k": 10}, 10), ({"x": 1}, 2)):
        columns = {name: [value] for name, value in given.items()}
        assert client.answer("predict", inputs=columns) == [answer]
        assert client.answer("predict", instances=[given]) == [answer]
        assert client.answer("regress", examples=[given]) == [answer]
        tensors = [
            {"name": name, "datatype": "FP32", "shape": [1], "data": data}
            for name, data in columns.items()
        ]
        reply = client.post("/v2/models/m/infer", json={"inputs": tensors})
        assert reply.json()["outputs"][0]["data"] == [answer]
        reply = client.post("/serving_default/predict/", json={"instances": [columns]})
        assert list(reply.json()["predictions"][0].values()) == [answer]


def test_positions_and_bare_values_leave_it_out(serve):
    client = serve(SCALED)
    assert client.answer("predict", instances=[1, 2]) == [2, 4]
    assert client.answer("predict", inputs=[1, 2]) == [2, 4]
    assert [each.name for each in client.manager.catalog.first.positional.inputs] == ["x"]


def test_a_default_of_variable_size_is_not_repeated_for_each_row(serve):
    client = serve("""(float[N] x, float[K] k) => (float[N] y) <float[2] k = {1, 2}> {
        total = ReduceSum(k)
        y = Mul(x, total)
    }""")
    assert client.answer("predict", instances=[1, 2, 3]) == [3, 6, 9]
    assert client.answer("predict", inputs={"x": [1, 2], "k": [1, 2, 7]}) == [10, 20]
    reply = client.post("/serving_default/predict/", json={"instances": [1, 2]})
    assert reply.json()["predictions"] == [{"y": 3}, {"y": 6}]


def test_a_model_of_one_row_uses_the_value_for_each_row(serve):
    client = serve(SCALED.replace("[N]", "[1]"))
    assert client.answer("predict", inputs={"x": [1, 2], "k": [10]}) == [10, 20]


def test_only_requests_that_keep_the_defaults_are_merged(load):
    signature = load(with_weights_listed(1)).signature("")
    x, batcher = np.ones((1, 1), "f"), signature.batcher
    plain, own = signature.complete({"x": x}), signature.complete({"x": x, "w0": x[0]})
    assert batcher.layout(plain)[1] is not None and batcher.layout(own)[1] is None
    assert [y.tolist() for (y,) in asyncio.run(batcher.run([plain, plain], [1, 1], 0))] == [
        [[2]],
        [[2]],
    ]


@pytest.mark.parametrize(
    ("count", "size", "ir_version", "offered"),
    [(200, 1, 9, ["x"]), (1, 2000, 9, ["x", "to"]), (1, 1, 3, ["x"])],
    ids=["many", "large", "old"],
)
def test_weights_that_are_listed_are_not_offered_and_never_ignored(
    serve, count, size, ir_version, offered
):
    model = parse(with_weights_listed(count, size))
    model.ir_version = ir_version
    client, row = serve(model), [0] * size
    assert names(client) == offered
    assert client.manager.catalog.first.signature("").batcher.why_not_merged is None
    assert client.answer("predict", instances=[row]) == [[count] * size]
    given = {"x": row, "w0": row}
    for refusal in (
        client.refusal("predict", inputs={"x": [row], "w0": row}),
        client.refusal("predict", instances=[given]),
        client.post("/serving_default/predict/", json={"instances": [given]}).json()["error"],
    ):
        assert "'w0'" in refusal and "spec.model.signatures" in refusal


def test_a_declared_signature_takes_it_only_if_it_lists_it(serve):
    listing = {"name": "both", "inputs": [{"name": "x"}, {"name": "k"}]}
    client = serve(SCALED, signatures=[{"name": "serving_default"}, listing])
    assert "'k'" in client.refusal("predict", inputs={"x": [1], "k": [10]})
    assert "'k'" in client.refusal("regress", examples=[{"x": 1, "k": 10}])
    assert client.answer("predict", signature_name="both", inputs={"x": [1], "k": [10]}) == [10]
