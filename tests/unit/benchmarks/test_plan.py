"""What the command line's options make a run do."""

import pytest

from benchmarks.options import parse


def planned(*arguments):
    return [
        (launch.server, [case.name for case in launch.cases])
        for launch in parse(arguments).launches()
    ]


def test_overload_follows_the_peak_on_the_same_server_and_starts_no_peer():
    assert planned("--only=overload") == [("modelet", ["minilm", "overload"])]


def test_a_peer_is_started_once_for_each_setting():
    assert planned("--only=small,latency,grpc", "--servers=triton") == [
        ("triton", ["latency", "small", "grpc"]),
        ("triton", ["small", "grpc"]),
        ("triton", ["small", "grpc"]),
    ]


@pytest.mark.parametrize(
    "option",
    ["--only=small", "--servers=modelet", "--rounds=1", "--duration-scale=0.5", "--modelet=other"],
)
def test_a_partial_run_is_not_published(option):
    assert parse([]).is_full
    assert not parse([option]).is_full


@pytest.mark.parametrize(
    "arguments", [["--only=w5"], ["--rounds=0"], ["--only=grpc", "--servers=mosec"]]
)
def test_options_that_would_measure_nothing_are_refused(arguments):
    with pytest.raises(SystemExit):
        parse(arguments)
