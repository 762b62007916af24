"""If and Scan, which keep rows apart when their bodies do and the rows do not steer them."""

from collections.abc import Callable, Sequence

import onnx

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.sizes import unknown_size
from modelet.backends.onnx.rows.tensors import NotProven, Shape, Tensor, row_axis, same_rows

# Carries the proof through a subgraph, from its inputs to its outputs.
RunGraph = Callable[[onnx.GraphProto, Sequence[Tensor]], list[Tensor]]


def branch(node: Node, run: RunGraph) -> list[Tensor]:
    condition = node.inputs[0]
    if not condition.is_shared:
        raise NotProven("chooses one branch for all rows together")
    then, otherwise = node.attribute("then_branch"), node.attribute("else_branch")
    if condition.elements is not None and list(condition.elements.flat) in ([True], [False]):
        return run(then if condition.elements.item() else otherwise, [])
    return list(map(_either, run(then, []), run(otherwise, [])))


def _either(one: Tensor, other: Tensor) -> Tensor:
    if one.is_shared and other.is_shared:
        return Tensor(one.shape if one.shape == other.shape else None)
    same_rows(_shape(one), _shape(other))
    pairs = zip(_shape(one), _shape(other), strict=True)
    return Tensor(tuple(left if left == right else unknown_size() for left, right in pairs))


def scan(node: Node, run: RunGraph) -> list[Tensor]:
    """By induction: one pass through the body leaves the state as it was described before."""
    axes = [*node.attribute("scan_input_axes", []), *node.attribute("scan_output_axes", [])]
    if node.opset < 9 or any(axes):
        raise NotProven("scans along an axis that Modelet does not follow")
    shapes = list(map(_shape, node.inputs.values()))
    state_count = len(shapes) - node.attribute("num_scan_inputs")
    states, scanned = shapes[:state_count], shapes[state_count:]
    if any(row_axis(shape) == 0 for shape in scanned):
        raise NotProven("steps from one row to the next")

    arguments = [Tensor(shape) for shape in (*states, *(shape[1:] for shape in scanned))]
    results = list(map(_shape, run(node.attribute("body"), arguments)))
    if results[:state_count] != states:
        raise NotProven("has a state that changes shape from step to step")
    stacked = [(scanned[0][0], *shape) for shape in results[state_count:]]
    return [Tensor(shape) for shape in (*states, *stacked)]


def _shape(tensor: Tensor) -> Shape:
    if tensor.counts_rows or tensor.numbers_rows:
        raise NotProven("passes the number of rows, or their places, through a subgraph")
    if tensor.shape is None:
        raise NotProven("has a subgraph whose shapes Modelet cannot work out")
    return tensor.shape
