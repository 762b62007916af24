"""Which of the addresses that a canary's name gives get requests."""

import asyncio
import socket
from collections import Counter

import pytest

from modelet.forwarding import NotAnswered
from modelet.forwarding.http import HttpForwarder
from modelet.server.canary import pods as canary
from modelet.spec import pod_api
from tests.support.pods import free_ports
from tests.support.waiting import eventually

pytestmark = pytest.mark.anyio

A, B = "127.0.0.2", "127.0.0.3"


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


class World:
    """Two addresses that answer health checks, and the DNS."""

    def __init__(self):
        self.statuses, self.listed, self.kept = {A: 200, B: 200}, {A, B}, None
        self.checks = Counter()

    async def getaddrinfo(self, *_, **__):
        if isinstance(self.listed, int):
            raise socket.gaierror(self.listed, "")
        return [(socket.AF_INET, socket.SOCK_STREAM, 0, "", (each, 0)) for each in self.listed]

    async def serve(self, reader, writer):
        address = writer.get_extra_info("sockname")[0]
        await reader.read(1024)
        self.checks[address] += 1
        if status := self.statuses[address]:
            writer.write(b"HTTP/1.1 %d X\r\nmodelet-route: r\r\ncontent-length: 0\r\n\r\n" % status)
        writer.close()

    async def until(self, check):
        await asyncio.to_thread(eventually, check, interval=0.01)

    async def ready(self, *addresses):
        await self.until(lambda: {pod.address for pod in self.pods.ready} == set(addresses))

    async def more_checks(self, address):
        enough = self.checks[address] + 5
        await self.until(lambda: self.checks[address] > enough)


@pytest.fixture
async def world(monkeypatch):
    world, http = World(), HttpForwarder()
    monkeypatch.setattr(pod_api, "HTTP_PORT", free_ports()["HTTP_PORT"])
    monkeypatch.setattr(canary, "_RESOLVE_SECONDS", 0.01)
    monkeypatch.setattr(canary, "_CHECK_SECONDS", 0.01)
    async with await asyncio.start_server(world.serve, [A, B], pod_api.HTTP_PORT):
        monkeypatch.setattr(asyncio.get_running_loop(), "getaddrinfo", world.getaddrinfo)
        world.pods = canary.CanaryPods("r", http, lambda left: setattr(world, "kept", set(left)))
        world.pods.set_host("canary")
        await world.ready(A, B)
        yield world
        world.pods.close()
        http.close()


async def test_pods_take_turns_and_outlast_the_dns_but_not_their_name(world):
    assert Counter(world.pods.next_in_turn().address for _ in range(4)) == {A: 2, B: 2}
    world.listed = socket.EAI_AGAIN
    await world.more_checks(A)
    assert len(world.pods.ready) == 2
    world.listed = socket.EAI_NONAME
    await world.until(lambda: world.kept == set())
    assert world.pods.next_in_turn() is None


async def test_a_pod_that_is_leaving_keeps_its_requests_for_as_long_as_it_lives(world):
    pod = next(each for each in world.pods.ready if each.address == A)
    waiting = asyncio.create_task(pod.while_alive(asyncio.Event().wait()))
    world.statuses[A] = 503
    await world.ready(B)
    world.listed = {B}
    await world.more_checks(A)
    assert not waiting.done()

    world.statuses[A] = None
    with pytest.raises(NotAnswered):
        await asyncio.wait_for(waiting, 30)
    await world.until(lambda: world.kept == {B})
