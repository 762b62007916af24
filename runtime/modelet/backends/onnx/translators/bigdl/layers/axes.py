"""Layers that cut, extend, reorder or reduce a tensor along one of its axes."""

from dataclasses import replace

from modelet.backends.onnx.translators.bigdl.layers.reshaping import add_axis
from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import (
    MOST_TENSORS,
    Network,
    axis_of,
    expect,
    layer,
    resized,
)
from modelet.backends.onnx.translators.bigdl.values import Activity, Misfit, Size, Value

_END = 2**62


@layer("Select")
def select(net: Network, module: Module, x: Value) -> Value:
    axis, index = axis_of(x, module.integer("dimension")), module.integer("index")
    if not index:
        raise module.refusal("index", index)
    return _pick(net, x, axis, index - (index > 0))


@layer("Narrow")
def narrow(net: Network, module: Module, x: Value) -> Value:
    axis, start = axis_of(x, module.integer("dimension")), module.size("offset") - 1
    if (length := module.integer("length")) < 0:
        return _cut(net, x, axis, start, length + 1 or _END, None)
    return _cut(net, x, axis, start, start + length, length)


@layer("SplitTable", is_view=True)
def split_table(net: Network, module: Module, x: Value) -> Activity:
    module.require("keepDim", False)
    module.ignore("contiguousOutput")
    axis = axis_of(x, module.integer("dimension"), row_axes=module.integer("nInputDims"))
    count = x.sizes[axis - 1]
    if not isinstance(count, int) or count > MOST_TENSORS:
        raise Misfit(x, f"needs a stated size of at most {MOST_TENSORS}")
    return [_pick(net, x, axis, index) for index in range(count)]


def _pick(net: Network, x: Value, axis: int, index: int) -> Value:
    part = _cut(net, x, axis, index, index + 1 or _END, 1)
    origin = part.origin and part.origin._replace(has_columns=False)
    return replace(net.node("Squeeze", part, [axis], sizes=resized(x, axis)), origin=origin)


def _cut(net: Network, x: Value, axis: int, start: int, stop: int, length: int | None) -> Value:
    size, taken = x.sizes[axis - 1], None
    if isinstance(size, int):
        kept = range(size)[start:stop]
        start, stop, taken = kept.start, kept.stop, len(kept)
    y = net.node("Slice", x, [start], [stop], [axis], sizes=resized(x, axis, taken))
    # Slice gives less where BigDL would fail.
    y = y if length is None else net.exactly(y, axis, length)
    if not (x.origin and x.origin.has_columns and axis == 1 and 0 <= start < stop < _END):
        return y
    before = x.origin.start
    return replace(y, origin=x.origin._replace(start=before + start, stop=before + stop))


@layer("Transpose")
def transpose(net: Network, module: Module, x: Value) -> Value:
    order = list(range(x.rank))
    for number in range(module.integer("size")):
        if len(pair := module.integers(f"permutation_{number}")) != 2:
            raise module.refusal(f"permutation_{number}", pair)
        one, other = (axis_of(x, each) for each in pair)
        order[one], order[other] = order[other], order[one]
    return permute(net, x, *order[1:])


def permute(net: Network, x: Value, *axes: int) -> Value:
    return net.node("Transpose", x, perm=[0, *axes], sizes=[x.sizes[axis - 1] for axis in axes])


@layer("Reverse")
def reverse(net: Network, module: Module, x: Value) -> Value:
    return net.node("Slice", x, [-1], [-_END], [axis_of(x, module.size("dim"))], [-1])


@layer("Replicate", is_view=True)
def replicate(net: Network, module: Module, x: Value) -> Value:
    axis = axis_of(x, module.size("dim") + (x.rank > module.integer("nDim")), beyond=1)
    x, count = add_axis(net, x, axis), module.size("nFeatures")
    repeats = [count if each == axis else 1 for each in range(x.rank)]
    return replace(net.node("Tile", x, repeats, sizes=resized(x, axis, count)), is_strided=True)


@layer("Padding")
def padding(net: Network, module: Module, x: Value) -> Value:
    module.require("nIndex", 1)
    axis = axis_of(x, module.size("dim") + (x.rank != module.integer("nInputDim")))
    count = module.integer("pad")
    return _pad(net, x, axis, max(0, -count), max(0, count), module.number("value"))


@layer("SpatialZeroPadding")
def zero_padding(net: Network, module: Module, x: Value) -> Value:
    if x.rank != 3:  # With which Keras-style layers pad a sequence.
        expect(x, None, None, None)
    x = _pad(net, x, x.rank - 2, module.integer("padTop"), module.integer("padBottom"))
    return _pad(net, x, x.rank - 1, module.integer("padLeft"), module.integer("padRight"))


def _pad(net: Network, x: Value, axis: int, before: int, after: int, value: float = 0.0) -> Value:
    """A negative number crops."""
    if min(before, after) < 0:
        x = _cut(net, x, axis, max(0, -before), after if after < 0 else _END, None)
    pads = [0] * 2 * x.rank
    pads[axis], pads[x.rank + axis] = max(0, before), max(0, after)
    size: Size = x.sizes[axis - 1]
    size = size + sum(pads) if isinstance(size, int) else None
    return net.node("Pad", x, pads, value, sizes=resized(x, axis, size))


@layer("Sum Mean")
def total(net: Network, module: Module, x: Value) -> Value:
    dimension, own = module.integer("dimension"), module.integer("nInputDims")
    # Unlike the other layers, it skips the rows after counting back from the end too.
    axis = axis_of(x, dimension + x.rank + 1 if dimension < 0 else dimension, row_axes=own)
    operator = "ReduceMean" if module.kind == "Mean" or module.flag("sizeAverage") else "ReduceSum"
    kept = [] if module.flag("squeeze", True) else [1]
    return net.node(operator, x, [axis], keepdims=len(kept), sizes=resized(x, axis, *kept))


@layer("Max Min")
def extreme(net: Network, module: Module, x: Value) -> Value:
    axis = axis_of(x, module.integer("dim"), row_axes=module.integer("numInputDims"))
    return net.node(f"Reduce{module.kind}", x, [axis], keepdims=0, sizes=resized(x, axis))
