"""gRPC's scores and values are float32, whatever the model gives."""

import asyncio
import math

import pytest

from modelet.errors import InvalidRequest
from modelet.protocols.tensorflow import inference
from modelet.protos import message
from modelet.spec.tensorflow import TensorflowServing
from tests.support.in_process import manage
from tests.support.models import write_model

SCALED = "(double[N, 1] x) => (double[N, 1] scores) <double k = {1e30}> { scores = Mul(x, k) }"
ADAPTER = """
import numpy as np

def read(request, context):
    return [np.float64([[request["x"]]])]

def write(outputs, context):
    return {"classes": [{"label": "a", "score": outputs[0].item()}]}
"""
SIDES = {
    "input": {"python": {"entrypoint": "adapter:read"}},
    "output": {"python": {"entrypoint": "adapter:write"}},
}


def ask(call, kind, model, x, **fields):
    example = {"features": {"feature": {"x": {"float_list": {"value": [x]}}}}}
    given = {"example_list": {"examples": [example]}}
    request = message(f"tensorflow.serving.{kind}Request")(input=given, **fields)
    reply = message(f"tensorflow.serving.{kind}Response")()
    reply.MergeFromString(b"".join(asyncio.run(call(model, request, reply, TensorflowServing()))))
    return reply


def regress(model, x):
    return ask(inference.regress, "Regression", model, x).result.regressions[0].value


def classify(model, x):
    reply = ask(inference.classify, "Classification", model, x)
    return reply.result.classifications[0].classes[0].score


def multi_inference(model, x):
    tasks = [{"method_name": "tensorflow/serving/regress"}]
    reply = ask(inference.multi_inference, "MultiInference", model, x, tasks=tasks)
    return reply.results[0].regression_result.regressions[0].value


@pytest.mark.parametrize(
    ("call", "fields"),
    [(regress, {}), (classify, {}), (multi_inference, {}), (classify, {"adapter": SIDES})],
)
def test_a_finite_number_is_refused_rather_than_made_infinite(tmp_path, call, fields):
    write_model(tmp_path, SCALED)
    (tmp_path / "adapter.py").write_text(ADAPTER)
    model = manage(tmp_path, **fields).catalog.first

    assert call(model, 2.0) == pytest.approx(2e30)
    assert call(model, math.inf) == math.inf
    for x in (2.7e13, -2.7e13):
        with pytest.raises(InvalidRequest, match=r"too large for float32.*Predict"):
            call(model, x)
