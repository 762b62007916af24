import json
import socket
import threading

import grpc
import pytest

from tests.support.activator.calls import (
    PREDICT,
    head,
    infer,
    inferred,
    predict,
    predicted,
    read_reply,
)
from tests.support.activator.slices import PORT, activator_slice
from tests.support.pods import INFER
from tests.support.waiting import eventually

MIB = 2**20


@pytest.fixture
def never():
    """Makes gRPC requests that do not come."""
    finished = threading.Event()

    def requests():
        finished.wait()
        yield from ()

    yield requests
    finished.set()


def http_refusal(reply):
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
    return reply.json()["error"]


def grpc_refusal(call):
    assert call.code() == grpc.StatusCode.UNAVAILABLE
    assert dict(call.trailing_metadata())["retry-after"] == "2"
    return call.details()


def test_a_full_hold_refuses_until_a_caller_hangs_up(start, feed, pods):
    activator = start(activator_slice(), flags=["--max-held-requests=2"])
    client, channel, connection = activator.http(), activator.channel(), activator.connect()
    connection.sendall(head("content-length: 2") + b"{}")
    leaving = infer(channel)
    activator.wait_until_holding(2)

    assert "2 requests are waiting" in http_refusal(predict(client))
    assert "2 requests are waiting" in grpc_refusal(infer(channel))
    assert activator.metric("refused_total", service="m", cause="requests") == 2

    connection.close()
    leaving.cancel()
    activator.wait_until_holding(0)
    assert activator.metric("used_bytes") == 0
    held = [infer(channel, x) for x in range(2)]
    activator.wait_until_holding(2)

    policy = {
        "maxAttempts": 5,
        "initialBackoff": "0.001s",
        "maxBackoff": "0.001s",
        "backoffMultiplier": 1,
        "retryableStatusCodes": ["UNAVAILABLE"],
    }
    config = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": policy}]})
    patient = infer(activator.channel(service_config=config), 2)
    eventually(lambda: activator.metric("refused_total") > 2)
    feed.put(pods.slice(pods.one))
    assert [inferred(each) for each in (*held, patient)] == [1, 2, 3]


def test_a_request_too_large_to_hold_wakes_the_service_and_passes_once_it_is_awake(
    start, feed, pods
):
    activator = start(activator_slice(), flags=["--max-held-mib=1", "--max-total-mib=4"])
    client, channel, before = activator.http(), activator.channel(), activator.demand()

    connection = activator.connect()
    connection.sendall(head(f"content-length: {2 * MIB}", "expect: 100-continue"))
    assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 503"
    assert "more than 1 MiB" in read_reply(connection)[1]["error"]
    assert activator.demand().cursor != before.cursor
    assert activator.demand_of().idle_seconds is not None

    chunked = client.post(PREDICT, content=(b" " * 2**16 for _ in range(32)))
    assert "more than 1 MiB" in http_refusal(chunked)
    assert "more than 1 MiB" in grpc_refusal(infer(channel, size=2 * MIB))

    feed.put(pods.slice(pods.one))
    assert eventually(lambda: predicted(predict(client, size=2 * MIB))) == 1
    assert inferred(infer(channel, size=2 * MIB)) == 1
    assert "in its 4 MiB" in http_refusal(predict(client, size=5 * MIB))
    assert "in its 4 MiB" in grpc_refusal(infer(channel, size=5 * MIB))
    assert activator.metric("used_bytes") == 0


@pytest.mark.parametrize("missing", [0, 1], ids=["held", "stalled"])
def test_the_service_that_takes_most_memory_makes_way_for_another(start, pods, missing):
    awake = (activator_slice("other", PORT + 2), pods.slice(pods.other, name="other"))
    activator = start(activator_slice(), *awake, flags=["--max-total-mib=4"], services=2)
    older, newer, size = activator.connect(), activator.connect(), 19 * MIB // 10
    for count, connection in enumerate((older, newer), 1):
        connection.sendall(head(f"content-length: {size + missing}") + bytes(size))
        eventually(lambda count=count: activator.metric("held_bytes") >= count * size)

    assert "no room" in http_refusal(predict(activator.http(), size=MIB))
    assert predicted(predict(activator.http(PORT + 2), size=MIB)) == 100

    status, body = read_reply(newer)
    assert (status, "no room" in body["error"]) == (503, True)
    assert activator.demand_of().held == 1


