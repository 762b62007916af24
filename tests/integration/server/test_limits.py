"""Past a limit the refusal is quick, names it, and takes little memory."""

import gzip
import io
import json
import resource
import socket
import threading
import zlib
from contextlib import ExitStack
from pathlib import Path

import grpc
import numpy as np
import pytest

from modelet.protos import message
from tests.support.activator.calls import (
    PREDICT,
    head,
    infer,
    inferred,
    is_reset,
    predict,
    predicted,
    read_reply,
)
from tests.support.models import SLOW, constant, identity
from tests.support.mounted_secrets import channel_to
from tests.support.pods import INFER, free_ports, infer_request, pod
from tests.support.raw_grpc import RawGrpc
from tests.support.server import metric
from tests.support.waiting import eventually
from tests.support.workers import cpu_seconds, descendants

MIB = 2**20
FOR_EVER = 10**12
TENSORFLOW_PREDICT = "/tensorflow.serving.PredictionService/Predict"


@pytest.fixture
def serve(start, service_file):
    """The server may grow by 300 MiB once it has answered."""
    with ExitStack() as opened:

        def serve(graph=None, **limits):
            server = start(service_file(graph or constant(1), limits=limits), "--admin-port", "0")
            url, pid = server.client.base_url, server.process.pid
            server.channel = opened.enter_context(channel_to(server.grpc_address))
            server.connect = lambda: opened.enter_context(
                socket.create_connection((url.host, url.port), timeout=30)
            )
            infer(server.channel).code()
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[5])
            cap = pages * resource.getpagesize() + 300 * MIB
            resource.prlimit(pid, resource.RLIMIT_DATA, (cap, cap))
            server.admin = opened.enter_context(server.admin_client())
            return server

        yield serve


def refusal(connection):
    status, body = read_reply(connection)
    return status, body["error"].partition("(spec.limits.")[2].partition(")")[0]


def a_gigabyte_in_gzip():
    stream = zlib.compressobj(1, wbits=31)
    return b"".join([*(stream.compress(bytes(MIB)) for _ in range(1024)), stream.flush()])


def test_a_body_is_held_to_its_limit_however_it_comes(serve):
    server = serve(maxBodyMiB=8)
    declared, chunked, packed = (server.connect() for _ in range(3))

    declared.sendall(head(f"content-length: {8 * MIB + 1}"))
    chunked.sendall(head("transfer-encoding: chunked") + b"8\r\n        \r\n" * (MIB + 1))
    bomb = a_gigabyte_in_gzip()
    packed.sendall(head(f"content-length: {len(bomb)}", "content-encoding: gzip") + bomb)

    assert {refusal(each) for each in (declared, chunked, packed)} == {(413, "maxBodyMiB")}
    for compression in (None, grpc.Compression.Gzip):
        call = infer(server.channel, size=8 * MIB, compression=compression)
        assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert predicted(predict(server.client, size=8 * MIB)) == 1
    assert inferred(infer(server.channel, size=7 * MIB)) == 1
    eventually(lambda: held(server) == 0)


def test_a_compressed_grpc_message_is_not_inflated_past_the_limit(serve):
    server = serve(maxBodyMiB=8)

    call = infer(server.channel, size=320 * MIB, compression=grpc.Compression.Gzip)

    assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
    assert inferred(infer(server.channel)) == 1


@pytest.mark.parametrize(
    "sent",
    [
        head("x: " + "x" * 9000),
        head(*(f"h{number}: v" for number in range(3000))),
        b"GET /" + b"x" * MIB,
        head()[:-2] + b"x: " + b"x" * MIB,
        head("transfer-encoding: chunked") + b"0\r\nx: " + b"x" * MIB,
    ],
    ids=["one", "many", "an endless URL", "an endless value", "an endless trailer"],
)
def test_headers_are_held_to_their_limit(serve, sent):
    server = serve(maxHeaderKiB=8)
    connection = server.connect()

    connection.sendall(sent)

    assert refusal(connection) == (431, "maxHeaderKiB")
    assert predicted(predict(server.client, size=MIB, headers={"x": "x" * 7000})) == 1


def test_grpc_metadata_is_held_to_the_same_limit(serve):
    channel = serve(maxHeaderKiB=32).channel

    assert inferred(infer(channel, metadata=[("x", "x" * 30_000)])) == 1
    call = infer(channel, metadata=[("x", "x" * 33_000)])
    assert (call.code().name, "metadata size" in call.details()) == ("RESOURCE_EXHAUSTED", True)


