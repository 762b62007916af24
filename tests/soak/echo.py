"""A model that loops for as long as it is told to, behind a Python adapter, and how to call it."""

import itertools
import random
import shutil
from pathlib import Path

import numpy as np
import orjson

from modelet.protos import message
from tests.soak import inference
from tests.soak.judge import require
from tests.support.models import SLOW, write_model

NAME = "echo"
# The same, in the same processes. It gives up after a second, so a hang costs little time.
HASTY = "hasty"

_ENDLESS = 2**62
_serials = itertools.count()


def write(folder, timeout):
    """Gives the entries of `spec.models`."""
    write_model(folder / NAME, SLOW)
    shutil.copy(Path(__file__).with_name("adapter.py"), folder / NAME)
    shared = {"uri": NAME, "adapter": {"python": {"entrypoint": "adapter:Echo"}}}
    # With one worker, a run that hangs is in the way of all the others.
    return [
        {"name": name, **shared, "inference": {"workers": 1, "timeoutSeconds": seconds}}
        for name, seconds in ((NAME, timeout), (HASTY, 1))
    ]


def over_http(caller, name, request):
    content, _ = caller.http(f"/v1/serving/{name}", inference.as_json(request))
    return [(each["label"], each["score"]) for each in orjson.loads(content)["classes"]]


def over_grpc(caller, name, request):
    features = {
        key: {"bytes_list": {"value": [value.encode()]}}
        if isinstance(value, str)
        else {"float_list": {"value": [value]}}
        for key, value in request.items()
    }
    call = message("tensorflow.serving.ClassificationRequest")(
        model_spec={"name": name},
        input={"example_list": {"examples": [{"features": {"feature": features}}]}},
    )
    content, _ = caller.grpc(inference.GRPC_CLASSIFY, call.SerializeToString())
    reply = message("tensorflow.serving.ClassificationResponse").FromString(content)
    return [(c.label, c.score) for each in reply.result.classifications for c in each.classes]


EVERY_WAY = (over_http, over_grpc)


def ask(caller, way, name=NAME, **more):
    serial = next(_serials)
    label, score = f"request {serial}", float(serial % 2**20)
    classes = way(caller, name, {"label": label, "score": score, **more})
    require(classes == [(label, score)], f"Got {classes} for {label} and {score}.")


def misbehave(caller, misdeed, name=NAME, **more):
    more[random.choice(("before", "after"))] = misdeed
    ask(caller, random.choice(EVERY_WAY), name, **more)


def loop_for_ever(caller, name):
    x = {"name": "x", "datatype": "FP32", "shape": [1]}
    steps = {"name": "steps", "datatype": "INT64", "shape": []}
    if random.random() < 0.5:
        inputs = [x | {"data": [1]}, steps | {"data": [_ENDLESS]}]
        caller.http(f"/v2/models/{name}/infer", inference.as_json({"inputs": inputs}))
    else:
        raw = [np.float32(1).tobytes(), np.int64(_ENDLESS).tobytes()]
        build = message("inference.ModelInferRequest")
        request = build(model_name=name, inputs=[x, steps], raw_input_contents=raw)
        caller.grpc(inference.GRPC_INFER, request.SerializeToString())
