"""Where Keras 3 reads the configuration of a Keras 2 model in another way than it was meant."""

from collections.abc import Iterator, Sequence
from typing import Any

_FUNCTIONAL = ("Functional", "Model")
# Both versions were seen to give the same answers for these, where some steps are masked.
_MASK_ALIKE = {
    *("Functional", "Model", "Sequential", "InputLayer", "Embedding", "Masking", "Reshape"),
    *("LSTM", "GRU", "SimpleRNN", "Dense", "Conv1D", "GlobalAveragePooling1D", "Dropout"),
    *("Bidirectional", "TimeDistributed", "SpatialDropout1D", "Flatten"),
    *("BatchNormalization", "LayerNormalization", "Activation", "LeakyReLU", "ReLU"),
}

Object = tuple[str, dict[str, Any]]
Release = tuple[int, ...]


def differences(layers: Sequence[Object], version: Release) -> Iterator[str]:
    """What would load, and answer differently. Each layer is its class and its settings."""
    has_mask = any(kind == "Masking" or settings.get("mask_zero") for kind, settings in layers)
    for kind, settings in layers:
        if has_mask and kind not in _MASK_ALIKE:
            yield f"Keras 2's {kind} in a model with a mask, which Keras 3 may pass on differently"
        # Keras 2 had 0.2 x + 0.5 for it, where Keras 3 has x / 6 + 0.5.
        if "hard_sigmoid" in (settings.get("activation"), settings.get("recurrent_activation")):
            yield "Keras 2's 'hard_sigmoid', which Keras 3 computes differently"
        if version >= (2, 4):
            continue
        # TensorFlow 1 lined the pixels' corners up, where later versions take their centres.
        if kind == "UpSampling2D" and settings.get("interpolation") == "bilinear":
            yield "a bilinear UpSampling2D from before Keras 2.4, which may have had other pixels"
        # Keras had none, so it is the user's own, and usually the approximation by tanh.
        if settings.get("activation") == "gelu":
            yield "a custom function 'gelu', which Keras 3 would take for its own"


def mend(kind: str, settings: dict[str, Any]) -> None:
    """Drops what changes no answer and Keras 3 refuses, and renumbers calls."""
    if settings.get("time_major") is False:
        del settings["time_major"]
    is_split = kind.startswith(("SeparableConv", "DepthwiseConv"))
    if (is_split or kind.endswith("Transpose")) and settings.get("groups") == 1:
        del settings["groups"]
    idle = ("kernel_initializer", "kernel_regularizer", "kernel_constraint") if is_split else ()
    for name in ("trainable", "noise_shape") if kind.startswith("SpatialDropout") else idle:
        settings.pop(name, None)
    if kind in _FUNCTIONAL:
        _renumber_calls(settings)


def _renumber_calls(model: dict[str, Any]) -> None:
    """Keras 2 counts the calls of most nested models from 1. Keras 3 does so only for outputs."""
    inner = list(_references([layer["inbound_nodes"] for layer in model["layers"]]))
    outputs = list(_references(model["output_layers"]))
    for layer in model["layers"]:
        if layer["class_name"] in (*_FUNCTIONAL, "Sequential"):
            read, given = ([r for r in each if r[0] == layer["name"]] for each in (inner, outputs))
            first = min(reference[1] for reference in (*read, *given))
            for reference in read:
                reference[1] -= first
            for reference in given:
                reference[1] += (layer["class_name"] in _FUNCTIONAL) - first


def _references(value: object) -> Iterator[list[Any]]:
    """Each starts with a layer's name, which of its calls is meant, and which of its outputs."""
    match value:
        case [str(), int(), int(), *_] if isinstance(value, list):
            yield value
        case list() | dict():
            for each in value.values() if isinstance(value, dict) else value:
                yield from _references(each)
