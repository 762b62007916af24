"""Layers that give the same values another shape.

BigDL guesses from a tensor's size whether it has an axis of rows, and may drop that of a single
row. Here it always has one, so a row gets the same answer alone as in a batch.
"""

import math
from dataclasses import replace

from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, axis_of, layer, resized
from modelet.backends.onnx.translators.bigdl.values import Learned, Misfit, Open, Size, Value


@layer("Contiguous", is_view=True)
def contiguous(net: Network, module: Module, x: Value) -> Value:
    return replace(x, is_strided=False)


@layer("Reshape", is_view=True)
def reshape(net: Network, module: Module, x: Value) -> Value:
    if (mode := module.integer("batchMode", 0)) not in (0, 2):
        raise module.refusal("batchMode", "false" if mode == 1 else mode)
    return _of_any_shape(net, _to(net, x, _positive(module, "size")))


@layer("View", is_view=True)
def view(net: Network, module: Module, x: Value) -> Value:
    module.ignore("numInputDims")
    sizes = _positive(module, "sizes")
    return _of_any_shape(net, (_to if _count(x) is None else _folded)(net, x, sizes))


@layer("InferReshape", is_view=True)
def infer_reshape(net: Network, module: Module, x: Value) -> Value:
    stored = module.integers("size")
    has_rows = module.flag("batchMode")
    wanted = [0, *stored] if has_rows else stored
    if min(wanted, default=0) != -1 or wanted.count(-1) > 1 or (has_rows and 0 in stored):
        raise module.refusal("size", stored)
    if wanted[0] > 0:
        raise Misfit(x, "would work across the rows of a batch")
    if 0 in wanted[x.rank :]:
        raise Misfit(x, "takes more axes")
    sizes: list[Size] = [n or x.sizes[axis] for axis, n in enumerate(wanted[1:])]
    given, count = [n for n in sizes if isinstance(n, int)], _count(x)
    is_known = len(given) == len(sizes)
    if wanted[0] == -1 and is_known:
        return _to(net, x, given) if count is None else _folded(net, x, given)
    if wanted[0] == -1:
        raise Misfit(x, "needs sizes that the file does not state")
    if count is not None and is_known:
        y = _to(net, x, [count // -math.prod(given) if n == -1 else n for n in given])
        return _of_any_shape(net, y) if has_rows else y
    y = net.node("Reshape", x, wanted, sizes=[None if n == -1 else n for n in sizes])
    return _same_values(y, x)


@layer("Squeeze", is_view=True)
def squeeze(net: Network, module: Module, x: Value) -> Value:
    skipped = module.flag("batchMode", False)
    module.ignore("dims")
    if module.has("dims") and module.integers("dims"):
        dimensions = [each + skipped for each in _positive(module, "dims")]
    elif _count(x) is None:
        raise Misfit(x, "needs sizes that the file does not state")
    else:
        dimensions = list(range(x.rank, 1, -1))
    for dimension in dimensions:
        if dimension == 1:  # It would take only the axis of a single row.
            continue
        size = x.sizes[(axis := axis_of(x, dimension)) - 1]
        if isinstance(size, Open):
            raise Learned(size, 1)
        if size in (1, None):
            x = _same_values(net.node("Squeeze", x, [axis], sizes=resized(x, axis)), x)
    return x


@layer("Unsqueeze", is_view=True)
def unsqueeze(net: Network, module: Module, x: Value) -> Value:
    places = module.integers("pos") if module.is_array("pos") else [module.integer("pos")]
    if len(places) != 1 or places[0] < 1:
        raise module.refusal("pos", places)
    own = module.integer("numInputDims")
    if own > x.rank:
        raise Misfit(x, f"takes at least {own} axes")
    return add_axis(net, x, axis_of(x, places[0] + (x.rank - own if own > 0 else 0), beyond=1))


def add_axis(net: Network, x: Value, axis: int) -> Value:
    sizes = (*x.sizes[: axis - 1], 1, *x.sizes[axis - 1 :])
    return _same_values(net.node("Unsqueeze", x, [axis], sizes=sizes), x)


def _of_any_shape(net: Network, y: Value) -> Value:
    net.reshaped.add(y.name)
    return y


def _positive(module: Module, key: str) -> list[int]:
    values = module.integers(key)
    if min(values, default=0) < 1:
        raise module.refusal(key, values)
    return values


def _count(x: Value) -> int | None:
    known = [size for size in x.sizes if isinstance(size, int)]
    return math.prod(known) if len(known) == len(x.sizes) else None


def _to(net: Network, x: Value, sizes: list[int]) -> Value:
    """Each entry of the first axis gets that shape."""
    count = math.prod(sizes)
    known = math.prod(size for size in x.sizes if isinstance(size, int))
    unknown = [size for size in x.sizes if not isinstance(size, int)]
    if count % known or not 0 < count < 2**31 or (count != known and not unknown):
        raise Misfit(x, f"takes {count} values in a row")
    if len(unknown) == 1 and isinstance(unknown[0], Open):
        # An image with one channel is usually sent without an axis for that.
        unfolded = sizes[1:] if len(sizes) == 3 and sizes[0] == 1 else sizes
        is_input = x.origin and x.origin.has_columns and x.rank == 2
        raise Learned(unknown[0], count // known, tuple(unfolded) if is_input else ())
    # Only with its size checked does the proof see that a row stays whole.
    flat = net.exactly(net.node("Flatten", x, sizes=[None]), 1, count) if unknown else x
    return _same_values(net.node("Reshape", flat, [0, *sizes], sizes=sizes), x)


def _folded(net: Network, x: Value, sizes: list[int]) -> Value:
    """The first axis takes what is left."""
    fold, rest = divmod((_count(x) or 0) * x.fold, math.prod(sizes))
    if rest:
        raise Misfit(x, f"takes {math.prod(sizes)} values in a row")
    return replace(_same_values(net.node("Reshape", x, [-1, *sizes], sizes=sizes), x), fold=fold)


def _same_values(y: Value, x: Value) -> Value:
    if x.origin is None or x.sizes == y.sizes:
        return replace(y, origin=x.origin)
    return replace(y, origin=x.origin._replace(has_columns=False))
