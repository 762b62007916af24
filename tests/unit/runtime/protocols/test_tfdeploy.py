import asyncio

import pytest

from modelet.protocols.tfdeploy import predict
from tests.support.in_process import serve_in_process
from tests.support.models import HALF_PLUS_TWO, SLOW, TEMPERED, constant, identity, write_model
from tests.support.server import metric

PATH = "/serving_default/predict/"
RUNNING_TOTAL = "(float[N] x) => (float[N] y) <int64 rows = {0}> { y = CumSum(x, rows) }"
LOOK_UP = "(int64[N] x) => (float[N] y) <float[2] table = {10, 20}> { y = Gather(table, x) }"
SCALED = "(float[N, 2] x, float k) => (float[N, 2] y) { y = Mul(x, k) }"


def predictions(client, *instances, path=PATH, **body):
    reply = client.post(path, json={"instances": instances, **body})
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"]


def assert_refused(client, body, *words, path=PATH):
    reply = client.post(path, json=body)
    assert reply.status_code == 400, reply.text
    assert all(word in reply.json()["error"] for word in words), reply.text


def runs(client):
    return metric(client, "modelet_batch_rows_count")


def test_predictions_are_keyed_by_output_even_for_one(serve):
    client = serve(HALF_PLUS_TWO)
    reply = client.post(PATH, json={"instances": [{"x": [2], "ignored": 1}, [4], 6, [[8]]]})
    assert reply.headers["content-type"] == "application/json; charset=UTF-8"
    assert reply.json() == {"predictions": [{"y": [3]}, {"y": [4]}, {"y": [5]}, {"y": [6]}]}
    assert metric(client, "modelet_requests_total", protocol="tfdeploy", model="m", code="200") == 1


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("POST", "/serving_default/predict"),
        ("POST", "/serving_default/predict/more?a=b"),
        ("PUT", "/models/m/serving_default/predict/"),
        ("GET", PATH),
    ],
)
def test_the_path_is_a_prefix_and_any_method_will_do(serve, method, path):
    reply = serve(HALF_PLUS_TWO).request(method, path, content='{"instances": [2]}')
    assert reply.json() == {"predictions": [{"y": [3]}]}


@pytest.mark.parametrize("body", ["", "{}", '{"instances": []}'])
def test_no_instances_give_no_predictions(serve, body):
    assert serve(HALF_PLUS_TWO).post(PATH, content=body).json() == {"predictions": []}


def test_the_body_overrides_the_signature_in_the_path(serve):
    client = serve(
        HALF_PLUS_TWO, signatures=[{"name": "a/predict", "outputs": [{"name": "halved"}]}]
    )
    assert predictions(client, 2, signature_name="a/predict") == [{"halved": [1]}]
    assert predictions(client, 2, path="/a/predict/predict/") == [{"halved": [1]}]
    assert_refused(client, {}, "'other'", "'serving_default'", path="/other/predict/")


def test_the_first_model_answers_unless_the_path_names_another(tmp_path):
    for name, number in (("a", 1), ("predict", 2)):
        write_model(tmp_path / name / "1", constant(number))
    client = serve_in_process(tmp_path)
    assert predictions(client, 0) == [{"y": 1}]
    assert predictions(client, 0, path=f"/models/predict{PATH}") == [{"y": 2}]
    assert client.post(f"/models/absent{PATH}").status_code == 404
    assert "model_version_status" in client.get("/v1/models/predict").json()
    assert client.get("/models/predict/swagger.json").json()["basePath"] == "/models/predict"


def test_a_flat_list_fills_a_row_in_row_major_order(serve):
    client, table = serve(identity("float", "[N, 2, 3]")), [[1, 2, 3], [4, 5, 6]]
    assert predictions(client, [1, 2, 3, 4, 5, 6], table, [table]) == [{"y": table}] * 3
    for unfit in ([1, 2, 3], [0] * 7, [[1, 2], [3, 4], [5, 6]], [table, table]):
        assert_refused(client, {"instances": [table, unfit]}, "instances[1]", "'x'", "[any, 2, 3]")


