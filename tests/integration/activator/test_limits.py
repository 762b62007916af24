import json
import socket
import threading

import grpc
import pytest

from modelet.activator.rpc import READS_AT_ONCE
from tests.support.activator.calls import (
    PREDICT,
    head,
    infer,
    inferred,
    predict,
    predicted,
    read_reply,
)
from tests.support.activator.slices import PORT, route_slice
from tests.support.pods import INFER
from tests.support.waiting import eventually

MIB = 2**20


def http_refusal(reply):
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
    return reply.json()["error"]


def grpc_refusal(call):
    assert call.code() == grpc.StatusCode.UNAVAILABLE
    assert dict(call.trailing_metadata())["retry-after"] == "2"
    return call.details()


def test_a_full_hold_refuses_until_a_caller_hangs_up(start, feed, pods):
    activator = start(route_slice(), flags=["--max-held-requests=2"])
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
    activator = start(route_slice(), flags=["--max-held-mib=1", "--max-total-mib=4"])
    client, channel, before = activator.http(), activator.channel(), activator.demand()

    connection = activator.connect()
    connection.sendall(head(f"content-length: {2 * MIB}", "expect: 100-continue"))
    assert connection.recv(12, socket.MSG_PEEK) == b"HTTP/1.1 503"
    assert "more than 1 MiB" in read_reply(connection)[1]["error"]
    assert activator.demand().cursor != before.cursor
    assert activator.route().idle_seconds is not None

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
    awake = (route_slice("other", PORT + 2), pods.slice(pods.other, name="other"))
    activator = start(route_slice(), *awake, flags=["--max-total-mib=4"], routes=2)
    older, newer, size = activator.connect(), activator.connect(), 19 * MIB // 10
    for count, connection in enumerate((older, newer), 1):
        connection.sendall(head(f"content-length: {size + missing}") + bytes(size))
        eventually(lambda count=count: activator.metric("held_bytes") >= count * size)

    assert "no room" in http_refusal(predict(activator.http(), size=MIB))
    assert predicted(predict(activator.http(PORT + 2), size=MIB)) == 100

    status, body = read_reply(newer)
    assert (status, "no room" in body["error"]) == (503, True)
    assert activator.route().held == 1


def test_nothing_waits_longer_than_the_route_or_the_caller_allows(start, pods, background):
    dead = (route_slice("dead", PORT + 4, seconds=1), pods.slice("127.0.7.200", name="dead"))
    activator = start(route_slice(seconds=1), route_slice("slow", PORT + 2), *dead, routes=3)
    finished = threading.Event()

    def never():
        finished.wait()
        yield from ()

    over_http = [background(predict, activator.http(port)) for port in (PORT, PORT + 4)]
    over_grpc = [infer(activator.channel(port)) for port in (PORT, PORT + 4)]
    hurried = infer(activator.channel(PORT + 2), timeout=2)
    stalled = activator.connect()
    stalled.sendall(head("content-length: 2") + b"{")
    streams = activator.channel().stream_unary(INFER)
    unsent = [streams.future(never()) for _ in range(READS_AT_ONCE + 1)]

    try:
        for each in over_http:
            assert "within 1 s" in http_refusal(each.result())
        # Those that never send may take all the turns to be read.
        assert all(grpc_refusal(each) for each in over_grpc)
        assert "did not arrive in time" in read_reply(stalled)[1]["error"]
        assert all("did not arrive in time" in grpc_refusal(each) for each in unsent)
        assert "kubectl describe msvc dead -n shop" in over_grpc[1].details()
        assert hurried.code() in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED)
        eventually(lambda: activator.metric("used_bytes") == 0)
    finally:
        finished.set()


def test_bytes_that_are_no_request_are_refused_and_wake_nothing(start):
    activator = start(route_slice())
    endless, garbled = activator.connect(), activator.connect()

    endless.sendall(b"GET /healthz HTTP/1.1\r\nx: " + b"x" * MIB)
    garbled.sendall(b"\x16\x03\x01 hello")

    assert (read_reply(endless)[0], read_reply(garbled)[0]) == (413, 400)
    assert activator.route().idle_seconds is None
    assert activator.metric("used_bytes") == 0
