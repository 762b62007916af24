"""Layers with weights that work on each row's features: linear, embedding and scaling."""

import sys

import numpy as np
from onnx import TensorProto

from modelet.backends.onnx.input_limits import IdRange, declare_unchecked
from modelet.backends.onnx.translators.activations import leaky_relu
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, expect, layer
from modelet.backends.onnx.translators.bigdl.values import Misfit, Value
from modelet.tensors import Tensor


def linear_parameters(module: Module) -> tuple[Tensor, Tensor | None]:
    shape = module.size("outputSize"), module.size("inputSize")
    return module.weight_and_bias(shape, shape[0] * module.flag("withBias", True))


@layer("Linear SparseLinear")
def linear(net: Network, module: Module, x: Value) -> Value:
    module.ignore("backwardStart", "backwardLength")
    weight, bias = linear_parameters(module)
    expect(x, weight.shape[1])
    operands = (net.weight(each) for each in (weight, bias) if each is not None)
    return net.node("Gemm", x, *operands, transB=1, sizes=[len(weight)])


@layer("LookupTable")
def lookup_table(net: Network, module: Module, x: Value) -> Value:
    count, width = module.size("nIndex"), module.size("nOutput")
    (table,) = module.parameters([count, width])
    if x.rank > 2:
        raise Misfit(x, "takes at most 2 axes")
    padding, most = module.number("paddingValue"), module.number("maxNorm")
    if module.flag("maskZero", False) and padding:
        if not 1 <= padding <= count:
            raise module.refusal("paddingValue", padding)
        table = table.copy()
        table[int(padding) - 1] = 0
    if not (order := module.number("normType")) > 0:
        raise module.refusal("normType", order)
    if most != sys.float_info.max:  # BigDL scales an entry down when it is first looked up.
        norms = np.linalg.norm(table, order, axis=1, keepdims=True)
        table = np.where(norms > most, table * (most / (norms + 1e-7)), table)
    return _look_up(net, module, x, table, first=1)


@layer("keras.WordEmbedding")
def word_embedding(net: Network, module: Module, x: Value) -> Value:
    module.ignore("trainable", "inputShape")
    expect(x, None)
    shape = module.size("inputDim"), module.size("outputDim")
    return _look_up(net, module, x, module.tensor("embeddingMatrix", *shape), first=0)


def _look_up(net: Network, module: Module, x: Value, table: Tensor, *, first: int) -> Value:
    """An id loses its fraction."""
    count, width = table.shape
    if x.origin:
        number, shift, start, stop, _ = x.origin
        net.id_ranges[number].append(IdRange(start, stop, first - shift, first + count - 1 - shift))
    # Gather counts a negative place from the end, so every bad id becomes the one past the end.
    not_low, not_high = net.raw("GreaterOrEqual", x, float(first)), net.raw("Less", x, 2.0**32)
    places = net.raw("Sub", net.raw("Cast", x, to=TensorProto.INT64), first)
    places = net.raw("Where", net.raw("And", not_low, not_high), places, count)
    found = net.raw("Gather", net.weight(table), places)
    if net.graph and not x.origin:
        declare_unchecked(net.graph.graph.node[-1], str(module))
    return net.value(found, x, sizes=(*x.sizes, width))


@layer("BatchNormalization SpatialBatchNormalization")
def batch_normalization(net: Network, module: Module, x: Value) -> Value:
    count = module.size("nOutput")
    shape: tuple[int, ...] = (count,)
    if module.kind == "BatchNormalization":
        sizes = expect(x, count)
    elif module.is_channels_last("dataFormat"):
        sizes = expect(x, None, None, count)
    else:
        sizes, shape = expect(x, count, None, None), (count, 1, 1)
    gain, bias = module.parameters(shape, shape) if module.flag("affine") else (1.0, 0.0)
    mean, variance = (module.tensor(key, *shape) for key in ("runningMean", "runningVar"))
    scale = gain / np.sqrt(variance.astype(np.float64) + module.number("eps"))
    scaled = net.node("Mul", x, net.weight(scale), sizes=sizes)
    return net.node("Add", scaled, net.weight(bias - mean * scale))


@layer("CAdd CMul")
def by_element(net: Network, module: Module, x: Value) -> Value:
    shape = module.integers("size")
    (values,) = module.parameters(shape)
    # BigDL lines a shape that starts with 1 up with the rows, even if it has too few axes for that.
    row = shape[1:] if shape[1:] and shape[0] == 1 else shape
    sizes = x.sizes if values.size == 1 else expect(x, *(None if n == 1 else n for n in row))
    operand = net.weight(values.reshape(row if values.size > 1 else ()))
    return net.node(module.kind[1:], x, operand, sizes=sizes)


@layer("Scale")
def scale(net: Network, module: Module, x: Value) -> Value:
    module.ignore("size")
    with net.unnamed():
        return net.tensor(module.module("cadd"), net.tensor(module.module("cmul"), x))


@layer("PReLU")
def prelu(net: Network, module: Module, x: Value) -> Value:
    count = module.integer("nOutputPlane", least=0)
    (slopes,) = module.parameters([count or 1])
    if count and x.rank == 4:
        expect(x, count, None, None)
        slopes = slopes.reshape(count, 1, 1)
    elif count:
        expect(x, count)
    return net.activation(leaky_relu, x, net.weight(slopes))
