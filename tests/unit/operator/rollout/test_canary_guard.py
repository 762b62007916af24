"""When a canary has failed too often, from the tallies of its stable pods."""

import numpy as np
import pytest

from modelet.spec.pod_api import Load, Tally, Trial
from modelet_operator.pods.tallies import Counts, TrialLog
from modelet_operator.rollout.canary_guard import fails_more, judge

TRIAL = Trial(revision="c", spec="s", percent=10, max_error_percent=1)


def a_load(*counts, trial=TRIAL):
    tally = Tally(trial=trial, last_failure="status 500", **Counts(*counts)._asdict())
    return Load.model_construct(canary_tally=tally)


def seconds_until_pulled(*phases, seed=0):
    """Each phase is seconds, then requests a second and the rate of failure for either side."""
    random, log, total, now = np.random.default_rng(seed), TrialLog(TRIAL, now=0), np.zeros(4), 0
    for seconds, *sides in phases:
        for _ in range(seconds // 2):
            now += 2
            for side, (speed, rate) in enumerate(sides):
                total[2 * side :][:2] += 2 * speed, random.binomial(2 * speed, rate)
            log.add({"pod": a_load(*map(int, total))}, now=now)
            if judge(log, now=now):
                return now
    return None


@pytest.mark.parametrize(
    ("counts", "is_proved"),
    [
        ((10, 10, 90, 0), True),
        ((9, 9, 9000, 0), False),
        ((11, 11, 11, 0), True),
        ((100, 100, 1, 0), False),
        ((100, 100, 0, 0), False),
        ((200, 20, 1800, 0), True),
        ((1000, 20, 9000, 0), False),
        ((2000, 50, 18_000, 0), True),
        ((10**7, 10**5, 10**8, 0), False),
        ((10**4, 3000, 10**5, 30_000), False),
        ((10**4, 3500, 10**5, 30_000), True),
        ((1000, 1000, 1000, 1000), False),
        ((1000, 10, 1000, 500), False),
    ],
)
def test_the_less_it_exceeds_the_margin_the_more_requests_it_takes(counts, is_proved):
    assert fails_more(Counts(*counts), 0.01) == is_proved


def test_a_margin_of_zero_still_allows_for_chance():
    assert fails_more(Counts(10**4, 10, 10**5, 0), 0)
    assert not fails_more(Counts(10**4, 15, 10**5, 100), 0)


@pytest.mark.parametrize("speeds", [(1, 9), (45, 5), (500, 500)])
@pytest.mark.parametrize("rate", [0.005, 0.3])
def test_a_canary_that_is_as_bad_as_the_stable_model_stays_for_an_hour(speeds, rate):
    assert seconds_until_pulled((3600, *((speed, rate) for speed in speeds))) is None


def test_a_good_hour_does_not_hide_that_it_now_fails():
    stable = (90, 0)

    assert 3600 < seconds_until_pulled((3600, (10, 0), stable), (60, (10, 1), stable)) <= 3604


def test_a_burst_that_is_within_the_margin_over_twenty_seconds_is_forgiven():
    good, burst = (60, (500, 0), (500, 0)), (2, (500, 0.08), (500, 0))

    assert seconds_until_pulled(good, burst, good) is None


def test_a_burst_is_not_judged_alone_because_the_requests_end_with_it():
    good, burst = (60, (500, 0), (500, 0)), (2, (500, 0.08), (500, 0))

    assert seconds_until_pulled(good, burst, (60, (0, 0), (0, 0))) is None


@pytest.mark.parametrize(
    ("losses", "pulled_at"), [((60, 62), None), ((60, 80), 80), ((60, 62, 700), None)]
)
def test_a_pod_that_is_lost_once_is_forgiven_but_not_one_that_keeps_dying(losses, pulled_at):
    log, lost, verdicts = TrialLog(TRIAL, now=0), 0, []
    for now in range(2, 800, 2):
        lost += 50 * (now in losses)
        log.add({"a": a_load(25 * now, lost, 225 * now, 0, 0, 0, lost)}, now=now)
        verdicts += [now] if judge(log, now=now) else []

    assert min(verdicts, default=None) == pulled_at


def test_counts_add_up_over_pods_that_go_or_restart_and_leave_out_another_trials():
    log, other = TrialLog(TRIAL, now=0), TRIAL.model_copy(update={"revision": "earlier"})

    log.add({"a": a_load(4, 4, 40), "b": a_load(3, 3, 30)}, now=2)
    log.add({"a": a_load(5, 5, 50), "c": a_load(99, 99, 99, trial=other)}, now=4)
    assert judge(log, now=4) is None
    log.add({"a": a_load(2, 2, 20, 1), "b": a_load(3, 3, 30)}, now=6)

    assert judge(log, now=6).message == (
        "failed 10 of 10 requests while the stable model failed 1 of 100, and "
        "maxErrorPercent is 1. Its last failure: status 500."
    )


def test_the_figure_in_status_changes_ever_less_often():
    log, changes = TrialLog(TRIAL, now=0), []
    for now in range(2, 1300, 2):
        before = log.reported
        log.add({"a": a_load(now, 0, now, 0, now, now)}, now=now)
        changes += [now] if log.reported != before else []

    assert changes == [2, 12, 24, 48, 96, 192, 384, 684, 984, 1284]
