"""Whatever else is in the queue, a caller gets the answer that it would get alone."""

import asyncio
import gc
import weakref
from dataclasses import dataclass

import numpy as np
import pytest

from modelet.errors import InvalidRequest, RequestError
from modelet.loading.warmup import warm_up
from modelet.serving.scheduling.batcher import Batcher
from modelet.tensors import TensorSpec
from tests.support.models import DENSE, HALF_PLUS_TWO, SLOW, TEMPERED, identity
from tests.support.waiting import eventually

QUANTISED = """(float[N, 2] x) => (float[N, 2] y) {
    q, scale, zero = DynamicQuantizeLinear(x)
    y = DequantizeLinear(q, scale, zero)
}"""
# Rows meet only above 1000, which no probe would try.
RARELY_COUPLED = """(float[N, 2] x) => (float[N, 2] y) <float floor = {1000}> {
    peak = ReduceMax(x)
    scale = Max(peak, floor)
    y = Div(x, scale)
}"""
SUMMED = "(float[N, 2] x) => (float[1, 2] y) <int64[1] rows = {0}> { y = ReduceSum(x, rows) }"
FLATTENED = "(float[N, 2] x) => (float[M] y) <int64[1] flat = {-1}> { y = Reshape(x, flat) }"
LOOKUP = "(int64[N] x) => (float[N] y) <float[3] table = {10, 11, 12}> { y = Gather(table, x) }"


@pytest.fixture
def load(load):
    """With one worker, batches do not depend on the machine's cores."""
    return lambda graph, inference=(), **fields: load(
        graph, inference={"workers": 1, **dict(inference)}, **fields
    )


def floats(*tensors):
    return [np.array(tensor, np.float32) for tensor in tensors]


def at_once(model, *requests):
    """The answers, and each batch's number of callers."""
    batches = []
    model.scheduler.observer = lambda *, waits, **_: batches.append(len(waits))

    async def run():
        calls = (model.predict(model.signature(name), tensors) for name, tensors in requests)
        return await asyncio.gather(*calls, return_exceptions=True)

    answers = asyncio.run(run())
    listed = [
        each if isinstance(each, Exception) else [t.tolist() for t in each] for each in answers
    ]
    return listed, batches


def test_waiting_callers_share_a_batch_and_get_their_own_rows(load):
    rows = [[[0]], [[2], [4]], [[6]], [[8], [10], [12]]]
    answers, batches = at_once(load(HALF_PLUS_TWO), *(("", floats(each)) for each in rows))
    assert answers == [[[[2]]], [[[3], [4]]], [[[5]]], [[[6], [7], [8]]]]
    assert batches == [4]


@pytest.mark.parametrize(("limit", "expected"), [(4, [2, 2, 2]), (5, [2, 2, 2]), (1, [1] * 6)])
def test_a_batch_stops_at_max_batch_size_rows(load, limit, expected):
    model = load(HALF_PLUS_TWO, inference={"maxBatchSize": limit})
    assert at_once(model, *[("", floats([[1], [2]]))] * 6)[1] == expected


@pytest.mark.parametrize(
    ("graph", "culprit"),
    [
        (QUANTISED, "DynamicQuantizeLinear"),
        (RARELY_COUPLED, "ReduceMax"),
        (SUMMED, "ReduceSum"),
        (FLATTENED, ""),
    ],
    ids=["quantised", "rarely coupled", "summed", "flattened"],
)
def test_callers_are_not_merged_where_rows_meet(load, graph, culprit):
    model = load(graph)
    requests = [("", floats([row])) for row in ([1, 2], [0.1, 0.2], [100, 200], [5000, 1])]
    alone = [at_once(model, request)[0][0] for request in requests]
    assert at_once(model, *requests) == (alone, [1, 1, 1, 1])
    assert culprit in model.signature("").batcher.why_not_merged


def test_status_says_why_merging_is_off(serve):
    merging = merging_of(serve(QUANTISED))
    assert merging["enabled"] is False
    assert "DynamicQuantizeLinear" in merging["reason"]


