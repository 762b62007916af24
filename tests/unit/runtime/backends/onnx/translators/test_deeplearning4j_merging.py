"""Warm-up must find inputs that a network takes, or its requests would never be merged."""

import numpy as np
import pytest

from modelet.backends.onnx import open_model
from tests.support.deeplearning4j import (
    Loaded,
    chain,
    graph,
    layer,
    preprocessor,
    vertex,
    write_zip,
)

POOL = layer("SubsamplingLayer", kernelSize=[2, 2], stride=[2, 2], poolingType="MAX")
# Each with the number of its parameters.
NETWORKS = {
    "picture": (chain(POOL, preprocessor("CnnToFeedForward", (1, 14, 3)), layer("LossLayer")), 0),
    "small table": (chain(layer("EmbeddingLayer", 2, 1)), 3),
    "merged inputs": (
        graph(
            ["a", "b"], both=(vertex("Merge"), "a", "b"), out=(layer("DenseLayer", 5, 1), "both")
        ),
        6,
    ),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_the_examples_for_warm_up_run(tmp_path, name):
    configuration, count = NETWORKS[name]
    model = Loaded(write_zip(tmp_path / "model.zip", configuration, np.ones(count)), tmp_path)
    examples = open_model(model.file).describe().examples

    (answer,) = model.run(*(examples[each] for each in model.cut.inputs))

    assert len(answer) == 3
    assert model.info.row_dependence is None
