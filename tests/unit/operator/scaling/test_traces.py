"""The autoscaler's count, on traces of load. A trace gives the load at each second."""

import math
import random
from itertools import groupby, pairwise

import pytest

from modelet.spec.autoscaling import Autoscaling
from modelet_operator.pods.samples import Sample
from modelet_operator.scaling.count import count_for

POLICY = {"maxReplicas": 10, "targetConcurrency": 10}


def counts(trace, seconds, *, start=1, cpu=lambda _: 0, restarts=(), partial=(), **policy):
    """The count every other second. Where the trace gives None, no pod could be read."""
    policy = Autoscaling.parse(POLICY | policy)
    replicas, grown_at, samples, history = start, -math.inf, [], {}
    for now in range(2, seconds + 1, 2):
        load = trace(now)
        samples = [] if now in restarts else samples[-200:]
        is_complete = load is not None and now not in partial
        samples.append(Sample(now - 2, now, load or 0, cpu(now), is_complete))
        count = count_for(policy, replicas, samples, grown_at=grown_at, now=now)
        grown_at = now if count and count.replicas > replicas else grown_at
        history[now] = replicas = count.replicas if count else replicas
    return history


def changes(history):
    return {
        now: history[now] for before, now in pairwise(history) if history[now] != history[before]
    }


def turns(history):
    """How often the count changed its direction."""
    values = [count for count, _ in groupby(history.values())]
    return len(list(groupby(later > earlier for earlier, later in pairwise(values)))) - 1


def test_a_step_up_is_met_within_seconds_and_a_step_down_only_after_the_wait():
    history = counts(lambda now: 60 if 100 < now <= 400 else 5, 1000)

    assert (history[100], history[102] > 1, history[106]) == (1, True, 6)
    assert {history[now] for now in range(106, 700, 2)} == {6}
    assert history[706] == history[1000] == 1


def test_a_spike_grows_the_count_once_and_its_repeats_change_nothing():
    history = counts(lambda now: 80 if now % 120 in (100, 102, 104) else 5, 1200)

    assert turns(history) == 0
    assert {history[now] for now in range(110, 1201, 2)} <= {6, 7, 8}


def test_a_slow_wave_is_followed_without_falling_behind_or_flapping():
    chance = random.Random(0)

    def wave(now):
        return 45 - 40 * math.cos(now * math.tau / 3600)

    history = counts(lambda now: wave(now) * chance.uniform(0.8, 1.2), 7200)

    assert turns(history) == 3
    assert all(wave(now) <= 1.3 * 10 * count for now, count in history.items())
    assert (history[1800] >= 8, history[3700] <= 2) == (True, True)


@pytest.mark.parametrize("load", [19, 20, 21, 22, 23])
@pytest.mark.parametrize("wait", [60, 300])
def test_noise_around_a_boundary_never_makes_it_flap(load, wait):
    chance = random.Random(load)

    history = counts(lambda _: chance.gauss(load, 2), 3600, start=2, scaleDownSeconds=wait)

    assert len(changes(history)) <= 1


def test_a_load_that_fills_the_replicas_exactly_needs_no_more():
    assert counts(lambda _: 30, 600, start=8)[600] == 3


def test_missing_data_is_never_taken_for_idleness():
    history = counts(lambda now: None if 100 < now <= 1000 else 1, 1400, start=4)

    assert changes(history) == {1300: 1}


def test_a_reading_that_goes_missing_now_and_then_does_not_keep_it_from_shrinking():
    assert counts(lambda now: None if now % 20 == 10 else 1, 320, start=4)[320] == 1


def test_the_pods_that_can_be_read_may_grow_the_count_but_not_shrink_it():
    history = counts(lambda now: 70 if now < 100 else 0, 1000, partial=range(1001))

    assert history[20] == history[1000] == 7


def test_a_restart_changes_nothing_and_only_delays_shrinking():
    assert changes(counts(lambda _: 38, 900, start=4, restarts={100, 104, 500})) == {}
    assert changes(counts(lambda _: 1, 900, start=4, restarts={200})) == {498: 1}


def test_the_bounds_hold_and_a_change_of_them_applies_at_once():
    assert max(counts(lambda _: 1000, 60).values()) == 10
    assert counts(lambda _: 0, 900, start=6, minReplicas=3)[900] == 3
    assert counts(lambda _: 0, 900, start=6, minReplicas=0)[900] == 1
    assert counts(lambda _: None, 2, start=12)[2] == 10
    assert counts(lambda _: None, 2, minReplicas=4)[2] == 4


@pytest.mark.parametrize(("load", "cpu", "replicas"), [(50, 1, 5), (10, 3, 6)])
def test_with_both_targets_the_one_that_needs_more_decides(load, cpu, replicas):
    history = counts(lambda _: load, 400, start=9, cpu=lambda _: cpu, targetCPUUtilization=50)

    assert history[400] == replicas


def test_the_reason_has_the_load_the_target_and_the_limit():
    samples = [Sample(0, 6, 250, 0, True)]

    count = count_for(Autoscaling.parse(POLICY), 1, samples, now=6)

    assert count.why == (
        "250.0 requests at a time over 6 s, and targetConcurrency is 10. That takes 25, but "
        "maxReplicas is 10."
    )
