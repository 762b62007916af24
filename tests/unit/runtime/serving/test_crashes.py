from types import SimpleNamespace

import numpy as np
import pytest

from modelet.errors import WorkerCrashed
from modelet.serving import crashes
from modelet.serving.crashes import CrashingInputs, Offenders

CRASH = WorkerCrashed("It crashed.", restart_seconds=1, would_repeat=True)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    time = SimpleNamespace(now=100)
    monkeypatch.setattr(crashes, "monotonic", lambda: time.now)
    return time


def test_a_caller_waits_five_restarts_from_its_second_crash_and_only_for_others(clock):
    offenders = Offenders()
    offenders.note_crash("bad", CRASH)
    offenders.note_request("good")
    assert (offenders.seconds_to_wait("bad"), offenders.must_share("bad")) == (0, False)
    offenders.note_crash("bad", CRASH)
    assert [offenders.seconds_to_wait(each) for each in ("bad", "good")] == [5, 0]
    assert offenders.must_share("bad")

    clock.now += 61
    offenders.note_crash("bad", CRASH)
    offenders.note_request("bad")
    assert (offenders.seconds_to_wait("bad"), offenders.must_share("bad")) == (0, False)

    clock.now += 66
    offenders.note_request("bad")
    assert not offenders.recent


def test_the_same_inputs_are_refused_for_a_minute_and_no_others(clock):
    known, inputs = CrashingInputs(), [np.zeros((2, 0)), np.array([b"a", b"bc"], object)]
    known.note(inputs, CRASH)
    with pytest.raises(WorkerCrashed, match=r"were not run.*It crashed"):
        known.refuse_repeat([each.copy() for each in inputs])
    known.refuse_repeat([np.zeros((3, 0)), inputs[1]])
    known.refuse_repeat([inputs[0], np.array([b"ab", b"c"], object)])
    clock.now += 61
    known.refuse_repeat(inputs)
    assert not known.recent


def test_inputs_that_ran_out_of_memory_may_be_tried_again():
    known = CrashingInputs()
    known.note([np.zeros(1)], WorkerCrashed("It ran out of memory."))
    assert not known.recent
