import asyncio
from pathlib import Path

import pytest

from modelet.workers import process
from modelet.workers import remote as remotes
from modelet.workers.environment import Environment
from tests.support.waiting import eventually


def test_the_threads_of_a_burst_of_calls_end_once_it_is_over(workers, monkeypatch):
    remote = workers.open("python", "The barrier", Environment())
    remote.create("threading:Barrier", lambda: 8)

    def threads():
        return len(list(Path(f"/proc/{remote.supervisor.process.pid}/task").iterdir()))

    async def burst():
        return await asyncio.gather(*(remote.call("wait") for _ in range(8)))

    before = threads()
    monkeypatch.setattr(process, "_IDLE_SECONDS", 3600)
    assert sorted(asyncio.run(burst())) == [*range(8)]
    assert threads() == before + 7
    monkeypatch.setattr(process, "_IDLE_SECONDS", 0)
    eventually(lambda: threads() == before)


@pytest.mark.parametrize("shares_core", [True, False])
def test_the_loop_stands_still_for_a_quick_call_only_on_one_core(workers, monkeypatch, shares_core):
    remote = workers.open("python", "The event", Environment())
    remote.create("threading:Semaphore", lambda: 0)
    remote.shares_core = shares_core
    monkeypatch.setattr(remotes, "_QUICK_SECONDS", 3600)

    async def run():
        await remote.call("acquire", False)
        # One that proves slow must let the loop go on, or the second call would never be sent.
        await asyncio.gather(remote.call("acquire"), remote.call("release"))
        monkeypatch.setattr(process, "_HOLD_SECONDS", 3600)
        turns = []
        asyncio.get_running_loop().call_soon(turns.append, 1)
        await remote.call("release")
        return len(turns)

    assert asyncio.run(run()) == (0 if shares_core else 1)
