"""Starts the server, the callers, the swaps and the troubles, and stops them again."""

import os
import threading
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, contextmanager
from functools import partial

from modelet.spec.files import dump_yaml
from modelet.spec.group import API_VERSION, KIND
from tests.soak import echo, model, oversized
from tests.soak.caller import TIMEOUT, Caller
from tests.soak.judge import Judge, require
from tests.soak.traffic import ADAPTER_CALLERS, CALLERS, Traffic
from tests.soak.troubles import Troubles
from tests.soak.versions import Versions
from tests.support.server import serving

LOG = "server.log"

# The adapter's timeoutSeconds: the default, and one whose second half still covers a few restarts.
_TIME_LIMIT, _BRIEF_TIME_LIMIT = 30, 21


@contextmanager
def soaking(folder, tally, *, rate, swap_pause, trouble_rest=None, is_brief=False):
    """Gives the server's process. All that happens meanwhile goes into `tally`.

    Without a `trouble_rest`, nothing crashes, hangs or is killed.
    """
    judge, stop, calm = Judge(), threading.Event(), threading.Event()
    traffic = Traffic(judge, tally)
    versions = Versions(folder / model.NAME, judge, tally)
    service = _write_service(folder, _BRIEF_TIME_LIMIT if is_brief else _TIME_LIMIT)
    env = {**os.environ, "ORT_DISABLE_TELEMETRY": "1", "MODELET_CACHE_DIR": str(folder / "cache")}

    with serving(folder / LOG, service, "--drain-seconds", "0", env=env) as server:
        connect = partial(Caller, server.url, server.grpc_address)
        troubles = Troubles(server.process.pid, folder, judge, tally)
        lanes = troubles.lanes(is_brief=is_brief) if trouble_rest else []

        def as_caller(work, **options):
            with closing(connect()) as caller:
                work(caller, stop, **options)

        with ThreadPoolExecutor(CALLERS + ADAPTER_CALLERS + 1 + len(lanes)) as threads:
            jobs = [threads.submit(as_caller, traffic.call, rate=rate) for _ in range(CALLERS)]
            jobs += [
                threads.submit(as_caller, traffic.call_adapter) for _ in range(ADAPTER_CALLERS)
            ]
            jobs.append(threads.submit(as_caller, versions.swap, pause=swap_pause))
            causes = [
                threads.submit(troubles.cause, connect, calm, lane=lane, rest=trouble_rest)
                for lane in lanes
            ]
            try:
                yield server.process
            finally:
                calm.set()
                wait(causes)  # The last troubles too must have callers to harm.
                stop.set()
        for job in jobs + causes:
            job.result()
        with tally.trying("clean exit"):
            _require_clean_exit(server)


def _write_service(folder, time_limit):
    spec = {"models": [model.SPEC, *echo.write(folder, time_limit)], "limits": oversized.LIMITS}
    service = {"apiVersion": API_VERSION, "kind": KIND, "metadata": {"name": "soak"}, "spec": spec}
    path = folder / "service.yaml"
    path.write_text(dump_yaml([service]))
    return path


def _require_clean_exit(server):
    require(server.process.poll() is None, f"It had ended, with {server.process.returncode}.")
    # A request that was never let go would hold this up.
    server.process.terminate()
    require(server.process.wait(TIMEOUT) == 0, f"It ended with {server.process.returncode}.")
    # No caller sees what goes wrong with an abandoned request.
    _, traceback, rest = server.log.read_text().partition("Traceback (most recent call last)")
    require(not traceback, f"Its log has a traceback{rest}")
