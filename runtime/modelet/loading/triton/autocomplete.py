"""Applies a configuration to a loaded model, completing a partial one as Triton does."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from modelet.model import Runner
from modelet.serving.scheduling.row_by_row import RowByRow
from modelet.serving.triton.config import TensorConfig, TritonConfig
from modelet.serving.triton.labels import why_labels_misfit
from modelet.serving.triton.shapes import Reshaped
from modelet.tensors import Shape, TensorSpec

logger = logging.getLogger(__name__)

_TRITONS_DEFAULT_BATCH_SIZE = 4


def configure(
    runner: Runner, config: TritonConfig, inputs: Collection[str], outputs: Collection[str]
) -> Reshaped:
    """Completes the configuration first, which takes all of a signature's tensors."""
    if not isinstance(runner, RowByRow):  # To Triton, its first dimensions are fixed.
        config = _completed(
            config,
            dict(zip(inputs, runner.inputs, strict=True)),
            dict(zip(outputs, runner.outputs, strict=True)),
        )
    reshaped = Reshaped(runner, config, inputs, outputs)
    for name, shown in zip(outputs, reshaped.outputs, strict=True):
        if (entry := config.outputs.get(name)) and entry.labels and shown.shape is not None:
            _check_labels(name, entry, shown.shape, config)
    return reshaped


def _check_labels(name: str, entry: TensorConfig, shape: Shape, config: TritonConfig) -> None:
    """Only classification reads labels, and refuses any that misfit. One too many is a header row,
    unless they are the two classes of a single score."""
    count, by_row = len(entry.labels), bool(config.max_batch_size)
    if fault := why_labels_misfit(count, name, shape, by_row=by_row):
        why = f"{entry.label_filename!r} has {fault}, or remove label_filename."
        if count > 2 and not why_labels_misfit(count - 1, name, shape, by_row=by_row):
            raise config.refusal(why)
        logger.warning("%s: requests for classification will be refused. %s", config.title, why)


def _completed(
    config: TritonConfig, inputs: Mapping[str, TensorSpec], outputs: Mapping[str, TensorSpec]
) -> TritonConfig:
    if config.max_batch_size or (config.inputs and config.outputs):
        return config
    if not all(node.shape and node.has_rows for node in (*inputs.values(), *outputs.values())):
        return config
    for entries, nodes in ((config.inputs, inputs), (config.outputs, outputs)):
        if any(_has_first_dimension(entries[name], nodes.get(name)) for name in entries):
            return replace(config, lists_rows=True)
    return replace(
        config,
        max_batch_size=_TRITONS_DEFAULT_BATCH_SIZE,
        inputs={name: _batched(entry) for name, entry in config.inputs.items()},
        outputs={name: _batched(entry) for name, entry in config.outputs.items()},
    )


def _has_first_dimension(entry: TensorConfig, node: TensorSpec | None) -> bool:
    if node is None or not entry.has_type_or_shape:
        return False
    ranks = {len(shape) for shape in (node.shape, node.misdeclared) if shape}
    return len(entry.shape if entry.reshape is None else entry.reshape) in ranks


def _batched(entry: TensorConfig) -> TensorConfig:
    reshape = None if entry.reshape is None else (None, *entry.reshape)
    return replace(entry, shape=(None, *entry.shape), reshape=reshape)
