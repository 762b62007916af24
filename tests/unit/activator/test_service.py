import asyncio

import pytest

from modelet.activator import service as services
from modelet.activator.budget import Budget, Limits
from modelet.activator.hold import Hold
from modelet.activator.refusals import Refusal
from modelet.activator.slices import Owner, Pod
from modelet.activator.table import Target
from modelet.forwarding import NotAnswered
from modelet.spec.activation import Route

FIRST, SECOND = Pod("10.0.0.1", 1, 2), Pod("10.0.0.2", 1, 2)


def target(*pods, seconds=30):
    return Target(10_000, Route(timeout_seconds=seconds), True, pods)


def a_service(target, *, held_requests=10):
    limits = Limits(held_requests, 2**20, 2**30)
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
        raise NotAnswered("It hung up.")

    with pytest.raises(Refusal, match="within 1 s"):
        asyncio.run(deliver(a_service(target(FIRST, seconds=1)), send))
    assert 1 < len(asked) <= 6


def test_requests_that_come_back_from_the_last_pod_are_held_to_the_limit():
    async def scenario():
        service, died = a_service(target(FIRST), held_requests=2), asyncio.Event()

        async def send(pod):
            await died.wait()
            if pod == FIRST:
                raise NotAnswered("It hung up.")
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
