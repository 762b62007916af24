"""What an operator of the server learns of one request."""

import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer
from itertools import pairwise

import grpc
import pytest
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2, trace_service_pb2_grpc

from tests.support.activator.calls import infer, inferred, predict, predicted
from tests.support.models import constant
from tests.support.mounted_secrets import channel_to
from tests.support.pipelines import pipeline, step
from tests.support.server import metric

TRACE, PARENT = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
TWICE = pipeline(step("a", "m", x="request.x"), step("b", "m", x="a.y"), y="b.y")
FAULTY = """
def read(request, context):
    raise KeyError("hunter2\\n2026-01-01 INFO forged \\x1b[2J")
"""


@pytest.fixture
def serve(start, service_file):
    def serve(model=None, **variables):
        steps = {} if model else {"pipelines": [TWICE]}  # A step may not skip an adapter.
        return start(service_file(constant(1), model=model, **steps), env=os.environ | variables)

    return serve


def entries(server, **wanted):
    found = map(json.loads, server.log.read_text().splitlines())
    return [each for each in found if wanted.items() <= each.items()]


def test_the_access_log_has_each_request_under_the_id_that_its_caller_sees(serve):
    server = serve(MODELET_LOG_FORMAT="json", MODELET_ACCESS_LOG="true")

    predict(server.client, headers={"x-request-id": 'a"b', "authorization": "Bearer hunter2"})
    made_up = predict(server.client, "a word").headers["x-request-id"]
    with channel_to(server.grpc_address) as channel:
        over_grpc = dict(infer(channel).initial_metadata())["x-request-id"]

    logged = entries(server, logger="modelet.access", level="INFO", model="m", version=1)
    assert [(each["request_id"], each["code"]) for each in logged] == [
        ('a"b', "200"),
        (made_up, "400"),
        (over_grpc, "OK"),
    ]
    assert "hunter2" not in server.log.read_text()


@pytest.mark.parametrize("form", ["json", "text"])
def test_a_failure_is_logged_under_an_id_that_its_reply_gives(serve, tmp_path, form):
    (tmp_path / "adapter.py").write_text(FAULTY)
    adapter = {"input": {"python": {"entrypoint": "adapter:read"}}}
    server = serve({"uri": ".", "adapter": adapter}, MODELET_LOG_FORMAT=form)

    assert "x-request-id" not in predict(server.client).headers
    reply = server.client.post("/v1/serving", json={})

    assert (reply.status_code, "hunter2" in reply.text) == (500, False)
    request_id, log = reply.headers["x-request-id"], server.log.read_text()
    assert "\x1b" not in log
    assert "\n2026-01-01" not in log
    if form == "json":
        assert "KeyError" in entries(server, request_id=request_id)[0]["exception"]
    else:
        assert f"adapter.py, line 3. request_id='{request_id}'" in log


def test_each_stage_is_timed_and_with_no_collector_no_tracer_is_loaded(serve):
    server = serve(PYTHONPROFILEIMPORTTIME="1")

    predict(server.client, headers={"traceparent": f"00-{TRACE}-{PARENT}-01"})
    predict(server.client, "a word")

    def total(name, **labels):
        assert metric(server.client, f"modelet_{name}_seconds_count", **labels) == 1
        return metric(server.client, f"modelet_{name}_seconds_sum", **labels)

    stages = [total("stage_duration", stage=each, version="1") for each in ("decode", "encode")]
    stages += [total("queue_duration"), total("batch_duration")]
    assert min(stages) > 0
    assert sum(stages) < metric(server.client, "modelet_request_duration_seconds_sum")
    imported = server.log.read_text()
    assert ("uvloop" in imported, "opentelemetry" in imported) == (True, False)


class Collector(trace_service_pb2_grpc.TraceServiceServicer):
    def __init__(self):
        self.spans = []

    def Export(self, request, context=None):
        for resource in request.resource_spans:
            self.resource = attributes(resource.resource)
            self.spans += [span for scope in resource.scope_spans for span in scope.spans]
        return trace_service_pb2.ExportTraceServiceResponse()


def attributes(holder):
    return {e.key: e.value.string_value or e.value.int_value for e in holder.attributes}


@pytest.fixture(params=["http/protobuf", "grpc"])
def collector(request):
    collector = Collector()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            collector.Export(trace_service_pb2.ExportTraceServiceRequest.FromString(body))
            self.send_response(200)
            self.end_headers()

    rpc = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(collector, rpc)
    with HTTPServer(("127.0.0.1", 0), Handler) as web:
        port = rpc.add_insecure_port("127.0.0.1:0") if request.param == "grpc" else web.server_port
        collector.variables = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{port}",
            "OTEL_EXPORTER_OTLP_PROTOCOL": request.param,
        }
        rpc.start()
        threading.Thread(target=web.serve_forever, args=[0.02]).start()
        yield collector
        web.shutdown()
        rpc.stop(0)


def test_a_trace_is_continued_with_a_span_for_each_stage_and_flushed_at_the_end(serve, collector):
    server = serve(**collector.variables, OTEL_SERVICE_NAME="fraud")
    sampled = {"traceparent": f"00-{TRACE}-{PARENT}-01"}

    assert predicted(predict(server.client, headers=sampled)) == 1
    predict(server.client, headers={"traceparent": f"00-{TRACE}-{PARENT}-00"})
    with channel_to(server.grpc_address) as channel:
        assert inferred(infer(channel, metadata=list(sampled.items()))) == 1
    through_steps = {"traceparent": f"00-{TRACE}-{PARENT[::-1]}-01"}
    server.client.post("/v1/models/p:predict", json={"instances": [0]}, headers=through_steps)
    server.process.send_signal(2)
    assert server.process.wait(60) == 0

    assert {span.trace_id.hex() for span in collector.spans} == {TRACE}
    assert collector.resource["service.name"] == "fraud"
    requests = [span for span in collector.spans if span.parent_span_id.hex() == PARENT]
    assert [attributes(span)["modelet.model"] for span in requests] == ["m", "m"]
    for request in requests:
        stages = [span for span in collector.spans if span.parent_span_id == request.span_id]
        assert [span.name for span in stages] == ["decode", "queue", "run", "encode"]
        moments = [*(span.start_time_unix_nano for span in stages), request.end_time_unix_nano]
        assert moments[0] == request.start_time_unix_nano
        assert all(before < after for before, after in pairwise(moments))

    def children(span_id):
        return {span.name: span for span in collector.spans if span.parent_span_id == span_id}

    (request,) = children(bytes.fromhex(PARENT[::-1])).values()
    inside = children(request.span_id)
    assert inside.keys() == {"decode", "step a", "step b", "encode"}
    assert inside["step a"].end_time_unix_nano <= inside["step b"].start_time_unix_nano
    assert attributes(inside["step b"])["modelet.model"] == "m"
    assert children(inside["step b"].span_id).keys() == {"queue", "run"}
