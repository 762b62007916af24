"""Decides whether a partial configuration batches, as Triton's auto-completion does."""

from collections.abc import Mapping
from dataclasses import replace

from modelet.serving.triton.config import TensorConfig, TritonConfig
from modelet.tensors import TensorSpec

_TRITONS_DEFAULT_BATCH_SIZE = 4


def completed(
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
