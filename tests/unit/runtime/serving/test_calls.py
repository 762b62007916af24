"""Python that calls other models of its service, with real worker processes."""

import asyncio
import itertools
import json
import math
from contextlib import closing
from dataclasses import replace

import httpx
import pytest
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from modelet.budget import BUDGET
from modelet.errors import CheckFailed, ModelLoadFailed
from modelet.gate import before_serving
from modelet.gate.checks import run_checks
from modelet.loading.sources import discover
from modelet.loading.versions.manager import ModelManager
from modelet.server.dispatcher import Dispatcher
from modelet.server.settings import ServerSettings
from modelet.server.telemetry import traces
from modelet.server.telemetry.metrics import Metrics
from modelet.serving.crashes import OFFENDERS
from modelet.spec.checks import Check
from modelet.spec.model import Model
from modelet.spec.pipeline import Pipeline
from modelet.spec.tensorflow import TensorflowServing
from modelet.workers.pool import WORKERS
from tests.support.cli import modelet
from tests.support.in_process import Client, InProcess, run_and_settle
from tests.support.models import HALF_PLUS_TWO, TEMPERED, write_model
from tests.support.resources import several
from tests.support.server import metric
from tests.support.waiting import eventually

# An item with "to" is passed on to that model, as "items".
CODE = """
import os, threading, time
from concurrent.futures import ThreadPoolExecutor
import numpy as np
from modelet import CallFailed, InvalidRequest, Model

def act(item, call, folder):
    if not isinstance(item, dict):
        return item
    if "began" in item:
        (folder.parent / item["began"]).touch()
    while "until" in item and not (folder.parent / item["until"]).exists():
        time.sleep(0.005)
    match item.get("do"):
        case "refuse": raise InvalidRequest("Not this one.")
        case "crash": os._exit(3)
        case "hang": threading.Event().wait()
        case "array": return call(item["to"], np.full(item["shape"], item["x"], np.float32))
        case "repeat": return [call(item["to"], np.ones((20_000, 1)))[0] for _ in range(12)]
        case "bytes": return [repr(each) for each in call(item["to"], [b"\\xff", float("inf")])]
        case "thread": return ThreadPoolExecutor().submit(call, item["to"], [1]).result()
        case "frame": return call(item["to"], __import__("pandas").DataFrame({"x": [1]}))
        case "recurse": return call(item["to"], [item])
        case "catch":
            try:
                return call(item["to"], item["items"])
            except CallFailed as error:
                return str(error)
    return call(item["to"], item["items"]) if "to" in item else "done"

class Relay(Model):
    def predict(self, items):
        return [act(item, self.call, self.folder) for item in items]

class Early(Relay):
    def __init__(self):
        self.call("half", [[1]])

def read(request, context):
    context.state["result"] = act(request, context.call, context.folder)
    return [[[0.0]]]

def write(outputs, context):
    return context.state["result"]
"""
SIDES = {"input": "code:read", "output": "code:write"}
ADAPTER = {side: {"python": {"entrypoint": name}} for side, name in SIDES.items()}
TWICE = {
    "name": "twice",
    "steps": [
        {"name": "one", "model": "half", "inputs": [{"name": "x", "from": "request.x"}]},
        {"name": "two", "model": "half", "inputs": [{"name": "x", "from": "one.y"}]},
    ],
    "outputs": [{"name": "y", "from": "two.y"}],
}
_numbers = itertools.count()


def to(name, *items, **fields):
    return {"to": name, "items": items, **fields}


def python(name, **fields):
    return {"name": name, "uri": "python", "entrypoint": "code:Relay", **fields}


def adapted(name, **fields):
    return {"name": name, "uri": "adapted", "adapter": ADAPTER, **fields}


def checked(item, result):
    expect = {"response": {"predictions": [result]}}
    return [{"name": "c", "request": json.dumps({"instances": [item]}), "expect": expect}]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    write_model(folder / "adapted", HALF_PLUS_TWO)
    write_model(folder / "tempered", TEMPERED)
    (folder / "python").mkdir()
    for name in ("python", "adapted"):
        (folder / name / "code.py").write_text(CODE)
    return folder


