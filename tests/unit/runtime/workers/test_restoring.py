import asyncio
import os
from functools import partial
from itertools import chain, repeat
from pathlib import Path

import pytest

from modelet.errors import WorkerLost
from modelet.workers import exits, stalls
from modelet.workers.environment import Environment
from modelet.workers.remote import Remote, retrying
from tests.support.workers import own_workers


def test_files_that_are_deleted_while_a_new_process_loads_them_fail_no_call(tmp_path):
    original, copy = tmp_path / "original", tmp_path / "copy"
    for file in (original, copy):
        file.write_text("weights")

    def locate():
        if not original.exists():
            return copy
        if remote.needs_restoring:
            original.unlink()
        return original

    with own_workers(tmp_path / "log") as workers:
        remote = workers.open("text", "The text", Environment())
        remote.create("pathlib:Path.read_text", locate)

        remote.supervisor.process.kill(exits.TIMED_OUT)

        assert asyncio.run(retrying(partial(remote.call, "upper"))) == "WEIGHTS"


def test_a_quick_load_does_not_shield_a_request_that_holds_the_gil(tmp_path, monkeypatch):
    """The load may take a minute, a third of which would outlast the other requests."""
    monkeypatch.setattr(stalls, "_LOAD_SECONDS", 0)
    monkeypatch.setattr(Remote, "restart_seconds", 0)

    async def hold_while_restoring(library, other):
        held = asyncio.ensure_future(library.call("sleep", 3600))
        await asyncio.sleep(0)
        restoring = asyncio.ensure_future(asyncio.to_thread(other.restore))
        with pytest.raises(WorkerLost, match="held Python's GIL"):
            await asyncio.wait_for(held, 15)
        await restoring

    with own_workers(tmp_path / "log") as workers:
        library, other = (
            workers.open("python", "The library", Environment()),
            workers.open("python", "The other", Environment()),
        )
        library.create("ctypes:PyDLL", lambda: None)
        # Its second load, and only that, waits for a writer that never comes.
        os.mkfifo(pipe := tmp_path / "pipe")
        paths = chain([os.devnull, pipe], repeat(os.devnull))
        other.create("pathlib:Path.read_text", lambda: Path(next(paths)))
        library.time_limit = 3

        asyncio.run(hold_while_restoring(library, other))
