import asyncio
import threading

import numpy as np
import pytest

from modelet.backends.base import TensorSpec
from modelet.errors import QueueFull, QueueTimeout, RunTimeout
from modelet.serving import jobs, scheduler
from modelet.serving.batching import Batcher
from modelet.serving.scheduler import Scheduler
from modelet.spec.inference import Inference
from tests.support.waiting import eventually


class HeldModel:
    """Runs until it is let go, so that tests decide what is waiting."""

    inputs = outputs = (TensorSpec("x", np.dtype(np.int64), (None,)),)
    why_rows_mix = "It is a test"
    has_state = False

    def __init__(self, *, workers=1, **settings):
        self.release = threading.Event()
        self.seen = []
        self.interrupts = []
        self.scheduler = Scheduler(Inference.parse(settings), workers=workers)
        self._batcher = Batcher(self)

    def run(self, tensors, worker):
        value = tensors[0].item()
        self.seen.append((worker, value))
        assert self.release.wait(30)
        return [np.array([12 // value])]

    def interrupt(self, worker, *, on):
        self.interrupts.append((worker, on))

    async def submit(self, *values):
        calls = [self.scheduler.run(self._batcher, [np.array([value])]) for value in values]
        tasks = [asyncio.create_task(call) for call in calls]
        await asyncio.sleep(0)  # Each task runs as far as the queue,
        await asyncio.sleep(0)  # and the free workers take what they can.
        return tasks


async def results(tasks):
    return [output.item() for (output,) in await asyncio.gather(*tasks)]


@pytest.fixture
def anyio_backend():
    return "asyncio"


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


async def test_a_request_that_could_not_finish_in_time_leaves_the_worker_to_one_that_can(
    monkeypatch,
):
    now = 0
    for module in (scheduler, jobs):
        monkeypatch.setattr(module, "perf_counter", lambda: now)
    model = HeldModel(timeoutSeconds=100)
    running, too_late = await model.submit(1, 2)
    await asyncio.to_thread(eventually, lambda: model.seen)
    now = 60
    (in_time,) = await model.submit(3)
    now = 70
    model.release.set()
    with pytest.raises(QueueTimeout):
        await too_late
    assert await results([running, in_time]) == [12, 4]
    assert model.seen == [(0, 1), (0, 3)]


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


async def test_round_robin_waits_for_the_worker_whose_turn_it_is():
    model = HeldModel(workers=2, mode="InPlace", loadBalance="RoundRobin")
    model.release.set()
    for value in (1, 2, 3, 4):
        await results(await model.submit(value))
    assert model.seen == [(0, 1), (1, 2), (0, 3), (1, 4)]


async def test_a_run_that_nobody_waits_for_is_interrupted_and_the_next_is_not():
    model = HeldModel()
    abandoned, following = await model.submit(1, 2)
    abandoned.cancel()
    await asyncio.wait([abandoned])
    assert model.interrupts == [(0, True)]
    model.release.set()
    assert await results([following]) == [6]
    assert model.interrupts == [(0, True), (0, False)]


async def test_a_crash_does_not_cost_the_worker():
    model = HeldModel()
    model.release.set()
    crashed, following = await model.submit(0, 2)
    with pytest.raises(ZeroDivisionError):
        await crashed
    assert await results([following]) == [6]
