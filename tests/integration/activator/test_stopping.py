import time

from modelet.activator.run import DRAIN_SECONDS
from tests.support.activator.calls import infer, inferred, predict, predicted
from tests.support.activator.slices import PORT, activator_slice
from tests.support.waiting import eventually


def test_a_stopping_activator_stays_until_what_it_holds_is_answered(start, feed, pods, background):
    awake = (activator_slice("other", PORT + 2), pods.slice(pods.other, name="other"))
    activator = start(activator_slice(), *awake, services=2)
    assert activator.admin.get("/readyz").status_code == 200

    activator.process.terminate()
    eventually(lambda: activator.admin.get("/readyz").status_code == 503)
    drained = time.monotonic() + DRAIN_SECONDS + 0.5
    over_http, over_grpc = background(predict, activator.http()), infer(activator.channel())
    activator.wait_until_holding(2)
    client, channel = activator.http(PORT + 2), activator.channel(PORT + 2)
    while time.monotonic() < drained:
        assert predicted(predict(client)) == inferred(infer(channel)) == 100

    assert activator.demand_of().held == 2
    feed.put(pods.slice(pods.one))
    assert (predicted(over_http.result()), inferred(over_grpc)) == (1, 1)
    assert activator.process.wait(30) == 0


def test_with_no_route_there_is_no_drain(start):
    activator = start(services=0)
    eventually(lambda: activator.admin.get("/readyz").status_code == 200)

    activator.process.terminate()

    assert activator.process.wait(DRAIN_SECONDS - 1) == 0
