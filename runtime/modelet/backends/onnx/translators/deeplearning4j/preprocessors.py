"""Preprocessors, which change between vectors, images and sequences."""

import math
from dataclasses import replace

from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import LARGEST, Part
from modelet.backends.onnx.translators.deeplearning4j.sizes import known

COMPOSABLE = ("ComposableInputPreProcessor", "composableInput")

_IMAGE = ("numChannels", "inputHeight", "inputWidth")
_FLATTENS = ("CnnToFeedForwardPreProcessor", "cnnToFeedForward")


def composed(part: Part) -> list[Part]:
    inner = part.get("inputPreProcessors")
    if not inner or not isinstance(inner, list):
        raise part.invalid("inputPreProcessors", "a list of preprocessors")
    part.check_all_read()
    return [Part(each, "preprocessor", part.where) for each in inner]


def forget_stale_sizes(preprocessor: Part, layer: Part) -> None:
    """Old versions never looked at these, so some files have sizes that the layer cannot take."""
    if preprocessor.kind in _FLATTENS and (taken := layer.size("nin", 0, least=0)):
        stated = math.prod(preprocessor.size(key, 0, least=0) for key in _IMAGE)
        if stated != taken and layer.kind in ("dense", "output"):
            preprocessor.values = preprocessor.values | dict.fromkeys(_IMAGE, 0)


@rule("preprocessor", " ".join(_FLATTENS), rank=None)
def flatten(network: Network, part: Part, x: Value) -> Value:
    part.skip("shape", "product", "format", *_IMAGE)
    network.require_rank(part, x, 2, 4)
    if x.rank == 2:
        return x
    stated = [part.size(key, 0, least=0) for key in _IMAGE]
    if part.is_channels_last("format"):
        stated.append(stated.pop(0))
    for size, wanted in zip(x.shape, stated, strict=True):
        if wanted:
            network.require_size(part, size, wanted)
    total = math.prod(
        wanted or known(size) or 0 for size, wanted in zip(x.shape, stated, strict=True)
    )
    return Value(network.node("Flatten", x.name), (total or None,))


@rule("preprocessor", "FeedForwardToCnnPreProcessor feedForwardToCnn", rank=None)
def unflatten(network: Network, part: Part, x: Value) -> Value:
    part.skip("shape", "product")
    network.require_rank(part, x, 2, 4)
    shape = [part.size(key) for key in _IMAGE]
    if x.rank == 4:
        return x
    if math.prod(shape) > LARGEST:
        raise part.invalid("inputHeight", "smaller")
    network.require_size(part, x.shape[0], math.prod(shape))
    return Value(network.node("Reshape", x.name, [0, *shape]), tuple(shape))


@rule("preprocessor", "RnnToFeedForwardPreProcessor rnnToFeedForward", rank=None)
def sequence_to_rows(network: Network, part: Part, x: Value) -> Value:
    """From 1.0.0-M1.1, setInputType also puts one after the global pooling of a sequence."""
    part.skip("rnnDataFormat")
    network.require_rank(part, x, 2, 3)
    return x if x.rank == 2 else to_steps(network, part, x)


def to_steps(network: Network, part: Part, x: Value) -> Value:
    is_time_first = part.is_time_first()
    steps = network.channels_back(x, if_last=not is_time_first)
    # The columns of a sequence whose time comes first are not its features.
    columns = None if is_time_first else x.columns
    return Value(steps.name, steps.shape[1:], (steps.shape[0],), columns)


@rule("preprocessor", "FeedForwardToRnnPreProcessor feedForwardToRnn", rank=2, sees_time=True)
def to_sequence(network: Network, part: Part, x: Value) -> Value:
    if not x.time:
        x = replace(x, name=network.node("Unsqueeze", x.name, [1]), time=(1,))
    sequence = Value(x.name, (*x.time, *x.shape))
    return network.channels_first(sequence, if_last=not part.is_time_first())


@rule("preprocessor", "RnnToCnnPreProcessor rnnToCnn", rank=3)
def sequence_to_images(network: Network, part: Part, x: Value) -> Value:
    return network.apply(_as(part, "feedForwardToCnn"), to_steps(network, part, x))


@rule("preprocessor", "CnnToRnnPreProcessor cnnToRnn", rank=4, sees_time=True)
def images_to_sequence(network: Network, part: Part, x: Value) -> Value:
    return to_sequence(network, part, network.apply(_as(part, "cnnToFeedForward"), x))


def _as(part: Part, kind: str) -> Part:
    part.skip("product", *_IMAGE)
    return Part({key: part.size(key) for key in _IMAGE}, "preprocessor", part.where, kind)
