"""Open Inference's raw tensors after a JSON header. Here a NUL marks where the header ends."""

import json

from tests.fuzz.reshaping import reshape_json
from tests.fuzz.seeds import JSON_WORDS, TENSORS, announced, as_json, as_raw
from tests.fuzz.target import Target


def _seeds():
    for name, tensor in TENSORS.items():
        raw = as_raw(tensor)
        inputs = [{**announced(name), "parameters": {"binary_data_size": len(raw)}}]
        options = {"classification": 0 if name in ("str", "bool") else 1}
        for rest in (
            {"parameters": {"binary_data_output": True}},
            {"outputs": [{"name": "y", "parameters": options}]},
        ):
            yield name, as_json({"inputs": inputs, **rest}) + b"\0" + raw
        yield name, b"\0" + raw
    x = {"name": "x", "datatype": "FP32", "shape": [1, 2], "parameters": {"binary_data_size": 8}}
    t = {"name": "t", "datatype": "FP32", "shape": [1], "data": [2]}
    yield "table", as_json({"inputs": [t, x]}) + bytes(9)


def _check(served, model, body):
    header, _, raw = body.partition(b"\0")
    length = {b"inference-header-content-length": b"%d" % len(header)}
    status, reply = served.post(f"/v2/models/{model}/infer", header + raw, length)
    if status == 200 and model != "table" and raw and b"classification" not in header:
        described, _ = json.JSONDecoder().raw_decode(reply.decode("latin-1"))
        assert "data" in described["outputs"][0] or reply.endswith(raw), reply
    return status == 200


def _reshape(random, model, body):
    header, _, raw = body.partition(b"\0")
    other = reshape_json(random, header)
    return other and other + b"\0" + raw


TARGET = Target(list(_seeds()), _check, _reshape, JSON_WORDS)
