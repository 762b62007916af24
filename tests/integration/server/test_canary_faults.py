"""Whatever becomes of a canary, the stable pod's callers get their answers."""

import itertools
import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import httpx
import pytest

from tests.support.models import SLOW
from tests.support.pods import CANARY, INFER, STABLE, free_ports, infer_request, pod
from tests.support.server import metric
from tests.support.waiting import eventually

ENDLESS = 2**62
# Takes what SLOW takes, but never long.
QUICK = "(float[N] x, int64 steps) => (float[N] y) { y = Identity(x) }"
AT = "127.0.0.3"


@pytest.fixture(scope="module")
def ports():
    return {**free_ports(), "DRAIN_SECONDS": 0}


@pytest.fixture(scope="module")
def stable(ports, tmp_path_factory):
    with pod(tmp_path_factory.mktemp("stable"), "127.0.0.2", ports, QUICK) as started:
        yield started


@pytest.fixture
def start_pod(ports, tmp_path):
    """A canary, unless told otherwise."""
    numbers = itertools.count()
    with ExitStack() as pods:

        def start(host=AT, graph=SLOW, *, inference=None, **settings):
            settings = {"revision": CANARY, "canaryOf": STABLE, **settings}
            model = {"inference": {"workers": 1, **(inference or {})}}
            folder = tmp_path / str(next(numbers))
            return pods.enter_context(pod(folder, host, ports, graph, model=model, **settings))

        yield start


def over_http(to, steps=1, **options):
    """The status, and the revision that gave it."""
    body = {"inputs": {"x": [7], "steps": steps}}
    reply = to.http.post("/v1/models/m:predict", json=body, **options)
    return reply.reason_phrase, reply.headers["modelet-revision"]


def begin_rpc(to, steps=1):
    return to.channel.unary_unary(INFER).future(infer_request(7, steps=steps), timeout=60)


def over_grpc(to, steps=1):
    call = begin_rpc(to, steps)
    return call.code().name, dict(call.trailing_metadata()).get("modelet-revision")


def waiting_in(each):
    return metric(each.admin, "modelet_queue_size")


def concurrency(each):
    first, second = each.load(), each.load()
    return round(
        (second.request_seconds - first.request_seconds) / (second.seconds - first.seconds)
    )


@contextmanager
def under_load(to):
    outcomes, is_over = [], threading.Event()

    def keep_asking(ask):
        while not is_over.is_set():
            outcomes.append(ask(to))

    with ThreadPoolExecutor(6) as callers:
        running = [callers.submit(keep_asking, ask) for ask in [over_http, over_grpc] * 3]
        try:
            yield outcomes
        finally:
            is_over.set()
    for each in running:
        each.result()
    assert Counter(outcomes).keys() == {("OK", STABLE), ("OK", CANARY)}


def test_a_canary_that_freezes_thaws_and_is_killed_costs_no_request(stable, start_pod):
    canary = start_pod()
    stable.share(50, AT)
    with under_load(stable):
        for fault in (signal.SIGSTOP, signal.SIGKILL):
            eventually(lambda: over_http(stable)[1] == CANARY and over_grpc(stable)[1] == CANARY)
            before = stable.forwards("not_answered"), stable.forwards("no_pod")
            canary.server.process.send_signal(fault)
            eventually(lambda: stable.canary() == (50, 0))
            eventually(lambda before=before: stable.forwards("no_pod") > before[1])
            assert fault == signal.SIGKILL or stable.forwards("not_answered") > before[0]
            canary.server.process.send_signal(signal.SIGCONT)


def test_what_a_canary_held_when_it_died_is_answered_and_a_stranger_gets_nothing(stable, start_pod):
    canary = start_pod()
    stable.share(100, AT)
    with ThreadPoolExecutor(2) as callers:
        held = [callers.submit(ask, stable, ENDLESS) for ask in (over_http, over_grpc)]
        eventually(lambda: concurrency(canary) == concurrency(stable) == 2)
        canary.server.process.kill()
        assert [each.result() for each in held] == [("OK", STABLE)] * 2

    stranger = start_pod(canaryOf="another")
    stable.share(99, AT, pods=0)
    stable.share(100, AT, pods=0)
    assert {ask(stable) for ask in (over_http, over_grpc)} == {("OK", STABLE)}
    assert metric(stranger.admin, "modelet_requests_total") == 0


def test_a_full_canary_is_passed_over_and_what_callers_abandon_is_dropped(stable, start_pod):
    canary = start_pod(inference={"maxQueueSize": 1, "timeoutSeconds": 3600})
    stable.share(100, AT)
    running = begin_rpc(stable, ENDLESS)
    eventually(lambda: concurrency(canary) == 1)
    with pytest.raises(httpx.ReadTimeout):
        over_http(stable, timeout=0.2)
    eventually(lambda: concurrency(canary) == 1 and waiting_in(canary) == 0)
    queued = begin_rpc(stable)
    eventually(lambda: waiting_in(canary) == 1)

    before = stable.forwards("queue_full")
    assert {ask(stable) for ask in (over_http, over_grpc)} == {("OK", STABLE)}
    reply = stable.http.post("/v1/serving", json={"inputs": [[7], 1]})
    assert (reply.json(), reply.headers.get("retry-after")) == ({"outputs": [[7]]}, None)
    assert stable.forwards("queue_full") == before + 3

    running.cancel()
    assert dict(queued.trailing_metadata())["modelet-revision"] == CANARY


def test_a_stopping_pod_finishes_what_it_forwarded(start_pod):
    canary = start_pod(inference={"timeoutSeconds": 3600})
    stopping = start_pod("127.0.0.4", QUICK, revision=STABLE, canaryOf=None)
    stopping.share(100, AT)
    blocker = begin_rpc(canary, ENDLESS)
    eventually(lambda: concurrency(canary) == 1)
    with ThreadPoolExecutor(2) as callers:
        held = [callers.submit(ask, stopping) for ask in (over_http, over_grpc)]
        eventually(lambda: waiting_in(canary) == 2)
        stopping.server.process.terminate()
        eventually(lambda: not is_listening(stopping))
        blocker.cancel()
        assert [each.result() for each in held] == [("OK", CANARY)] * 2
    assert stopping.server.process.wait(60) == 0
    assert "Traceback" not in stopping.server.log.read_text()


def is_listening(each):
    try:
        return bool(httpx.get(each.admin.base_url))
    except httpx.ConnectError:
        return False
