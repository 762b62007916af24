"""A user's Python that crashes, hangs or holds the GIL fails its own request."""

import asyncio
import os
import shutil

import httpx
import pytest

from modelet.errors import InvalidSignature
from modelet.loading.sources import discover
from modelet.loading.versions.manager import ModelManager
from modelet.serving.adapter_runner import Objects
from modelet.serving.crashes import OFFENDERS
from modelet.spec.model import Model
from modelet.workers import exits
from tests.support.in_process import serve_in_process
from tests.support.models import HALF_PLUS_TWO, write_model
from tests.support.waiting import eventually

ADAPTER = """
import ctypes, os, random, sys, threading, time
from modelet.adapters import Adapter

class Moody(Adapter):
    def to_tensors(self, request, context):
        (self.folder / f".began-{request.get('name')}").touch()
        if "exit" in request:
            os._exit(3)
        if "late" in request:
            while not (self.folder / ".hung-up").exists():
                time.sleep(0.01)
            os._exit(3)
        if "fork" in request:
            if not (child := os.fork()):
                sys.exit()
            os.waitpid(child, 0)
        if "hang" in request:
            threading.Event().wait()
        if "hold" in request:
            ctypes.PyDLL(None).sleep(3600)
        x = random.randrange(1, 2**20) * 2 if "random" in request else request["x"]
        context.state["x"] = (x, threading.Lock())
        return [[[x]]]

    def from_tensors(self, outputs, context):
        marker = self.folder / f".killed-{context.request.get('name')}"
        if "interrupted" in context.request and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), 9)
        return {"x": context.state["x"][0], "y": outputs[0].item(), "key": os.getenv("HF_TOKEN")}
"""
MOODY = {"python": {"entrypoint": "adapter:Moody"}}


@pytest.fixture
def serve(workers, tmp_path):
    write_model(tmp_path, HALF_PLUS_TWO)
    (tmp_path / "adapter.py").write_text(ADAPTER)
    return lambda **inference: serve_in_process(tmp_path, adapter=MOODY, inference=inference)


def with_others(client, folder, bad, *, count=1):
    """The replies to the bad requests. Others, sent meanwhile, must get their answers."""

    async def run():
        http = httpx.AsyncClient(transport=client._transport, base_url=client.base_url)
        posts = (http.post("/v1/serving", json={bad: 1, "name": n}) for n in range(count))
        first = asyncio.gather(*posts)
        await asyncio.to_thread(eventually, (folder / f".began-{count - 1}").exists, 30, 0.01)
        others = await asyncio.gather(*(http.post("/v1/serving", json={"x": x}) for x in (2, 4)))
        assert [each.json().get("y", each.text) for each in others] == [3, 4]
        return await first

    return asyncio.run(run())


def test_python_that_exits_fails_alone_and_costs_the_model_nothing(serve, workers, tmp_path):
    client = serve()
    of_model = client.manager.catalog.first.loaded.remote.supervisor.process
    (reply,) = with_others(client, tmp_path, "exit")
    assert (reply.status_code, "exited with status 3" in reply.text) == (500, True)
    assert of_model.is_alive


def test_a_crash_is_put_down_to_its_caller_even_if_that_has_hung_up(serve, tmp_path):
    client = serve()
    remote = client.manager.catalog.first.adapter.python.remote
    remote.supervisor.process.kill(exits.GARBLED)  # After a crash, calls go one at a time.
    admission = asyncio.run(remote.ready()).admission
    admission._alone_seconds = 60

    async def run():
        http = httpx.AsyncClient(transport=client._transport, base_url=client.base_url)
        body, proxy = {"late": 1, "name": 0}, {"X-Forwarded-For": "bad"}
        bad = asyncio.ensure_future(http.post("/v1/serving", json=body, headers=proxy))
        await asyncio.to_thread(eventually, (tmp_path / ".began-0").exists, 30, 0.01)
        good = asyncio.ensure_future(http.post("/v1/serving", json={"x": 2}))
        await asyncio.to_thread(eventually, lambda: admission.demand == 2, 30, 0.01)
        bad.cancel()
        await asyncio.wait([bad])
        (tmp_path / ".hung-up").touch()
        return await good

    assert asyncio.run(run()).json()["y"] == 3
    assert [each.split()[-1] for each in OFFENDERS.recent] == ["bad"]


