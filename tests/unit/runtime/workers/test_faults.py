"""What becomes of loads, probes and requests when a worker process fails."""

import asyncio
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest

from modelet.heap import resident_bytes
from modelet.loading import warmup
from modelet.loading.versions.manager import ModelManager
from modelet.serving import catalog
from modelet.serving.crashes import OFFENDERS
from modelet.transport.http.call import HttpCall
from modelet.workers import exits, usage
from modelet.workers.remote import Remote
from tests.support.in_process import serve_in_process, sources_at
from tests.support.models import HALF_PLUS_TWO, SLOW, constant, write_model
from tests.support.server import metric
from tests.support.waiting import eventually
from tests.support.workers import is_running, kill_workers

POLLED = {"pollSeconds": 0.001}
# It drops ten steps, so the eight that are made up first leave the GRU none, and it aborts.
BURN_IN = """(float[N, T, 1] x) => (float[N, 1] y)
<float[1, 3, 1] w = {1, 1, 1}, int64[1] skip = {10}, int64[1] end = {99999}, int64[1] steps = {1},
 int64[1] first = {0}> {
    rest = Slice(x, skip, end, steps)
    by_step = Transpose <perm = [1, 0, 2]> (rest)
    all, last = GRU <hidden_size = 1> (by_step, w, w)
    y = Squeeze(last, first)
}"""


def versions(client):
    (model,) = client.get("/status").json()["models"]
    return {each["version"]: each for each in model["versions"]}


def test_a_crash_on_a_made_up_input_fails_no_load(workers, serve):
    client = serve(BURN_IN)
    assert workers.restarts.counts["crashed"] == 1
    assert client.answer("predict", instances=[[[1]] * 11]) == [[pytest.approx(0.20482, abs=1e-4)]]


def test_a_made_up_input_that_hangs_costs_only_the_merging(fragile, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(warmup, "_DEADLINE_SECONDS", 0.1)
    (tmp_path / ".hang").touch()
    client = serve_in_process(write_model(tmp_path, HALF_PLUS_TWO))
    (tmp_path / ".hang").unlink()
    assert client.answer("predict", instances=[[2]]) == [[3]]
    assert "did not finish" in versions(client)[1]["signatures"][0]["merging"]["reason"]
    assert workers.restarts.counts["timeout"] == 1


def test_a_version_that_crashes_as_it_loads_is_refused_beside_the_one_that_serves(
    fragile, workers, tmp_path
):
    write_model(tmp_path / "1", constant(1))
    client = serve_in_process(tmp_path, versions=POLLED)
    (first,) = workers.processes()
    with client.manager.polling():
        write_model(tmp_path / "next", constant(2))
        (tmp_path / "next/.crash-on-load").touch()
        (tmp_path / "next").rename(tmp_path / "2")
        refused = eventually(lambda: versions(client)[2]["reason"] and versions(client)[2])
        assert refused["reason"] == "ModelLoadFailed"
        assert f"crashed with signal {signal.SIGABRT:d}" in refused["message"]
        assert client.answer("predict", instances=[0]) == [1]
        eventually(lambda: workers.processes() == [first])
        assert not Path((tmp_path / ".copy").read_text()).parent.exists()

        write_model(tmp_path / "next", constant(3))
        (tmp_path / "next").rename(tmp_path / "3")
        eventually(lambda: client.answer("predict", instances=[0]) == [3])
        eventually(lambda: not is_running(first.pid))
    eventually(lambda: not workers.processes())


def test_a_spoilt_cuda_context_costs_one_request_and_its_process(fragile, serve):
    client = serve(HALF_PLUS_TWO, inference={"workers": 1})
    posts = [("/v1/models/m:predict", {"instances": [[x]]}) for x in (2, 700, 4)]
    before, spoiling, after = client.post_at_once(*posts)
    assert (spoiling.status_code, "lost its GPU" in spoiling.text) == (500, True)
    assert [each.json()["predictions"] for each in (before, after)] == [[[3]], [[4]]]


def test_with_no_worker_readiness_and_then_liveness_fail_until_one_can_be_had(
    fragile, serve, tmp_path, monkeypatch
):
    client = serve(HALF_PLUS_TWO)

    def probes():
        paths = ("/readyz", "/v2/health/ready", "/healthz", "/v2/health/live")
        return [client.get(path).is_success for path in paths]

    (tmp_path / ".no-device").touch()
    kill_workers()
    reply = client.call("predict", instances=[[2]])
    assert (reply.status_code, "The device has gone." in reply.text) == (503, True)
    assert "device has gone" in client.get("/status").json()["workerProcesses"]["unavailable"]
    assert probes() == [False, False, True, True]
    monkeypatch.setattr(catalog, "_FATAL_OUTAGE_SECONDS", 0)
    assert probes() == [False] * 4

    (tmp_path / ".no-device").unlink()
    eventually(lambda: probes() == [True] * 4)
    assert client.answer("predict", instances=[[2]]) == [[3]]


def test_a_version_that_has_no_process_before_it_serves_leaves_the_server_ready(
    fragile, workers, tmp_path
):
    def lose_process(model):
        (tmp_path / ".no-device").touch()
        kill_workers()
        eventually(lambda: model.loaded.remote.outage)
        seen.append(manager.catalog.is_ready)

    manager, seen = ModelManager(gpu=None, before_serving=[lose_process]), []
    manager.apply(sources_at(write_model(tmp_path, HALF_PLUS_TWO)))
    assert [*seen, manager.catalog.is_ready] == [True, False]


def test_a_run_that_can_be_interrupted_costs_no_process(workers, serve):
    client = serve(SLOW, inference={"timeoutSeconds": 0.2})
    (process,) = workers.processes()
    assert client.call("predict", inputs={"x": [1], "steps": 2**62}).status_code == 504
    eventually(lambda: client.answer("predict", inputs={"x": [1], "steps": 1}) == [1])
    assert workers.processes() == [process]


def test_a_run_that_outlasts_its_call_is_blamed_without_asking_that_call_for_its_address(
    fragile, serve, tmp_path, monkeypatch
):
    """Asking gRPC about a call that is over would crash the server itself."""
    client = serve(HALF_PLUS_TWO)
    remote = client.manager.catalog.first.loaded.remote
    remote.supervisor.process.kill(exits.GARBLED)  # After a crash, calls go one at a time.
    monkeypatch.setattr(HttpCall, "peer_address", lambda _: "bad")
    (tmp_path / ".crash-once-deleted").touch()

    async def hang_up():
        http = httpx.AsyncClient(transport=client._transport, base_url=client.base_url)
        await remote.ready()
        call = asyncio.ensure_future(http.post("/v1/models/m:predict", json={"instances": [[2]]}))
        await asyncio.to_thread(eventually, (tmp_path / ".running").exists, 30, 0.01)
        call.cancel()
        await asyncio.wait([call])
        monkeypatch.delattr(HttpCall, "peer_address")
        (tmp_path / ".crash-once-deleted").unlink()
        await asyncio.to_thread(eventually, lambda: "bad" in OFFENDERS.recent, 30, 0.01)

    asyncio.run(hang_up())


def running_calls(workers):
    return [call for each in workers.processes() for call in each.admission.running]


def test_a_request_whose_process_is_killed_from_outside_goes_again(
    fragile, workers, serve, tmp_path
):
    client = serve(HALF_PLUS_TWO)
    (tmp_path / ".hang").touch()
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.answer, "predict", instances=[[2]])
        for last in (False, True):
            eventually(lambda: any(not each.is_load for each in running_calls(workers)))
            if last:
                (tmp_path / ".hang").unlink()
            kill_workers()
        assert answer.result() == [[3]]
    assert metric(client, "modelet_worker_restarts_total", reason="killed") == 2


