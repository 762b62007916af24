"""The format Python, from its folder to its answers."""

import asyncio
import json
import math
import os

import pytest
import yaml

from modelet.adapters.python import without_caller
from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import make_plan
from modelet.errors import (
    CheckFailed,
    InvalidSpec,
    ModelLoadFailed,
    ModelNotFound,
    WorkerCrashed,
)
from modelet.gate.checks import run_checks
from modelet.gate.contract.derive import contract_of
from modelet.gate.contract.record import record_contract
from modelet.gate.contract.schema import Contract
from modelet.gate.pin import pin_of
from modelet.protocols.items import predict_items
from modelet.serving.scheduling.deadlines import DeadlineEstimator
from modelet.spec.model import Model
from modelet.spec.tensorflow import TensorflowServing
from modelet.storage.stores.buckets.versions import unwanted_versions
from modelet.workers import pool
from modelet.workers.pool import WORKERS
from tests.support.cli import modelet
from tests.support.in_process import manage, serve_in_process, sources_at
from tests.support.resources import a_service
from tests.support.server import metric
from tests.support.stores.fetching import contents, fetch, tar_of, write_files
from tests.support.stores.fixtures import cache, nowhere, setenv, start_site  # noqa: F401
from tests.support.stores.hub import hub  # noqa: F401
from tests.support.waiting import eventually
from tests.support.wheels import index  # noqa: F401

ECHO = {"entrypoint": "model:Echo"}
CODE = b"""
import os, sys, threading, time
import numpy as np
from modelet import InvalidRequest, Model


class Echo(Model):
    def __init__(self):
        self.greeting = (self.folder / "greeting.txt").read_text()
        self.calls = 0

    def predict(self, items):
        self.calls += 1
        if "too few" in items:
            return []
        return [self.answer(item, len(items)) for item in items]

    def answer(self, item, count):
        match item:
            case "greet": return self.greeting
            case "calls": return self.calls
            case "count": return count
            case "pid": return os.getpid()
            case "array": return {"scores": np.array([0.1, 0.5], np.float32)}
            case "bytes": return b"\\0\\xff"
            case "object": return object()
            case "refuse": raise InvalidRequest("No, hunter2.")
            case "raise": raise ValueError("hunter2")
            case "exit": sys.exit("hunter2")
            case "crash": os._exit(1)
            case "hang": threading.Event().wait()
            case {"until": file}:
                while not os.path.exists(file):
                    time.sleep(0.01)
                return os.getpid()
            case "version":
                import greeter
                return greeter.VERSION
            case {"repr": value}: return repr(value)
        return item


class WithFolder(Echo):
    def __init__(self, folder):
        self.greeting, self.calls = folder.name, 0


class Broken(Echo):
    def __init__(self):
        raise ValueError("hunter2")


class Needy(Echo):
    def __init__(self):
        import absent_library


class Waiting(Echo):
    async def predict(self, items): ...


class Empty(Model): ...


class Plain: ...
"""
# Beside the code, files that would otherwise be taken for the model.
FILES = {"model.py": CODE, "greeting.txt": b"hello", "a.onnx": b"", "b.onnx": b"", "MLmodel": b""}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_files(tmp_path_factory.mktemp("echo"), FILES)


@pytest.fixture(scope="module")
def client(folder):
    made = serve_in_process(folder, **ECHO)
    assert made.answer("predict", instances=["calls"]) == [1]  # So nothing was made up for it.
    yield made
    made.manager.catalog.first.close()


@pytest.fixture
def hasty(monkeypatch):
    """A call is overdue soon, and the others have all the time that a load may take."""
    monkeypatch.setattr(DeadlineEstimator, "overdue_after", 0.2)


def test_items_are_objects_on_serving_and_instances_on_predict(client):
    items = ["greet", "array", "bytes", {"a": [1, None, "é"]}, "count"]
    results = ["hello", {"scores": [0.1, 0.5]}, {"b64": "AP8="}, items[3], 5]

    assert client.post("/v1/serving", json={"items": items}).json() == {"results": results}
    assert client.answer("predict", instances=items) == results
    assert client.post("/v1/serving", json=items[3]).json() == items[3]
    assert client.post("/v1/serving", json={"items": []}).json() == {"results": []}
    assert metric(client, "modelet_requests_total", model="m") >= 4


