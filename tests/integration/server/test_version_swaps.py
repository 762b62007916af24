import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import groupby

import grpc
import httpx
import numpy as np
import onnx
import pytest
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tests.support.models import constant, parse, write_model
from tests.support.server import metric
from tests.support.waiting import eventually


def publish(base, version, model):
    write_model(base / "incoming", model).parent.rename(base / str(version))


def states(server):
    statuses = server.client.get("/v1/models/m").json()["model_version_status"]
    return {int(status["version"]): status["state"] for status in statuses}


def http_calls(server):
    with httpx.Client(base_url=server.url, timeout=60) as client:
        while True:
            reply = client.post("/v1/models/m:predict", json={"instances": [0]})
            yield int(reply.headers["modelet-model-version"]), reply.json()["predictions"][0]


def grpc_calls(server):
    request = predict_pb2.PredictRequest(model_spec={"name": "m"})
    request.inputs["x"].dtype = "DT_FLOAT"
    request.inputs["x"].tensor_shape.dim.add(size=1)
    request.inputs["x"].float_val.append(0)
    with grpc.insecure_channel(server.grpc_address) as channel:
        stub = prediction_service_pb2_grpc.PredictionServiceStub(channel)
        while True:
            reply = stub.Predict(request, timeout=60)
            yield reply.model_spec.version.value, reply.outputs["y"].float_val[0]


def test_swaps_under_load_lose_no_request(start, tmp_path):
    base = tmp_path / "m"
    publish(base, 1, constant(1))
    server = start(base, "--poll-seconds", "0.1")
    stop = threading.Event()
    seen = [[] for _ in range(4)]

    def call(calls, answers):
        for version, value in calls(server):
            assert value == version
            answers.append(version)
            if stop.is_set():
                return

    def all_have_seen(version):
        return any(each.done() for each in load) or all(each[-1:] == [version] for each in seen)

    with ThreadPoolExecutor(4) as callers:
        load = list(map(callers.submit, [call] * 4, [http_calls, grpc_calls] * 2, seen))
        try:
            eventually(lambda: all_have_seen(1))
            for version in range(2, 12, 2):
                publish(base, version, onnx.ModelProto())
                eventually(lambda version=version: states(server)[version] == "END")
                publish(base, version + 1, constant(version + 1))
                eventually(lambda version=version: all_have_seen(version + 1))
            eventually(lambda: set(states(server).values()) == {"AVAILABLE", "END"})
        finally:
            stop.set()
        for caller in load:
            caller.result()
    for answers in seen:
        assert [version for version, _ in groupby(answers)] == [1, 3, 5, 7, 9, 11]


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_an_unloaded_versions_memory_goes_back_to_the_system(start, tmp_path):
    weights = np.ones((4096, 8192), np.float32)
    large = parse("(float[N, 4096] x) => (float[N, 8192] y) { y = MatMul(x, w) }")
    large.graph.initializer.append(onnx.numpy_helper.from_array(weights, "w"))
    base = tmp_path / "m"
    publish(base, 1, constant(1))
    server = start(base, "--poll-seconds", "0.1")

    def resident():
        return metric(server.client, "process_resident_memory_bytes")

    before = resident()
    publish(base, 2, large)
    eventually(lambda: states(server)[1] == "END", timeout=60)
    server.client.post("/v1/models/m:predict", json={"instances": [[0] * 4096]}).raise_for_status()
    assert resident() > before + 0.9 * weights.nbytes
    publish(base, 3, constant(3))
    eventually(lambda: states(server)[2] == "END")
    eventually(lambda: resident() < before + 0.2 * weights.nbytes)
