"""Activations, and dropout as it is outside training, whatever mode the model was saved in."""

from dataclasses import replace

from modelet.backends.onnx.translators import activations
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, expect, layer
from modelet.backends.onnx.translators.bigdl.values import Misfit, Value

_OPERATORS = {
    **{name: name for name in ("Abs", "Exp", "Log", "Sqrt", "Tanh")},
    "Negative": "Neg",
    "ReLU": "Relu",
}


@layer(" ".join(_OPERATORS))
def plain(net: Network, module: Module, x: Value) -> Value:
    return net.node(_OPERATORS[module.kind], x)


@layer("LeakyReLU")
def leaky_relu(net: Network, module: Module, x: Value) -> Value:
    return net.activation(activations.leaky_relu, x, module.number("negval"))


@layer("Sigmoid")
def sigmoid(net: Network, module: Module, x: Value) -> Value:
    return net.activation(activations.sigmoid, x)


@layer("HardSigmoid")
def hard_sigmoid(net: Network, module: Module, x: Value) -> Value:
    return net.activation(activations.hard_sigmoid, x)


@layer("SoftSign")
def soft_sign(net: Network, module: Module, x: Value) -> Value:
    return net.activation(activations.softsign, x)


@layer("ELU")
def elu(net: Network, module: Module, x: Value) -> Value:
    return net.activation(activations.elu, x, module.number("alpha"))


@layer("SoftPlus")
def soft_plus(net: Network, module: Module, x: Value) -> Value:
    beta = module.number("beta")
    return net.node("Div", net.activation(activations.softplus, net.node("Mul", x, beta)), beta)


@layer("ReLU6")
def relu6(net: Network, module: Module, x: Value) -> Value:
    return net.node("Clip", x, 0.0, 6.0)


@layer("HardTanh")
def hard_tanh(net: Network, module: Module, x: Value) -> Value:
    return net.node("Clip", x, module.number("minValue"), module.number("maxValue"))


@layer("Clamp")
def clamp(net: Network, module: Module, x: Value) -> Value:
    return net.node("Clip", x, float(module.integer("minV")), float(module.integer("maxV")))


@layer("Threshold")
def threshold(net: Network, module: Module, x: Value) -> Value:
    is_low = net.raw("LessOrEqual", x, module.number("th"))
    return net.value(net.raw("Where", is_low, module.number("v"), x), x)


@layer("Square")
def square(net: Network, module: Module, x: Value) -> Value:
    return net.node("Mul", x, x)


@layer("Power")
def power(net: Network, module: Module, x: Value) -> Value:
    scaled = net.node("Mul", x, module.number("scale"))
    return net.node("Pow", net.node("Add", scaled, module.number("shift")), module.number("power"))


@layer("AddConstant")
def add_constant(net: Network, module: Module, x: Value) -> Value:
    shift = module.number("constant_scalar")
    origin = x.origin._replace(shift=x.origin.shift + shift) if x.origin else None
    return replace(net.node("Add", x, shift), origin=origin)


@layer("MulConstant")
def multiply_by_constant(net: Network, module: Module, x: Value) -> Value:
    return net.node("Mul", x, module.number("constant"))


@layer("SoftMax InternalSoftMax")
def softmax(net: Network, module: Module, x: Value) -> Value:
    # Before BigDL 2 it took an image's channels, and 3 axes for one image.
    is_old = module.kind == "SoftMax" and (module.has("pos") or not module.is_from_bigdl_2)
    module.require("pos", 1)
    if x.rank == 1 or (is_old and x.rank not in (2, 4)):
        raise Misfit(x, "would work across the rows of a batch")
    return net.node("Softmax", x, axis=1 if is_old else -1)


@layer("LogSoftMax")
def log_softmax(net: Network, module: Module, x: Value) -> Value:
    expect(x, None)
    return net.node("LogSoftmax", x, axis=1)


@layer("Dropout")
def dropout(net: Network, module: Module, x: Value) -> Value:
    kept = 1 - module.number("initP")
    return x if module.flag("scale") else net.node("Mul", x, kept)


@layer("SpatialDropout1D SpatialDropout2D")
def spatial_dropout(net: Network, module: Module, x: Value) -> Value:
    module.ignore("format")
    return net.node("Mul", x, 1 - module.number("initP"))


@layer("GaussianDropout GaussianNoise")
def noise(net: Network, module: Module, x: Value) -> Value:
    module.ignore("rate", "stddev")
    return x