def test_bytes_go_in_and_come_out_as_they_are(client):
    reply = client.post("/v1/serving", content=b"\0{", headers={"content-type": "audio/wav"})

    assert (reply.content, reply.headers["content-type"]) == (b"\0{", "application/octet-stream")


@pytest.mark.parametrize("copies", [1, 5000], ids=["short", "long"])
def test_values_arrive_exactly(client, copies):
    values = [1, 1.0, 0.1, -0.0, 10**30, math.nan, True, None, "\U0001f600", {"a": []}] * copies
    numbers = [1, 2.0] * 20 * copies
    items = [{"repr": values}, {"repr": numbers}, *numbers[:5000], *["a"] * 5000]
    expected = [repr(values), repr(numbers), *items[2:]]

    assert client.answer("predict", instances=items) == expected
    reply = client.post("/v1/serving", content=json.dumps({"items": items}))
    assert reply.json()["results"] == expected


def test_the_tensor_routes_take_json_in_strings(client):
    def infer(*data):
        tensor = {"name": "items", "datatype": "BYTES", "shape": [len(data)], "data": data}
        return client.post("/v2/models/m/infer", json={"inputs": [tensor]}).json()

    assert infer('"greet"', "[1]")["outputs"][0]["data"] == ['"hello"', "[1]"]
    assert "items[0] is not" in infer("greet")["error"]
    assert client.get("/v2/models/m").json()["platform"] == "python"
    assert "/v1/serving" in client.get("/openapi.json").json()["paths"]


@pytest.mark.parametrize(
    ("item", "status", "words"),
    [
        ("refuse", 400, "No, hunter2."),
        ("raise", 500, "failed with ValueError in model.py, line"),
        ("exit", 500, "failed with SystemExit"),
        ("too few", 500, "a result for each of its 1 items, but returned 0"),
        ("object", 500, "cannot be sent as JSON"),
    ],
)
def test_a_failure_is_explained_without_the_exceptions_text(client, item, status, words):
    reply = client.call("predict", instances=[item])

    assert (reply.status_code, words in reply.text) == (status, True), reply.text
    assert ("hunter2" in reply.text) == (item == "refuse")


@pytest.mark.parametrize("body", [{"inputs": [1]}, {"instances": []}, {"instances": 1}])
def test_predict_takes_only_a_list_of_instances(client, body):
    assert "'instances'" in client.refusal("predict", **body)


@pytest.mark.parametrize("verb", ["classify", "regress"])
def test_it_says_which_routes_to_use_in_place_of_those_for_examples(client, verb):
    assert "Use :predict or /v1/serving" in client.refusal(verb, examples=[{"a": 1}])


def test_callers_share_a_call_only_with_merging_always_and_a_bad_one_fails_alone(client, folder):
    posts = [("/v1/serving", {"items": ["count"]})] * 3
    merging = serve_in_process(folder, **ECHO, inference={"merging": "Always", "maxBatchSize": 4})

    assert [each.json()["results"] for each in client.post_at_once(*posts)] == [[1]] * 3
    assert [each.json()["results"] for each in merging.post_at_once(*posts)] == [[3]] * 3
    assert merging.answer("predict", instances=["calls"]) == [2]
    assert merging.answer("predict", instances=["count"] * 5) == [4, 4, 4, 4, 1]
    replies = merging.post_at_once(*posts, ("/v1/serving", "refuse"))
    assert [each.status_code for each in replies] == [200, 200, 200, 400]
    merging.manager.catalog.first.close()


def test_a_crash_or_a_hang_fails_only_its_own_request(folder):
    client = serve_in_process(folder, **ECHO, inference={"timeoutSeconds": 0.5})
    patient = serve_in_process(folder, **ECHO)

    assert client.call("predict", instances=["hang"]).status_code == 504
    client.manager.catalog.first.close()
    crashed, good = patient.post_at_once(("/v1/serving", "crash"), ("/v1/serving", "greet"))

    assert (crashed.status_code, good.json()) == (500, "hello")
    patient.manager.catalog.first.close()


async def ask(model, item):
    (result,) = await predict_items(model, [item], body_bytes=0)
    return json.loads(result)


