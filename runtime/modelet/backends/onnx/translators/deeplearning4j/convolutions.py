"""Convolutions, and the layers that pad, crop and upsample. A bias comes before its weights."""

from modelet.backends.onnx.translators.deeplearning4j.activations import (
    activate,
    activation_of,
    name_of,
)
from modelet.backends.onnx.translators.deeplearning4j.network import OPEN_END, Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import Part
from modelet.backends.onnx.translators.deeplearning4j.sizes import resized
from modelet.backends.onnx.translators.deeplearning4j.windows import MODES, Window, read_window
from modelet.tensors import Tensor

# By version, whether the weights of a convolution for sequences have the kernel's axis first.
_KERNEL_FIRST = {"1.0.0-beta7": False}
_KERNEL_FIRST |= dict.fromkeys(("1.0.0-M1", "1.0.0-M1.1", "1.0.0-M2", "1.0.0-M2.1"), True)


class _Convolution:
    """What all kinds do before and after their own weights."""

    def __init__(self, network: Network, layer: Part, x: Value, size: int) -> None:
        self._network, self._layer, self._size = network, layer, size
        self._is_last = layer.is_channels_last("cnn2dDataFormat")
        if x.rank == 3:
            self._is_last = layer.is_time_first()
        if layer.get("convolutionType") is not None:
            layer.choice("convolutionType", ["VALID"])
        self.x = network.channels_first(x, if_last=self._is_last)
        network.require_size(layer, self.x.shape[0], layer.size("nin"))
        self.window: Window = read_window(
            layer, self.x, (*MODES, "Causal") if x.rank == 3 else MODES
        )
        has_bias = layer.flag("hasBias", default=True)
        self.bias = [network.weight(network.take(layer, size))] if has_bias else []

    def slide(self, weights: Tensor, *bias: str, groups: int = 1) -> str:
        operands = self.x.name, self._network.weight(weights), *bias
        return self._network.node("Conv", *operands, group=groups, **self.window.attributes)

    def activated(self, name: str) -> Value:
        activation = activation_of(self._layer)
        if name_of(activation) == "softmax" and not self._is_last:
            # Deeplearning4j takes it over the channels with cuDNN, and otherwise over the width.
            raise activation.unknown(" in a convolution whose channels come first")
        result = Value(name, (self._size, *self.window.sizes))
        result = self._network.channels_back(result, if_last=self._is_last)
        return activate(self._network, activation, result)


@rule("layer", "ConvolutionLayer Convolution2D convolution", rank=4)
def convolution(network: Network, layer: Part, x: Value) -> Value:
    step = _Convolution(network, layer, x, layer.size("nout"))
    weights = network.take(layer, layer.size("nout"), layer.size("nin"), *step.window.kernel)
    return step.activated(step.slide(weights, *step.bias))


@rule("layer", "Convolution1DLayer Convolution1D convolution1d", rank=3)
def sequence_convolution(network: Network, layer: Part, x: Value) -> Value:
    step = _Convolution(network, layer, x, layer.size("nout"))
    shape = layer.size("nout"), layer.size("nin"), *step.window.kernel
    # The field came with 1.0.0-beta7, and the next version changed the order but no field.
    is_in_doubt = "rnnDataFormat" in layer.values and sorted(shape)[1] > 1
    if is_in_doubt and network.version not in _KERNEL_FIRST:
        raise layer.refusal(
            "has weights that 1.0.0-beta7 stores in one order and later versions in another, and "
            "the file does not say which saved it. Add that to the zip, as in `echo 1.0.0-M1.1 > "
            f"version.txt && zip model.zip version.txt`. Modelet knows {', '.join(_KERNEL_FIRST)}."
        )
    is_reversed = is_in_doubt and _KERNEL_FIRST[network.version or ""]
    weights = network.take(layer, *shape, order="F" if is_reversed else "C")
    return step.activated(step.slide(weights, *step.bias))


@rule("layer", "DepthwiseConvolution2D", rank=4)
def depthwise(network: Network, layer: Part, x: Value) -> Value:
    channels = layer.size("nin")
    size = channels * layer.size("depthMultiplier", 1)
    step = _Convolution(network, layer, x, size)
    weights = network.take(layer, *step.window.kernel, 1, size).transpose(3, 2, 0, 1)
    return step.activated(step.slide(weights, *step.bias, groups=channels))


@rule("layer", "SeparableConvolution2D", rank=4)
def separable(network: Network, layer: Part, x: Value) -> Value:
    channels, copies, size = layer.size("nin"), layer.size("depthMultiplier", 1), layer.size("nout")
    step = _Convolution(network, layer, x, size)
    spatial = network.take(layer, copies, channels, *step.window.kernel).swapaxes(0, 1)
    spread = step.slide(spatial.reshape(-1, 1, *step.window.kernel), groups=channels)
    pointwise = network.weight(network.take(layer, size, channels * copies, 1, 1))
    return step.activated(network.node("Conv", spread, pointwise, *step.bias))


def _space(layer: Part, x: Value, key: str) -> list[int]:
    """The axes that are neither rows nor channels."""
    return [2] if x.rank == 3 else [1, 2] if layer.is_channels_last(key) else [2, 3]


def _grown(x: Value, axes: list[int], amounts: list[int], name: str) -> Value:
    """`amounts` has two for each axis."""
    shape = list(x.shape)
    for axis, before, after in zip(axes, amounts[::2], amounts[1::2], strict=True):
        shape[axis - 1] = resized(shape[axis - 1], before + after)
    return Value(name, tuple(shape))


@rule("layer", "ZeroPadding1DLayer zeroPadding1d", rank=3)
@rule("layer", "ZeroPaddingLayer zeroPadding", rank=4)
def zero_padding(network: Network, layer: Part, x: Value) -> Value:
    axes = _space(layer, x, "dataFormat")
    amounts = layer.sizes("padding", 2 * len(axes), least=0)
    pads = [0] * (2 * x.rank)
    for at, axis in enumerate(axes):
        pads[axis], pads[x.rank + axis] = amounts[2 * at : 2 * at + 2]
    return _grown(x, axes, amounts, network.node("Pad", x.name, pads))


@rule("layer", "Cropping1D", rank=3)
@rule("layer", "Cropping2D", rank=4)
def cropping(network: Network, layer: Part, x: Value) -> Value:
    axes = _space(layer, x, "dataFormat")
    return cropped(network, x, axes, layer.sizes("cropping", 2 * len(axes), least=0))


def cropped(network: Network, x: Value, axes: list[int], amounts: list[int]) -> Value:
    ends = [-amount or OPEN_END for amount in amounts[1::2]]
    name = network.node("Slice", x.name, amounts[::2], ends, axes)
    return _grown(x, axes, [-amount for amount in amounts], name)


@rule("layer", "Upsampling1D", rank=3)
@rule("layer", "Upsampling2D", rank=4)
def upsampling(network: Network, layer: Part, x: Value) -> Value:
    is_old = isinstance(layer.get("size"), int)
    factors = [layer.size("size")] * 2 if is_old else layer.sizes("size", 2)
    scales, shape = [1.0] * x.rank, list(x.shape)
    for axis, factor in zip(_space(layer, x, "format"), factors, strict=False):
        scales[axis], shape[axis - 1] = float(factor), resized(shape[axis - 1], factor=factor)
    # By default it takes the element nearest to a new one's centre, which is never in doubt.
    return Value(network.node("Resize", x.name, "", scales), tuple(shape))
