"""Deeplearning4j's activations, from operators that onnxruntime has for float64 too."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import Part

Function = Callable[[Network, Part, str], str]

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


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


def _leaky(network: Network, x: str, slope: float, threshold: float = 0.0) -> str:
    node = network.node
    if not threshold and network.graph.float_type == np.float32 and abs(slope) < 1e38:
        return node("LeakyRelu", x, alpha=slope)
    return node(
        "Where", node("Less", x, threshold), node("Mul", node("Sub", x, threshold), slope), x
    )


def _relu(network: Network, part: Part, x: str) -> str:
    slope, threshold = part.number("negativeSlope", 0.0), part.number("threshold", 0.0)
    x = _leaky(network, x, slope, threshold) if slope or threshold else network.node("Relu", x)
    return x if part.get("max") is None else network.node("Min", x, part.number("max"))


def _thresholded(network: Network, part: Part, x: str) -> str:
    return network.node("Where", network.node("Greater", x, part.number("theta", 1.0)), x, 0.0)


def _elu(network: Network, x: str, alpha: float) -> str:
    node = network.node
    below = node("Mul", node("Sub", node("Exp", x), 1.0), alpha)
    return node("Where", node("Less", x, 0.0), below, x)


def _hard_sigmoid(network: Network, part: Part, x: str) -> str:
    node = network.node
    return node("Clip", node("Add", node("Mul", x, 0.2), 0.5), 0.0, 1.0)


def _softsign(network: Network, part: Part, x: str) -> str:
    return network.node("Div", x, network.node("Add", network.node("Abs", x), 1.0))


def _softplus(network: Network, part: Part, x: str) -> str:
    node = network.node
    small = node("Exp", node("Neg", node("Abs", x)))
    return node("Add", node("Relu", x), node("Log", node("Add", small, 1.0)))


def _mish(network: Network, part: Part, x: str) -> str:
    return network.node("Mul", x, network.node("Tanh", _softplus(network, part, x)))


def _swish(network: Network, x: str, scale: float) -> str:
    """onnxruntime would fuse x * Sigmoid(x) into an operator that lacks float64."""
    node = network.node
    return node("Div", x, node("Add", node("Exp", node("Mul", x, -scale)), 1.0))


def _gelu(network: Network, part: Part, x: str) -> str:
    if part.flag("precise", default=False):  # Its formula is not the one that it is named after.
        raise part.unsupported("precise")
    return _swish(network, x, 1.702)


def _rational_tanh(network: Network, part: Part, x: str) -> str:
    node = network.node
    y = node("Mul", x, 2 / 3)
    square = node("Mul", y, y)
    even = node("Mul", square, node("Add", node("Mul", square, 1.41645), 1.0))
    inverse = node("Reciprocal", node("Add", node("Add", node("Abs", y), even), 1.0))
    return node("Mul", node("Mul", node("Sign", y), node("Sub", 1.0, inverse)), 1.7159)


_FUNCTIONS: dict[str, Function] = {
    "cube": lambda network, _, x: network.node("Mul", network.node("Mul", x, x), x),
    "elu": lambda network, part, x: _elu(network, x, part.number("alpha", 1.0)),
    "gelu": _gelu,
    "hardsigmoid": _hard_sigmoid,
    "hardtanh": lambda network, _, x: network.node("Clip", x, -1.0, 1.0),
    "identity": lambda network, _, x: x,
    "lrelu": lambda network, part, x: _leaky(network, x, part.number("alpha", 0.01)),
    "mish": _mish,
    "rationaltanh": _rational_tanh,
    "rectifiedtanh": lambda network, _, x: network.node("Relu", network.node("Tanh", x)),
    "relu": _relu,
    "relu6": lambda network, _, x: network.node("Clip", x, 0.0, 6.0),
    "selu": lambda network, _, x: network.node("Mul", _elu(network, x, _SELU_ALPHA), _SELU_SCALE),
    "sigmoid": lambda network, _, x: network.node("Sigmoid", x),
    "softplus": _softplus,
    "softsign": _softsign,
    "swish": lambda network, _, x: _swish(network, x, 1.0),
    "tanh": lambda network, _, x: network.node("Tanh", x),
    "thresholdedrelu": _thresholded,
}
