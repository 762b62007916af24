"""Builds the graph of a model that BigDL or Analytics Zoo saved with `saveModel`."""

from pathlib import Path

import numpy as np

from modelet.backends.onnx.translators.bigdl.file import read_model
from modelet.backends.onnx.translators.bigdl.ports import plan_ports
from modelet.backends.onnx.translators.graph_writer import build_graph
from modelet.model import TranslationOptions


def translate(source: Path, target: Path, options: TranslationOptions) -> None:
    """Writes `target`, and the weights beside it as `<target>.data`. Raises ModelLoadFailed."""
    model = read_model(source, options.companions)
    with np.errstate(all="ignore"):  # Weights that are not finite stay so, as in BigDL.
        build_graph(target, model.float_type, plan_ports(model).write)