def test_a_slow_sender_is_refused_and_a_slow_reader_dropped_but_an_idle_one_stays(serve):
    server, finished = serve(maxTransferSeconds=1), threading.Event()
    idle, in_head, in_body, deaf = (server.connect() for _ in range(4))
    body = json.dumps({"instances": [1e12] * MIB}).encode()
    deaf.sendall(head(f"content-length: {len(body)}") + body)
    deaf.recv(1)

    in_head.sendall(b"POST ")
    in_body.sendall(head("content-length: 2") + b"{")
    unsent = server.channel.stream_unary(INFER).future(iter(finished.wait, True))

    assert {refusal(in_head), refusal(in_body)} == {(408, "maxTransferSeconds")}
    assert "maxTransferSeconds" in unsent.details()
    finished.set()
    eventually(lambda: is_reset(deaf))
    idle.sendall(b"GET /healthz HTTP/1.1\r\n\r\n")
    assert read_reply(idle)[0] == 200


def test_a_connection_too_many_is_refused_and_the_admin_port_stays_open(serve):
    server = serve(maxConnections=3)
    kept = [server.connect() for _ in range(3)]

    with server.connect() as extra:
        assert refusal(extra) == (429, "maxConnections")
    assert server.admin.get("/readyz").status_code == 200
    with channel_to(server.grpc_address) as second, channel_to(server.grpc_address) as third:
        assert [inferred(infer(each)) for each in (second, third)] == [1, 1]
        with channel_to(server.grpc_address) as fourth:
            assert infer(fourth).code() == grpc.StatusCode.UNAVAILABLE
    kept.pop().close()
    eventually(lambda: predict(server.client).status_code == 200)


def held(server):
    return metric(server.admin, "modelet_queue_bytes")


def test_a_body_counts_from_its_head_on_and_leaves_room_for_small_requests(serve):
    server = serve(maxQueueMiB=32)
    stalled = server.connect()
    stalled.sendall(head(f"content-length: {29 * MIB}"))
    eventually(lambda: held(server) > 29 * MIB)

    packed = gzip.compress(b'{"instances": [0]}'.ljust(2 * MIB))
    for reply in (
        predict(server.client, size=2 * MIB),
        server.client.post(PREDICT, content=packed, headers={"content-encoding": "gzip"}),
    ):
        assert (reply.status_code, reply.headers["retry-after"]) == (503, "1")
        assert "maxQueueMiB" in reply.text
    assert server.client.post("/v1/serving", content=bytes(2 * MIB)).status_code == 429
    assert "maxQueueMiB" in infer(server.channel, size=2 * MIB).details()
    assert (predicted(predict(server.client)), inferred(infer(server.channel))) == (1, 1)
    assert server.channel.unary_unary("/inference.GRPCInferenceService/ServerReady")(b"")

    stalled.close()
    eventually(lambda: held(server) == 0)
    assert predicted(predict(server.client, size=16 * MIB)) == 1


