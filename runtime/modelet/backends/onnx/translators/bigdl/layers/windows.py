"""Convolutions and pooling, over images and over sequences."""

from dataclasses import dataclass
from typing import Any

from modelet.backends.onnx.translators.bigdl.layers.axes import permute
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, expect, layer
from modelet.backends.onnx.translators.bigdl.values import Size, Value
from modelet.tensors import Tensor

_SAME = -1  # As the padding.


@dataclass(frozen=True)
class _Window:
    """Each list has the height before the width."""

    kernel: list[int]
    strides: list[int]
    pads: list[int]
    is_channels_last: bool
    dilations: list[int]
    rounds_up: bool = False


def _window(module: Module, kernel: str, stride: str, *, rounds_up: bool = False) -> _Window:
    pads = [module.integer(f"pad{side}", least=_SAME) for side in "HW"]
    dilations = [module.size(f"dilation{side}", 1) for side in "HW"]
    if _SAME in pads and (pads != [_SAME, _SAME] or module.kind == "SpatialDilatedConvolution"):
        raise module.refusal("padH, padW", pads)
    sizes, strides = ([module.size(key + side) for side in "HW"] for key in (kernel, stride))
    return _Window(sizes, strides, pads, module.is_channels_last(), dilations, rounds_up)


@layer("SpatialConvolution SpatialShareConvolution")
def convolution(net: Network, module: Module, x: Value) -> Value:
    window, groups = _window(module, "kernel", "stride"), module.size("nGroup")
    inputs, outputs = module.size("nInputPlane"), module.size("nOutputPlane")
    if inputs % groups or outputs % groups or (groups > 1 and window.is_channels_last):
        raise module.refusal("nGroup", groups)
    biases = outputs * module.flag("withBias", True)
    if window.is_channels_last:
        weight, bias = module.weight_and_bias([*window.kernel, inputs, outputs], biases)
        weight = weight.transpose(3, 2, 0, 1)
    else:
        shape = [groups, outputs // groups, inputs // groups, *window.kernel]
        weight, bias = module.weight_and_bias(shape, biases)
        weight = weight.reshape(outputs, *shape[2:])
    return _convolve(net, module, x, window, weight, bias, groups)


@layer("SpatialDilatedConvolution")
def dilated_convolution(net: Network, module: Module, x: Value) -> Value:
    window, outputs = _window(module, "k", "d"), module.size("nOutputPlane")
    shape = [outputs, module.size("nInputPlane"), *window.kernel]
    return _convolve(net, module, x, window, *module.weight_and_bias(shape, outputs))


@layer("TemporalConvolution")
def temporal_convolution(net: Network, module: Module, x: Value) -> Value:
    inputs, outputs = module.size("inputFrameSize"), module.size("outputFrameSize")
    window = _Window([module.size("kernelW")], [module.size("strideW")], [0], True, [1])
    weight, bias = module.weight_and_bias([outputs, window.kernel[0] * inputs], outputs)
    return _convolve(
        net, module, x, window, weight.reshape(outputs, -1, inputs).swapaxes(1, 2), bias
    )


@layer("TemporalMaxPooling")
def temporal_max_pooling(net: Network, module: Module, x: Value) -> Value:
    window = _Window([module.size("kW")], [module.size("dW")], [0], True, [1])
    return _slide(net, module, x, window, "MaxPool")


@layer("SpatialMaxPooling")
def max_pooling(net: Network, module: Module, x: Value) -> Value:
    window = _window(module, "k", "d", rounds_up=module.flag("ceil_mode", False))
    return _slide(net, module, x, window, "MaxPool")


@layer("SpatialAveragePooling")
def average_pooling(net: Network, module: Module, x: Value) -> Value:
    module.require("divide", True)
    window = _window(module, "k", "d", rounds_up=module.flag("ceilMode"))
    counts_padding = int(module.flag("countIncludePad"))
    if not module.flag("globalPooling", False):
        return _slide(net, module, x, window, "AveragePool", count_include_pad=counts_padding)
    if any(window.pads):
        raise module.unsupported("pools globally with padding")
    first, _, last = expect(x, None, None, None)
    axes, sizes = ([1, 2], [1, 1, last]) if window.is_channels_last else ([2, 3], [first, 1, 1])
    return net.node("ReduceMean", x, axes, sizes=sizes)


@layer("SpatialCrossMapLRN")
def local_response_normalization(net: Network, module: Module, x: Value) -> Value:
    if module.is_channels_last():
        raise module.refusal("format", "NHWC")
    expect(x, None, None, None)
    alpha, beta, bias = map(module.number, ("alpha", "beta", "k"))
    return net.node("LRN", x, size=module.size("size"), alpha=alpha, beta=beta, bias=bias)


def _convolve(
    net: Network,
    module: Module,
    x: Value,
    window: _Window,
    weight: Tensor,
    bias: Tensor | None,
    groups: int = 1,
) -> Value:
    operands = [net.weight(each) for each in (weight, bias) if each is not None]
    channels = weight.shape[1] * groups, len(weight)
    return _slide(net, module, x, window, "Conv", *operands, channels=channels, group=groups)


def _slide(
    net: Network,
    module: Module,
    x: Value,
    window: _Window,
    operator: str,
    *operands: str,
    channels: tuple[int, int] | tuple[None, None] = (None, None),
    **attributes: Any,
) -> Value:
    rank = len(window.kernel)
    if window.is_channels_last:
        expect(x, *[None] * rank, channels[0])
        x = permute(net, x, rank + 1, *range(1, rank + 1))
    depth, *space = expect(x, channels[0], *[None] * rank)
    attributes |= _padding(module, window, space) | {"strides": window.strides}
    if operator == "Conv":
        attributes["dilations"] = window.dilations
    elif max(window.dilations) > 1 or any(
        2 * p > k for p, k in zip(window.pads, window.kernel, strict=True)
    ):
        raise module.unsupported("pads by more than half its window")
    sizes = [channels[1] or depth, *(_positions(window, *each) for each in enumerate(space))]
    y = net.node(operator, x, *operands, kernel_shape=window.kernel, sizes=sizes, **attributes)
    return permute(net, y, *range(2, rank + 2), 1) if window.is_channels_last else y


def _padding(module: Module, window: _Window, space: list[Size]) -> dict[str, Any]:
    has_gaps = any(s > k for s, k in zip(window.strides, window.kernel, strict=True))
    if _SAME not in window.pads:
        if window.rounds_up and has_gaps:  # BigDL may then add a window that holds nothing.
            raise module.unsupported("rounds up with a stride that is longer than its window")
        return {"pads": window.pads * 2} | ({"ceil_mode": 1} if window.rounds_up else {})
    totals = [
        max(0, (size - 1) // stride * stride + kernel - size) if isinstance(size, int) else 0
        for size, stride, kernel in zip(space, window.strides, window.kernel, strict=True)
        if isinstance(size, int) or kernel == 1
    ]
    if len(totals) == len(space):
        return {"pads": [n // 2 for n in totals] + [n - n // 2 for n in totals]}
    if has_gaps:  # onnxruntime would crop.
        raise module.unsupported("has 'same' padding with a stride that is longer than its window")
    return {"auto_pad": "SAME_UPPER"}


def _positions(window: _Window, axis: int, size: Size) -> int | None:
    if not isinstance(size, int):
        return None
    stride, pad = window.strides[axis], window.pads[axis]
    if pad == _SAME:
        return (size - 1) // stride + 1
    room = size + 2 * pad - (window.kernel[axis] - 1) * window.dilations[axis] - 1
    if not window.rounds_up:
        return room // stride + 1
    return min(-(-room // stride), (size + pad - 1) // stride) + 1
