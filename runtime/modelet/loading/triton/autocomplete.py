"""Narrows a model to what its configuration lists, and completes a partial one as Triton does."""

import logging
from collections.abc import Collection, Mapping
from dataclasses import replace

from modelet.errors import InvalidSignature, listed
from modelet.loading.signatures.declared import Check
from modelet.model import Cut, ModelInfo, Runner, StoredSignature
from modelet.serving.scheduling.row_by_row import RowByRow
from modelet.serving.triton.config import TensorConfig, TritonConfig
from modelet.serving.triton.shapes import Reshaped, why_labels_misfit
from modelet.spec.model import Model
from modelet.spec.names import DEFAULT_SIGNATURE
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


def select_nodes(config: TritonConfig, spec: Model, info: ModelInfo, check: Check) -> Model:
    """Where a model stores no signatures, the listed tensors are the default ordered nodes."""
    if config.signature != DEFAULT_SIGNATURE:
        raise config.refusal("TF_SIGNATURE_DEF applies only to a SavedModel. Remove it.")
    assert info.whole
    optional = config.optional_inputs
    _require_defaults(config, info.optional)
    required = [name for name in config.inputs if name not in optional]
    inputs = spec.ordered_input_nodes or required or list(info.whole.inputs)
    outputs = spec.ordered_output_nodes or list(config.outputs or info.whole.outputs)
    if not (spec.ordered_input_nodes or spec.ordered_output_nodes):
        try:
            check(Cut(tuple(inputs), tuple(outputs)))
        except InvalidSignature as error:
            raise config.refusal(str(error)) from error
    return spec.model_copy(update={"ordered_input_nodes": inputs, "ordered_output_nodes": outputs})


def select_aliases(config: TritonConfig, info: ModelInfo) -> StoredSignature:
    """The stored signature that the configuration describes, with only the outputs it lists.

    If all of those can be computed, the signature is whole.
    """
    stored = info.signatures.get(config.signature)
    why = info.unusable_signatures.get(config.signature)
    if why and (stored is None or stored.left_out & config.outputs.keys()):
        raise config.refusal(f"the signature {config.signature!r} cannot be called: {why}")
    if stored is None:
        raise config.refusal(
            f"the model has no signature {config.signature!r}. Set the parameter TF_SIGNATURE_DEF "
            f"to one of {listed(info.signatures)}."
        )
    for side, entries, aliases in (
        ("input", config.inputs, stored.inputs),
        ("output", config.outputs, stored.outputs),
    ):
        if unknown := [name for name in entries if name not in aliases]:
            raise config.refusal(
                f"signature {stored.name!r} has no {side} {listed(unknown)}, but {listed(aliases)}."
            )
    _require_defaults(config, stored.defaults)
    outputs = {name: stored.outputs[name] for name in config.outputs}
    return replace(stored, outputs=outputs, left_out=frozenset()) if outputs else stored


def _require_defaults(config: TritonConfig, defaults: Collection[str]) -> None:
    if lacking := [name for name in config.optional_inputs if name not in defaults]:
        raise config.refusal(
            f"the input {listed(lacking)} is optional, but Modelet has no value for when it is "
            f"left out. Remove optional, or declare {DEFAULT_SIGNATURE} in spec.model.signatures "
            "with a default for it."
        )
