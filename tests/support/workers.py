"""The worker processes of the runtime that runs in the test's own process."""

import subprocess
from contextlib import contextmanager
from functools import partial

import pytest

from modelet.workers import process
from modelet.workers.exits import Restarts
from modelet.workers.pool import WORKERS


@contextmanager
def own_workers(log):
    """Meanwhile, models get new processes, which log to that file and then end."""
    with pytest.MonkeyPatch.context() as patch, log.open("a") as stream:
        patch.setattr(WORKERS, "_kinds", {})
        patch.setattr(WORKERS, "restarts", Restarts())
        patch.setattr(process, "Popen", partial(subprocess.Popen, stderr=stream))
        try:
            yield WORKERS
        finally:
            for supervisor in list(WORKERS._kinds):
                supervisor.stop()