@pytest.mark.parametrize("merging", ["Auto", "Always"])
def test_requests_behind_a_long_call_or_in_it_get_a_new_instance(folder, tmp_path, merging, hasty):
    model = manage(folder, **ECHO, inference={"merging": merging}).catalog.first
    before = len(WORKERS.remotes())

    async def calls():
        first = await ask(model, "pid")
        # In the order in which the shared call gets furthest.
        items = [{"until": str(tmp_path / "go")}, "pid"][:: -1 if merging == "Always" else 1]
        tasks = {str(item): asyncio.create_task(ask(model, item)) for item in items}
        second = await tasks.pop("pid")
        (tmp_path / "go").touch()
        assert await tasks.popitem()[1] in (first, second)  # It was only slow.
        await asyncio.to_thread(eventually, lambda: not model.scheduler.is_running)
        return first, second

    first, second = asyncio.run(calls())

    assert first != second
    assert len(WORKERS.remotes()) == before
    assert all(each.is_serving for each in model.remotes)
    model.close()


def test_no_new_instance_is_loaded_past_the_memory_limit(
    folder, tmp_path, monkeypatch, caplog, hasty
):
    model = manage(folder, **ECHO).catalog.first
    monkeypatch.setattr(pool, "memory_limit", lambda: 2**20)

    async def calls():
        both = asyncio.gather(ask(model, {"until": str(tmp_path / "go")}), ask(model, "pid"))
        await asyncio.to_thread(eventually, lambda: "no memory for another" in caplog.text)
        (tmp_path / "go").touch()
        return await both

    first, second = asyncio.run(calls())

    assert first == second
    model.close()


def test_a_crash_costs_two_restarts_however_many_processes_there_are(folder):
    model = manage(folder, **ECHO, inference={"workers": 2}).catalog.first
    before = WORKERS.restarts.counts["crashed"]

    with pytest.raises(WorkerCrashed):
        asyncio.run(ask(model, "crash"))

    assert WORKERS.restarts.counts["crashed"] - before <= 2
    model.close()


def test_there_is_one_instance_unless_workers_asks_for_a_process_each(client, folder):
    settings = {"mode": "InPlace", "loadBalance": "RoundRobin", "workers": 2}
    two = serve_in_process(folder, **ECHO, inference=settings)

    pids = {two.answer("predict", instances=["pid"])[0] for _ in range(2)}

    assert len(pids - {os.getpid()}) == 2
    assert client.manager.catalog.first.hardware.workers == 1
    two.manager.catalog.first.close()


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("Absent", "model has no 'Absent'"),
        ("Plain", "must be a subclass of modelet.Model"),
        ("Empty", "must define 'predict'"),
        ("Waiting", "not be async"),
        ("Broken", r"failed with ValueError in model.py, line \d+. The log has the details.$"),
        ("Needy", "'absent_library', which is not installed.* spec.runtime.packages"),
    ],
)
def test_a_class_that_cannot_serve_is_refused_at_load(folder, name, words):
    with pytest.raises(ModelLoadFailed, match=words):
        manage(folder, entrypoint=f"model:{name}")


def test_the_uri_must_name_the_folder_that_holds_the_module(folder):
    with pytest.raises(ModelNotFound, match=r"has no other\.py"):
        manage(folder, entrypoint="other:Echo")
    with pytest.raises(InvalidSpec, match="at the folder"):
        manage(folder / "model.py", **ECHO)


def test_a_folder_of_code_is_told_of_the_entrypoint(tmp_path):
    with pytest.raises(ModelNotFound, match="--entrypoint"):
        manage(write_files(tmp_path, {"model.py": CODE}))


def test_each_numbered_version_has_its_own_code_and_folder(tmp_path):
    write_files(tmp_path / "1", {"model.py": b"raise SystemExit"})
    write_files(tmp_path / "2", FILES)

    client = serve_in_process(tmp_path, entrypoint="model:WithFolder")

    assert client.answer("predict", instances=["greet"]) == ["2"]
    client.manager.catalog.first.close()


def test_all_of_its_folder_comes_from_an_archive_or_the_hub(hub, tmp_path):  # noqa: F811
    files = {"model.py": CODE, "model.safetensors": b"weights", "7/data.pt": b"more"}
    hub.push(**files)
    (tmp_path / "m.tgz").write_bytes(tar_of(files))

    for uri in ("hf://owner/model", tmp_path / "m.tgz"):
        fetched = fetch(uri, **ECHO)
        assert (fetched.format, contents(fetched.model)) == ("Python", files)


