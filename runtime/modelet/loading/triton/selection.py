"""Narrows a model to the inputs and outputs that its configuration lists."""

from collections.abc import Collection
from dataclasses import replace

from modelet.errors import InvalidSignature, listed
from modelet.loading.signatures.declared import Check
from modelet.model import Cut, ModelInfo, StoredSignature
from modelet.serving.signature import DEFAULT_SIGNATURE
from modelet.serving.triton.config import TritonConfig
from modelet.spec.model import Model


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
    stored, why = (
        info.signatures.get(config.signature),
        info.unusable_signatures.get(config.signature),
    )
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
