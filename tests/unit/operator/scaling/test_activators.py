"""Which activators a sleeping service's requests are led to."""

import asyncio
from contextlib import ExitStack, asynccontextmanager

import pytest

from modelet_operator.kube.kinds import Key
from modelet_operator.pods.admin_port import open_session
from modelet_operator.scaling.activators import Activators
from tests.support.operator.admin_port import admin_port, as_json, hang_up

KEY, PORT = Key("ml", "iris"), 10_000


class Listing(list):
    async def listing(self, *_):
        return self, 0


@pytest.fixture
def an_activator():
    with ExitStack() as servers:

        def start(*, ready=True, silent=False, port=PORT, held=0, idle=None):
            routes = {"ml/iris": {"port": port, "held": held, "idleSeconds": idle}}
            demand = as_json({"format": 1, "cursor": "c", "routes": routes})
            address = servers.enter_context(
                admin_port(hang_up if silent else lambda: demand)
            ).address
            return a_pod(address, ready=ready)

        yield start


def a_pod(address, *, ready=True):
    conditions = [{"type": "Ready", "status": str(ready)}]
    status = {"phase": "Running", "podIPs": [{"ip": address}], "conditions": conditions}
    metadata = {"namespace": "system", "name": f"at-{address}", "uid": address}
    return {"metadata": metadata, "spec": {"nodeName": "one"}, "status": status}


def addresses(*pods):
    return {
        pod["metadata"]["uid"]: {"targetRef": {"kind": "Pod", **pod["metadata"]}, "nodeName": "one"}
        for pod in pods
    }


@asynccontextmanager
async def following(pods):
    news = asyncio.Event()
    async with asyncio.timeout(60), open_session() as session:
        known = Activators(Listing(pods), session, namespace="n", selector="s", on_change=news.set)
        jobs = [known.follow(), *(known.queue.work() for _ in pods)]
        tasks = list(map(asyncio.create_task, jobs))
        yield known, news
        for task in tasks:
            task.cancel()


def listening(*pods, present=()):
    async def ask():
        async with following(pods) as (known, news):
            while (answer := known.state_for(KEY, PORT, present=present)) is None:
                await news.wait()
                news.clear()
            return answer

    return asyncio.run(ask())


def test_only_ready_ones_that_listen_on_its_port_get_requests_but_all_may_wake_it(an_activator):
    good, stopping = an_activator(held=1, idle=7), an_activator(ready=False, held=2, idle=0)

    answer = listening(good, stopping, an_activator(port=PORT + 2, held=50))

    assert answer == (addresses(good), True, 3, 0, True, False)


def test_one_that_we_cannot_reach_keeps_the_requests_it_has_and_gets_no_new_ones(an_activator):
    old, new = an_activator(silent=True), an_activator(silent=True)

    answer = listening(old, new, present=addresses(old))

    assert (answer.addresses, answer.is_wakeable) == (addresses(old), False)


def test_one_lost_reply_changes_nothing_and_two_do():
    route = {"port": PORT, "held": 0, "idleSeconds": None}
    demand = as_json({"format": 1, "cursor": "c", "routes": {"ml/iris": route}})
    lost = as_json({})
    replies, known, seen = iter([demand, lost, demand, lost, lost]), [], []

    def reply():
        seen.append(known[0].state_for(KEY, PORT, present=()))
        return next(replies, lost)

    async def ask(pod):
        async with following([pod]) as (activators, news):
            known.append(activators)
            while (answer := activators.state_for(KEY, PORT, present=())) is None or answer[1]:
                await news.wait()
                news.clear()

    with admin_port(reply) as port:
        asyncio.run(ask(a_pod(port.address)))
    assert [each.is_wakeable for each in seen[1:5]] == [True] * 4


def test_a_stopping_one_is_better_than_none_but_nothing_goes_to_sleep_on_it(an_activator):
    stopping = an_activator(ready=False)

    assert listening(stopping)[:2] == (addresses(stopping), False)
    assert listening()[:2] == ({}, False)
