import signal
import socket

import grpc
import httpx
import pytest

from modelet.activator.budget import OVERHEAD_BYTES
from modelet.spec.activator_api import ACTIVATION_ANNOTATION
from tests.support.activator.calls import infer, inferred, predict, predicted
from tests.support.activator.slices import PORT, activator_slice
from tests.support.waiting import eventually


def test_a_port_that_passes_to_another_service_takes_no_caller_with_it(
    start, feed, pods, background
):
    activator = start(activator_slice(), pods.slice(pods.other, name="other"))
    idle = activator.connect()
    over_http, over_grpc = background(predict, activator.http()), infer(activator.channel())
    activator.wait_until_holding(2)

    with feed.changed:
        feed.delete(activator_slice())
        feed.put(activator_slice("other"))

    assert over_http.result().status_code == 503
    assert over_http.result().headers["connection"] == "close"
    assert over_grpc.code() == grpc.StatusCode.UNAVAILABLE
    assert "no longer takes this service's requests" in over_grpc.details()
    assert idle.recv(1) == b""
    eventually(lambda: list(activator.demand().services) == ["shop/other"])
    assert predicted(predict(activator.http())) == inferred(infer(activator.channel())) == 100
    assert 'service="m"' not in activator.admin.get("/metrics").text


def test_a_disputed_busy_or_unreadable_route_leaves_the_others_alone(start, feed, pods):
    activator = start(activator_slice(), pods.slice(pods.one))
    unreadable = activator_slice("unreadable", PORT + 6)
    unreadable["metadata"]["annotations"][ACTIVATION_ANNOTATION] = "{\u0085"
    rivals = [activator_slice(name, PORT + 2) for name in ("first", "second")]

    with socket.create_server((activator.host, PORT + 5)):
        feed.put(unreadable, *rivals, activator_slice("busy", PORT + 4))
        for warning in ("'shop/first', 'shop/second'", "shop/busy cannot be", "unreadable-route"):
            eventually(lambda warning=warning: warning in activator.log.read_text())
        assert list(activator.demand().services) == ["shop/m"]
        with pytest.raises(httpx.ConnectError):
            predict(activator.http(PORT + 2))
        assert predicted(predict(activator.http())) == 1

    feed.delete(rivals[0])
    eventually(lambda: set(activator.demand().services) == {"shop/m", "shop/second", "shop/busy"})


def test_requests_that_are_with_a_pod_are_answered_although_their_route_goes(
    start, feed, pods, background
):
    activator = start(activator_slice(), pods.slice(pods.one))
    client, channel = activator.http(), activator.channel()
    assert predicted(predict(client)) == inferred(infer(channel)) == 1

    pods.one.server.process.send_signal(signal.SIGSTOP)
    try:
        over_http, over_grpc = background(predict, client), infer(channel)
        eventually(lambda: activator.metric("used_bytes") > 2 * OVERHEAD_BYTES)
        activator.wait_until_holding(0)
        with feed.changed:
            feed.delete(activator_slice())
            feed.put(activator_slice("other"))
        eventually(lambda: activator.demand_of("other"))
    finally:
        pods.one.server.process.send_signal(signal.SIGCONT)

    assert predicted(over_http.result()) == inferred(over_grpc) == 1


def test_a_deleted_route_answers_its_last_callers_and_sends_them_away(start, feed, pods):
    activator = start(activator_slice(), pods.slice(pods.one))
    client = activator.http()
    assert predicted(predict(client)) == 1

    with feed.changed:
        feed.delete(activator_slice())
        feed.put(activator_slice("later", PORT + 2))
    eventually(lambda: activator.demand_of("later"), interval=0.02)

    for reply in (predict(client), predict(activator.http())):
        assert (predicted(reply), reply.headers["connection"]) == (1, "close")
    assert inferred(infer(activator.channel())) == 1
    eventually(lambda: list(activator.demand().services) == ["shop/later"])
