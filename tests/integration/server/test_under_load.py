import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import grpc
import httpx
from grpc_health.v1 import health_pb2, health_pb2_grpc
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from tests.support.models import HALF_PLUS_TWO, SLOW
from tests.support.server import metric
from tests.support.waiting import eventually

PREDICT = "/v1/models/m:predict"
ENDLESS = 2**62
PATIENT = {"inference": {"timeoutSeconds": 120, "workers": 1}}


def slow_call(server, steps, x=1):
    return httpx.post(server.url + PREDICT, json={"inputs": {"x": [x], "steps": steps}}, timeout=60)


def waiting(server):
    return metric(server.client, "modelet_queue_size")


def test_concurrent_callers_are_merged_and_each_gets_its_own_answer(start, service_file):
    server = start(service_file(HALF_PLUS_TWO))

    def call(number):
        rows = [[number * 2]] * (number % 3 + 1)
        answer = server.client.post(PREDICT, json={"instances": rows}).json()
        assert answer == {"predictions": [[number + 2]] * len(rows)}

    def some_were_merged():
        list(callers.map(call, range(500)))
        batches = metric(server.client, "modelet_batch_requests_count")
        return metric(server.client, "modelet_batch_requests_sum") > batches

    with ThreadPoolExecutor(32) as callers:
        assert any(some_were_merged() for _ in range(20))


def test_overload_is_refused_promptly_and_probes_still_answer(start, service_file):
    inference = {"maxQueueSize": 5, "timeoutSeconds": 9, "workers": 1}
    server = start(service_file(SLOW, model={"inference": inference}))
    with ThreadPoolExecutor(16) as callers:
        # Another starts beside the hung runs every third of the timeout, so some never start.
        accepted = [callers.submit(slow_call, server, ENDLESS) for _ in range(6)]
        eventually(lambda: waiting(server) == 5, interval=0.01)

        refused = server.client.post(PREDICT, json={"inputs": {"x": [1], "steps": 1}})
        assert (refused.status_code, refused.headers["retry-after"]) == (503, "1")
        assert server.client.post("/v1/serving", json={"inputs": [[1], 1]}).status_code == 429
        assert server.client.get("/healthz").status_code == 200
        assert {call.result().status_code for call in accepted} == {429, 504}

    server.process.send_signal(signal.SIGINT)
    assert server.process.wait(30) == 0, "a run that nobody waits for must not hold up the exit"


def test_sigterm_goes_unready_serves_on_and_exits_cleanly(start, service_file):
    server = start(service_file(HALF_PLUS_TWO), "--drain-seconds", "4")
    stop, answers = threading.Event(), []

    def keep_calling():
        with httpx.Client(base_url=server.url) as client:
            while not stop.is_set():
                answers.append(client.post(PREDICT, json={"instances": [2]}).json())

    with ThreadPoolExecutor() as callers:
        load = [callers.submit(keep_calling) for _ in range(4)]
        try:
            eventually(lambda: len(answers) > 20)
            signalled = time.monotonic()
            server.process.terminate()
            eventually(lambda: server.client.get("/readyz").status_code == 503)
            eventually(lambda: time.monotonic() > signalled + 1)
            late = server.client.post(PREDICT, json={"instances": [2]})
        finally:
            stop.set()
        for caller in load:
            caller.result()

    assert all(answer == {"predictions": [[3]]} for answer in [*answers, late.json()])
    assert late.headers["connection"] == "close"
    assert server.process.wait(30) == 0


def test_what_is_queued_at_sigterm_is_answered(start, service_file):
    server = start(service_file(SLOW, model=PATIENT), "--drain-seconds", "0")
    with ThreadPoolExecutor(6) as callers:
        calls = [callers.submit(slow_call, server, 500_000, x) for x in range(6)]
        eventually(lambda: waiting(server) + metric(server.client, "modelet_batch_rows_count") == 5)
        assert waiting(server)
        server.process.terminate()
        assert [call.result().json() for call in calls] == [{"outputs": [x]} for x in range(6)]
    assert server.process.wait(30) == 0


def test_grpc_reports_the_drain_serves_through_it_and_finishes_running_calls(start, service_file):
    server = start(service_file(SLOW, model=PATIENT), "--drain-seconds", "3")
    with grpc.insecure_channel(server.grpc_address) as channel:
        health = health_pb2_grpc.HealthStub(channel)
        predict = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict

        def request(steps):
            x = {"dtype": "DT_FLOAT", "tensor_shape": {"dim": [{"size": 1}]}, "float_val": [7]}
            inputs = {"x": x, "steps": {"dtype": "DT_INT64", "int64_val": [steps]}}
            return predict_pb2.PredictRequest(model_spec={"name": "m"}, inputs=inputs)

        def status():
            return health.Check(
                health_pb2.HealthCheckRequest(service="ModelService"), timeout=30
            ).status

        assert status() == health_pb2.HealthCheckResponse.SERVING
        server.process.terminate()
        eventually(lambda: status() == health_pb2.HealthCheckResponse.NOT_SERVING)
        # Together these outlast the drain.
        calls = [predict.future(request(1_000_000), timeout=60) for _ in range(5)]
        assert [call.result().outputs["y"].float_val for call in calls] == [[7]] * 5
    assert server.process.wait(30) == 0
