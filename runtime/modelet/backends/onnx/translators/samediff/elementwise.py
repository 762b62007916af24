"""Arithmetic and activations, with ND4J's own constants."""

import math
from collections.abc import Callable
from functools import reduce

from onnx import helper

from modelet.backends.onnx.translators import activations
from modelet.backends.onnx.translators.graph_writer import GraphWriter, Operand
from modelet.backends.onnx.translators.samediff.arrays import data_type
from modelet.backends.onnx.translators.samediff.step import Step, Translator
from modelet.errors import quoted

Unary = Callable[[Step, str], str]
Binary = Callable[[Step, Operand, Operand], str]


def unary(function: Unary | str) -> Translator:
    """A string is an ONNX operator."""
    if isinstance(function, str):
        return lambda step: step.node(function, step.real(0))
    return lambda step: function(step, step.real(0))


def activation(function: Callable[[GraphWriter, str], str]) -> Translator:
    return lambda step: function(step.graph, step.real(0))


def pairwise(function: Binary | str) -> Translator:
    return lambda step: _binary(function)(step, step.real(0), step.real(1))


def with_scalar(function: Binary | str) -> Translator:
    return lambda step: _binary(function)(step, step.real(0), step.scalar())


def reverse(operator: str) -> Binary:
    return lambda step, x, y: step.node(operator, y, x)


def merge(operator: str) -> Translator:
    return lambda step: _merged(step, operator)


def merge_average(step: Step) -> str:
    return step.node("Div", _merged(step, "Add"), float(step.count))


def squared_difference(step: Step, x: Operand, y: Operand) -> str:
    return square(step, step.node("Sub", x, y))


def square(step: Step, x: str) -> str:
    return step.node("Mul", x, x)


def one_minus(step: Step, x: str) -> str:
    return step.node("Sub", 1.0, x)


def reciprocal_root(step: Step, x: str) -> str:
    return step.node("Div", 1.0, step.node("Sqrt", x))


def log1p(step: Step, x: str) -> str:
    return step.node("Log", step.node("Add", x, 1.0))


def relu(step: Step, x: Operand, cutoff: Operand) -> str:
    """Values below the cutoff become the cutoff, and not zero."""
    return step.node("Relu", x) if cutoff == 0 else step.node("Max", x, cutoff)


def relu6(step: Step, x: Operand, cutoff: Operand) -> str:
    return step.node("Min", relu(step, x, cutoff), 6.0)


def leaky_relu(step: Step, x: Operand, slope: Operand) -> str:
    return activations.leaky_relu(step.graph, x, slope)


def prelu(step: Step) -> str:
    x, slopes = step.real(0), step.real(1)
    rank = len(step.shape(x))
    shared = step.integers_from(0)
    if not all(0 < axis < rank for axis in shared):
        raise step.refusal(f"it shares its slopes along the axes {shared[:9]}")
    sizes = [1 if axis in shared else step.size(x, axis) for axis in range(1, rank)]
    # Any other shape is read in the order that the array has in memory.
    if [n for n in step.shape(slopes) if n != 1] != [n for n in sizes if n != 1]:
        raise step.refusal(f"its slopes do not have the shape {sizes}")
    return leaky_relu(step, x, step.node("Reshape", slopes, [1, *sizes]))


def thresholded_relu(step: Step, x: str) -> str:
    return activations.thresholded_relu(step.graph, x, step.number(0, 0.0))


def is_above(step: Step, x: Operand, cutoff: Operand) -> str:
    return step.node("Where", step.node("Greater", x, cutoff), 1.0, 0.0)


def elu(step: Step, x: str) -> str:
    return activations.elu(step.graph, x, step.number(0, 1.0))


def log_sigmoid(step: Step, x: str) -> str:
    return step.node("Neg", activations.softplus(step.graph, step.node("Neg", x)))


def precise_gelu(step: Step, x: str) -> str:
    """ND4J cubes the constant along with x, unlike the paper."""
    inner = step.node("Add", x, activations.cube(step.graph, step.node("Mul", x, 0.044715)))
    tanh = step.node("Tanh", step.node("Mul", inner, math.sqrt(2 / math.pi)))
    return step.node("Mul", step.node("Mul", x, 0.5), step.node("Add", tanh, 1.0))


def clip(step: Step, x: str) -> str:
    return step.node("Clip", x, step.number(0, None), step.number(1, None))


def identity(step: Step) -> str:
    return step.operand(0)


def inverted_dropout(step: Step, x: str) -> str:
    """Leaving it out gives the mean of its answers."""
    step.graph.note(
        "Dropout is left out. SameDiff also applies it when it predicts, so its own answers vary."
    )
    return x


def cast(step: Step) -> str:
    kind = data_type(step.integer(0, None), f"The variable {quoted(step.operation.outputs[0])}")
    if kind.kind == "f":
        kind = step.graph.float_type
    return step.node("Cast", step.operand(0), to=helper.np_dtype_to_tensor_dtype(kind))


def _binary(function: Binary | str) -> Binary:
    if isinstance(function, str):
        return lambda step, x, y: step.node(function, x, y)
    return function


def _merged(step: Step, operator: str) -> str:
    others = map(step.real, range(1, step.count))
    return reduce(lambda x, y: step.node(operator, x, y), others, step.real(0))
