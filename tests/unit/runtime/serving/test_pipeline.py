"""A request on its way through a pipeline."""

import asyncio

import httpx
import pytest

from modelet_operator.pods.report import read_report
from tests.support.in_process import run_and_settle
from tests.support.models import DIVIDE, LOWEST, SLOW, TEMPERED, constant, identity
from tests.support.pipelines import ADD, chain, pipeline, predict, serve_graphs, step
from tests.support.server import metric

PICK = "(int64[N] x) => (float[N] y) <float[2] table = {10, 20}> { y = Gather(table, x) }"
TRANSPOSE = "(float[N, 2] x) => (float[2, N] y) { y = Transpose(x) }"
DIAMOND = pipeline(
    step("sum", a="left.y", b="right.y"),
    step("left", "one", x="first.y"),
    step("right", "ten", x="first.y"),
    step("first", "one", x="request.x"),
    name="diamond",
    total="sum.y",
    early="first.y",
)
RACE = pipeline(
    step("slow", x="request.x", steps="request.steps"),
    step("pick", x="request.index"),
    name="race",
    same="slow.y",
    picked="pick.y",
)


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    return serve_graphs(
        tmp_path_factory.mktemp("models"),
        chain("one", "ten"),
        DIAMOND,
        RACE,
        chain("p", "one", name="nested"),
        chain("same", "transpose", name="turned"),
        pipeline(step("tempered", x="request.values"), name="defaults", y="tempered.total"),
        one=constant(1),
        ten=constant(10),
        sum=ADD,
        slow=SLOW,
        pick=PICK,
        same=identity("float", "[N, 2]"),
        transpose=TRANSPOSE,
        tempered=(
            TEMPERED,
            {
                "signatures": [
                    {
                        "name": "serving_default",
                        "inputs": [{"name": "x", "nullAs": 0}, {"name": "t", "default": 2}],
                    }
                ]
            },
        ),
    )


def steps(client, name, step, outcome):
    labels = {"model": name, "step": step, "outcome": outcome}
    return metric(client, "modelet_step_duration_seconds_count", **labels)


def test_each_step_gets_what_the_one_before_gave(client):
    reply = predict(client, instances=[1, 2])

    assert reply.json() == {"predictions": [12, 13]}
    assert reply.headers["modelet-model-version"] == "1"


def test_branches_part_and_meet_in_whatever_order_they_are_listed(client):
    assert predict(client, "diamond", inputs=[0, 1]).json()["outputs"] == {
        "total": [13, 15],
        "early": [1, 2],
    }


def test_a_pipeline_can_be_a_step(client):
    assert predict(client, "nested", instances=[0]).json() == {"predictions": [12]}


def test_a_step_keeps_its_defaults_and_what_null_means(client):
    assert predict(client, "defaults", instances=[[4, None]]).json() == {"predictions": [[2]]}


def test_it_regresses_or_classifies_only_as_a_step_does(client):
    regressed, classified = (
        client.post(f"/v1/models/p:{verb}", json={"examples": [{"x": 1}]}).json()
        for verb in ("regress", "classify")
    )

    assert regressed == {"results": [12]}
    assert "Change the pipeline's outputs" in classified["error"]


def test_a_route_for_texts_does_not_advise_an_adapter_that_it_cannot_have(client):
    refusal = client.post("/v1/embeddings", json={"model": "p", "input": "a"}).text

    assert "'p' is a pipeline" in refusal
    assert "adapter" not in refusal


def test_routes_that_name_no_model_still_reach_the_first(client):
    assert client.post("/v1/serving", json={"inputs": [[1]]}).json() == {"outputs": [[2]]}


def test_rows_that_a_step_has_moved_are_not_passed_off_as_callers_rows(client):
    square = [[1, 2], [3, 4]]

    assert predict(client, "turned", inputs=square).json() == {"outputs": [[1, 3], [2, 4]]}
    assert "cannot be split by row" in predict(client, "turned", instances=square).json()["error"]


def test_a_step_shares_its_batches_with_the_models_own_callers(tmp_path):
    client = serve_graphs(tmp_path, chain("one", "ten"), one=constant(1), ten=constant(10))
    names = ["p", "one"] * 4

    replies = client.post_at_once(
        *((f"/v1/models/{name}:predict", {"instances": [n]}) for n, name in enumerate(names))
    )

    assert [each.json()["predictions"][0] for each in replies] == [11, 2, 13, 4, 15, 6, 17, 8]
    for model, requests in (("one", 8), ("ten", 4)):
        assert metric(client, "modelet_batch_requests_sum", model=model) == requests
        assert metric(client, "modelet_batch_requests_count", model=model) < requests
    # A request counts once, under the name that its caller used.
    counted = [metric(client, "modelet_requests_total", model=m) for m in ("p", "one", "ten")]
    assert counted == [4, 4, 0]
    assert steps(client, "p", "ten", "answered") == 4


