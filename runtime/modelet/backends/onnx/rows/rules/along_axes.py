"""Operators that combine values along some axes, which must not hold the rows."""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.table import rule
from modelet.backends.onnx.rows.sizes import as_size
from modelet.backends.onnx.rows.tensors import Shape, broadcast, resized, without


@rule("""
    ReduceL1 ReduceL2 ReduceLogSum ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd
    ReduceSum ReduceSumSquare
""")
def reduce(node: Node) -> Shape:
    axes = node.integers("axes", 1)
    if not axes and node.attribute("noop_with_empty_axes") != 1:
        axes = list(range(len(node.shape())))
    return _reduced(node, axes)


@rule("ArgMax ArgMin")
def arg_extreme(node: Node) -> Shape:
    return _reduced(node, [node.attribute("axis", 0)])


def _reduced(node: Node, axes: list[int]) -> Shape:
    axes = node.works_along(axes)
    if node.attribute("keepdims", 1) == 1:
        return resized(node.shape(), dict.fromkeys(axes, 1))
    return without(node.shape(), axes)


@rule("Softmax LogSoftmax Hardmax")
def softmax(node: Node) -> Shape:
    if node.opset < 13:
        node.works_from(node.attribute("axis", 1))
    else:
        node.works_along([node.attribute("axis", -1)])
    return node.shape()


@rule("LpNormalization")
def lp_normalization(node: Node) -> Shape:
    node.works_along([node.attribute("axis", -1)])
    return node.shape()


@rule("MeanVarianceNormalization")
def mean_variance_normalization(node: Node) -> Shape:
    node.works_along(node.attribute("axes", [0, 2, 3]))
    return node.shape()


@rule("LayerNormalization RMSNormalization SimplifiedLayerNormalization")
def layer_normalization(node: Node) -> list[Shape]:
    axes = node.works_from(node.attribute("axis", -1))
    broadcast(*node.shapes())
    statistics = resized(node.shape(), dict.fromkeys(axes, 1))
    return [node.shape(), statistics, statistics]


@rule("CumSum")
def cumulative_sum(node: Node) -> Shape:
    node.works_along(node.integers("axis", 1))
    return node.shape()


@rule("TopK")
def top_k(node: Node) -> Shape:
    [axis] = node.works_along([node.attribute("axis", -1)])
    [k] = node.argument("k", 1)
    return resized(node.shape(), {axis: as_size(k)})


@rule("Trilu")
def triangle(node: Node) -> Shape:
    node.works_from(-2)
    return node.shape()
