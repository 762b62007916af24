"""Narrows a model to the inputs and outputs that its configuration lists."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from modelet.backends.defaults import StoresDefaults
from modelet.errors import InvalidSignature, listed
from modelet.model import Backend, Cut, StoredSignature
from modelet.serving.signature import DEFAULT_SIGNATURE
from modelet.serving.triton.config import TritonConfig
from modelet.spec.model import Model


def select_nodes(config: TritonConfig, spec: Model, backend: Backend) -> Model:
    """Where a model stores no signatures, the listed tensors are the default ordered nodes."""
    if config.signature != DEFAULT_SIGNATURE:
        raise config.refusal("TF_SIGNATURE_DEF applies only to a SavedModel. Remove it.")
    assert backend.whole
    optional = config.optional_inputs
    stored = (
        filter(backend.can_be_optional, optional) if isinstance(backend, StoresDefaults) else ()
    )
    _require_defaults(config, list(stored))
    required = [name for name in config.inputs if name not in optional]
    inputs = spec.ordered_input_nodes or required or list(backend.whole.inputs)
    outputs = spec.ordered_output_nodes or list(config.outputs or backend.whole.outputs)
    if not (spec.ordered_input_nodes or spec.ordered_output_nodes):
        try:
            backend.check(Cut(tuple(inputs), tuple(outputs)))
        except InvalidSignature as error:
            raise config.refusal(str(error)) from error
    return spec.model_copy(update={"ordered_input_nodes": inputs, "ordered_output_nodes": outputs})


def select_aliases(config: TritonConfig, stored: Mapping[str, StoredSignature]) -> StoredSignature:
    """The stored signature that the configuration describes, with only the outputs it lists."""
    own = stored.get(config.signature)
    if own is None:
        raise config.refusal(
            f"the model has no signature {config.signature!r}. Set the parameter TF_SIGNATURE_DEF "
            f"to one of {listed(stored)}."
        )
    for side, entries, aliases in (
        ("input", config.inputs, own.inputs),
        ("output", config.outputs, own.outputs),
    ):
        if unknown := [name for name in entries if name not in aliases]:
            raise config.refusal(
                f"signature {own.name!r} has no {side} {listed(unknown)}, but {listed(aliases)}."
            )
    _require_defaults(config, own.defaults)
    return replace(own, outputs={name: own.outputs[name] for name in config.outputs or own.outputs})


def _require_defaults(config: TritonConfig, defaults: Collection[str]) -> None:
    if lacking := [name for name in config.optional_inputs if name not in defaults]:
        raise config.refusal(
            f"the input {listed(lacking)} is optional, but Modelet has no value for when it is "
            f"left out. Remove optional, or declare {DEFAULT_SIGNATURE} in spec.model.signatures "
            "with a default for it."
        )