def test_nothing_waits_longer_than_the_route_or_the_caller_allows(start, pods, background, never):
    dead = (activator_slice("dead", PORT + 4, seconds=1), pods.slice("127.0.7.200", name="dead"))
    activator = start(
        activator_slice(seconds=1), activator_slice("slow", PORT + 2), *dead, services=3
    )

    over_http = [background(predict, activator.http(port)) for port in (PORT, PORT + 4)]
    over_grpc = [infer(activator.channel(port)) for port in (PORT, PORT + 4)]
    assert all("within 1 s" in grpc_refusal(each) for each in over_grpc)
    hurried = infer(activator.channel(PORT + 2), timeout=2)
    stalled = activator.connect()
    stalled.sendall(head("content-length: 2") + b"{")
    streams = activator.channel().stream_unary(INFER)
    unsent = [streams.future(never()) for _ in range(5)]

    for each in over_http:
        assert "within 1 s" in http_refusal(each.result())
    assert "did not arrive in time" in read_reply(stalled)[1]["error"]
    assert all("did not arrive in time" in grpc_refusal(each) for each in unsent)
    assert "kubectl describe msvc dead -n shop" in over_grpc[1].details()
    # On a busy machine the caller's own clock may be first.
    assert hurried.code() == grpc.StatusCode.DEADLINE_EXCEEDED or "within" in grpc_refusal(hurried)
    eventually(lambda: activator.metric("used_bytes") == 0)


def test_bytes_that_are_no_request_are_refused_and_wake_nothing(start):
    activator = start(activator_slice())
    endless, garbled = activator.connect(), activator.connect()

    endless.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"x" * MIB)
    garbled.sendall(b"\x16\x03\x01 hello")

    assert (read_reply(endless)[0], read_reply(garbled)[0]) == (431, 400)
    assert activator.demand_of().idle_seconds is None
    assert activator.metric("used_bytes") == 0


def test_stalled_grpc_uploads_hold_up_no_probe_and_no_other_service(start, pods, never):
    awake = (activator_slice("other", PORT + 2), pods.slice(pods.other, name="other"))
    activator = start(activator_slice(), *awake, services=2)
    channel = activator.channel()
    stalled = [channel.stream_unary(INFER).future(never()) for _ in range(8)]
    activator.wait_until_holding(len(stalled))

    assert inferred(infer(activator.channel(PORT + 2), timeout=30)) == 100
    assert channel.unary_unary("/inference.GRPCInferenceService/ServerLive")(b"", timeout=30)
    assert activator.demand_of().held == len(stalled)


def test_a_reply_that_is_not_read_counts_and_makes_way_too(start, pods):
    other = activator_slice("other", PORT + 2), pods.slice(pods.other, name="other")
    flags = ["--max-total-mib=8"]
    activator = start(activator_slice(), pods.slice(pods.one), *other, flags=flags, services=2)
    # Written out in the reply, these are larger than the limit and the kernel's buffers together.
    deaf, body = activator.connect(), b'{"instances": [%b0]}' % (b"1e12," * MIB)

    deaf.sendall(head(f"content-length: {len(body)}") + body)
    eventually(lambda: activator.metric("forwarded_total") and activator.metric("used_bytes"))

    assert activator.metric("used_bytes") > 8 * MIB
    assert predicted(predict(activator.http(PORT + 2))) == 100
    assert activator.metric("used_bytes") == 0


def test_idle_connections_make_way_for_new_ones_and_a_held_one_does_not(start):
    activator = start(activator_slice(), flags=["--max-held-requests=1"])
    held = activator.connect()
    held.sendall(head("content-length: 2") + b"{}")
    activator.wait_until_holding(1)

    oldest, *_ = (activator.connect() for _ in range(257))

    assert oldest.recv(1) == b""
    assert activator.http().get("/healthz").status_code == 200
    assert activator.demand_of().held == 1