def staggered_calls(load):
    """A call that first lets the loop turn, and the number of requests in each batch."""
    model = load(HALF_PLUS_TWO, {"threadsPerWorker": 1})
    batches = []
    model.scheduler.observer = lambda *, waits, **_: batches.append(len(waits))

    async def call(after_turns):
        for _ in range(after_turns):
            await asyncio.sleep(0)
        await model.predict(model.signature(""), floats([[1]]))

    return call, batches


def test_callers_that_come_a_few_turns_of_the_loop_apart_still_share_a_batch(load):
    call, batches = staggered_calls(load)

    async def run():
        await call(0)
        await asyncio.gather(*map(call, range(0, 30, 3)))

    asyncio.run(run())
    assert batches == [1, 10]


def test_a_lone_caller_is_spared_the_pause_until_others_come(load):
    call, batches = staggered_calls(load)

    async def run():
        for _ in range(8):
            await call(0)
        await asyncio.gather(call(0), call(0), call(3))
        await asyncio.gather(call(0), call(3))

    asyncio.run(run())
    assert batches[8:] == [2, 1, 2]


@pytest.mark.parametrize(("seconds", "rows", "batches"), [(1e-6, 5, [5]), (0, 1, [4, 1])])
def test_large_requests_to_a_quick_model_share_a_call_but_are_not_copied_together(
    load, monkeypatch, seconds, rows, batches
):
    model, seen = load(identity("float", "[N, W]")), []
    batcher = model.signature("").batcher
    batcher.seconds_per_value, run = seconds, batcher.runner.run
    monkeypatch.setattr(batcher.runner, "run", lambda t, *a: seen.extend(map(len, t)) or run(t, *a))
    inputs = [np.full((1, 2**18), n, np.float32) for n in range(5)]
    answers = [[x.tolist()] for x in inputs]
    assert at_once(model, *(("", [x]) for x in inputs)) == (answers, batches)
    assert set(seen) == {rows}


def test_of_large_requests_that_share_a_call_a_failing_one_fails_alone(load):
    model = load(LOOKUP.replace("[N]", "[N, W]"))
    model.signature("").batcher.seconds_per_value = 0
    requests = (("", [np.full((1, 2**14), at)]) for at in (0, 99, 2))
    (first, refusal, last), batches = at_once(model, *requests)
    assert (first, last, batches) == ([[[10] * 2**14]], [[[12] * 2**14]], [3])
    assert isinstance(refusal, InvalidRequest)


@pytest.mark.parametrize("seconds", [1, 0], ids=["on a busy machine", "never"])
def test_a_model_is_timed_again_on_a_large_request(load, seconds):
    model = load(identity("float", "[N, W]"))
    model.signature("").batcher.seconds_per_value = seconds
    at_once(model, ("", [np.ones((1, 2**15), np.float32)]))
    assert 0 < model.signature("").batcher.seconds_per_value < 0.01


def merging_of(client):
    (model,) = client.get("/status").json()["models"]
    return model["versions"][0]["signatures"][0]["merging"]


@pytest.mark.parametrize(
    ("inference", "reason"),
    [
        ({"merging": "Never"}, "merging is Never"),
        ({"mode": "InPlace"}, "mode is InPlace"),
        ({"maxBatchSize": 1}, "maxBatchSize is 1"),
    ],
)
def test_status_names_the_setting_that_turned_merging_off(serve, inference, reason):
    assert merging_of(serve(HALF_PLUS_TWO, inference=inference)) == {
        "enabled": False,
        "reason": f"spec.model.inference.{reason}",
        "overruled": None,
    }


def test_the_user_can_force_merging_and_status_keeps_the_warning(load, serve):
    forced = {"merging": "Always"}
    assert at_once(load(RARELY_COUPLED, forced), *[("", floats([[1, 2]]))] * 3)[1] == [3]
    merging = merging_of(serve(RARELY_COUPLED, inference=forced))
    assert merging["enabled"] is True
    assert "ReduceMax" in merging["overruled"]


@pytest.mark.parametrize("graph", [SUMMED, FLATTENED], ids=["summed", "flattened"])
def test_forcing_cannot_merge_rows_that_cannot_be_handed_back(load, graph):
    assert at_once(load(graph, {"merging": "Always"}), *[("", floats([[1, 2]]))] * 2)[1] == [1, 1]


