from pathlib import Path

import grpc
import pytest

from modelet.spec.activator_api import ServiceDemand, StartFailure
from tests.support.activator.calls import PREDICT, infer, inferred, predict, predicted
from tests.support.activator.slices import EXPOSED_AT, PORT, activator_slice, pod_slice
from tests.support.models import SLOW
from tests.support.pods import INFER, STABLE, free_ports, infer_request, pod
from tests.support.server import metric
from tests.support.text_models import TEXT_POSTS, vector_of
from tests.support.waiting import eventually

NOBODY = "127.0.7.200"


def test_requests_are_held_until_a_pod_is_ready_and_get_its_own_reply(
    start, feed, pods, background
):
    activator = start(activator_slice())
    assert activator.demand_of() == ServiceDemand(port=PORT, held=0, idle_seconds=None)

    over_http = background(predict, activator.http(), 10, headers={"x-request-id": "a"})
    over_grpc = infer(activator.channel(), 20, metadata=[("x-request-id", "b")])
    activator.wait_until_holding(2)
    assert activator.demand_of().idle_seconds == 0
    assert activator.metric("held_requests", namespace="shop", service="m") == 2
    feed.put(pods.slice(pods.one))

    assert (predicted(over_http.result()), inferred(over_grpc)) == (11, 21)
    for headers, sent in (over_http.result().headers, "a"), (over_grpc.initial_metadata(), "b"):
        assert {"x-request-id": sent, "modelet-revision": STABLE}.items() <= dict(headers).items()
        assert "modelet-route" not in dict(headers)
    assert activator.demand_of().held == 0
    assert activator.demand_of().idle_seconds > 0
    assert activator.metric("forwarded_total") == activator.metric("wait_seconds_count") == 2
    assert activator.metric("held_bytes") == activator.metric("used_bytes") == 0
    assert "/onnx" not in Path(f"/proc/{activator.process.pid}/maps").read_text()


def test_under_a_path_a_probe_is_answered_and_a_request_wakes(start, feed, pods, background):
    activator = start(activator_slice(exposed_at=EXPOSED_AT, models={"m": [1]}))
    client = activator.http()
    client.base_url, client.headers["host"] = client.base_url.join("/team/m"), "models.invalid"

    assert client.get("/v2/models/m/ready").status_code == 200
    page = client.get(str(client.base_url).rstrip("/"), headers={"accept": "text/html"})
    assert page.next_request.url.path == "/team/m/"
    assert client.send(page.next_request).headers["content-type"].startswith("text/html")
    assert activator.demand_of().idle_seconds is None
    held = background(predict, client, 10)
    activator.wait_until_holding(1)
    feed.put(pods.slice(pods.one))

    assert predicted(held.result()) == 11
    assert client.get("/openapi.json").json()["servers"] == [{"url": "/team/m"}]


def test_the_routes_for_texts_wake_a_service_too(start, feed, pods, background):
    def ask(client, path):
        reply = client.request(
            "POST" if path in TEXT_POSTS else "GET", path, json=TEXT_POSTS.get(path)
        )
        return reply.status_code, reply.json()

    activator, paths = start(activator_slice()), [*TEXT_POSTS, "/v1/models", "/info"]
    client = activator.http()
    asked = [background(ask, client, path) for path in paths]
    activator.wait_until_holding(len(paths))
    feed.put(pods.slice(pods.two))

    replies = {path: each.result() for path, each in zip(paths, asked, strict=True)}
    assert replies == {path: ask(pods.two.http, path) for path in paths}
    _, embedded = replies["/v1/embeddings"]
    assert embedded["data"][0]["embedding"] == pytest.approx(vector_of("a"))


def test_what_was_held_does_not_overflow_a_short_queue(start, feed, background, tmp_path):
    activator, ports = start(activator_slice()), free_ports()
    client, channel, steps = activator.http(), activator.channel(), 20_000
    body = {"inputs": {"x": [7], "steps": steps}}
    over_http = [background(client.post, PREDICT, json=body) for _ in range(10)]
    request = infer_request(7, steps=steps)
    over_grpc = [channel.unary_unary(INFER).future(request, timeout=60) for _ in range(20)]
    activator.wait_until_holding(30)

    model = {"name": "m", "inference": {"mode": "Sequential", "workers": 1, "maxQueueSize": 2}}
    with pod(tmp_path / "pod", "127.0.7.3", ports, SLOW, model=model) as small:
        feed.put(pod_slice([small.host], (ports["HTTP_PORT"], ports["GRPC_PORT"])))

        assert [each.result().json() for each in over_http] == [{"outputs": [7]}] * 10
        assert [inferred(each) for each in over_grpc] == [7] * 20
        assert metric(small.admin, "modelet_requests_total") > 30