def serve(folder, *models):
    steps = before_serving(TensorflowServing())
    manager = ModelManager(gpu=None, before_serving=steps, pipelines=[Pipeline.parse(TWICE)])
    metrics = Metrics(manager.catalog, None)
    manager.before_serving.append(metrics.watch)
    specs = map(Model.parse, (*models, {"name": "half", "uri": "adapted/model.onnx"}))
    manager.apply([each for spec in specs for each in discover("m", spec, folder / spec.uri)])
    dispatcher = Dispatcher(manager.catalog, metrics, ServerSettings(0), has_admin_port=False)
    client = Client(transport=InProcess(dispatcher.dispatch), base_url="http://127.0.0.1")
    client.manager = manager
    return client


@pytest.fixture(scope="module")
def client(folder):
    return serve(
        folder,
        *(python("a"), python("b"), adapted("adapter"), {"name": "tempered", "uri": "tempered"}),
        python("narrow", inference={"maxQueueSize": 1}),
        python("hasty", inference={"timeoutSeconds": 0.5}),
        adapted("hasty-adapter", inference={"timeoutSeconds": 0.5}),
        python("patient", inference={"timeoutSeconds": 6}),
    )


@pytest.fixture
def marker(folder):
    """A name for 'began' or 'until'. In the end, nothing waits for it any more."""
    made = []
    yield lambda: made.append(f"marker-{next(_numbers)}") or made[-1]
    for name in made:
        (folder / name).touch()


def ask(client, name, item):
    return client.post(f"/v1/serving/{name}", content=json.dumps(item))


def together(client, scenario):
    """`scenario` gets a function that starts a request."""

    async def run():
        http = httpx.AsyncClient(transport=client._transport, base_url=client.base_url)
        return await scenario(
            lambda name, item: asyncio.ensure_future(http.post(f"/v1/serving/{name}", json=item))
        )

    return run_and_settle(run())


async def until(check):
    await asyncio.to_thread(eventually, check, 30, 0.005)


@pytest.mark.parametrize("caller", ["a", "adapter"])
@pytest.mark.parametrize(
    ("item", "results"),
    [
        (to("half", [2], [4]), [[3], [4]]),
        (to("half"), []),
        (to("half", do="array", shape=[2, 1], x=math.inf), [["Infinity"]] * 2),
        (to("twice", [4]), [[4]]),
        (to("tempered", {"x": [2, 4], "t": [2]}), [{"scaled": [1, 2], "total": [3]}]),
        (to("b", "text", {"a": None}), ["text", "done"]),
        (to("b", do="bytes"), [r"b'\xff'", "'Infinity'"]),
        (to("adapter", do="bytes"), [r"b'\xff'", "'Infinity'"]),
        (to("b", to("adapter", to("half", [0]))), [[[[2]]]]),
    ],
    ids=["rows", "none", "array", "pipeline", "named", "python", "bytes", "adapter", "nested"],
)
def test_a_call_gives_a_result_for_each_item(client, caller, item, results):
    reply = ask(client, caller, item)

    assert reply.json() == results
    assert not any(each.is_in_use for each in client.manager.catalog.versions())


def test_a_model_can_call_when_it_is_asked_with_tensors(client):
    texts = [json.dumps(to("half", [each])) for each in (2, 4)]
    items = {"name": "items", "datatype": "BYTES", "shape": [2], "data": texts}

    reply = client.post("/v2/models/a/infer", json={"inputs": [items]})

    assert reply.json()["outputs"][0]["data"] == ["[[3.0]]", "[[4.0]]"]


def test_a_call_goes_through_the_models_queue(client):
    before = metric(client, "modelet_batch_rows_sum", model="half")

    ask(client, "a", to("half", [1], [2], [3]))

    assert metric(client, "modelet_batch_rows_sum", model="half") == before + 3


@pytest.mark.parametrize("caller", ["a", "adapter"])
@pytest.mark.parametrize(
    ("item", "status", "message"),
    [
        (to("nobody", 1), 500, "called 'nobody': There is no model 'nobody'. Served here: 'a'"),
        (to("half", [1, 2]), 400, "called 'half': Input 'x'"),
        (to("b", {"do": "refuse"}), 400, "called 'b': Not this one."),
        (to("adapter", 1, {"do": "refuse"}), 400, "called 'adapter': items[1]: Not this one."),
        (to("adapter", do="recurse"), 500, "called 'adapter': Calls may go only 8 deep"),
        (to("b", to("b", 1)), 500, "'b' called 'b': That closes a circle"),
        (to("b", to("adapter", to("narrow", to("b", 1)))), 500, "each other: 'b', 'narrow'."),
        (to("half", do="thread"), 500, "failed with RuntimeError"),
        ({"to": "half", "items": {"x": 1}}, 500, "failed with TypeError"),
        (to("b", do="frame"), 500, "failed with TypeError"),
    ],
    ids=["name", "shape", "refused", "item", "depth", "self", "circle", "thread", "dict", "frame"],
)
def test_a_failure_names_the_called_model(client, caller, item, status, message):
    reply = ask(client, caller, item)

    assert (reply.status_code, message in reply.json()["error"]) == (status, True), reply.text
    assert ask(client, caller, to("b", 1)).json() == [1]


