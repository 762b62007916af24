import asyncio
from functools import partial

from modelet.workers import exits
from modelet.workers.remote import retrying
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
        remote = workers.open("text", "The text")
        remote.create("pathlib:Path.read_text", locate)

        remote.supervisor.process.kill(exits.TIMED_OUT)

        assert asyncio.run(retrying(partial(remote.call, "upper"))) == "WEIGHTS"