def test_the_long_poll_gives_news_of_the_first_request(start, background):
    activator = start(activator_slice())
    quiet = activator.demand()
    assert activator.demand(after=quiet.cursor) == quiet

    poll = background(activator.demand, after=quiet.cursor)
    call = infer(activator.channel())

    assert poll.result().cursor != quiet.cursor
    assert poll.result().services["shop/m"].held == 1
    call.cancel()


def test_requests_are_spread_over_the_pods_and_a_pods_error_is_passed_on(start, pods):
    activator = start(activator_slice(), pods.slice(pods.one, pods.two))
    client, channel = activator.http(), activator.channel()

    assert sorted(predicted(predict(client)) for _ in range(4)) == [1, 1, 2, 2]
    assert sorted(inferred(infer(channel)) for _ in range(4)) == [1, 1, 2, 2]

    refused, expected = predict(client, "a word"), predict(pods.one.http, "a word")
    assert (refused.status_code, refused.json()) == (400, expected.json())
    garbled = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer").future(b"\xff")
    assert garbled.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_an_address_that_is_dead_or_another_services_costs_no_request(
    start, feed, pods, background
):
    activator = start(activator_slice(), pods.slice(NOBODY, pods.other))

    over_http, over_grpc = background(predict, activator.http()), infer(activator.channel())
    activator.wait_until_holding(2)
    eventually(lambda: "will be tried again" in activator.log.read_text())
    feed.put(pods.slice(NOBODY, pods.other, pods.two))

    assert (predicted(over_http.result()), inferred(over_grpc)) == (2, 2)
    client = activator.http()
    assert [predicted(predict(client)) for _ in range(3)] == [2, 2, 2]


def test_connections_are_shed_and_no_request_is_lost_by_it(start, feed, pods, background):
    activator = start(activator_slice())
    channel, states = activator.channel(), []
    over_http, over_grpc = background(predict, activator.http()), infer(channel)
    activator.wait_until_holding(2)
    channel.subscribe(states.append)

    # The activator's GOAWAY leaves the channel with no connection for new calls.
    eventually(lambda: grpc.ChannelConnectivity.IDLE in states)
    feed.put(pods.slice(pods.one))
    assert (predicted(over_http.result()), inferred(over_grpc)) == (1, 1)
    assert inferred(infer(channel)) == 1

    kept = activator.http()
    assert "connection" not in predict(kept).headers
    eventually(lambda: predict(kept).headers.get("connection") == "close")

    feed.put(activator_slice(wanted=False))
    eventually(lambda: predict(activator.http()).headers.get("connection") == "close")
    assert predicted(predict(kept)) == 1


def test_a_failed_start_refuses_those_who_wait_and_not_those_who_come_later(
    start, feed, pods, background
):
    activator = start(activator_slice())
    over_http, over_grpc = background(predict, activator.http()), infer(activator.channel())
    activator.wait_until_holding(2)

    feed.put(activator_slice(failure=StartFailure(reason="ModelNotFound", at=1)))

    reply = over_http.result()
    assert (reply.status_code, reply.headers["retry-after"]) == (503, "2")
    assert "could not be started: ModelNotFound." in reply.json()["error"]
    assert over_grpc.code() == grpc.StatusCode.UNAVAILABLE
    assert over_grpc.details() == reply.json()["error"]

    again = background(predict, activator.http())
    activator.wait_until_holding(1)
    feed.put(activator_slice(failure=StartFailure(reason="Cannot read /mnt/secret", at=2)))
    assert "could not be started: StartupFailed." in again.result().text

    mended = background(predict, activator.http(), 10)
    activator.wait_until_holding(1)
    feed.put(pods.slice(pods.one))
    assert predicted(mended.result()) == 11
    assert activator.metric("refused_total", cause="start_failed") == 3
