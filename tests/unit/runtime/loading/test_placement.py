"""How the cores are divided."""

import pytest

from modelet.loading.placement import divide_cpus
from modelet.loading.versions import manager
from modelet.spec.inference import Inference
from tests.support.models import DENSE, HALF_PLUS_TWO, SLOW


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
