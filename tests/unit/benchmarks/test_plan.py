"""What the command line's options make a run do."""

import pytest

from benchmarks.options import parse
from benchmarks.plan import COMPARISONS


def test_overload_starts_no_peer():
    assert parse(["--only=overload"]).entrants() == {"modelet"}


def test_a_peer_runs_only_where_it_takes_part():
    assert list(parse(["--only=small,grpc", "--servers=mosec"]).comparisons()) == ["small"]


def test_a_run_is_planned_for_ten_minutes():
    assert sum(each.seconds for each in COMPARISONS.values()) <= 600


@pytest.mark.parametrize("option", ["--servers=modelet", "--rounds=1", "--modelet=other"])
def test_an_unusual_run_is_not_published(option):
    assert parse([]).is_standard
    assert not parse([option]).is_standard


@pytest.mark.parametrize(
    "arguments", [["--only=w5"], ["--rounds=0"], ["--only=grpc", "--servers=mosec"]]
)
def test_options_that_would_measure_nothing_are_refused(arguments):
    with pytest.raises(SystemExit):
        parse(arguments)
