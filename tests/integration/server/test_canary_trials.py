"""What a stable pod does for a canary that is a shadow, or that has a `maxErrorPercent`."""

import gzip
import itertools
import json
import signal

import httpx
import numpy as np
import pytest

from modelet.protos import message
from modelet.server.canary.shadow import MAX_BYTES, MAX_COPIES
from tests.support.pods import CANARY, INFER, STABLE, free_ports, infer_request, pod
from tests.support.server import metric
from tests.support.waiting import eventually

PREDICT = "/v1/models/m:predict"
ENDLESS = 2**62
ECHO = "(float[N] x, int64 steps) => (float[N] y) { y = Identity(x) }"
# It refuses all but one number, is a hair off, drops the sign, and takes time by `steps`.
FLAWED = """(float[N] x, int64 steps) => (float[M] y)
<bool go = {1}, float hair = {1.000001}, int64[1] one = {1}> {
    lone = Reshape(x, one)
    unsigned = Abs(lone)
    z = Mul(unsigned, hair)
    y = Loop(steps, go, z) <body = body (int64 i, bool on, float[M] v) => (bool next, float[M] w) {
        next = Identity(on)
        w = Identity(v)
    }>
}"""

_specs = itertools.count()


@pytest.fixture(scope="module")
def pair(tmp_path_factory):
    ports = {**free_ports(), "GRPC_CONNECTION_SECONDS": 3600, "DRAIN_SECONDS": 0}
    folder, as_canary = tmp_path_factory.mktemp, {"revision": CANARY, "canaryOf": STABLE}
    patient = {"inference": {"workers": 1, "timeoutSeconds": 3600, "maxQueueSize": 1000}}
    with (
        pod(folder("stable"), "127.0.0.2", ports, ECHO) as stable,
        pod(folder("canary"), "127.0.0.3", ports, FLAWED, model=patient, **as_canary) as canary,
    ):
        yield stable, canary
        assert "Traceback" not in stable.server.log.read_text()


@pytest.fixture
def stable(pair):
    return pair[0]


@pytest.fixture
def canary(pair):
    return pair[1]


@pytest.fixture
def begin(stable, canary):
    def begin_trial(percent=100, **fields):
        trial = {"revision": CANARY, "spec": str(next(_specs)), "percent": percent, **fields}
        stable.guide(json.dumps({"canary": {"percent": 0, "host": canary.host, "trial": trial}}))
        eventually(lambda: stable.load().canary_tally.trial.spec == trial["spec"])
        eventually(lambda: stable.load().canary_pods == 1)

    eventually(lambda: stable.guide("{}") or stable.load().canary_percent is None)
    return begin_trial


def over_http(to, *x, steps=1, **options):
    """The revision that answered, and its answer if it has one."""
    reply = to.http.post(PREDICT, json={"inputs": {"x": x, "steps": steps}}, **options)
    return reply.headers["modelet-revision"], reply.json().get("outputs")


def over_grpc(to, *x, steps=1, timeout=60):
    call = to.channel.unary_unary(INFER).future(infer_request(*x, steps=steps), timeout=timeout)
    revision = dict(call.trailing_metadata()).get("modelet-revision")
    if call.exception():
        return revision, None
    (raw,) = message("inference.ModelInferResponse").FromString(call.result()).raw_output_contents
    return revision, np.frombuffer(raw, np.float32).tolist()


def wait_for_tally(stable, **expected):
    def reached():
        tally = stable.load().canary_tally
        assert {field: getattr(tally, field) for field in expected} == expected
        return True

    eventually(reached)


def copies(stable, outcome):
    return metric(stable.admin, "modelet_canary_copies_total", outcome=outcome)


def copies_since(stable):
    outcomes = ("agreed", "disagreed", "failed", "not_compared", "not_delivered", "dropped")
    before = {each: copies(stable, each) for each in outcomes}
    return lambda: {e: new for e in outcomes if (new := copies(stable, e) - before[e])}


both = pytest.mark.parametrize("ask", [over_http, over_grpc])


@both
def test_callers_get_the_stable_answers_and_a_shadows_are_compared_with_them(stable, begin, ask):
    begin(shadow=True)
    new_copies = copies_since(stable)

    assert ask(stable, 1, steps=None) == (STABLE, None)  # A bad request is not copied.
    for x in ([0], [7], [-7], [1, 2]):
        assert ask(stable, *x) == (STABLE, x)

    wait_for_tally(stable, compared=4, agreed=2, requests=4, failures=1, stable_failures=0)
    eventually(lambda: new_copies() == {"agreed": 2, "disagreed": 1, "failed": 1})
    assert stable.load().canary_percent == 0


