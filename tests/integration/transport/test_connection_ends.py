"""No connection stays open with nobody to use it."""

import asyncio

import pytest
import uvloop

from modelet.transport import limits
from tests.support.transports import calling
from tests.support.waiting import eventually

LARGE = bytes(2**24)  # More than the kernel buffers.


@pytest.fixture(autouse=True)
def impatience(monkeypatch):
    monkeypatch.setattr(limits, "IDLE_SECONDS", 0.2)


async def large(_):
    return LARGE


async def broken(_):
    raise MemoryError


@pytest.mark.parametrize(
    ("respond", "request_"),
    [
        (large, b""),
        (large, b"GET / HTTP/1.1\r\n\r\n"),
        (large, b"GET / HTTP/1.1\r\nConnection: close\r\n\r\n"),
        (broken, b"GET / HTTP/1.1\r\n\r\n"),
    ],
    ids=["silent", "not reading", "not reading its last reply", "a crash"],
)
def test_a_connection_that_makes_no_progress_is_closed(respond, request_):
    async def scenario():
        async with calling(respond, request_) as (_, connections):
            assert connections
            await asyncio.to_thread(eventually, lambda: not connections)

    uvloop.run(scenario())


def test_a_caller_that_waits_for_its_answer_is_not_idle():
    async def slow(_):
        await asyncio.sleep(4 * limits.IDLE_SECONDS)
        return b"late"

    async def scenario():
        async with calling(slow, b"GET / HTTP/1.1\r\n\r\n") as (caller, _):
            return await asyncio.get_running_loop().sock_recv(caller, 1000)

    assert uvloop.run(scenario()).endswith(b"late")
