"""Whenever the proof says that rows stay apart, onnxruntime agrees."""

import os
import random

import onnx

from tests.support.onnx_rows import merging_is_harmless
from tests.support.random_graphs import grow

# Raise this for a longer search after changing a rule.
GRAPHS = int(os.environ.get("MODELET_RANDOM_GRAPHS", "100"))


def test_merged_and_separate_runs_agree_on_every_proven_output():
    proven = 0
    for seed in range(GRAPHS):
        if proto := grow(random.Random(seed), steps=14):
            assert merging_is_harmless(proto), f"seed {seed}:\n{onnx.printer.to_text(proto)}"
            proven += 1

    assert proven > GRAPHS * 0.8
