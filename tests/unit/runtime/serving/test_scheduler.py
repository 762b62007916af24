import asyncio
from types import SimpleNamespace

import numpy as np
import pytest

from modelet.errors import QueueFull, QueueTimeout, RunTimeout, WorkerLost
from modelet.loading import warmup
from modelet.loading.warmup import warm_up
from modelet.serving.scheduling import jobs, scheduler
from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.scheduler import Scheduler
from modelet.spec.inference import Inference
from modelet.tensors import TensorSpec
from modelet.timeline import waiting_for_worker


class HeldModel:
    """Runs until it is let go, so that tests decide what is waiting."""

    inputs = outputs = (TensorSpec("x", np.dtype(np.int64), (None,)),)
    row_dependence = "It is a test"
    has_state = False
    value_sized = ()
    unheld = ()

    def __init__(self, *, workers=1, has_state=True, **settings):
        """With state, no run ever goes beside one that is overdue."""
        self.release = asyncio.Event()
        self.seen = []
        self.interrupts = []
        self.scheduler = Scheduler(Inference.parse(settings), workers=workers, has_state=has_state)
        self._batcher = Batcher(self)

    async def run(self, tensors, worker, split=None):
        value = tensors[0].item()
        self.seen.append((worker, value))
        try:
            if value not in self.unheld:
                await self.release.wait()
        except asyncio.CancelledError:
            self.interrupts.append(value)
            await self.release.wait()  # As a run does that cannot be stopped.
            raise
        return [np.array([12 // value])]

    async def submit(self, *values):
        calls = [self.scheduler.run(self._batcher, [np.array([value])]) for value in values]
        tasks = [asyncio.create_task(call) for call in calls]
        await asyncio.sleep(0)  # Each task runs as far as the queue,
        await asyncio.sleep(0)  # the free workers take what they can,
        await asyncio.sleep(0)  # and begin on it.
        return tasks


async def results(tasks):
    return [output.item() for (output,) in await asyncio.gather(*tasks)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def clock(monkeypatch):
    time = SimpleNamespace(now=0)
    for module in (scheduler, jobs, warmup):
        monkeypatch.setattr(module, "perf_counter", lambda: time.now)
    return time


pytestmark = pytest.mark.anyio


async def test_a_full_queue_refuses_at_once_and_loses_nothing_it_took():
    model = HeldModel(maxQueueSize=2)
    *taken, refused = await model.submit(1, 2, 3, 4)
    with pytest.raises(QueueFull, match="maxQueueSize"):
        await refused
    model.release.set()
    assert await results(taken) == [12, 6, 4]


async def test_deadlines_fire_while_the_model_runs_and_expired_work_is_dropped():
    model = HeldModel(timeoutSeconds=0.5)
    running, queued = await model.submit(1, 2)
    with pytest.raises(RunTimeout):
        await running
    with pytest.raises(QueueTimeout, match="timeoutSeconds"):
        await queued
    model.release.set()
    assert await results(await model.submit(3)) == [4]
    assert model.seen == [(0, 1), (0, 3)]


async def test_a_deadline_is_set_for_the_moment_that_the_oldest_request_is_due(clock, monkeypatch):
    model, loop, timers = HeldModel(timeoutSeconds=100), asyncio.get_running_loop(), []
    call_later = loop.call_later

    def noting(delay, callback):
        timers.append((delay, callback))
        return call_later(1000, callback)

    monkeypatch.setattr(loop, "call_later", noting)
    (running,) = await model.submit(1)
    clock.now = 30
    (queued,) = await model.submit(2)
    clock.now = 100
    timers[0][1]()
    assert [delay for delay, _ in timers] == [100, 30]
    with pytest.raises((RunTimeout, QueueTimeout)):
        await running
    model.release.set()
    assert await results([queued]) == [6]


async def test_a_request_that_may_not_finish_in_time_goes_behind_one_that_can(clock):
    model = HeldModel(timeoutSeconds=100)
    running, doubtful = await model.submit(1, 2)
    clock.now = 60
    (in_time,) = await model.submit(3)
    clock.now = 70
    model.release.set()
    assert await results([running, doubtful, in_time]) == [12, 6, 4]
    assert model.seen == [(0, 1), (0, 3), (0, 2)]


async def test_a_request_that_waited_for_a_process_is_not_blamed_on_its_model():
    model = HeldModel(timeoutSeconds=0.1)

    async def wait_for_a_process(tensors, worker, split=None):
        with waiting_for_worker():
            await asyncio.Event().wait()

    model.run = wait_for_a_process
    with pytest.raises(QueueTimeout):
        await results(await model.submit(1))


async def test_requests_get_past_a_run_that_hangs_before_their_own_time_is_up():
    model = HeldModel(timeoutSeconds=1.5, has_state=False)
    model.unheld = {2, 3}
    hung, *behind = await model.submit(1, 2, 3)
    assert await results(behind) == [6, 4]
    assert not hung.done()
    model.release.set()
    assert await results([hung]) == [12]
    model.release.clear()
    held = await model.submit(1, 4)
    assert model.scheduler.waiting == 1, "it has one worker again"
    model.release.set()
    await results(held)


async def test_a_hang_does_not_start_afresh_each_time_that_it_loses_its_process():
    class LosingModel(HeldModel):
        async def run(self, tensors, worker, split=None):
            if tensors[0].item() == 1:
                await asyncio.sleep(0.4)  # Less than the third that makes it overdue.
                raise WorkerLost("was killed", ran_for=0.4)
            return await super().run(tensors, worker)

    model = LosingModel(timeoutSeconds=1.5, has_state=False)
    model.release.set()
    hung, behind = await model.submit(1, 2)
    assert await results([behind]) == [6]
    with pytest.raises(RunTimeout):
        await hung


class TimedModel:
    """Each run moves the clock on."""

    inputs = outputs = HeldModel.inputs
    row_dependence = None
    has_state = False
    value_sized = ()

    def __init__(self, clock, *, fixed=0, per_row=0, workers=1, **settings):
        self._clock, self._fixed, self._per_row = clock, fixed, per_row
        self.scheduler = Scheduler(Inference.parse(settings), workers=workers)
        self.batcher = Batcher(self)
        self.runs = []

    async def warmed_up(self):
        await warm_up(self.batcher, devices=1)
        self.runs.clear()
        return self

    async def run(self, tensors, worker, split=None):
        self.runs.append(len(tensors[0]))
        self._clock.now += self._fixed + self._per_row * len(tensors[0])
        return tensors

    async def serve(self, callers):
        calls = (self.scheduler.run(self.batcher, [np.array([1])]) for _ in range(callers))
        await asyncio.gather(*calls)


async def test_a_batch_is_no_larger_than_can_finish_in_time_even_the_first(clock):
    model = await TimedModel(clock, per_row=1, timeoutSeconds=25).warmed_up()
    await model.serve(22)
    assert model.runs[0] == 16


async def test_batches_grow_where_further_rows_cost_nothing(clock):
    model = await TimedModel(clock, fixed=5, timeoutSeconds=30).warmed_up()
    await model.serve(1)
    for _ in range(3):
        await model.serve(64)
    assert (model.runs[:2], model.runs[-1]) == ([1, 3], 64)


@pytest.mark.parametrize(
    ("fields", "rows"),
    [
        ({"per_row": 2**-8}, 16),
        ({"per_row": 2**-10}, 51),
        ({"per_row": 2**-8, "fixed": 2**-4}, 64),
        ({"per_row": 2**-8, "maxBatchSize": 64}, 64),
    ],
    ids=["slow rows", "quick rows", "a costly start", "the user's size"],
)
async def test_a_batch_ends_where_further_rows_would_gain_nothing(clock, fields, rows):
    model = TimedModel(clock, **fields)
    await model.serve(1)
    await model.serve(256)
    assert model.runs[:4] == [1, 64, rows, rows]


async def test_idle_workers_share_what_one_batch_could_hold(clock):
    model = await TimedModel(clock, workers=3).warmed_up()
    await model.serve(12)
    assert model.runs == [4, 4, 4]


async def test_a_cancelled_request_gives_up_its_place():
    model = HeldModel()
    first, cancelled, last = await model.submit(1, 2, 3)
    cancelled.cancel()
    await asyncio.wait([cancelled])
    model.release.set()
    assert await results([first, last]) == [12, 4]
    assert model.seen == [(0, 1), (0, 3)]


async def test_every_worker_takes_from_the_one_queue():
    model = HeldModel(workers=2)
    tasks = await model.submit(1, 2, 3)
    assert model.scheduler.waiting == 1
    model.release.set()
    assert await results(tasks) == [12, 6, 4]
    assert {worker for worker, value in model.seen if value != 3} == {0, 1}


@pytest.mark.parametrize(("balance", "worker"), [("RoundRobin", 0), ("FIFO", 1)])
async def test_only_round_robin_waits_for_the_worker_whose_turn_it_is(balance, worker):
    model = HeldModel(workers=2, mode="InPlace", loadBalance=balance)
    model.unheld = {2, 3}
    held = await model.submit(1)
    await results(await model.submit(2))
    third = await model.submit(3)
    assert model.scheduler.waiting == (balance == "RoundRobin")
    model.release.set()
    await results(held + third)
    assert set(model.seen) == {(0, 1), (1, 2), (worker, 3)}


async def test_a_run_that_nobody_waits_for_is_interrupted_and_the_next_is_not():
    model = HeldModel()
    abandoned, following = await model.submit(1, 2)
    abandoned.cancel()
    await asyncio.wait([abandoned])
    await model.submit()
    assert (model.interrupts, model.scheduler.waiting) == ([1], 1)
    model.release.set()
    assert await results([following]) == [6]
    assert model.interrupts == [1]


async def test_an_unexpected_error_does_not_cost_the_worker():
    model = HeldModel()
    model.release.set()
    crashed, following = await model.submit(0, 2)
    with pytest.raises(ZeroDivisionError):
        await crashed
    assert await results([following]) == [6]
