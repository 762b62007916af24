"""Pooling in windows and over whole axes, and local response normalisation."""

from modelet.backends.onnx.translators.deeplearning4j.network import Network, Value, rule
from modelet.backends.onnx.translators.deeplearning4j.part import Part
from modelet.backends.onnx.translators.deeplearning4j.windows import read_window

_REDUCTIONS = {"MAX": "ReduceMax", "AVG": "ReduceMean", "SUM": "ReduceSum", "PNORM": "ReduceSum"}


@rule("layer", "Subsampling1DLayer Pooling1D subsampling1d", rank=3)
@rule("layer", "SubsamplingLayer Pooling2D subsampling", rank=4)
def subsampling(network: Network, layer: Part, x: Value) -> Value:
    is_last = layer.is_channels_last("cnn2dDataFormat")
    x = network.channels_first(x, if_last=is_last)
    window = read_window(layer, x)
    pads = window.attributes.get("pads", [])
    if any(pad >= size for pad, size in zip(pads, window.kernel * 2, strict=False)):
        key = "dilation" if layer.get("convolutionMode") == "Same" else "padding"
        raise layer.unsupported(key, " where the padding is as large as the kernel")
    steps = zip(window.kernel, window.attributes["strides"], strict=True)
    if not pads and any(size < stride for size, stride in steps):  # onnxruntime pads by -1.
        raise layer.unsupported("stride", " with the mode Same and so small a kernel")
    counts_padding = layer.flag("avgPoolIncludePadInDivisor", default=True)
    layer.skip("eps", "pnorm")
    match layer.choice("poolingType", ("MAX", "AVG", "PNORM")):
        case "MAX":
            operator, own = "MaxPool", {}
        case "AVG":
            operator, own = "AveragePool", {"count_include_pad": int(counts_padding)}
        case _:
            operator, own = "LpPool", {"p": layer.size("pnorm")}
    name = network.node(operator, x.name, **window.attributes, **own)
    return network.channels_back(Value(name, (x.shape[0], *window.sizes)), if_last=is_last)


@rule("layer", "GlobalPoolingLayer GlobalPooling", rank=None)
def global_pooling(network: Network, layer: Part, x: Value) -> Value:
    network.require_rank(layer, x, 3, 4)
    space = list(range(2, x.rank))
    axes = sorted(layer.sizes("poolingDimensions", default=space, least=0))
    collapses = layer.flag("collapseDimensions", default=True)
    kept = [axis for axis in range(1, x.rank) if axis not in axes]
    if not kept or not axes or len(kept) + len(axes) != x.rank - 1:
        raise layer.unsupported("poolingDimensions")
    if not collapses and axes != space:
        raise layer.unsupported("collapseDimensions", " where the channels do not come first")
    kind, name = layer.choice("poolingType", _REDUCTIONS), x.name
    layer.skip("pnorm")
    if kind == "PNORM":
        name = network.node("Pow", network.node("Abs", name), float(layer.size("pnorm")))
    name = network.node(_REDUCTIONS[kind], name, axes, keepdims=int(not collapses))
    if kind == "PNORM":
        name = network.node("Pow", name, 1 / layer.size("pnorm"))
    ones = () if collapses else (1,) * len(axes)
    return Value(name, (*(x.shape[axis - 1] for axis in kept), *ones))


@rule("layer", "LocalResponseNormalization localResponseNormalization", rank=4)
def local_response(network: Network, layer: Part, x: Value) -> Value:
    defaults = {"n": 5.0, "k": 2.0, "alpha": 1e-4, "beta": 0.75}
    numbers = {key: layer.number(key, default) for key, default in defaults.items()}
    for key, number in numbers.items():
        if not 1e-30 < number < 1e6:
            raise layer.unsupported(key)
    size, is_last = int(numbers["n"]) // 2 * 2 + 1, layer.is_channels_last("dataFormat")
    x = network.channels_first(x, if_last=is_last)
    # ONNX divides alpha by the size, and Deeplearning4j does not.
    own = {"alpha": numbers["alpha"] * size, "beta": numbers["beta"], "bias": numbers["k"]}
    name = network.node("LRN", x.name, size=size, **own)
    return network.channels_back(Value(name, x.shape), if_last=is_last)
