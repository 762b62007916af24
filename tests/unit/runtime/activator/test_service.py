import asyncio

import pytest

from modelet.activator import service as services
from modelet.activator.budget import Budget, HoldLimits
from modelet.activator.held_requests import Hold
from modelet.activator.refusals import Rejected
from modelet.activator.service import REQUESTS_FOR_A_POD
from modelet.activator.slices import Owner, Pod, Target
from modelet.forwarding import Busy, HungUp, NotAnswered
from modelet.spec.activator_api import Activation

FIRST, SECOND = Pod("10.0.0.1", 1, 2), Pod("10.0.0.2", 1, 2)


def target(*pods, seconds=30):
    return Target(10_000, Activation(timeout_seconds=seconds), True, pods)


def a_service(target, *, held_requests=10):
    limits = HoldLimits(held_requests, 2**20, 2**30)
    hold = Hold(limits, Budget(limits.total_bytes), lambda: None)
    return services.Service(Owner("shop", "m"), target, hold)


async def deliver(service, send):
    with service.enter(is_use=True) as ticket:
        ticket.resize(1)
        return await service.deliver(ticket, send)


def test_a_pod_that_goes_silent_and_unready_loses_its_request_to_another(monkeypatch):
    monkeypatch.setattr(services, "LEAVING_SECONDS", 0.01)

    async def scenario():
        service = a_service(target(FIRST))

        async def send(pod):
            if pod == FIRST:
                asyncio.get_running_loop().call_soon(service.update, target(SECOND))
                await asyncio.Future()
            return pod

        return await asyncio.wait_for(deliver(service, send), 10)

    assert asyncio.run(scenario()) == SECOND


def test_a_ready_pod_that_never_answers_is_asked_ever_more_rarely():
    asked = []

    async def send(pod):
        asked.append(pod)
        raise NotAnswered("Cannot connect.")

    with pytest.raises(Rejected, match="within 1 s"):
        asyncio.run(deliver(a_service(target(FIRST, seconds=1)), send))
    assert 1 < len(asked) <= 6


def test_requests_that_come_back_from_the_last_pod_are_held_to_the_limit():
    async def scenario():
        service, died = a_service(target(FIRST), held_requests=2), asyncio.Event()

        async def send(pod):
            await died.wait()
            if pod == FIRST:
                raise HungUp("It hung up.")
            return "answered"

        requests = [asyncio.create_task(deliver(service, send)) for _ in range(3)]
        await asyncio.sleep(0)
        service.update(target())
        died.set()
        await asyncio.wait(requests, timeout=10, return_when=asyncio.FIRST_COMPLETED)
        service.update(target(SECOND))
        return await asyncio.gather(*requests, return_exceptions=True)

    *answered, refused = asyncio.run(scenario())
    assert (answered, refused.cause) == (["answered"] * 2, "requests")


def test_a_request_that_ends_its_pod_is_given_to_only_one_more():
    asked = []

    async def send(pod):
        asked.append(pod)
        raise HungUp("It hung up.")

    with pytest.raises(Rejected, match="Twice, a pod stopped"):
        asyncio.run(deliver(a_service(target(FIRST, SECOND, Pod("10.0.0.3", 1, 2))), send))
    assert len(asked) == 2


def test_a_full_queue_is_asked_again():
    refusals = [Busy("Full.")] * 3

    async def send(pod):
        if refusals:
            raise refusals.pop()
        return "answered"

    assert asyncio.run(deliver(a_service(target(FIRST)), send)) == "answered"


def test_the_first_pod_leaves_some_of_what_was_held_to_the_next():
    async def scenario():
        service, may_answer = a_service(target(), held_requests=100), asyncio.Event()
        sent = {FIRST: asyncio.Semaphore(0), SECOND: asyncio.Semaphore(0)}

        async def send(pod):
            sent[pod].release()
            await may_answer.wait()
            return pod

        count = 2 * REQUESTS_FOR_A_POD
        requests = [asyncio.create_task(deliver(service, send)) for _ in range(count)]
        for pods in ((FIRST,), (FIRST, SECOND)):
            service.update(target(*pods))
            for _ in range(REQUESTS_FOR_A_POD):
                await asyncio.wait_for(sent[pods[-1]].acquire(), 10)
        may_answer.set()
        return await asyncio.gather(*requests)

    assert asyncio.run(scenario()) == [FIRST] * REQUESTS_FOR_A_POD + [SECOND] * REQUESTS_FOR_A_POD


def test_the_line_before_busy_pods_is_held_to_the_limit_and_closes_up():
    async def scenario():
        service, may_answer = a_service(target(FIRST), held_requests=2), asyncio.Event()

        async def send(pod):
            return await may_answer.wait()

        count = REQUESTS_FOR_A_POD + 3
        *kept, last = [asyncio.create_task(deliver(service, send)) for _ in range(count)]
        with pytest.raises(Rejected, match="2 requests are waiting"):
            await last
        for each in kept[:-1]:
            each.cancel()
        may_answer.set()
        return await asyncio.wait_for(kept[-1], 10)

    assert asyncio.run(scenario())
