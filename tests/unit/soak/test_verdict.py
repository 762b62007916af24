import pytest

from tests.soak import flatness
from tests.soak.report import problems
from tests.soak.tally import Tally

STEADY = {"Anonymous MiB": 150, "Threads": 10, "Descriptors": 40}


def trends(name="Threads", added=lambda second: 0, *, seconds=100):
    samples = [{**STEADY, name: STEADY[name] + added(second)} for second in range(seconds)]
    return flatness.trends(samples)


@pytest.mark.parametrize(
    ("name", "each_second"), [("Anonymous MiB", 0.2), ("Threads", 0.05), ("Descriptors", 0.1)]
)
def test_steady_growth_fails(name, each_second):
    (problem,) = problems(Tally(), trends(name, lambda second: second * each_second))
    assert problem.startswith(f"{name} grew")


@pytest.mark.parametrize(
    "added",
    [
        pytest.param(lambda second: 5 * min(second, 20), id="warm-up"),
        pytest.param(lambda second: 100 * (second in (85, 99)), id="spikes"),
    ],
)
def test_what_does_not_go_on_growing_passes(added):
    assert problems(Tally(), trends("Anonymous MiB", added)) == []


def test_a_run_that_is_too_short_to_judge_fails():
    (problem,) = problems(Tally(), trends(seconds=10))
    assert "cannot be judged" in problem


def test_one_failed_request_among_many_fails():
    tally = Tally()
    for number in range(100):
        with tally.trying("predict"):
            if number == 50:
                raise ConnectionResetError
    (problem,) = problems(tally, trends())
    assert "predict: ConnectionResetError" in problem


def test_a_run_that_left_something_out_fails():
    tally = Tally()
    tally.expect("predict", "good version")
    tally.count("predict")
    assert problems(tally, trends()) == ["The run never had: good version."]
