"""What counts as a failure on each route, and that no guarded canary goes unwatched."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from modelet import errors
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.protocols.table import Match
from modelet.server.canary import router
from modelet.server.canary.scores import Outcome, outcome_of
from modelet.server.telemetry.metrics import Metrics
from modelet.serving.catalog import Catalog
from modelet.spec import pod_api
from modelet.transport.grpc.call import GRPC, GrpcCall
from modelet.transport.http.call import HttpCall
from tests.support.pods import free_ports
from tests.support.waiting import eventually

TABLE = route_table(ProtocolSettings())
PREDICT = "/v1/models/m:predict"


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (errors.InvalidRequest, Outcome.REFUSED),
        (errors.UnknownSignature, Outcome.REFUSED),
        (errors.Unsupported, Outcome.REFUSED),
        (errors.NotFound, Outcome.REFUSED),
        (errors.InferenceFailed, Outcome.FAILED),
        (errors.WorkerCrashed, Outcome.FAILED),
        (errors.QueueTimeout, Outcome.LATE),
        (errors.RunTimeout, Outcome.LATE),
        (errors.QueueFull, Outcome.NOT_RUN),
        (errors.Unauthenticated, Outcome.NOT_RUN),
    ],
)
def test_an_error_counts_alike_whatever_status_its_route_gives_it(error, expected):
    outcomes = set()
    for protocol in TABLE.protocols:
        for route in (each for each in protocol.routes if each.kind == "inference"):
            call = GrpcCall(route.path) if route.method == GRPC else HttpCall("POST", "", b"", {})
            match = Match(protocol, route, {})
            outcomes.add(outcome_of(match, call, match.error_reply(call, error("Why."))))

    assert outcomes == {expected}


@pytest.fixture
def guarded(monkeypatch, tmp_path):
    trial = {"revision": "c", "spec": "s", "percent": 100, "maxErrorPercent": 1}
    share = {"percent": 0, "host": "127.0.0.3", "trial": trial}
    (tmp_path / "config").write_text(json.dumps({"canary": share}))
    monkeypatch.setattr(pod_api, "REVISION_CONFIG_FILE", tmp_path / "config")
    monkeypatch.setattr(pod_api, "HTTP_PORT", free_ports()["HTTP_PORT"])


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("ours", "stable", "failures"), [(400, 200, 1), (400, 429, 0), (400, 504, 0), (500, 429, 1)]
)
async def test_a_refusal_is_a_failure_only_if_the_stable_model_answers(
    guarded, monkeypatch, ours, stable, failures
):
    async def forward(_match, twin, _seconds):
        twin.reply_status = ours
        return b""

    canary = router.CanaryRouter("r", Metrics(Catalog(), None), None)
    monkeypatch.setattr(canary, "_forward", forward)
    call = HttpCall("POST", PREDICT, b"", {})
    call.params = {}
    async with canary.following_config():
        await asyncio.to_thread(eventually, lambda: canary.is_active)
        canary.report()
        follow_up = await canary.route(TABLE.find("POST", PREDICT), call)
        call.reply_status = stable
        follow_up(b"")

        assert canary.report()["canary_tally"].failures == failures


@pytest.mark.anyio
async def test_a_pod_that_the_operator_has_not_read_lately_forwards_nothing(guarded, monkeypatch):
    clock, metrics = SimpleNamespace(now=0), Metrics(Catalog(), None)
    monkeypatch.setattr(router, "monotonic", lambda: clock.now)
    canary = router.CanaryRouter("r", metrics, None)

    async def outcome_at(now):
        clock.now, before = now, metrics.forwards.copy()
        call = HttpCall("POST", PREDICT, b"", {})
        call.params = {}
        await canary.route(TABLE.find("POST", PREDICT), call)
        return list(metrics.forwards - before)

    async with canary.following_config():
        await asyncio.to_thread(eventually, lambda: canary.is_active)
        assert await outcome_at(0) == ["unguarded"]
        canary.report()
        assert await outcome_at(19) == ["no_pod"]
        assert await outcome_at(21) == ["unguarded"]
