"""The activations that translators share, as ND4J defines them, in operators that have float64."""

import numpy as np

from modelet.backends.onnx.translators.graph_writer import GraphWriter, Operand

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805


def cube(graph: GraphWriter, x: str) -> str:
    return graph.node("Mul", graph.node("Mul", x, x), x)


def elu(graph: GraphWriter, x: str, alpha: float) -> str:
    node = graph.node
    below = node("Mul", node("Sub", node("Exp", x), 1.0), alpha)
    return node("Where", node("Less", x, 0.0), below, x)


def gelu(graph: GraphWriter, x: str) -> str:
    return graph.node("Mul", x, sigmoid(graph, graph.node("Mul", x, 1.702)))


def hard_sigmoid(graph: GraphWriter, x: str) -> str:
    return graph.node("Clip", graph.node("Add", graph.node("Mul", x, 0.2), 0.5), 0.0, 1.0)


def hard_tanh(graph: GraphWriter, x: str) -> str:
    return graph.node("Clip", x, -1.0, 1.0)


def leaky_relu(graph: GraphWriter, x: Operand, slope: Operand) -> str:
    if isinstance(slope, float) and graph.float_type == np.float32 and abs(slope) < 1e38:
        return graph.node("LeakyRelu", x, alpha=slope)
    return graph.node("Where", graph.node("Less", x, 0.0), graph.node("Mul", x, slope), x)


def mish(graph: GraphWriter, x: str) -> str:
    return graph.node("Mul", x, graph.node("Tanh", softplus(graph, x)))


def rational_tanh(graph: GraphWriter, x: str) -> str:
    node = graph.node
    y = node("Mul", x, 2 / 3)
    square = node("Mul", y, y)
    even = node("Mul", square, node("Add", node("Mul", square, 1.41645), 1.0))
    inverse = node("Reciprocal", node("Add", node("Add", node("Abs", y), even), 1.0))
    return node("Mul", node("Mul", node("Sign", y), node("Sub", 1.0, inverse)), 1.7159)


def rectified_tanh(graph: GraphWriter, x: str) -> str:
    return graph.node("Relu", graph.node("Tanh", x))


def selu(graph: GraphWriter, x: str) -> str:
    return graph.node("Mul", elu(graph, x, _SELU_ALPHA), _SELU_SCALE)


def sigmoid(graph: GraphWriter, x: str) -> str:
    """onnxruntime would fuse x * Sigmoid(x) into an operator that lacks float64."""
    node = graph.node
    if graph.float_type == np.float64:
        return node("Reciprocal", node("Add", node("Exp", node("Neg", x)), 1.0))
    return node("Sigmoid", x)


def softplus(graph: GraphWriter, x: str) -> str:
    node = graph.node
    small = node("Exp", node("Neg", node("Abs", x)))
    return node("Add", node("Relu", x), node("Log", node("Add", small, 1.0)))


def softsign(graph: GraphWriter, x: str) -> str:
    return graph.node("Div", x, graph.node("Add", graph.node("Abs", x), 1.0))


def standardize(graph: GraphWriter, x: str, axes: list[int]) -> str:
    """ND4J adds no epsilon, and turns the NaN of a constant row into 0."""
    node = graph.node
    centred = node("Sub", x, node("ReduceMean", x, axes))
    variance = node("ReduceMean", node("Mul", centred, centred), axes)
    y = node("Div", centred, node("Sqrt", variance))
    return node("Where", node("Equal", y, y), y, 0.0)


def swish(graph: GraphWriter, x: str) -> str:
    return graph.node("Mul", x, sigmoid(graph, x))


def thresholded_relu(graph: GraphWriter, x: str, threshold: float) -> str:
    return graph.node("Where", graph.node("Greater", x, threshold), x, 0.0)