@pytest.mark.parametrize(
    ("graph", "inference", "expected"),
    [
        (HALF_PLUS_TWO, {}, 4),
        (HALF_PLUS_TWO, {"mode": "Sequential"}, 4),
        (HALF_PLUS_TWO, {"merging": "Never"}, None),
        (RARELY_COUPLED.replace("N, 2", "N, 1"), {}, None),
    ],
    ids=["independent", "sequential", "never", "coupled"],
)
def test_a_large_request_is_split_only_where_rows_are_independent(
    load, monkeypatch, graph, inference, expected
):
    request = ("", floats([[row * 500] for row in range(10)]))
    whole = at_once(load(graph), request)[0]
    model, sizes = load(graph, {"maxBatchSize": 4, **inference}), []
    runner = model.signature("").batcher.runner
    run = runner.run

    def noting_the_rows(tensors, worker, split=None):
        sizes.append((len(tensors[0]), split and split.size))
        return run(tensors, worker, split)

    monkeypatch.setattr(runner, "run", noting_the_rows)
    assert at_once(model, request)[0] == whole
    assert (sum(rows for rows, _ in sizes), {size for _, size in sizes}) == (10, {expected})


@pytest.mark.parametrize("inference", [{}, {"merging": "Always"}, {"maxBatchSize": 2}])
def test_a_model_exported_for_one_row_takes_three_and_status_says_why(serve, inference):
    client = serve(DENSE.replace("N", "1"), inference=inference)
    assert client.answer("predict", instances=[[1, 2], [3, 4], [5, 6]]) == [[21], [43], [65]]
    assert "exported with a batch size of 1" in merging_of(client)["reason"]


def test_a_scalar_holds_for_every_row_of_a_model_exported_for_one(load):
    model = load("(float[1, 1] x, float k) => (float[1, 1] y) { y = Mul(x, k) }")
    assert at_once(model, ("", floats([[1], [2], [3]], 2)))[0] == [[[[2], [4], [6]]]]


def test_the_refusal_of_a_split_request_names_the_rows(load):
    (refusal,), _ = at_once(load(LOOKUP, {"maxBatchSize": 2}), ("", [np.array([0, 1, 2, 9, 0])]))
    assert isinstance(refusal, InvalidRequest)
    assert "rows 2 to 3" in str(refusal)


@pytest.mark.parametrize("kind", ["float", "string"])
def test_the_answer_to_a_request_of_many_turns_is_whole_and_in_order(load, kind):
    x = np.arange(20_000, dtype=np.float32)
    x = x if kind == "float" else x.astype(bytes).astype(object)
    assert at_once(load(identity(kind, "[N]")), ("", [x]))[0] == [[x.tolist()]]


def test_status_keeps_the_warning_where_requests_are_split_but_not_merged(serve):
    merging = merging_of(serve(RARELY_COUPLED, inference={"merging": "Always", "maxBatchSize": 1}))
    assert (merging["enabled"], "ReduceMax" in merging["overruled"]) == (False, True)


def test_each_signature_gets_its_own_outputs(load):
    signatures = [{"name": name, "outputs": [{"name": name}]} for name in ("total", "hidden")]
    requests = [(name, floats([[2, 4]], [[2]])) for name in ("total", "hidden") * 3]
    answers, batches = at_once(load(TEMPERED, signatures=signatures), *requests)
    assert answers == [[[[3]]], [[[1, 2]]]] * 3
    assert batches == [3, 3]


def test_only_equal_lengths_are_merged(load):
    model = load("(float[N, L] x) => (float[N, L] y) { y = Neg(x) }")
    rows = [[[1]], [[2, 3]], [[4]], [[5, 6]], [[7]]]
    answers, batches = at_once(model, *(("", floats(each)) for each in rows))
    assert answers == [[[[-1]]], [[[-2, -3]]], [[[-4]]], [[[-5, -6]]], [[[-7]]]]
    assert batches == [3, 2]


def test_an_input_without_rows_must_be_equal_to_merge(load):
    model = load("(float[N] x, float k) => (float[N] y) { y = Mul(x, k) }")
    answers, batches = at_once(model, *(("", floats([1], k)) for k in (1, 2, 3, 2)))
    assert answers == [[[1]], [[2]], [[3]], [[2]]]
    assert batches == [1, 2, 1]