def test_instances_may_differ_in_length(serve):
    rows = [[1], [2, 3], [4, 5], [], [6]]
    assert predictions(serve(identity("int64", "[N, M]")), *rows) == [{"y": row} for row in rows]


def test_inputs_without_rows_are_fed_as_given(serve):
    assert predictions(serve(identity("float", "[2]")), [1, 2]) == [{"y": [1, 2]}]
    instances = [{"x": [1, 2], "k": k} for k in (2, 2, 3)]
    assert predictions(serve(SCALED), *instances) == [{"y": [2, 4]}, {"y": [2, 4]}, {"y": [3, 6]}]


def test_values_are_not_rounded(serve):
    values = [0.123456789012, "NaN", "-Infinity"]
    assert predictions(serve(identity("double")), *values) == [{"y": each} for each in values]
    assert predictions(serve(identity("string")), "é", {"b64": "YQ=="}) == [{"y": "é"}, {"y": "a"}]


def test_a_default_is_taken_but_never_for_a_misspelt_input(serve):
    inputs = [{"name": "x"}, {"name": "t", "default": 2}]
    client = serve(TEMPERED, signatures=[{"name": "serving_default", "inputs": inputs}])
    answers = predictions(client, [2, 4], {"x": [2, 4], "t": 1})
    assert [each["total"] for each in answers] == [[3], [6]]
    assert_refused(client, {"instances": [{"x": [2, 4], "T": 1}]}, "'T'")


def test_a_model_whose_rows_mix_never_sees_two_instances(serve):
    client = serve(RUNNING_TOTAL)
    assert client.answer("predict", instances=[1, 2, 3]) == [1, 3, 6]
    assert predictions(client, 1, 2, 3) == [{"y": 1}, {"y": 2}, {"y": 3}]


@pytest.mark.parametrize(("graph", "expected_runs"), [(identity("float"), 4), (RUNNING_TOTAL, 200)])
def test_many_instances_fit_through_the_smallest_queue(serve, graph, expected_runs):
    client = serve(graph, inference={"maxQueueSize": 1, "maxBatchSize": 64})
    assert predictions(client, *range(200)) == [{"y": each} for each in range(200)]
    assert runs(client) == expected_runs


def test_an_instance_that_the_model_refuses_is_named(serve):
    assert_refused(serve(LOOK_UP), {"instances": [0, 1, 7, 0]}, "instances[2]")


def test_nothing_runs_unless_every_instance_can_be_read(serve):
    client = serve(RUNNING_TOTAL)
    assert_refused(client, {"instances": [1, 2, "3"]}, "instances[2]", "float32")
    assert runs(client) == 0


def test_the_timeout_covers_all_instances(serve):
    client = serve(SLOW, inference={"timeoutSeconds": 1})
    scheduler = client.manager.catalog.first.scheduler

    async def slowly(batcher, tensors):
        await asyncio.sleep(0.2)
        return tensors[:1]

    scheduler.run = slowly
    reply = client.post(PATH, json={"instances": [{"x": 1, "steps": 1}] * 50})
    assert reply.status_code == 504
    assert "of 50 instances" in reply.json()["error"]


def test_too_many_instances_are_refused(serve, monkeypatch):
    monkeypatch.setattr(predict, "MAX_INSTANCES", 2)
    assert serve(HALF_PLUS_TWO).post(PATH, json={"instances": [1, 2, 3]}).status_code == 413


def test_bad_bodies_are_refused_with_their_cause(serve):
    client = serve(TEMPERED)
    for body, words in [
        ([], ["JSON object"]),
        ({"inputs": [1]}, ["'instances'", "'inputs'"]),
        ({"instances": {"x": 1}}, ["list", "an object"]),
        ({"instances": [], "signature_name": 3}, ["'signature_name'"]),
        ({"instances": [[1, 2]]}, ["instances[0]", "'x', 't'"]),
        ({"instances": [{"x": [1, 2]}]}, ["instances[0]", "lacks", "'t'"]),
        ({"instances": [{"x": [1, None], "t": 1}]}, ["'x'", "null"]),
    ]:
        assert_refused(client, body, *words)