def test_a_child_that_python_forks_answers_nobody(serve):
    assert serve().post("/v1/serving", json={"fork": 1, "x": 2}).json()["y"] == 3


def test_calls_that_hang_hold_up_nobody_and_their_process_is_then_replaced(
    serve, workers, tmp_path
):
    client = serve(timeoutSeconds=2)
    replies = with_others(client, tmp_path, "hang", count=6)
    assert [each.status_code for each in replies] == [504] * 6
    eventually(lambda: workers.restarts.counts["timeout"] == 1)
    eventually(lambda: client.post("/v1/serving", json={"x": 2}).json()["y"] == 3)


def test_python_that_holds_the_gil_is_killed_in_time_for_the_others(serve, tmp_path):
    client = serve()
    client.manager.catalog.first.adapter.python.remote.time_limit = 3  # So it may hold it for 1 s.
    (reply,) = with_others(client, tmp_path, "hold")
    assert (reply.status_code, "GIL" in reply.text) == (500, True)


def test_a_kill_while_the_gil_is_held_does_not_start_the_search_again(serve, workers, tmp_path):
    client = serve()
    remote = client.manager.catalog.first.adapter.python.remote
    remote.time_limit, process = 6, remote.supervisor.process
    # As from outside, at the moment when the server would have killed it.
    process.kill = lambda _: os.kill(process.pid, 9)
    (reply,) = with_others(client, tmp_path, "hold")
    assert (reply.status_code, "GIL" in reply.text) == (500, True)
    assert (workers.restarts.counts["killed"], workers.restarts.counts["timeout"]) == (1, 1)


@pytest.mark.parametrize("request_", [{"x": 2}, {"random": 1}], ids=["same inputs", "others"])
def test_a_context_that_is_lost_between_the_two_directions_is_made_again(serve, request_):
    answer = serve().post("/v1/serving", json={**request_, "interrupted": 1}).json()
    assert answer["y"] == answer["x"] / 2 + 2


def test_python_may_change_a_file_in_its_folder(serve, tmp_path):
    (tmp_path / "cache.txt").touch()
    at_import = "open(os.path.dirname(__file__) + '/cache.txt', 'a').write('more')"
    (tmp_path / "adapter.py").write_text(ADAPTER + at_import)
    client = serve()
    client.manager.catalog.first.adapter.python.remote.supervisor.process.kill(exits.TIMED_OUT)
    assert client.post("/v1/serving", json={"x": 2}).json()["y"] == 3


def test_python_still_finds_what_versions_share_when_its_own_comes_from_the_copy(workers, tmp_path):
    write_model(tmp_path / "1", HALF_PLUS_TWO)
    (tmp_path / "labels.txt").touch()
    at_import = "open(os.path.dirname(__file__) + '/labels.txt').close()"
    (tmp_path / "adapter.py").write_text(ADAPTER + at_import)
    client = serve_in_process(tmp_path, adapter=MOODY)
    model = client.manager.catalog.first
    model.snapshot.keep_copy()
    shutil.rmtree(tmp_path / "1")
    model.adapter.python.remote.supervisor.process.kill(exits.TIMED_OUT)
    assert client.post("/v1/serving", json={"x": 2}).json()["y"] == 3
    model.close()


def test_a_crash_at_import_refuses_the_version(serve, tmp_path):
    (tmp_path / "adapter.py").write_text("import os; os.abort()")
    with pytest.raises(InvalidSignature, match=r"adapter cannot be loaded.*crashed with signal"):
        serve()


def test_python_is_not_given_the_credentials_of_its_models_store(serve, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "secret")

    def key_seen(uri):
        manager = ModelManager(gpu=None)
        manager.apply(discover("m", Model.parse({"uri": uri, "adapter": MOODY}), tmp_path))
        answers = manager.catalog.first.adapt(Objects([{"x": 2}], {}, None), dict)
        return asyncio.run(answers)[0]["key"]

    assert [key_seen(str(tmp_path)), key_seen("hf://owner/model")] == [os.environ["HF_TOKEN"], None]
