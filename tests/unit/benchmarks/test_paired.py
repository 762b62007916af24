"""The statistics behind every ratio that the benchmarks report."""

import random

import pytest

from benchmarks.paired import Estimate, estimate, number, ratio, turns


# As the published tables of the sign test give them.
@pytest.mark.parametrize(
    ("count", "ranks"), [(6, (1, 6)), (8, (1, 8)), (9, (2, 8)), (12, (3, 10)), (20, (6, 15))]
)
def test_the_interval_lies_between_the_sign_tests_ranks(count, ranks):
    values = random.sample(range(1, count + 1), count)

    assert estimate(values) == Estimate((count + 1) / 2, ranks)


def test_five_samples_give_no_interval():
    assert estimate([1, 2, 3, 4, 5]) == Estimate(3, None)
    assert estimate([2]).times() == "2.00x"


def test_a_lead_shows_though_the_ranges_overlap():
    theirs = [100, 150, 110, 140, 95, 160]
    ours = [120, 177, 132, 168, 115.9, 192]

    assert ratio(ours, theirs).times() == "1.20x (1.18 to 1.22)"
    assert str(estimate(theirs)) == "125 (95 to 160)"


def test_each_takes_one_turn_a_round_and_is_as_often_early_as_late():
    taken = list(turns("abc", rounds=10))

    assert all(sorted(taken[at : at + 3]) == ["a", "b", "c"] for at in range(0, 30, 3))
    assert len({sum(at for at, each in enumerate(taken) if each == one) for one in "abc"}) == 1


def test_numbers_have_three_digits():
    assert [number(n) for n in (22_949, 999.7, 46.14, 0.2, 0)] == [
        *("22,900", "1,000", "46.1", "0.2", "0")
    ]
