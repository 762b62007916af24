import math

import pytest

from modelet.workers.admission import Admission, Call
from modelet.workers.stalls import Stalls


def running(*, after_crash, is_load=False):
    admission = Admission(max_calls=16, crashes=int(after_crash))
    admission.enter(Call(math.inf if is_load else 30, is_load))
    return admission


@pytest.mark.parametrize(
    ("earlier", "left"), [([], 10), ([0.5], 10), ([4], 6), ([4, 0.5, 2], 4), ([10], 3), ([9, 9], 3)]
)
def test_the_time_that_the_gil_was_held_adds_up_over_restarts(earlier, left):
    stalls = Stalls()
    for seconds in earlier:
        stalls.note_exit(seconds, running(after_crash=True), found_call=False)
    assert stalls.allowed(running(after_crash=True)) == pytest.approx(left)


def test_it_no_longer_counts_once_the_call_is_found_or_the_search_is_over():
    stalls = Stalls()
    stalls.note_exit(10, running(after_crash=False), found_call=False)
    assert stalls.allowed(running(after_crash=False)) == 10
    stalls.note_exit(3, running(after_crash=True), found_call=True)
    assert stalls.allowed(running(after_crash=True)) == 10


@pytest.mark.parametrize(("is_load", "allowed"), [(False, 8), (True, 3)])
def test_a_request_as_slow_as_earlier_ones_is_not_blamed_for_another(is_load, allowed):
    stalls = Stalls()
    stalls.note_answer(4, running(after_crash=False, is_load=is_load).running)
    stalls.note_exit(10, running(after_crash=False), found_call=False)
    assert stalls.allowed(running(after_crash=True)) == pytest.approx(allowed)
