"""A real server, whose worker processes crash, and end with it."""

import asyncio
import itertools
import platform
import shutil
import signal
from pathlib import Path

import grpc
import httpx
import pytest

from modelet.protos import message
from tests.support.models import DIVIDE, LOWEST, SLOW, constant, write_model
from tests.support.pods import INFER
from tests.support.server import metric, serving
from tests.support.waiting import eventually
from tests.support.workers import cpu_seconds, descendants, is_running

pytestmark = pytest.mark.anyio
traps = pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86 traps on that division")
numbers = itertools.count()


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    for name, graph in {"divide": DIVIDE, "other": constant(1), "slow": SLOW}.items():
        write_model(folder / name / "1", graph)
    with serving(folder.parent / "workers.log", folder) as started:
        shutil.rmtree(folder)  # Each new process has only the server's copy.
        yield started


def caller(server, address):
    transport = httpx.AsyncHTTPTransport(local_address=address, limits=httpx.Limits())
    return httpx.AsyncClient(transport=transport, base_url=server.url, timeout=60)


def divide(client, a, b):
    return client.post("/v1/models/divide:predict", json={"inputs": {"a": a, "b": b}})


def crash(client):
    return divide(client, [LOWEST, next(numbers)], [-1, 1])


def restarts(server):
    return metric(server.client, "modelet_worker_restarts_total", reason="crashed")


@traps
async def test_a_request_that_crashes_its_worker_fails_alone_and_is_not_run_again(server):
    async with caller(server, "127.0.0.2") as client:
        others = [divide(client, [6 * n], [3]) for n in range(20)]
        others.insert(10, divide(client, [LOWEST], [-1]))
        others.append(client.post("/v1/models/other:predict", json={"inputs": [1]}))
        replies = await asyncio.gather(*others)
        crashed = replies.pop(10)
        assert crashed.status_code == 500
        assert f"worker process, which crashed with signal {signal.SIGFPE:d}" in crashed.text
        assert [each.json() for each in replies] == [{"outputs": [2 * n]} for n in (*range(20), 1)]

        before = restarts(server)
        again = await divide(client, [LOWEST], [-1])
    assert (again.status_code, "were not run" in again.text) == (500, True)
    status = server.client.get("/status").json()["workerProcesses"]
    assert status["restarts"]["crashed"] == restarts(server) == before >= 1
    assert "Floating point exception" in status["lastRestart"]["message"]


@traps
def test_over_grpc_that_is_an_internal_error(server):
    inputs = [
        {"name": name, "datatype": "INT32", "shape": [2], "contents": {"int_contents": [value, 9]}}
        for name, value in (("a", LOWEST), ("b", -1))
    ]
    request = message("inference.ModelInferRequest")(model_name="divide", inputs=inputs)
    with grpc.insecure_channel(server.grpc_address) as channel:
        with pytest.raises(grpc.RpcError, match="which crashed") as raised:
            channel.unary_unary(INFER)(request.SerializeToString(), timeout=60)
        assert raised.value.code() == grpc.StatusCode.INTERNAL


@traps
async def test_a_caller_that_keeps_crashing_the_worker_takes_turns_with_the_others(server):
    """Were they served in order, the first of the others would wait for a hundred restarts."""
    async with caller(server, "127.0.0.3") as bad, caller(server, "127.0.0.1") as good:
        began = restarts(server)
        flood = asyncio.gather(*(crash(bad) for _ in range(100)), return_exceptions=True)
        await asyncio.to_thread(eventually, lambda: restarts(server) > began)
        waited_for = []
        while (before := restarts(server)) < began + 5 or len(waited_for) < 20:
            assert (await divide(good, [6], [3])).json() == {"outputs": [2]}
            waited_for.append(restarts(server) - before)
        flood.cancel()
        await asyncio.wait([flood])
    assert waited_for[0] <= 4
    assert max(waited_for[1:]) <= 2
    assert waited_for.count(0) > len(waited_for) / 2


def test_the_process_metrics_count_the_workers(server):
    def run(steps):
        inputs = {"x": [1], "steps": steps}
        assert server.client.post("/v1/models/slow:predict", json={"inputs": inputs}).is_success

    run(1)
    (worker,) = descendants(server.process.pid)
    counted, used = metric(server.client, "process_cpu_seconds_total"), cpu_seconds(worker)
    eventually(lambda: run(20_000) or cpu_seconds(worker) > used + 0.3)
    assert metric(server.client, "process_cpu_seconds_total") > counted + 0.25
    pages = [
        Path(f"/proc/{pid}/statm").read_text().split()[1] for pid in (server.process.pid, worker)
    ]
    resident = metric(server.client, "process_resident_memory_bytes")
    assert resident == pytest.approx(4096 * sum(map(int, pages)), rel=0.05)


STUBBORN = """
import ctypes, subprocess

def read(request, context):
    subprocess.Popen(["sleep", "600"])
    ctypes.PyDLL(None).sleep(600)
"""


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGTERM], ids=["killed", "stopped"])
def test_workers_end_with_the_server_and_leave_nothing(
    start, service_file, tmp_path, monkeypatch, ending
):
    (tmp_path / "adapter.py").write_text(STUBBORN)
    (scratch := tmp_path / ".scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    model = {"adapter": {"input": {"python": {"entrypoint": "adapter:read"}}}}
    server = start(service_file(constant(1), model=model), "--drain-seconds", "0")
    with pytest.raises(httpx.ReadTimeout):
        server.client.post("/v1/serving", json={}, timeout=0.5)
    family = eventually(lambda: len(found := descendants(server.process.pid)) == 3 and found)
    opened = [each.readlink() for pid in family for each in Path(f"/proc/{pid}/fd").iterdir()]
    assert not [each for each in opened if each.is_relative_to("/dev/shm")]

    server.process.send_signal(ending)

    server.process.wait(30)
    eventually(lambda: not any(map(is_running, family)))
    assert not list(scratch.iterdir())