def test_checks_gate_it_and_its_refusal_stays_out_of_the_status(folder):
    checks = [
        {"name": item, "request": {"instances": [item]}, "expect": {"response": {"predictions": e}}}
        for item, e in [("greet", ["hello"]), ("count", [2]), ("refuse", [0])]
    ]
    model = manage(folder, **ECHO, checks=checks).catalog.first

    with pytest.raises(CheckFailed) as raised, without_caller():
        run_checks(model, TensorflowServing())

    model.close()
    found = [word in str(raised.value) for word in ("'greet'", "'count'", "'refuse'", "hunter2")]
    assert found == [False, True, True, False]


def test_the_fetch_records_its_contract_and_pin_without_importing_it(client, tmp_path):
    ran = tmp_path / "ran"
    code = write_files(tmp_path / "m", {"model.py": f"open({str(ran)!r}, 'w')".encode()})

    contract, pin = record_contract(sources_at(code, **ECHO)), pin_of(sources_at(code, **ECHO), [])

    assert not ran.exists()
    assert Contract.unpack(contract) == contract_of(client.manager.catalog.defaults())
    (code / "weights").write_text("new")
    assert not pin.admits(pin_of(sources_at(code, **ECHO), []))


def test_init_writes_a_file_that_gets_its_packages(folder, index, tmp_path):  # noqa: F811
    index.add("greeter", "1.0")
    flags = ("--entrypoint", "model:Echo", "--package", "greeter==1.0")
    written = yaml.safe_load(modelet("init", folder, *flags).stdout)
    assert written["spec"] == {
        "model": {"uri": str(folder), **ECHO},
        "runtime": {"packages": ["greeter==1.0"]},
    }
    expect = {"response": {"predictions": ["1.0"]}}
    check = {"name": "imports", "request": {"instances": ["version"]}, "expect": expect}
    written["spec"]["model"]["checks"] = [check]
    (tmp_path / "service.yaml").write_text(yaml.safe_dump(written))

    assert "passes. Checks run: 1" in modelet("check", tmp_path / "service.yaml").stdout


def test_inspect_names_the_format(folder):
    assert "Python" in modelet("inspect", folder, "--entrypoint", "model:Echo").stdout


@pytest.mark.parametrize("load", [True, False])
def test_deploy_uploads_the_folder_for_the_plain_image(tmp_path, load):
    files = {"model.py": CODE, "greeting.txt": b"hello", "saved_model.pb": b""}
    options = DeployOptions(to="s3://models", load=load, entrypoint="model:Echo")

    (service,) = make_plan(str(write_files(tmp_path / "m", files)), options, tmp_path).services

    assert service.uploads[0].package.members.keys() == files.keys()
    model = service.resource["spec"]["model"]
    assert (model["entrypoint"], model.get("format")) == ("model:Echo", None)


def test_deploy_puts_it_in_the_place_of_another_format_and_back(folder, tmp_path):
    def swapped(target, old, **options):
        options = DeployOptions(name="iris", load=False, **options)
        (service,) = make_plan(str(target), options, tmp_path, a_service(model=old)).services
        model = service.resource["spec"]["model"]
        return model.get("format"), model.get("entrypoint")

    assert swapped(folder, {"format": "XGBoost"}, **ECHO) == ("Python", "model:Echo")
    assert swapped(folder / "a.onnx", {"format": "Python", **ECHO}) == (None, None)


def test_deploys_package_replaces_a_files_entry_of_that_name(tmp_path):
    runtime = {"packages": ["Scikit_Learn==1.7.2", "spacy"]}
    (tmp_path / "a.yaml").write_text(yaml.safe_dump(a_service(runtime=runtime)))
    options = DeployOptions(packages=("scikit-learn==1.8.0",))

    (service,) = make_plan(str(tmp_path / "a.yaml"), options, tmp_path).services

    assert service.resource["spec"]["runtime"]["packages"] == ["spacy", "scikit-learn==1.8.0"]


def test_only_the_chosen_version_comes_from_a_bucket_unless_the_code_is_at_the_top():
    names = ["weights.onnx", "1/model.py", "2/model.py"]
    spec = Model.parse({"uri": "s3://b/m", **ECHO})

    assert unwanted_versions(names, spec) == ["1"]
    assert unwanted_versions(["model.py", "1/shard", "2/shard"], spec) == []
