import gzip
import json
import random
from contextlib import ExitStack
from datetime import UTC, datetime

import numpy as np
import pandas as pd
import pytest

from modelet.errors import QueueFull
from modelet.protos import message
from modelet.server.dispatcher import Dispatcher
from modelet.server.identity import PodIdentity
from modelet.server.settings import CaptureSettings, ServerSettings
from modelet.server.telemetry.capture import open_capture
from modelet.server.telemetry.metrics import Metrics
from modelet.server.tokens import Tokens
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.transport.grpc.call import GrpcCall
from tests.support.captures import captured_in
from tests.support.in_process import Client, InProcess, manage, run_and_settle
from tests.support.models import DENSE, write_model
from tests.support.pods import INFER, infer_request
from tests.support.server import metric
from tests.support.transports import arrived

PREDICT, ROWS = "/v1/models/m:predict", {"instances": [[1, 2]]}


@pytest.fixture(scope="module")
def catalog(tmp_path_factory):
    return manage(write_model(tmp_path_factory.mktemp("model"), DENSE)).catalog


@pytest.fixture
def serve(catalog, tmp_path):
    """The client's `records()` ends the capture."""
    with ExitStack() as stack:

        def records():
            stack.close()
            return captured_in(tmp_path / "capture")

        def serve(percent=100, catalog=catalog, **fields):
            wanted = CaptureSettings(tmp_path / "capture", percent)
            settings = ServerSettings(0, "00000123", capture=wanted, **fields)
            capture = stack.enter_context(open_capture(settings))
            metrics = Metrics(catalog, settings.revision)
            server = Dispatcher(catalog, metrics, settings, has_admin_port=False, capture=capture)
            client = Client(transport=InProcess(server.dispatch), base_url="http://127.0.0.1")
            client.records, client.dispatcher = records, server
            return client

        yield serve


def send_grpc(client, body):
    call = GrpcCall(INFER)
    call.stream = arrived(body)
    return call, run_and_settle(client.dispatcher.dispatch(call))


def send_binary(client, rows):
    x = {"name": "x", "datatype": "FP32", "shape": list(rows.shape)}
    x["parameters"] = {"binary_data_size": rows.nbytes}
    head = json.dumps({"inputs": [x], "parameters": {"binary_data_output": True}}).encode()
    headers = {"inference-header-content-length": str(len(head)), "content-encoding": "gzip"}
    content = gzip.compress(head + rows.tobytes(), 1)
    return client.post("/v2/models/m/infer", content=content, headers=headers)


def test_a_record_says_what_was_asked_of_whom_and_what_was_answered(serve, catalog):
    client, before = serve(), datetime.now(UTC)

    reply = client.post(f"{PREDICT}?model=%C3%A9", json=ROWS, headers={"x-request-id": "order-7"})

    (record,) = client.records()
    assert before <= record.timestamp <= datetime.now(UTC)
    assert (record.request_id, reply.headers["x-request-id"]) == ("order-7", "order-7")
    assert (record.operation, record.path, record.query) == ("predict", PREDICT, "model=%C3%A9")
    assert (record.model, record.version, record.revision) == ("m", 1, "00000123")
    assert record.digest == catalog.first.files.digest
    assert (record.ok, record.status, record.error, record.canary) == (True, 200, "", False)
    assert (json.loads(record.request), record.response) == (ROWS, reply.content)


def test_every_reply_has_an_id_and_only_inference_is_recorded(serve):
    client = serve()

    replies = [
        client.post(PREDICT, json=ROWS),
        client.post(PREDICT, json={"instances": [[1]]}),
        client.post("/v1/models/other:predict", json=ROWS),
        *map(client.get, ("/v1/models/m/metadata", "/healthz", "/nothing")),
    ]

    ids = [each.headers["x-request-id"] for each in replies]
    records = client.records()
    assert len(set(ids)) == len(ids)
    assert [each.request_id for each in records] == ids[:3]
    assert [(each.ok, each.status, each.version) for each in records[1:]] == [
        (False, 400, 1),
        (False, 404, None),
    ]
    assert "There is no model 'other'" in records[2].error


def test_each_kind_of_request_can_be_sent_again_from_its_record(serve, catalog):
    client = serve()
    rows = np.random.default_rng(0).random((40_000, 2), np.float32)
    csv = {"content-type": "text/csv; header=absent", "accept": "text/csv"}
    binary = send_binary(client, rows)
    replies = [
        binary.content,
        client.post("/invocations", content=b"1,2\r\n", headers=csv).content,
        client.post(PREDICT, json={"instances": rows.tolist()}).content,
    ]
    assert binary.headers["content-encoding"] == "gzip"

    records = client.records()

    assert [each.ok for each in records] == [True] * 3, records[1].error
    assert [each.response for each in records] == replies
    table = client.dispatcher.table
    assert [run_and_settle(table.answer(catalog, each.as_call())) for each in records] == replies
    length = binary.headers["inference-header-content-length"]
    assert records[0].response_inference_header_content_length == length


