"""Which groups of standard operators each kernel replaces.

The patterns cover the graphs that Modelet builds and those that PyTorch exports. Whatever differs
from them, or has a shape that is not known to suit, is left as it is.
"""

import math
from collections.abc import Iterator, Mapping

import numpy as np
import onnx
from numpy.typing import ArrayLike

from modelet.backends.onnx.graph import Graph
from modelet.backends.onnx.kernels.patterns import AnyOf, Match, Op, constant, matches, scalar

DOMAIN = "modelet"
# The lanes of a vector.
_WIDTH_MULTIPLE = 16
_MOST_AXES = 4
# A damaged file may state any width, and a missing bias is filled in with that many zeros.
_MOST_WIDTH = 2**20

_Nodes = list[onnx.NodeProto]

_PRODUCT = Op("MatMul", "x", "weights")
_LINEAR = AnyOf([Op("Add", _PRODUCT, "bias"), _PRODUCT])
_ERF = Op("Add", Op("Erf", Op("Div", "linear", math.sqrt(2))), 1.0)
_GELU = AnyOf(
    [
        Op("Gelu", "linear", approximate=[None, b"none"]),
        Op("Mul", Op("Mul", "linear", _ERF), 0.5),
        Op("Mul", "linear", Op("Mul", _ERF, 0.5)),
    ]
)


def _mean(x: Op | str) -> Op:
    return Op("ReduceMean", x, axes=[[-1]], keepdims=[None, 1])


_CENTRED = Op("Sub", "x", _mean("x"))
_DEVIATION = Op("Sqrt", Op("Add", _mean(Op("Pow", _CENTRED, 2.0)), "epsilon"))
_LAYER_NORM = AnyOf(
    [
        Op(
            "LayerNormalization",
            *("x", "scale", "bias"),
            axis=[None, -1],
            stash_type=[None, 1],
            epsilon=[],
        ),
        Op("Add", Op("Mul", Op("Div", _CENTRED, _DEVIATION), "scale"), "bias"),
    ]
)
_SUM = AnyOf([Op("Add", "x", "residual"), Op("Sum", "x", "residual")])


def _by_head(x: Op | str) -> Op:
    return Op("Transpose", x, perm=[[0, 2, 1, 3]])


_KEY = AnyOf(
    [
        Op("Transpose", "key", perm=[[0, 2, 3, 1]]),
        Op("Transpose", _by_head("key"), perm=[[0, 1, 3, 2]]),
    ]
)
_QUERY = AnyOf(
    [
        _by_head("query"),
        Op("Mul", _by_head("query"), "query factor"),
        Op("Div", _by_head("query"), "query divisor"),
    ]
)
_RAW_SCORES = Op("MatMul", _QUERY, AnyOf([_KEY, Op("Mul", _KEY, "key factor")]))
_SCORES = AnyOf(
    [_RAW_SCORES, Op("Mul", _RAW_SCORES, "score factor"), Op("Div", _RAW_SCORES, "score divisor")]
)
_WEIGHTS = Op("Softmax", AnyOf([_SCORES, Op("Add", _SCORES, "bias")]), axis=[-1, 3])
_ATTENTION = _by_head(Op("MatMul", _WEIGHTS, _by_head("value")))


def has_attention(graph: Graph) -> bool:
    return any(next(matches(graph, _ATTENTION, tensor, {}), None) for tensor in graph.producers)


