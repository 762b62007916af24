"""The worker processes of the runtime that runs in the test's own process."""

import os
import signal
import subprocess
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import pytest

from modelet.workers import launch
from modelet.workers.exits import Restarts
from modelet.workers.pool import WORKERS


@contextmanager
def own_workers(log):
    """Meanwhile, models get new processes, which log to that file and then end."""
    with pytest.MonkeyPatch.context() as patch, log.open("a") as stream:
        patch.setattr(WORKERS, "_kinds", {})
        patch.setattr(WORKERS, "restarts", Restarts())
        patch.setattr(launch, "Popen", partial(subprocess.Popen, stderr=stream))
        try:
            yield WORKERS
        finally:
            for supervisor in list(WORKERS._kinds):
                supervisor.stop()


def kill_workers():
    """As someone else would. It returns once the server has noticed."""
    processes = WORKERS.processes()
    for each in processes:
        os.kill(each.pid, signal.SIGKILL)
    for each in processes:
        each.ended.result(30)


def descendants(pid):
    running = (int(each.name) for each in Path("/proc").glob("[0-9]*"))
    children = [each for each in running if _stat(each)[1:2] == [str(pid)]]
    return children + [each for child in children for each in descendants(child)]


def cpu_seconds(pid):
    return sum(map(int, _stat(pid)[11:13])) / os.sysconf("SC_CLK_TCK")


def is_running(pid):
    return _stat(pid)[:1] not in ([], ["Z"])


def _stat(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return []
