from types import SimpleNamespace

import pytest

from modelet.workers import admission
from modelet.workers.admission import Admission, Call


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    time = SimpleNamespace(now=100)
    monkeypatch.setattr(admission, "monotonic", lambda: time.now)
    return time


def enter(gate, count, *, is_load=False):
    calls = [Call(30, is_load) for _ in range(count)]
    for call in calls:
        gate.enter(call)
    return calls


def started(calls):
    return [bool(call.started) for call in calls]


def test_calls_beyond_the_limit_wait_their_turn_unless_they_give_up():
    gate = Admission(max_calls=2, crashes=0)
    calls = enter(gate, 5)
    assert (started(calls), gate.alone) == ([True, True, False, False, False], None)
    gate.leave(calls[2])
    gate.leave(calls[0])
    assert started(calls[2:]) == [False, True, False]


def test_after_a_crash_calls_go_alone_for_five_seconds_from_the_first_request(clock):
    gate = Admission(max_calls=16, crashes=1)
    gate.leave(*enter(gate, 1, is_load=True))
    clock.now += 60
    calls = enter(gate, 4)
    gate.leave(calls[0])
    assert (started(calls), gate.alone) == ([True, True, False, False], calls[1])
    clock.now += 6
    gate.leave(calls[1])
    assert (started(calls), gate.alone) == ([True] * 4, None)


@pytest.mark.parametrize(("crashes", "seconds"), [(1, 1), (3, 4)])
def test_a_slow_call_is_passed_and_nobody_is_then_blamed(clock, crashes, seconds):
    gate = Admission(max_calls=16, crashes=crashes)
    slow, other = enter(gate, 2)
    clock.now += seconds - 0.1
    gate.pass_slow_call()
    assert (gate.alone, other.started) == (slow, 0)
    clock.now += 0.2
    gate.pass_slow_call()
    assert (gate.alone, bool(other.started)) == (None, True)


def test_the_end_of_the_process_wakes_those_that_wait_and_starts_none():
    gate = Admission(max_calls=16, crashes=1)
    (culprit,), waiting = enter(gate, 1), Call(30, False)
    turn = gate.enter(waiting)
    gate.close()
    gate.leave(culprit)
    assert (turn.done(), waiting.started, gate.alone) == (True, 0, culprit)