class Rules:
    """Each rule gives the nodes that compute a tensor anew, in each way that applies."""

    def __init__(self, graph: Graph, types: Mapping[str, onnx.TypeProto]) -> None:
        self._graph, self._types = graph, types

    def replacement(self, tensor: str) -> _Nodes:
        rules = (self._attention, self._linear_gelu, self._linear, self._layer_norm)
        return next((nodes for rule in rules for nodes in rule(tensor)), [])

    def _attention(self, tensor: str) -> Iterator[_Nodes]:
        for found in matches(self._graph, _ATTENTION, tensor, {}):
            scales = {role: found[role] for role in found if role.endswith(("factor", "divisor"))}
            are_scalars = all(self._shape(each) in ([], [1]) for each in scales.values())
            if not (are_scalars and self._is_float(tensor)):
                continue
            nodes: _Nodes = []
            scale = _add_constant(nodes, tensor, "scale", 1)
            for role, operand in scales.items():
                kind, result = "Mul" if role.endswith("factor") else "Div", _name(tensor, role)
                nodes.append(onnx.helper.make_node(kind, [scale, operand], [result]))
                scale = result
            bias = found.get("bias") or _add_constant(nodes, tensor, "bias", 0)
            operands = (found[role] for role in ("query", "key", "value"))
            yield [*nodes, _kernel("Attention", tensor, *operands, bias, scale)]

    def _linear_gelu(self, tensor: str) -> Iterator[_Nodes]:
        for found in matches(self._graph, _GELU, tensor, {}):
            yield from self._product("LinearGelu", tensor, found["linear"])

    def _linear(self, tensor: str) -> Iterator[_Nodes]:
        return self._product("Linear", tensor, tensor)

    def _product(self, kind: str, tensor: str, linear: str) -> Iterator[_Nodes]:
        for found in matches(self._graph, _LINEAR, linear, {}):
            shape = self._weight_shape(found["weights"]) or []
            if len(shape) != 2 or shape[0] < 1 or not _is_whole_vectors(shape[1]):
                continue
            if "bias" not in found or self._weight_shape(found["bias"]) == shape[1:]:
                nodes: _Nodes = []
                bias = found.get("bias") or _add_constant(nodes, tensor, "bias", np.zeros(shape[1]))
                yield [*nodes, _kernel(kind, tensor, found["x"], found["weights"], bias)]

    def _layer_norm(self, tensor: str) -> Iterator[_Nodes]:
        for found in matches(self._graph, _LAYER_NORM, tensor, {}):
            size, epsilon = self._normalisable_size(found["x"]), self._epsilon(tensor, found)
            weights = found["scale"], found["bias"]
            if not size or epsilon is None or any(self._weight_shape(w) != [size] for w in weights):
                continue
            nodes: _Nodes = []
            parts = [*next(matches(self._graph, _SUM, found["x"], {}), {}).values()]
            if not parts or any(self._normalisable_size(each) != size for each in parts):
                parts = [found["x"], _add_constant(nodes, tensor, "residual", np.zeros(size))]
            inputs = (*parts, *weights, _add_constant(nodes, tensor, "epsilon", epsilon))
            yield [*nodes, _kernel("LayerNorm", tensor, *inputs)]

    def _epsilon(self, tensor: str, found: Match) -> float | None:
        if "epsilon" in found:
            return scalar(self._graph, found["epsilon"])
        attributes = self._graph.producers[tensor].attribute
        return next((each.f for each in attributes if each.name == "epsilon"), 1e-5)

    def _normalisable_size(self, tensor: str) -> int | None:
        shape = self._shape(tensor) or []
        fits = 0 < len(shape) <= _MOST_AXES and _is_whole_vectors(shape[-1])
        return shape[-1] if fits and self._is_float(tensor) else None

    def _is_float(self, tensor: str) -> bool:
        kind = self._types.get(tensor, onnx.TypeProto()).tensor_type
        return bool(kind.elem_type == onnx.TensorProto.FLOAT)

    def _shape(self, tensor: str) -> list[int] | None:
        """With 0 for a size that varies."""
        if (kind := self._types.get(tensor, onnx.TypeProto()).tensor_type).HasField("shape"):
            return [each.dim_value for each in kind.shape.dim]
        return self._weight_shape(tensor)

    def _weight_shape(self, tensor: str) -> list[int] | None:
        stored = constant(self._graph, tensor)
        return list(stored.dims) if stored else None


def link_products(graph: onnx.GraphProto, *, threads: int) -> None:
    """Gives each its last two inputs: the weights of the next one, and the number of threads."""
    nodes: _Nodes = []
    count = _add_constant(nodes, "", "threads", threads)
    products = [node for node in graph.node if node.domain == DOMAIN and "Linear" in node.op_type]
    for node, following in zip(products, products[1:] + products[:1], strict=True):
        node.input.extend([following.input[1], count])
    graph.node.insert(0, *nodes)


def _is_whole_vectors(width: int) -> bool:
    return 0 < width <= _MOST_WIDTH and width % _WIDTH_MULTIPLE == 0


def _kernel(kind: str, tensor: str, *inputs: str) -> onnx.NodeProto:
    return onnx.helper.make_node(kind, inputs, [tensor], _name(tensor, kind), domain=DOMAIN)


def _add_constant(nodes: _Nodes, tensor: str, role: str, values: ArrayLike) -> str:
    value = onnx.numpy_helper.from_array(np.asarray(values, np.float32))
    nodes.append(onnx.helper.make_node("Constant", [], [name := _name(tensor, role)], value=value))
    return name


def _name(tensor: str, role: str) -> str:
    return f"{tensor}/{DOMAIN} {role}"
