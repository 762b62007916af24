import numpy as np
import pytest

from modelet.errors import InferenceFailed
from modelet.model import Interrupt, RowsLost, Split
from modelet.workers.pieces import run_in_pieces


def in_fours(run, interrupt=None):
    tensors = [np.arange(10), np.array(2), np.ones(10)]
    return run_in_pieces(run, tensors, Split(10, 4, [True, False]), ["y"], interrupt or Interrupt())


def test_only_the_inputs_that_have_rows_are_cut():
    seen = []

    def run(tensors):
        seen.append([each.size for each in tensors])
        return [tensors[0] * tensors[1]]

    assert in_fours(run)[0].tolist() == list(range(0, 20, 2))
    assert seen == [[4, 1, 10], [4, 1, 10], [2, 1, 10]]


@pytest.mark.parametrize(
    ("output", "words"), [(lambda x: np.zeros(4), "a row for each"), (np.diag, "changes with")]
)
def test_outputs_that_do_not_follow_the_rows_are_not_joined(output, words):
    with pytest.raises(RowsLost, match=words):
        in_fours(lambda tensors: [output(tensors[0])])


def test_an_interrupted_request_runs_no_more_of_its_pieces():
    interrupt, seen = Interrupt(), []
    with pytest.raises(InferenceFailed, match="interrupted"):
        in_fours(lambda tensors: seen.append(interrupt.set()) or tensors[:1], interrupt)
    assert len(seen) == 1
