"""Deeplearning4j's activations, from operators that onnxruntime has for float64 too."""

from collections.abc import Callable
from dataclasses import replace

from modelet.backends.onnx.translators import activations as nd4j
from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import Part
from modelet.backends.onnx.translators.graph_writer import GraphWriter

Function = Callable[[Network, Part, str], str]


def activation_of(layer: Part, key: str = "activationFn", default: str | None = None) -> Part:
    """Up to 0.7.0, a layer has only the name of its activation."""
    old = layer.get("activationFunction") if key == "activationFn" else default
    if layer.get(key) is None and old and isinstance(old, str):
        return Part({}, "activation", layer.where, old)
    return layer.part(key, "activation")


def name_of(activation: Part) -> str:
    name = activation.kind.removeprefix("Activation").lower()
    return "lrelu" if name == "leakyrelu" else name


def activate(network: Network, activation: Part, x: Value, *, axis: int = -1) -> Value:
    """`axis` is for softmax."""
    name = name_of(activation)
    if name == "softmax":
        result = network.node("Softmax", x.name, axis=axis)
    elif name in _FUNCTIONS:
        result = _FUNCTIONS[name](network, activation, x.name)
    else:
        raise activation.unknown()
    activation.check_all_read()
    return x if result == x.name else replace(x, name=result, columns=None)


@rule("layer", "ActivationLayer activation", rank=None)
@rule("layer", "LossLayer loss", rank=None)
def activation_layer(network: Network, layer: Part, x: Value) -> Value:
    return activate(network, activation_of(layer), x)


@rule("layer", "RnnLossLayer", rank=3)
def sequence_loss(network: Network, layer: Part, x: Value) -> Value:
    return activate(network, activation_of(layer), x, axis=2 if layer.is_time_first() else 1)


@rule("layer", "CnnLossLayer", rank=4)
def image_loss(network: Network, layer: Part, x: Value) -> Value:
    axis = 3 if layer.is_channels_last("format") else 1
    return activate(network, activation_of(layer), x, axis=axis)


def _relu(network: Network, part: Part, x: str) -> str:
    slope, threshold = part.number("negativeSlope", 0.0), part.number("threshold", 0.0)
    node = network.node
    if threshold:
        below = node("Mul", node("Sub", x, threshold), slope)
        x = node("Where", node("Less", x, threshold), below, x)
    else:
        x = nd4j.leaky_relu(network.graph, x, slope) if slope else node("Relu", x)
    return x if part.get("max") is None else node("Min", x, part.number("max"))


def _gelu(network: Network, part: Part, x: str) -> str:
    if part.flag("precise", default=False):  # Its formula is not the one that it is named after.
        raise part.unsupported("precise")
    return nd4j.gelu(network.graph, x)


def _plain(function: Callable[[GraphWriter, str], str]) -> Function:
    return lambda network, _, x: function(network.graph, x)


_FUNCTIONS: dict[str, Function] = {
    "cube": _plain(nd4j.cube),
    "elu": lambda network, part, x: nd4j.elu(network.graph, x, part.number("alpha", 1.0)),
    "gelu": _gelu,
    "hardsigmoid": _plain(nd4j.hard_sigmoid),
    "hardtanh": _plain(nd4j.hard_tanh),
    "identity": lambda network, _, x: x,
    "lrelu": lambda network, part, x: nd4j.leaky_relu(network.graph, x, part.number("alpha", 0.01)),
    "mish": _plain(nd4j.mish),
    "rationaltanh": _plain(nd4j.rational_tanh),
    "rectifiedtanh": _plain(nd4j.rectified_tanh),
    "relu": _relu,
    "relu6": lambda network, _, x: network.node("Clip", x, 0.0, 6.0),
    "selu": _plain(nd4j.selu),
    "sigmoid": _plain(nd4j.sigmoid),
    "softplus": _plain(nd4j.softplus),
    "softsign": _plain(nd4j.softsign),
    "swish": _plain(nd4j.swish),
    "tanh": lambda network, _, x: network.node("Tanh", x),
    "thresholdedrelu": lambda network, part, x: nd4j.thresholded_relu(
        network.graph, x, part.number("theta", 1.0)
    ),
}