def test_a_shadow_gets_its_share_and_has_its_own_tolerance(stable, canary, begin):
    begin(10, shadow=True, tolerance={"absolute": 0, "relative": 0})
    before = metric(canary.admin, "modelet_requests_total")

    for _ in range(100):
        assert over_http(stable, 7) == (STABLE, [7])

    wait_for_tally(stable, compared=10, agreed=0, failures=0)
    assert metric(canary.admin, "modelet_requests_total") == before + 10


def test_among_requests_too_large_to_compare_the_failures_alone_make_no_agreement(stable, begin):
    begin(shadow=True)
    large = json.dumps({"inputs": {"x": [1, 2], "steps": 1}}).encode() + b" " * (MAX_BYTES // 4)

    assert stable.http.post(PREDICT, content=large).json() == {"outputs": [1, 2]}

    wait_for_tally(stable, requests=1, failures=1, compared=0)


def test_compressed_requests_and_replies_are_compared(stable, begin):
    begin(shadow=True)
    x = {"name": "x", "datatype": "FP32", "shape": [1], "data": [7]}
    steps = {"name": "steps", "datatype": "INT64", "shape": [], "data": [1]}
    body = gzip.compress(json.dumps({"inputs": [x, steps]}).encode())
    headers = {"content-encoding": "gzip", "accept-encoding": "gzip"}

    reply = stable.http.post("/v2/models/m/infer", content=body, headers=headers)

    assert (reply.status_code, reply.headers["content-encoding"]) == (200, "gzip")
    wait_for_tally(stable, compared=1, agreed=1)


@both
def test_what_a_guarded_canary_refuses_the_stable_model_answers_and_that_counts(stable, begin, ask):
    begin(maxErrorPercent=1)

    assert ask(stable, 0) == (CANARY, [0])
    assert ask(stable, 1, 2) == (STABLE, [1, 2])
    assert ask(stable, 1, steps=None) == (STABLE, None)  # Both refuse it, so it counts for neither.

    code = "400" if ask is over_http else "INVALID_ARGUMENT"
    wait_for_tally(stable, requests=2, failures=1, last_failure=f"status {code}")
    wait_for_tally(stable, stable_requests=2, stable_failures=0)


def test_below_all_requests_the_stable_model_is_judged_by_its_own_share(stable, begin):
    begin(30, maxErrorPercent=1)

    for _ in range(100):
        assert over_http(stable, 1, 2) == (STABLE, [1, 2])

    wait_for_tally(stable, requests=30, failures=30, stable_requests=70, stable_failures=0)
    assert stable.load().canary_percent == 30


def test_another_revisions_failure_is_not_held_against_the_one_on_trial(stable, begin):
    begin(maxErrorPercent=1, revision="earlier")

    for ask in (over_http, over_grpc):
        assert ask(stable, 1, 2) == (STABLE, [1, 2])

    wait_for_tally(stable, requests=0)


def test_a_canary_that_outlasts_its_callers_is_failing(stable, begin):
    begin(maxErrorPercent=1)

    with pytest.raises(httpx.ReadTimeout):
        over_http(stable, 1, steps=ENDLESS, timeout=1)
    assert over_grpc(stable, 1, steps=ENDLESS, timeout=1)[1] is None

    wait_for_tally(stable, requests=2, failures=2)


def test_copies_that_a_shadow_sits_on_are_bounded_and_cost_callers_nothing(stable, canary, begin):
    """This ends the canary, so it comes last."""
    begin(shadow=True)
    new_copies = copies_since(stable)
    spaces = b" " * (MAX_BYTES // 3)
    large = json.dumps({"inputs": {"x": [7], "steps": 1}}).encode() + spaces
    assert stable.http.post(PREDICT, content=large).json() == {"outputs": [7]}
    assert new_copies() == {"dropped": 1}

    for ask in [over_http, over_grpc] * (MAX_COPIES // 2 + 2):
        assert ask(stable, 7, steps=ENDLESS) == (STABLE, [7])

    assert new_copies() == {"dropped": 5}
    eventually(lambda: metric(canary.admin, "modelet_queue_size") == MAX_COPIES - 1)
    eventually(lambda: metric(stable.admin, "modelet_queue_bytes") < MAX_COPIES * 1024)
    assert stable.load().idle_seconds > 0

    canary.server.process.send_signal(signal.SIGKILL)
    eventually(lambda: sum(new_copies().values()) == MAX_COPIES + 5 and not stable.canary()[1])
    lost = stable.load().canary_tally
    assert lost.lost == lost.failures == lost.requests == new_copies()["failed"] > 0

    undelivered = copies(stable, "not_delivered")
    assert over_http(stable, 7) == (STABLE, [7])
    eventually(lambda: copies(stable, "not_delivered") == undelivered + 1)
    assert stable.load().canary_tally == lost  # One that cannot be reached fails nothing.