@pytest.mark.parametrize("caller", ["a", "adapter"])
def test_a_trace_shows_each_call(client, caller, monkeypatch):
    monkeypatch.setattr(traces, "_exporter", lambda: exporter)
    exporter, catalog = InMemorySpanExporter(), client.manager.catalog
    with closing(traces.Traces(None)) as tracing:
        parts = catalog, Metrics(catalog, None), ServerSettings(0)
        server = Dispatcher(*parts, has_admin_port=False, observers=[tracing.observe])
        traced = Client(transport=InProcess(server.dispatch), base_url=client.base_url)
        ask(traced, caller, to("b", to("twice", [4]), to("half", [1, 2], do="catch")))

    ended = exporter.get_finished_spans()
    spans = {each.name: each for each in ended}
    own = {each.name for each in ended if each.parent == spans["call b"].parent}
    assert own >= {"queue", "run", "call b", "call twice", "step one", "step two", "call half"}
    assert spans["call b"].start_time < spans["call twice"].start_time < spans["call b"].end_time
    assert (spans["call b"].status.is_ok, spans["call half"].status.is_ok) == (True, False)


def test_code_can_catch_a_failure(client):
    reply = ask(client, "a", to("b", {"do": "refuse"}, do="catch"))

    assert reply.json() == "Model 'a' called 'b': Not this one."


def test_two_requests_that_would_wait_for_each_other_do_not(client, marker):
    one, other = marker(), marker()

    replies = client.post_at_once(
        ("/v1/serving/a", to("b", 1, began=one, until=other)),
        ("/v1/serving/b", to("a", 1, began=other, until=one)),
    )

    answered, refused = sorted(replies, key=lambda each: each.status_code)
    assert answered.json() == [1]
    assert "That closes a circle" in refused.text


def test_more_callers_than_a_process_has_places_can_wait_for_a_model_in_it(client):
    count = client.manager.catalog.get("adapter").adapter.python.remote.supervisor._max_calls + 4

    replies = client.post_at_once(
        *(("/v1/serving/adapter", to("adapter", to("half", [2 * n]))) for n in range(count))
    )

    assert [each.json() for each in replies] == [[[[n + 2]]] for n in range(count)]


def test_a_full_queue_refuses_a_call_at_once(client, folder, marker):
    began, end = marker(), marker()

    async def scenario(start):
        running = start("narrow", {"began": began, "until": end})
        await until((folder / began).exists)
        queued = start("narrow", 1)
        await until(lambda: client.manager.catalog.get("narrow").scheduler.waiting)
        refused = await start("a", to("narrow", 1))
        (folder / end).touch()
        await asyncio.gather(running, queued)
        return refused

    refused = together(client, scenario)

    assert refused.headers["retry-after"] == "1"
    assert "called 'narrow': The queue is full" in refused.text


@pytest.mark.parametrize("caller", ["hasty", "hasty-adapter"])
def test_the_callers_deadline_ends_its_call_and_costs_no_process(client, folder, marker, caller):
    began, end, processes = marker(), marker(), WORKERS.processes()
    queue = client.manager.catalog.get("b").scheduler

    async def scenario(start):
        blocking = start("b", {"began": began, "until": end})
        await until((folder / began).exists)
        late = await start(caller, to("b", 1))
        await until(lambda: not queue.waiting)
        (folder / end).touch()
        await blocking
        return late, await start(caller, to("b", 1))

    late, after = together(client, scenario)

    assert "did not finish within 0.5 s" in late.text
    assert "It was waiting for model 'b'." in late.text
    assert after.json() == [1]
    assert WORKERS.processes() == processes


