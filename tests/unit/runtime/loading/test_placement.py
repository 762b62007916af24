"""How the cores are divided, and which batches stay on the event loop."""

import asyncio
import threading

import numpy as np
import pytest

from modelet.backends.onnx.runner import OnnxRunner
from modelet.loading.placement import divide_cpus
from modelet.loading.versions import manager
from modelet.serving.scheduling import batcher
from modelet.serving.scheduling.batcher import QUICK_SECONDS, InlineEstimator
from modelet.spec.inference import Inference
from tests.support.models import DENSE, HALF_PLUS_TWO, SLOW, identity


@pytest.mark.parametrize(
    ("cpus", "settings", "uses_threads", "expected"),
    [
        (1, {}, True, (1, 1)),
        (2, {}, True, (1, 2)),
        (7, {}, True, (1, 7)),
        (8, {}, True, (2, 4)),
        (10, {}, True, (2, 5)),
        (8, {}, False, (8, 1)),
        (8, {"mode": "Sequential"}, True, (8, 1)),
        (8, {"mode": "InPlace"}, True, (8, 1)),
        (8, {"workers": 1}, False, (1, 8)),
        (8, {"workers": 3}, True, (3, 2)),
        (8, {"threadsPerWorker": 2}, True, (4, 2)),
        (2, {"threadsPerWorker": 4}, True, (1, 4)),
        (2, {"workers": 4, "threadsPerWorker": 3}, True, (4, 3)),
    ],
)
def test_what_the_settings_leave_open_fills_the_quota(cpus, settings, uses_threads, expected):
    hardware = divide_cpus(cpus, Inference.parse(settings), uses_threads=uses_threads)
    assert (hardware.workers, hardware.threads_per_worker) == expected


@pytest.mark.parametrize(
    ("graph", "expected"), [(DENSE, (1, 3)), (HALF_PLUS_TWO, (3, 1)), (SLOW, (3, 1))]
)
def test_a_graph_that_threads_cannot_help_gets_workers(load, monkeypatch, graph, expected):
    monkeypatch.setattr(manager, "usable_cpus", lambda: 3)
    hardware = load(graph).hardware
    assert (hardware.workers, hardware.threads_per_worker) == expected


def test_more_threads_than_cores_are_given_with_a_warning(load, monkeypatch, caplog):
    monkeypatch.setattr(manager, "usable_cpus", lambda: 2)
    assert load(DENSE, inference={"workers": 3}).hardware.workers == 3
    assert "3 threads in all" in caplog.text


def test_a_batch_is_quick_only_up_to_the_size_that_was_seen_to_be():
    learned = InlineEstimator()
    assert not learned.is_quick("short", 1)
    learned.note("short", 2, QUICK_SECONDS / 4.1)
    assert [learned.is_quick("short", rows) for rows in (1, 8, 9)] == [True, True, False]
    assert not learned.is_quick("long", 1)
    learned.note("short", 8, QUICK_SECONDS * 2)
    assert [learned.is_quick("short", rows) for rows in (4, 5)] == [True, False]


@pytest.mark.parametrize(
    ("graph", "tensors", "inference", "expected"),
    [
        (HALF_PLUS_TWO, [np.ones((1, 1), np.float32)], {}, [False, True]),
        (HALF_PLUS_TWO, [np.ones((1, 1), np.float32)], {"mode": "InPlace"}, [False, True]),
        (HALF_PLUS_TWO, [np.ones((1, 1), np.float32)], {"mode": "Sequential"}, [False, False]),
        (SLOW, [np.ones(1, np.float32), np.array(1)], {}, [False, False]),
        (identity("string"), [np.array([b"a"], object)], {}, [False, False]),
    ],
    ids=["batched", "in place", "sequential", "a loop", "texts"],
)
def test_only_a_model_whose_time_follows_from_shapes_runs_on_the_event_loop(
    load, monkeypatch, graph, tensors, inference, expected
):
    model, on_loop, run = load(graph, inference=inference), [], OnnxRunner.run

    def noting_the_thread(*arguments):
        on_loop.append(threading.current_thread() is threading.main_thread())
        return run(*arguments)

    async def twice():
        for _ in range(2):
            await model.predict(model.signature(""), tensors)

    monkeypatch.setattr(OnnxRunner, "run", noting_the_thread)
    monkeypatch.setattr(batcher, "QUICK_SECONDS", 1000)
    asyncio.run(twice())
    assert on_loop == expected
