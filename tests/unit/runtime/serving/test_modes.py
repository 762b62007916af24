"""However the scheduler is set, a caller gets what onnxruntime gives its request alone."""

import asyncio
from functools import cache

import numpy as np
import onnxruntime
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from modelet.errors import InvalidRequest
from tests.support.in_process import manage
from tests.support.models import parse, write_model

# All compute on small whole numbers, so that the order of a sum cannot show. `at` picks from a
# table of three, and fails a run if it is larger.
_TABLE = "float[3] table = {10, 20, 30}"
GRAPHS = {
    "independent rows": f"""(float[N, W] x, int64[N] at) => (float[N, W] y, float[N] picked)
    <{_TABLE}> {{
        y = Mul(x, x)
        picked = Gather(table, at)
    }}""",
    "a shared input": f"""(float[N, W] x, int64[N] at, float k) => (float[N, W] y, float[N] p)
    <{_TABLE}> {{
        y = Mul(x, k)
        p = Gather(table, at)
    }}""",
    "rows that meet": f"""(float[N, W] x, int64[N] at) => (float[N, W] y, float[N] picked)
    <{_TABLE}, int64 down = {{0}}> {{
        y = CumSum(x, down)
        picked = Gather(table, at)
    }}""",
}
MODES = [
    {},
    {"merging": "Never"},
    {"mode": "Sequential"},
    {"mode": "InPlace"},
    {"mode": "InPlace", "loadBalance": "RoundRobin"},
]
sizes = st.fixed_dictionaries(
    {
        "workers": st.integers(1, 3),
        "threadsPerWorker": st.integers(1, 2),
        "maxBatchSize": st.sampled_from([1, 2, 5, 64]),
    }
)
callers = st.fixed_dictionaries(
    {
        "rows": st.integers(0, 12),
        "width": st.sampled_from([2, 2, 2, 3]),
        "k": st.sampled_from([2, 2, 2, 3]),
        "is_faulty": st.sampled_from([False] * 7 + [True]),
        "late_turns": st.sampled_from([0, 0, 0, 1, 2, 50]),
        "leaves_after": st.sampled_from([None] * 7 + [1, 3]),
    }
)


@cache
def reference(name):
    return onnxruntime.InferenceSession(parse(GRAPHS[name]).SerializeToString())


def feeds_of(number, caller, name):
    """No two rows of any callers are alike."""
    shape = (caller["rows"], caller["width"])
    x = np.arange(np.prod(shape), dtype=np.float32).reshape(shape) + 40 * number
    at = (np.arange(len(x)) + number) % 3
    at[-1:] += 3 * caller["is_faulty"]
    every = {"x": x, "at": at, "k": np.array(caller["k"], np.float32)}
    return {each.name: every[each.name] for each in reference(name).get_inputs()}


def spelled(outputs):
    return [(each.dtype, each.shape, each.tolist()) for each in outputs]


def alone(name, feeds):
    if feeds["at"].max(initial=0) > 2:
        return "refused"
    return spelled(reference(name).run(None, feeds))


async def turns(count):
    for _ in range(count):
        await asyncio.sleep(0)


async def ask(model, feeds):
    try:
        return spelled(await model.predict(model.signature(""), list(feeds.values())))
    except InvalidRequest:
        return "refused"


async def act(model, caller, feeds):
    await turns(caller["late_turns"])
    asking = asyncio.create_task(ask(model, feeds))
    if caller["leaves_after"] is None:
        return await asking
    await turns(caller["leaves_after"])
    asking.cancel()
    return "left"


@pytest.mark.parametrize("mode", MODES, ids=lambda mode: "-".join(mode.values()) or "Batched")
@pytest.mark.parametrize("name", GRAPHS)
def test_every_mode_gives_the_answers_of_one_request_at_a_time(tmp_path, name, mode):
    file, batches = write_model(tmp_path, GRAPHS[name]), []

    @settings(
        max_examples=25,
        derandomize=True,
        deadline=None,
        database=None,
        suppress_health_check=[HealthCheck.too_slow],
    )
    @given(sizes, st.lists(st.lists(callers, min_size=2, max_size=16), min_size=1, max_size=3))
    def check(size, waves):
        batches.extend(serve_waves(file, name, mode | size, waves))

    check()
    is_independent = name != "rows that meet"
    assert any(count > 1 for count, _ in batches) == (is_independent and not mode)
    assert any(runs > 1 for _, runs in batches) == (is_independent and "merging" not in mode)


def serve_waves(file, name, inference, waves):
    """Checks each answer, and gives each batch's callers and runs."""
    model, batches = manage(file, inference=inference).catalog.first, []
    model.scheduler.observer = lambda *, rows, runs, waits, **_: batches.append(
        (len(waits), runs, rows)
    )

    async def run():
        for wave in waves:
            feeds = [feeds_of(number, caller, name) for number, caller in enumerate(wave)]
            answers = await asyncio.gather(*map(act, [model] * len(wave), wave, feeds))
            assert answers == [
                alone(name, each) if caller["leaves_after"] is None else "left"
                for caller, each in zip(wave, feeds, strict=True)
            ]

    asyncio.run(run())
    assert all(rows <= inference["maxBatchSize"] for count, _, rows in batches if count > 1)
    return [(count, runs) for count, runs, _ in batches]