def test_a_request_whose_inputs_differ_in_rows_runs_alone(load):
    # Merged, these would line up as three rows each, and the wrong ones would meet.
    requests = [
        floats([[1, 1]], [[1]]),
        floats([[2, 2], [4, 4]], [[2]]),
        floats([[8, 8]], [[4], [8]]),
    ]
    answers, batches = at_once(load(TEMPERED), *(("", tensors) for tensors in requests))
    assert [total for _, total in answers] == [[[2]], [[2], [4]], [[4], [2]]]
    assert batches == [1, 1, 1]


def test_a_failing_request_fails_alone(load):
    answers, batches = at_once(load(LOOKUP), *(("", [np.array([at])]) for at in (0, 1, 99, 2)))
    assert batches == [4]
    assert isinstance(answers.pop(2), InvalidRequest)
    assert answers == [[[10]], [[11]], [[12]]]


def test_a_neighbours_nan_fails_nobody(load):
    model = load("(float[N] x) => (float[N] y) { y = Log(x) }")
    answers, batches = at_once(model, *(("", floats([x])) for x in (1, -1, 1, 0)))
    assert batches == [4]
    assert answers[2:] == [[[0]], [[-np.inf]]]


def test_a_model_that_refuses_made_up_inputs_loads_and_is_not_merged(load):
    model = load(
        "(int64[N] x) => (float[N] y) <float[1] table = {7}, int64 base = {500}>"
        "{ at = Sub(x, base) y = Gather(table, at) }"
    )
    assert at_once(model, *[("", [np.array([500])])] * 3) == ([[[7]]] * 3, [1, 1, 1])
    assert "made-up inputs" in model.signature("").batcher.why_not_merged


@dataclass
class Misjudged:
    """A runner that the walk of the graph wrongly took for independent."""

    compute: object
    inputs = outputs = (TensorSpec("x", np.dtype(np.float32), (None, 2)),)
    row_dependence = None
    has_state = False
    value_sized = ()

    async def run(self, tensors, worker, split=None):
        return [self.compute(tensors[0])]


@pytest.mark.parametrize(
    ("compute", "reason"), [(lambda x: x / x.max(), "neighbours"), (np.ravel, "a row for each")]
)
def test_the_probe_is_a_second_line_of_defence(compute, reason):
    batcher = Batcher(Misjudged(compute))
    asyncio.run(warm_up(batcher, devices=1))
    assert reason in batcher.why_not_merged


def test_a_batch_that_loses_its_rows_is_run_again_apart():
    batcher = Batcher(Misjudged(lambda x: x.sum(axis=0, keepdims=True)))
    outcomes = asyncio.run(batcher.run([floats([[1, 2]]), floats([[3, 4]])], [1, 1], worker=0))
    assert [output.tolist() for (output,) in outcomes] == [[[1, 2]], [[3, 4]]]
    assert batcher.layout(floats([[1, 2]])) == (1, None)


def test_a_shape_that_a_model_takes_but_does_not_declare_runs_alone():
    runner = Misjudged(np.negative)
    runner.inputs = (TensorSpec("x", np.dtype(np.float32), (None, 2), enforced=False),)
    assert Batcher(runner).layout(floats([[1, 2]]))[1] is not None
    assert Batcher(runner).layout(floats([1]))[1] is None


@pytest.mark.parametrize(
    ("graph", "given", "inference"),
    [
        (LOOKUP, [[7]], {}),
        (LOOKUP, [[0, 7]], {"maxBatchSize": 1}),
        (SLOW, [np.float32([1]), 2**62], {"timeoutSeconds": 0.05, "maxQueueSize": 2}),
    ],
    ids=["refused by the model", "refused when split", "out of time or room"],
)
def test_a_failed_request_is_freed_without_the_garbage_collector(load, graph, given, inference):
    model, tensors = load(graph, inference), []

    async def fails():
        copies = [np.array(each) for each in given]
        tensors.append(weakref.ref(copies[0]))
        try:
            await model.predict(model.signature(""), copies)
        except RequestError:
            return True

    async def run():
        assert await asyncio.gather(*(fails() for _ in range(5))) == [True] * 5
        await asyncio.to_thread(eventually, lambda: all(each() is None for each in tensors), 10)

    gc.disable()
    try:
        asyncio.run(run())
    finally:
        gc.enable()
