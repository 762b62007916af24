import asyncio
from pathlib import Path

from modelet.workers import process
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