def test_a_branch_that_fails_is_named_and_stops_the_one_that_runs_beside_it(client):
    """The slow branch comes first and would take hours."""
    reply = predict(client, "race", inputs={"x": [1], "steps": 10**12, "index": [7]})

    assert reply.status_code == 400
    assert reply.json()["error"].startswith(
        "In pipeline 'race', step 'pick' (model 'pick', version 1) failed. "
    )
    assert (
        steps(client, "race", "pick", "failed") == steps(client, "race", "slow", "cancelled") == 1
    )
    assert all(model.leases.count == 0 for model in client.manager.catalog.versions())


def test_a_request_that_crashes_a_step_fails_alone(tmp_path):
    divide = pipeline(
        step("same", x="request.a"), step("divide", a="same.y", b="request.b"), y="divide.y"
    )
    client = serve_graphs(tmp_path, divide, same=identity("int32"), divide=DIVIDE)

    good, bad = client.post_at_once(
        *(("/v1/models/p:predict", {"inputs": {"a": [a], "b": [-1]}}) for a in (6, LOWEST))
    )

    assert good.json() == {"outputs": [-6]}
    assert "step 'divide'" in bad.json()["error"]
    assert "ended its worker process" in bad.json()["error"]


def test_one_deadline_covers_all_steps_and_names_the_one_that_was_reached(tmp_path):
    one, ten = ((constant(1), {"inference": {"timeoutSeconds": each}}) for each in (0.5, 0.1))
    client = serve_graphs(tmp_path, chain("one", "ten"), one=one, ten=ten)
    catalog = client.manager.catalog
    # Neither reaches its queue, where the model's own deadline would begin.
    catalog.find("one").scheduler.run = lambda batcher, tensors: asyncio.sleep(0, tensors)
    catalog.find("ten").scheduler.run = lambda batcher, tensors: asyncio.Event().wait()

    reply = predict(client, instances=[1])

    assert reply.status_code == 504
    assert "within 0.5 s" in reply.json()["error"]
    assert "at the step 'ten'" in reply.json()["error"]


def test_a_full_queue_at_the_end_refuses_a_request_before_any_step_has_run(tmp_path):
    small = (SLOW, {"inference": {"workers": 1, "maxQueueSize": 1}})
    steps_ = step("one", x="request.x"), step("slow", x="one.y", steps="request.steps")
    client = serve_graphs(tmp_path, pipeline(*steps_, y="slow.y"), one=constant(1), slow=small)
    queue, body = client.manager.catalog.find("slow").scheduler, {"x": [1], "steps": 10**12}

    async def run():
        caller = httpx.AsyncClient(transport=client._transport, base_url=client.base_url)
        others = []
        for is_there in (lambda: queue.is_running, lambda: queue.waiting):
            post = caller.post("/v1/models/slow:predict", json={"inputs": body})
            others.append(asyncio.create_task(post))
            while not is_there():  # noqa: ASYNC110
                await asyncio.sleep(0)
        reply = await caller.post("/v1/models/p:predict", json={"inputs": body})
        for each in others:
            each.cancel()
        return reply

    reply = run_and_settle(run())

    assert (reply.headers["retry-after"], "step 'slow'" in reply.text) == ("1", True)
    assert steps(client, "p", "one", "answered") == 0


def test_it_is_described_like_a_model(client):
    metadata = client.get("/v2/models/diamond").json()
    config = client.get("/v2/models/p/config").json()
    signature = client.get("/v1/models/diamond/metadata").json()["metadata"]["signature_def"]
    status = {each["name"]: each["versions"][0] for each in client.get("/status").json()["models"]}

    assert metadata["inputs"] == [{"name": "x", "datatype": "FP32", "shape": [-1]}]
    assert [each["name"] for each in metadata["outputs"]] == ["total", "early"]
    assert config["platform"] == "ensemble"
    assert [(e["input_map"], e["output_map"]) for e in config["ensemble_scheduling"]["step"]] == [
        ({"x": "x"}, {"y": "one.y"}),
        ({"x": "one.y"}, {"y": "y"}),
    ]
    assert set(signature["signature_def"]["serving_default"]["outputs"]) == {"total", "early"}
    assert client.get("/v2/models/diamond/ready").status_code == 200
    assert "/v1/models/diamond:predict" in client.get("/openapi.json").json()["paths"]
    assert status["p"]["format"] == "Pipeline"
    assert [(e["model"], e["version"]) for e in status["p"]["steps"]] == [("one", 1), ("ten", 1)]
    (in_resource,) = read_report(client.get("/status").content, None)["p"]
    assert (in_resource.format, in_resource.digest) == ("Pipeline", status["p"]["digest"])
    assert len({each["digest"] for each in status.values()}) == len(status)
