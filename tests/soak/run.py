"""Starts the server, the callers and the swaps, and stops them again."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

from modelet.spec.files import dump_yaml
from tests.soak import model
from tests.soak.caller import TIMEOUT, Caller
from tests.soak.judge import Judge, require
from tests.soak.traffic import CALLERS, Traffic
from tests.soak.versions import Versions
from tests.support.server import serving

LOG = "server.log"


@contextmanager
def soaking(folder, tally, *, rate, swap_pause):
    """Gives the server's process. All that happens meanwhile goes into `tally`."""
    judge, stop = Judge(), threading.Event()
    traffic = Traffic(judge, tally)
    versions = Versions(folder / model.NAME, judge, tally)
    service = folder / "service.yaml"
    service.write_text(dump_yaml([model.SERVICE]))
    env = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "MODELET_CACHE_DIR": str(folder / "cache")}

    with serving(folder / LOG, service, "--drain-seconds", "0", env=env) as server:
        addresses = server.url, server.grpc_address

        def as_caller(work, **options):
            with closing(Caller(*addresses)) as caller:
                work(caller, stop, **options)

        with ThreadPoolExecutor(CALLERS + 1) as threads:
            jobs = [threads.submit(as_caller, traffic.call, rate=rate) for _ in range(CALLERS)]
            jobs.append(threads.submit(as_caller, versions.swap, pause=swap_pause))
            try:
                yield server.process
            finally:
                stop.set()
        for job in jobs:
            job.result()
        with tally.trying("clean exit"):
            _require_clean_exit(server)


def _require_clean_exit(server):
    require(server.process.poll() is None, f"It had ended, with {server.process.returncode}.")
    # A request that was never let go would hold this up.
    server.process.terminate()
    require(server.process.wait(TIMEOUT) == 0, f"It ended with {server.process.returncode}.")
    # No caller sees what goes wrong with an abandoned request.
    _, traceback, rest = server.log.read_text().partition("Traceback (most recent call last)")
    require(not traceback, f"Its log has a traceback{rest}")
