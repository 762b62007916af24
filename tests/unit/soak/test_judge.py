import numpy as np
import pytest

from tests.soak.judge import Fault, Judge
from tests.soak.model import unique_rows


@pytest.fixture
def judge():
    judge = Judge()
    judge.good_versions |= {1, 3}
    return judge


def test_a_right_answer_passes_and_its_version_becomes_the_newest(judge):
    x = unique_rows(3)
    judge.answer(x, (x + 3).tolist(), "3", at_least=1)
    judge.answer(x, x + 1, "1", at_least=1)  # Sent before the swap, and read after it.
    assert judge.newest == 3


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        pytest.param(lambda x: x + 1, "3 of 3 rows", id="another version's"),
        pytest.param(lambda x: unique_rows(3) + 3, "3 of 3 rows", id="a neighbour's"),
        pytest.param(lambda x: x[::-1] + 3, "2 of 3 rows", id="out of order"),
        pytest.param(lambda x: np.nextafter(x + 3, 0), "3 of 3 rows", id="off by one bit"),
        pytest.param(lambda x: x * np.nan, "3 of 3 rows", id="not numbers"),
        pytest.param(lambda x: x[:2] + 3, "shape", id="a row short"),
    ],
)
def test_a_wrong_answer_is_a_fault(judge, answer, words):
    x = unique_rows(3)
    with pytest.raises(Fault, match=words):
        judge.answer(x, answer(x), "3", at_least=0)


@pytest.mark.parametrize(
    ("version", "named", "words"),
    [(2, "2", "no good one"), (1, "1", "after 3 had"), (3, None, "names no version")],
)
def test_a_broken_replaced_or_unnamed_version_is_a_fault(judge, version, named, words):
    x = unique_rows(1)
    with pytest.raises(Fault, match=words):
        judge.answer(x, x + version, named, at_least=3)
