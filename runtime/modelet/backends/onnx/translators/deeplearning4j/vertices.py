"""The vertices of a ComputationGraph that are no layers."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

from modelet.backends.onnx.translators.deeplearning4j.convolutions import cropped
from modelet.backends.onnx.translators.deeplearning4j.network import (
    OPEN_END,
    Columns,
    Network,
    Value,
    rule,
)
from modelet.backends.onnx.translators.deeplearning4j.part import DAMAGED, LARGEST, Part
from modelet.backends.onnx.translators.deeplearning4j.sizes import Length, known, narrow, total

_OPERATORS = {"Add": "Add", "Average": "Add", "Max": "Max", "Product": "Mul", "Subtract": "Sub"}


@rule("vertex", "MergeVertex", rank=None, inputs=None)
def merge(network: Network, vertex: Part, *values: Value) -> Value:
    vertex.skip("modified")
    axis = vertex.size("mergeAxis", 1, least=-LARGEST)
    if not 0 < abs(axis) < values[0].rank:
        raise vertex.unsupported("mergeAxis", f" for an input with {values[0].rank} axes")
    return joined(network, vertex, values, axis % values[0].rank)


def joined(network: Network, part: Part, values: Sequence[Value], axis: int) -> Value:
    shape = []
    for at, sizes in enumerate(zip(*(value.shape for value in values), strict=True), 1):
        numbers = [number for number in map(known, sizes) if number]
        if at == axis:
            shape.append(total(sizes))
            continue
        for size in sizes if numbers else ():
            network.require_size(part, size, numbers[0])
        shape.append(sizes[0])
    name = network.node("Concat", *(value.name for value in values), axis=axis)
    return Value(name, tuple(shape))


@rule("vertex", "ElementWiseVertex", rank=None, inputs=None)
def elementwise(network: Network, vertex: Part, *values: Value) -> Value:
    operation = vertex.choice("op", _OPERATORS)
    if operation == "Subtract" and len(values) > 2:
        raise vertex.refusal(f"subtracts {len(values)} inputs, but takes 2. {DAMAGED}")
    return combined(network, vertex, operation, values)


def combined(network: Network, part: Part, operation: str, values: Sequence[Value]) -> Value:
    """An axis of length 1 is broadcast."""
    shape = []
    for sizes in zip(*(value.shape for value in values), strict=True):
        stretched = [size for size in sizes if known(size) != 1] or [1]
        numbers = [number for number in map(known, stretched) if number]
        for size in stretched if numbers else ():
            if known(size):
                network.require_size(part, size, numbers[0])
        shape.append(numbers[0] if numbers else stretched[0])
    name = reduce(partial(network.node, _OPERATORS[operation]), (each.name for each in values))
    if operation == "Average":
        name = network.node("Div", name, float(len(values)))
    return Value(name, tuple(shape))


@rule("vertex", "SubsetVertex", rank=None)
def subset(network: Network, vertex: Part, x: Value) -> Value:
    start = vertex.size("from", least=0)
    stop = vertex.size("to", least=start) + 1
    if not narrow(x.shape[0], stop):
        raise vertex.invalid("to", "less than the size of its input")
    name = network.node("Slice", x.name, [start], [stop], [1])
    was = x.columns
    columns = was and Columns(was.input, was.start + start, was.start + stop)
    return Value(name, (stop - start, *x.shape[1:]), columns=columns)


@rule("vertex", "ScaleVertex", rank=None)
def scale(network: Network, vertex: Part, x: Value) -> Value:
    return Value(network.node("Mul", x.name, vertex.number("scaleFactor")), x.shape)


@rule("vertex", "ShiftVertex", rank=None)
def shift(network: Network, vertex: Part, x: Value) -> Value:
    return Value(network.node("Add", x.name, vertex.number("shiftFactor", 0.0)), x.shape)


@rule("vertex", "L2NormalizeVertex", rank=None)
def normalize(network: Network, vertex: Part, x: Value) -> Value:
    axes = list(range(1, x.rank))
    if sorted(vertex.sizes("dimension", default=[], least=0)) not in ([], axes):
        raise vertex.unsupported("dimension")
    norm = network.node("Max", network.node("ReduceL2", x.name, axes), vertex.number("eps", 1e-8))
    return Value(network.node("Div", x.name, norm), x.shape)


@rule("vertex", "L2Vertex", rank=None, inputs=2)
def distance(network: Network, vertex: Part, *pair: Value) -> Value:
    vertex.skip("eps")
    difference = network.node("Flatten", combined(network, vertex, "Subtract", pair).name)
    return Value(network.node("ReduceL2", difference, [1]), (1,))


@rule("vertex", "ReshapeVertex", rank=None)
def reshape(network: Network, vertex: Part, x: Value) -> Value:
    vertex.skip("maskShape")
    vertex.choice("reshapeOrder", ["c"], "c")
    rows, *shape = vertex.sizes("newShape", least=-1) or [0]
    size, sizes = math.prod(shape), [known(each) or 0 for each in x.shape]
    is_whole_row = math.prod(sizes) in (0, size) and size <= LARGEST
    if rows != -1 or not 0 < len(shape) < 5 or min(shape) < 1 or not is_whole_row:
        raise vertex.unsupported("newShape", " unless it is -1 and then the shape of one row")
    if x.rank == 2:
        network.require_size(vertex, x.shape[0], size)
    return Value(network.node("Reshape", x.name, [0, *shape]), tuple(shape))


@rule("vertex", "PoolHelperVertex", rank=4)
def pool_helper(network: Network, vertex: Part, x: Value) -> Value:
    return cropped(network, x, [2, 3], [1, 0, 1, 0])


@rule("vertex", "LastTimeStepVertex", rank=3)
def last_time_step(network: Network, vertex: Part, x: Value) -> Value:
    vertex.skip("maskArrayInputName")
    return last_step(network, x, 2)


def last_step(network: Network, x: Value, axis: int) -> Value:
    return Value(network.node("Gather", x.name, -1, axis=axis), (x.shape[2 - axis],))


@rule("vertex", "ReverseTimeSeriesVertex", rank=3)
def reverse_time_series(network: Network, vertex: Part, x: Value) -> Value:
    vertex.skip("maskArrayInputName")
    return reversed_steps(network, x, 2)


def reversed_steps(network: Network, x: Value, axis: int) -> Value:
    name = network.node("Slice", x.name, [-1], [-OPEN_END], [axis], [-1])
    return replace(x, name=name, columns=None)


@rule("vertex", "DuplicateToTimeSeriesVertex", rank=2)
def duplicate(network: Network, vertex: Part, x: Value) -> Value:
    sequences = {name: axes for name, axes in network.inputs.items() if len(axes) == 2}
    source = vertex.choice("inputName", sequences)
    shape = network.node("Shape", source, start=2)
    name = network.node("Expand", network.node("Unsqueeze", x.name, [2]), shape)
    return Value(name, (x.shape[0], Length(sequences[source][1])))