def test_a_request_that_can_never_fit_is_told_so_though_it_is_alone(serve):
    server = serve(maxQueueMiB=8)
    declared, chunked, packed = (server.connect() for _ in range(3))

    declared.sendall(head(f"content-length: {8 * MIB}"))
    assert refusal(declared) == (413, "maxQueueMiB")
    chunked.sendall(head("transfer-encoding: chunked") + b"1000\r\n%b\r\n" % bytes(4096) * 2048)
    assert refusal(chunked) == (413, "maxQueueMiB")
    bomb = gzip.compress(bytes(8 * MIB))
    packed.sendall(head(f"content-length: {len(bomb)}", "content-encoding: gzip") + bomb)
    assert refusal(packed) == (413, "maxQueueMiB")
    for compression in (None, grpc.Compression.Gzip, grpc.Compression.Deflate):
        call = infer(server.channel, size=8 * MIB, compression=compression)
        assert call.code() == grpc.StatusCode.RESOURCE_EXHAUSTED
        assert inferred(infer(server.channel, size=MIB // 2, compression=compression)) == 1


def test_a_reply_counts_until_it_is_read(serve):
    server, request = serve(identity("float", "[N, M]")), filled(4 * MIB)
    np.save(saved := io.BytesIO(), np.ones((1, 4 * MIB), np.float32))
    deaf = server.connect()
    deaf.sendall(b"POST /v1/serving HTTP/1.1\r\ncontent-length: %d\r\n\r\n" % saved.tell())
    deaf.sendall(saved.getvalue())
    assert deaf.recv(12).endswith(b"200")
    eventually(lambda: 16 * MIB < held(server) < 20 * MIB)
    deaf.close()
    eventually(lambda: held(server) == 0)

    with RawGrpc(server.grpc_address) as caller:
        caller.call(TENSORFLOW_PREDICT, request.SerializeToString())
        eventually(lambda: 16 * MIB < held(server) < 17 * MIB)
    eventually(lambda: held(server) == 0)


def test_a_grpc_caller_that_reads_no_reply_is_dropped_and_no_other(serve):
    server, states = serve(identity("float", "[N, M]"), maxTransferSeconds=1), []
    server.channel.subscribe(states.append)

    with RawGrpc(server.grpc_address) as caller:
        caller.call(TENSORFLOW_PREDICT, filled(MIB).SerializeToString())
        eventually(lambda: held(server) > 4 * MIB)
        eventually(lambda: held(server) == 0)

    assert states == [grpc.ChannelConnectivity.READY]
    server.channel.unsubscribe(states.append)
    log = server.log.read_text()
    assert ("maxTransferSeconds" in log, "Traceback" in log) == (True, False)


def test_grpc_messages_that_are_arriving_are_refused_once_they_take_too_much(serve):
    server = serve(maxQueueMiB=64)

    with RawGrpc(server.grpc_address) as caller:
        sent = [caller.call(INFER, bytes(8 * MIB - 1), length=8 * MIB) for _ in range(12)]
        assert caller.refused
        assert sent[0] not in caller.refused
        assert inferred(infer(server.channel)) == 1


def filled(count):
    shape = {"dim": [{"size": 1}, {"size": count}]}
    given = {"x": {"dtype": "DT_FLOAT", "tensor_shape": shape, "float_val": [1]}}
    return message("tensorflow.serving.PredictRequest")(model_spec={"name": "m"}, inputs=given)


def test_tensors_count_too_though_few_bytes_asked_for_them(serve):
    server, request = serve(SLOW, maxQueueMiB=64), message("tensorflow.serving.PredictRequest")()
    request.model_spec.name = "m"
    x, steps = request.inputs["x"], request.inputs["steps"]
    x.dtype, steps.dtype = "DT_FLOAT", "DT_INT64"
    x.tensor_shape.dim.add(size=3 * MIB)
    x.float_val.append(1)
    steps.int64_val.append(FOR_EVER)
    send = server.channel.unary_unary(TENSORFLOW_PREDICT).future

    (worker,) = descendants(server.process.pid)
    idle, running = cpu_seconds(worker), send(request.SerializeToString(), timeout=60)
    eventually(lambda: cpu_seconds(worker) > idle + 0.1)  # Until then, another could overtake it.
    assert metric(server.admin, "modelet_queue_bytes") > 48 * MIB
    refused = [send(request.SerializeToString(), timeout=60) for _ in range(3)]

    for each in refused:
        assert "maxQueueMiB" in each.details()
    running.cancel()
    eventually(lambda: metric(server.admin, "modelet_queue_bytes") == 0)
    assert inferred(server.channel.unary_unary(INFER).future(infer_request(7, steps=1))) == 7


def test_the_items_of_one_request_do_not_crowd_each_other_out(start, service_file, tmp_path):
    code = "import numpy\ndef read(request, context): return [numpy.zeros(2**18, 'f')]\n"
    (tmp_path / "adapter.py").write_text(code + "def write(outputs, context): return 7")
    sides = {"input": "adapter:read", "output": "adapter:write"}
    adapter = {side: {"python": {"entrypoint": name}} for side, name in sides.items()}
    file = service_file(
        constant(1), model={"uri": ".", "adapter": adapter}, limits={"maxQueueMiB": 64}
    )

    reply = start(file).client.post("/v1/serving", json={"items": [{}] * 8})

    assert reply.json() == {"results": [7] * 8}


def test_a_pod_follows_the_limits_in_its_settings(tmp_path):
    with pod(tmp_path, "127.0.9.21", free_ports(), constant(1), limits={"maxBodyMiB": 1}) as small:
        assert predict(small.http, size=MIB + 1).status_code == 413


def test_json_is_held_to_its_depth(serve):
    client = serve(maxJsonDepth=40).client

    for opening in (b"[", b'{"a":'):
        reply = client.post(PREDICT, content=b'{"instances":' + opening * 10 * MIB)
        assert (reply.status_code, "40 levels (spec.limits.maxJsonDepth)" in reply.text) == (
            400,
            True,
        )
