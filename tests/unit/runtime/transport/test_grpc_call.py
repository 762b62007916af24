"""A gRPC call whose message never comes."""

import asyncio

import pytest

from modelet.errors import TooSlow
from modelet.limits import LIMITS
from modelet.transport.grpc.call import GrpcCall
from modelet.transport.grpc.stream import Stream


def silent_call():
    call = GrpcCall("/s/m")
    call.stream = Stream(asyncio.Future, "")
    return call


def test_it_is_refused_in_time_and_its_task_can_still_reply(monkeypatch):
    monkeypatch.setattr(LIMITS, "transfer_seconds", 0.01)

    async def run():
        with pytest.raises(TooSlow):
            await silent_call().read_body()
        return asyncio.current_task().cancelling()

    assert asyncio.run(run()) == 0


def test_a_caller_that_leaves_is_not_taken_for_a_slow_one():
    async def run():
        reading = asyncio.create_task(silent_call().read_body())
        await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        return reading.cancelled()

    assert asyncio.run(run())
