"""How a batch of texts is divided into runs."""

import asyncio

import numpy as np
import pytest

from modelet.serving.scheduling.batcher import Batcher
from modelet.serving.scheduling.padding import PaddingBatcher, runs_by_length
from modelet.tensors import TensorSpec

SLOW, QUICK = 1e-3, 1e-7  # Seconds for a token: an encoder on one core, and on a GPU.


def lengths_by_run(lengths, token_seconds):
    runs = runs_by_length([(1, length) for length in lengths], token_seconds)
    return [[lengths[at] for at in run] for run in runs]


@pytest.mark.parametrize(
    ("token_seconds", "runs"),
    [(SLOW, [[128, 120], [90, 84], [83], [65]]), (QUICK, [[128, 120, 90, 84, 83, 65]])],
)
def test_texts_are_sorted_and_parted_where_padding_would_cost_more(token_seconds, runs):
    assert lengths_by_run([84, 128, 65, 90, 120, 83], token_seconds) == runs


def test_a_run_is_bounded_by_tokens_unless_the_model_is_quick():
    assert lengths_by_run([16] * 64, SLOW) == [[16] * 32] * 2
    assert lengths_by_run([256] * 5, SLOW) == [[256, 256], [256, 256], [256]]
    assert lengths_by_run([512] * 2, SLOW) == [[512], [512]]
    assert lengths_by_run([8192, 8192], SLOW) == [[8192], [8192]]
    assert lengths_by_run([512] * 64, QUICK) == [[512] * 64]


class Doubler:
    inputs = outputs = (TensorSpec("ids", np.dtype(np.int64), (None, None)),)
    has_state, row_dependence = False, None

    def __init__(self):
        self.shapes = []

    async def run(self, tensors, worker):
        self.shapes.append(tensors[0].shape)
        return [tensors[0] * 2]


def test_each_request_gets_its_own_tokens_from_whichever_run_had_it():
    runner = Doubler()
    batcher = PaddingBatcher(Batcher(runner), [0], [[1]], SLOW)
    shapes = [(1, 70), (2, 128), (1, 66), (1, 125)]
    requests = [[np.arange(rows * size).reshape(rows, size) + size] for rows, size in shapes]

    results = asyncio.run(batcher.run(requests, [rows for rows, _ in shapes], 0))

    assert runner.shapes == [(3, 128), (2, 70)]
    assert [each.tolist() for (each,) in results] == [(each * 2).tolist() for (each,) in requests]
