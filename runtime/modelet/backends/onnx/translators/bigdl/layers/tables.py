"""Layers that pick from a table of tensors, or merge it."""

from functools import partial, reduce

from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.backends.onnx.translators.bigdl.network import Network, axis_of, expect, layer, resized
from modelet.backends.onnx.translators.bigdl.values import Activity, Misfit, Sizes, Value, leaves

_OPERATORS = {
    "CAddTable": "Add",
    "CAveTable": "Add",
    "CMulTable": "Mul",
    "CSubTable": "Sub",
    "CDivTable": "Div",
    "CMaxTable": "Max",
    "CMinTable": "Min",
}


@layer("SelectTable", takes=None)
def select_table(net: Network, module: Module, x: Activity) -> Activity:
    index = module.size("index")
    if isinstance(x, Value) or index > len(x):
        raise Misfit(x, f"takes a table with an entry {index}")
    return x[index - 1]


@layer("FlattenTable", takes=None)
def flatten_table(net: Network, module: Module, x: Activity) -> Activity:
    return [*leaves(x)]


@layer(" ".join(_OPERATORS), takes=list)
def arithmetic(net: Network, module: Module, parts: list[Value]) -> Value:
    operator, sizes = _OPERATORS[module.kind], _common_sizes(parts)
    if operator in ("Sub", "Div") and len(parts) != 2:
        raise Misfit([*parts], "takes 2 tensors")
    result: Value = reduce(partial(net.node, operator, sizes=sizes), parts)
    return net.node("Div", result, float(len(parts))) if module.kind == "CAveTable" else result


@layer("DotProduct", takes=list)
def dot_product(net: Network, module: Module, parts: list[Value]) -> Value:
    if len(parts) != 2 or len(_common_sizes(parts)) != 1:
        raise Misfit([*parts], "takes 2 tensors of 2 axes")
    return net.node("ReduceSum", net.node("Mul", *parts), [1], keepdims=0, sizes=())


@layer("JoinTable", takes=list)
def join_table(net: Network, module: Module, parts: list[Value]) -> Value:
    return join(net, parts, module.integer("dimension"), module.integer("nInputDims"))


def join(net: Network, parts: list[Value], dimension: int, row_axes: int = -1) -> Value:
    axis = axis_of(parts[0], dimension, row_axes=row_axes)
    sizes = _common_sizes(parts, but=axis)
    lengths = [size for each in parts if isinstance(size := each.sizes[axis - 1], int)]
    total = sum(lengths) if len(lengths) == len(parts) else None
    return net.node("Concat", *parts, axis=axis, sizes=(*sizes[: axis - 1], total, *sizes[axis:]))


def _common_sizes(parts: list[Value], *, but: int = 0) -> Sizes:
    if len({(each.rank, each.fold) for each in parts}) > 1:
        raise Misfit([*parts], "takes tensors whose axes agree")
    columns = zip(*(resized(each, but, None) if but else each.sizes for each in parts), strict=True)
    sizes = tuple(next((n for n in each if isinstance(n, int)), each[0]) for each in columns)
    for each in parts:
        expect(each, *sizes)
    return sizes