def test_a_caller_that_waits_is_not_taken_for_a_hung_worker(client, folder, marker, caplog):
    began, end = marker(), marker()
    queue = client.manager.catalog.get("patient").scheduler

    async def scenario(start):
        waiting = start("patient", to("b", {"began": began, "until": end}))
        await until((folder / began).exists)
        behind = start("patient", 1)
        await until(lambda: queue.waiting)
        (batch,) = queue._running
        queue._free_overdue_workers(batch.started + 5)  # A third of the timeout would do.
        (folder / end).touch()
        return batch.is_overdue, await waiting, await behind

    is_overdue, waiting, behind = together(client, scenario)

    assert (is_overdue, waiting.json(), behind.json()) == (False, ["done"], 1)
    assert "may hang" not in caplog.text


@pytest.mark.parametrize("caller", ["a", "adapter"])
def test_a_calls_memory_is_its_requests_until_it_is_answered(client, caller):
    limit, before = BUDGET.limit, BUDGET.bytes
    BUDGET.resize(8 * 2**20)
    try:
        repeated = ask(client, caller, to("half", do="repeat"))
        large = ask(client, caller, to("half", do="array", shape=[3, 2**19], x=1 / 3))
    finally:
        BUDGET.resize(limit)

    assert repeated.json() == [[2.5]] * 12
    assert large.status_code == 413
    eventually(lambda: BUDGET.bytes == before)


def test_a_called_model_that_crashes_fails_that_request(folder):
    client = serve(folder, python("a"), python("b"))
    try:
        reply = ask(client, "a", to("b", {"do": "crash"}))
    finally:
        OFFENDERS.recent.clear()

    assert "called 'b': This request ended its worker process" in reply.text
    assert ask(client, "a", to("b", 1)).json() == [1]


def test_checks_can_call_what_is_listed_later(folder):
    checks = checked(to("b", to("twice", [4])), [[[4]]])

    client = serve(folder, python("a", checks=checks), python("b", checks=checked(1, 1)))

    assert list(client.manager.catalog.entries) == ["a", "b", "half", "twice"]
    assert metric(client, "modelet_batch_rows_sum") == 0
    assert ask(client, "a", to("b", 1)).json() == [1]


@pytest.mark.parametrize(
    ("item", "of_b", "message"),
    [
        (to("half", [2]), [], r"expected 1 at response.predictions\[0\], but got \[\[3.0\]\]"),
        (to("b", to("a", 1)), [], "That closes a circle"),
        (to("b", 1), checked(to("a", 1), [1]), "its own checks are waiting for this model"),
        (to("b", {"do": "refuse"}), [], "The model refused it. The log has the details"),
    ],
    ids=["wrong", "circle", "each other's", "private"],
)
def test_a_check_that_calls_can_fail(folder, item, of_b, message):
    with pytest.raises(CheckFailed, match=message):
        serve(folder, python("a", checks=checked(item, 1)), python("b", checks=of_b))


def test_a_new_versions_checks_wait_their_turn_at_a_model_that_is_serving(folder, marker, caplog):
    began, checking, end = marker(), marker(), marker()
    client = serve(folder, python("a"), python("b"))
    check = Check.parse(checked(to("b", 1, began=checking), [1])[0])
    old = client.manager.catalog.get("a")
    spec = old.source.spec.model_copy(update={"checks": [check]})
    new = replace(old, source=replace(old.source, spec=spec))

    async def scenario(start):
        busy = start("b", {"began": began, "until": end})
        await until((folder / began).exists)
        passed = asyncio.ensure_future(asyncio.to_thread(run_checks, new, TensorflowServing()))
        await until(lambda: (folder / checking).exists() and process.admission.demand == 2)
        (folder / end).touch()
        await passed
        return await busy

    process = client.manager.catalog.get("b").loaded.remote.supervisor.process
    assert together(client, scenario).json() == "done"
    assert "may hang" not in caplog.text


def test_check_and_score_make_real_calls(folder, tmp_path):
    models = [
        python("a", checks=checked(to("half", [2]), [[3]])),
        {"name": "half", "uri": "adapted"},
    ]
    (service := folder / "service.yaml").write_text(json.dumps(several(*models)))
    (rows := tmp_path / "rows.jsonl").write_text(json.dumps(to("half", [4])))

    assert "Checks run: 1" in modelet("check", service).output
    scored = modelet("score", service, rows, "-o", tmp_path / "out.jsonl", "--model", "a")

    assert "[[4.0]]" in (tmp_path / "out.jsonl").read_text(), scored.output


def test_a_constructor_cannot_call(folder):
    with pytest.raises(ModelLoadFailed, match="Model 'half' cannot be called during a load"):
        serve(folder, python("a", entrypoint="code:Early"))
