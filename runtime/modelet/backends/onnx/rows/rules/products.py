"""Matrix products, which must not sum over the rows."""

from collections import defaultdict

from modelet.backends.onnx.rows.node import Node, not_contracted
from modelet.backends.onnx.rows.rules.table import ANY, rule
from modelet.backends.onnx.rows.sizes import Size
from modelet.backends.onnx.rows.tensors import NotProven, Shape, broadcast, broadcast_axis


@rule("MatMul", rows=ANY)
def matmul(node: Node) -> Shape:
    return _matrix_product(node.shape(0), node.shape(1))


@rule("MatMulInteger", rows=(0, 1))
def integer_matmul(node: Node) -> Shape:
    _one_zero_point(node, operand=0, zero_point=2)
    _one_zero_point(node, operand=1, zero_point=3)
    return _matrix_product(node.shape(0), node.shape(1))


@rule("QLinearMatMul", rows=(0, 3))
def quantized_matmul(node: Node) -> Shape:
    _one_zero_point(node, operand=0, zero_point=2)
    _one_zero_point(node, operand=3, zero_point=5)
    return _matrix_product(node.shape(0), node.shape(3))


def _one_zero_point(node: Node, *, operand: int, zero_point: int) -> None:
    is_per_place = zero_point in node.inputs and node.shape(zero_point) not in ((), (1,))
    if is_per_place and node.inputs[operand].holds_rows:
        raise NotProven("may quantise each row by its place in the batch")


def _matrix_product(left: Shape, right: Shape) -> Shape:
    not_contracted(left[-1], right[-2:][0])
    columns = right[-1:] if len(right) > 1 else ()
    return (*broadcast(left[:-2], right[:-2]), *left[-2:-1], *columns)


@rule("Gemm", rows=ANY)
def gemm(node: Node) -> Shape:
    left = node.shape(0)[:: -1 if node.attribute("transA") else 1]
    right = node.shape(1)[:: -1 if node.attribute("transB") else 1]
    return broadcast(_matrix_product(left, right), *node.shapes()[2:])


@rule("Einsum", rows=ANY)
def einsum(node: Node) -> Shape:
    operands, arrow, result = node.attribute("equation").decode().replace(" ", "").partition("->")
    if not arrow or "." in operands:
        raise NotProven("has an equation that does not name every axis")
    sizes = defaultdict[str, list[Size]](list)
    for labels, shape in zip(operands.split(","), node.shapes(), strict=True):
        for label, size in zip(labels, shape, strict=True):
            sizes[label].append(size)
            if label not in result or labels.count(label) > 1:
                not_contracted(size)
    return tuple(broadcast_axis(sizes[label]) for label in result)
