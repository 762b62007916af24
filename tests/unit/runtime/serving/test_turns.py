"""A request of more rows than a batch has."""

import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from modelet import timeline
from modelet.budget import BUDGET, Account, current_account
from modelet.errors import InvalidRequest, RunTimeout, TooLarge
from modelet.model import Interrupt
from modelet.serving.scheduling import jobs, scheduler, turns
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.spec.inference import Inference
from modelet.tensors import TensorSpec
from modelet.workers.pieces import run_in_pieces

pytestmark = pytest.mark.anyio


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def model(monkeypatch):
    clock = SimpleNamespace(now=0)
    for module in (scheduler, jobs, turns, timeline):
        monkeypatch.setattr(module, "perf_counter", lambda: clock.now)
    return lambda **fields: Model(clock, **fields)


class Model:
    """Each row moves the clock on. A call that starts with `held` waits for `release`."""

    inputs = outputs = (TensorSpec("x", np.dtype(np.int64), (None,)),)
    row_dependence = held = None
    has_state = False
    value_sized = ()

    def __init__(self, clock, *, per_row, compute=np.negative, **settings):
        self.clock, self._per_row, self._compute = clock, per_row, compute
        self.scheduler = Scheduler(Inference.parse(settings), workers=1)
        self.batcher = Batcher(self)
        self.calls, self.runs = [], []
        self.is_holding, self.release = asyncio.Event(), asyncio.Event()

    async def run(self, tensors, worker, split=None):
        self.calls.append(int(tensors[0][0]))
        if self.calls[-1] == self.held:
            self.is_holding.set()
            await self.release.wait()
        if split:
            return run_in_pieces(self._run, tensors, split, ["y"], Interrupt())
        return self._run(tensors)

    def _run(self, tensors):
        self.runs.append(len(tensors[0]))
        self.clock.now += self._per_row * len(tensors[0])
        return [self._compute(tensors[0])]

    def send(self, start, rows=1):
        request = self.scheduler.run(self.batcher, [np.arange(start, start + rows)])
        return asyncio.create_task(request)


@pytest.mark.parametrize(
    ("fields", "widest"),
    [
        ({"per_row": 1e-7}, 1024),
        ({"per_row": 1e-5}, 192),
        ({"per_row": 1e-3}, 64),
        ({"per_row": 1e-7, "maxBatchSize": 64}, 64),
        ({"per_row": 1e-7, "mode": "Sequential"}, 64),
        ({"per_row": 1e-7, "merging": "Always"}, 64),
    ],
    ids=str,
)
async def test_runs_widen_only_for_a_quick_model_with_the_default_settings(model, fields, widest):
    model, seen = model(**fields), {}
    model.scheduler.observer = lambda **batch: seen.update(batch)
    (y,) = await model.send(0, 5000)
    assert y.tolist() == [-n for n in range(5000)]
    assert (model.runs[0], max(model.runs)) == (64, widest)
    assert (seen["rows"], seen["runs"]) == (5000, len(model.runs))


async def test_a_turn_carries_a_few_megabytes_at_most(model):
    model = model(per_row=0)
    await model.send(0, 2**20)
    assert model.calls == [0, 64, 64 + 2**19]


async def test_short_requests_run_between_the_turns_and_long_ones_keep_their_order(model):
    model = model(per_row=1e-3)
    await asyncio.gather(model.send(0, 192), model.send(1000, 128), model.send(-1), model.send(-2))
    assert model.calls == [0, -1, 64, 128, 1000, 1064]


@pytest.mark.parametrize(("limit", "ahead"), [(1000, 6), (10, 2)])
async def test_it_gives_others_at_most_a_tenth_of_its_time(model, limit, ahead):
    model = model(per_row=2**-7, timeoutSeconds=limit)
    long, *others = model.send(0, 640), *(model.send(-64 * n, 64) for n in range(1, 7))
    await asyncio.gather(long, *others)
    assert model.calls.index(576) == 9 + ahead


async def test_one_that_would_end_in_time_is_not_made_late_by_a_batch_of_short_ones(model):
    model = model(per_row=0.17)
    long, *others = model.send(0, 128), *(model.send(-n) for n in range(1, 65))
    await long
    assert model.runs[:3] == [64, 17, 64]  # A tenth of 30 s.
    await asyncio.gather(*others, return_exceptions=True)


@pytest.mark.parametrize("leaver", [0, 1], ids=["long", "short"])
async def test_the_worker_is_neither_lost_nor_doubled_when_a_caller_leaves(model, leaver):
    model = model(per_row=1e-3)
    model.held, callers = -1, [model.send(0, 192), model.send(-1)]
    await model.is_holding.wait()
    callers[leaver].cancel()
    await asyncio.wait([callers.pop(leaver)])
    model.release.set()
    await asyncio.gather(*callers, model.send(-2))
    assert (64 in model.calls, model.scheduler._idle) == (bool(leaver), [0])


async def test_one_that_is_late_while_it_gives_way_is_told_to_send_less(model):
    model = model(per_row=1e-3)
    model.held, long = -1, model.send(0, 192)
    short = model.send(-1)
    await model.is_holding.wait()
    model.clock.now = 31
    model.scheduler._expire_overdue()
    await asyncio.wait([long, short])
    assert [type(each.exception()) for each in (long, short)] == [RunTimeout] * 2


async def test_what_fails_in_a_wide_run_goes_again_in_narrow_ones(model):
    def compute(x):
        if len(x) > 64 or 3000 in x:
            raise InvalidRequest("No.")
        return x

    assert (await model(per_row=0, compute=compute).send(0, 3000))[0].tolist() == [*range(3000)]
    with pytest.raises(InvalidRequest, match="rows 2944 to 3007"):
        await model(per_row=0, compute=compute).send(0, 5000)


async def test_outputs_whose_shape_changes_from_turn_to_turn_come_from_one_whole_run(model):
    model = model(per_row=1e-3, compute=np.diag)
    (y,) = await model.send(0, 100)
    assert np.array_equal(y, np.diag(range(100)))
    assert "changes with the rows" in model.batcher.why_not_merged


async def test_the_outputs_are_charged_after_the_first_turn(model, monkeypatch):
    monkeypatch.setattr(BUDGET, "large_limit", BUDGET.small_bytes + 2**22)
    model = model(per_row=1e-3, compute=lambda x: np.zeros((len(x), 2**10), np.uint8))
    current_account.set(account := Account())
    try:
        await model.send(0, 2**10)
        assert account.bytes == 2**20
        with pytest.raises(TooLarge):
            await model.send(-(2**12), 2**12)
    finally:
        account.close()
    assert model.calls[-1] == -(2**12)