@contextmanager
def guarded(workers, *, room):
    pids = [os.getpid(), *(each.pid for each in workers.processes())]
    stop, used = threading.Event(), sum(map(resident_bytes, pids))
    guard = threading.Thread(target=usage.guard_memory, args=(workers.processes, used + room, stop))
    guard.start()
    try:
        yield
    finally:
        stop.set()
        guard.join()


def test_a_run_that_would_fill_the_container_is_stopped_first(fragile, workers, serve):
    client = serve(HALF_PLUS_TWO)
    with guarded(workers, room=2**27):
        reply = client.call("predict", instances=[[2**20]])
        assert (reply.status_code, "ran out of memory" in reply.text) == (500, True)
        assert client.answer("predict", instances=[[2]]) == [[3]]
    last = client.get("/status").json()["workerProcesses"]["lastRestart"]
    assert last["reason"] == "out_of_memory"


@pytest.mark.parametrize(
    ("status", "kills_since", "reason", "has_culprit"),
    [
        (-signal.SIGKILL, 1, "out_of_memory", True),
        (-signal.SIGKILL, 0, "killed", False),
        (-signal.SIGTERM, 0, "killed", False),
        (-signal.SIGSEGV, 1, "crashed", True),
        (0, 0, "crashed", True),
    ],
)
def test_why_a_process_ended(monkeypatch, status, kills_since, reason, has_culprit):
    monkeypatch.setattr(exits, "oom_kills", lambda: 7 + kills_since)
    why = exits.exit_of(status, oom_kills_before=7)
    assert (why.reason, why.has_culprit) == (reason, has_culprit)


def test_many_models_share_a_process_and_the_one_that_is_called_comes_back_first(
    workers, tmp_path, monkeypatch
):
    for number in range(20):
        write_model(tmp_path / f"m{number:02}/1", constant(number))
    client = serve_in_process(tmp_path)
    assert len(workers.processes()) == 1
    last, restore, order = client.manager.catalog.find("m19").loaded.remote, Remote.restore, []

    def noting(remote):
        eventually(lambda: order or last.is_awaited)
        order.append(remote)
        restore(remote)

    monkeypatch.setattr(Remote, "restore", noting)
    kill_workers()
    reply = client.post("/v1/models/m19:predict", json={"instances": [0]})
    assert reply.json() == {"predictions": [19]}
    assert last in order[:2]
    eventually(lambda: len(set(order)) == 20)