def test_grpc_is_recorded_with_its_status(serve, catalog):
    client = serve()
    request = message("inference.ModelInferRequest").FromString(infer_request(1, 2))
    request.inputs[0].shape[:] = [1, 2]

    call, reply = send_grpc(client, request.SerializeToString())
    failed, _ = send_grpc(client, infer_request(1, 2, 3))

    good, bad = client.records()
    assert (good.method, good.path, good.ok, good.status) == ("GRPC", INFER, True, 0)
    assert (good.request, good.response) == (request.SerializeToString(), reply)
    assert run_and_settle(client.dispatcher.table.answer(catalog, good.as_call())) == reply
    assert (bad.ok, bad.status, bad.error) == (False, 3, failed.reply_details)
    assert dict(call.reply_headers)[b"x-request-id"] == good.request_id.encode()
    assert dict(failed.reply_trailers)[b"x-request-id"] == bad.request_id.encode()


def test_no_token_is_stored_and_nothing_of_a_caller_without_one(serve, tmp_path):
    (tmp_path / "tokens").write_text("secret-" * 5)
    client = serve(tokens=Tokens(tmp_path / "tokens", source="tokens"))
    headers = {"authorization": f"Bearer {'secret-' * 5}", "cookie": "secret", "api-key": "secret"}

    client.post(f"{PREDICT}?code=secret&secret", json=ROWS, headers=headers).raise_for_status()
    refused = client.post(PREDICT, json=ROWS)

    assert (refused.status_code, "x-request-id" in refused.headers) == (401, True)
    assert len(client.records()) == 1
    (file,) = tmp_path.glob("capture/*/*")
    assert b"secret" not in gzip.decompress(file.read_bytes())


def test_a_python_adapters_parameters_are_stored_but_for_credentials(serve, tmp_path):
    write_model(tmp_path / "model", DENSE)
    (tmp_path / "model/code.py").write_text("def write(outputs, context): return context.query")
    adapter = {"output": {"python": {"entrypoint": "code:write"}}}
    client = serve(catalog=manage(tmp_path / "model", adapter=adapter).catalog)
    names = ("top", "access_token", "X-API-Key", "%6Bey", "max_tokens", "apikey", "sort_key")
    query = "&".join(f"{each}=1" for each in names)

    reply = client.post(f"/v1/serving?{query}", json={"inputs": [[[1, 2]]]})

    assert len(reply.json()) == len(names)
    assert [each.query for each in client.records()] == ["top=1&max_tokens=1&sort_key=1"]


def test_a_share_is_recorded_and_counted(serve):
    client = serve(percent=25)
    random.seed(0)

    client.post_at_once(*[(PREDICT, ROWS)] * 200)

    count = len(client.records())
    assert 30 < count < 70
    assert metric(client, "modelet_capture_requests_total", outcome="written") == count
    assert metric(client, "modelet_capture_requests_total") == count
    assert metric(client, "modelet_queue_bytes") < 2**16


def test_a_canary_records_only_what_a_caller_gets_from_it(serve, monkeypatch):
    def refuse(self):
        raise QueueFull("The queue is full.")

    client = serve(identity=PodIdentity("shop/m/0123abcd", None))
    forwarded = {"modelet-route": "shop/m/0123abcd"}

    client.post(PREDICT, json=ROWS, headers=forwarded | {"x-request-id": "answered"})
    client.post(PREDICT, json=ROWS, headers=forwarded | {"modelet-copy": "1"}).raise_for_status()
    monkeypatch.setattr(Scheduler, "require_room", refuse)
    client.post(PREDICT, json=ROWS, headers=forwarded)  # The stable pod then answers it.
    client.post(PREDICT, json=ROWS, headers={"x-request-id": "refused"})

    recorded = [(each.request_id, each.canary) for each in client.records()]
    assert recorded == [("answered", True), ("refused", True)]


def test_pandas_reads_short_and_long_records_as_one_table(serve, tmp_path):
    client = serve()
    client.post(PREDICT, json=ROWS)
    send_binary(client, np.ones((10_000, 2), np.float32))
    send_grpc(client, b"")
    client.records()

    files, texts = tmp_path.glob("capture/*/*.jsonl.gz"), {"request_id": str, "revision": str}
    table = pd.concat(pd.read_json(file, lines=True, dtype=texts) for file in files)

    assert list(table.request_encoding) == ["text", "base64", "base64"]
    assert json.loads(table.response.iloc[0]) == {"predictions": [[21.0]]}
    assert set(table.revision) == {"00000123"}
    assert [table[name].dtype.kind for name in ("timestamp", "ok", "status")] == ["M", "b", "i"]
