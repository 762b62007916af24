"""Operators that pick or place values by position."""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.table import ANY, rule
from modelet.backends.onnx.rows.sizes import Size, as_size, unknown_size
from modelet.backends.onnx.rows.tensors import Element, Shape, resized, row_axis, same_rows

# Exporters write an open end as the largest 32-bit or 64-bit integer.
_OPEN_END = 2**31 - 1


@rule("Gather", rows=ANY)
def gather(node: Node) -> Shape:
    [axis] = node.works_along([node.attribute("axis", 0)])
    return (*node.shape()[:axis], *node.shape(1), *node.shape()[axis + 1 :])


@rule("GatherElements", rows=ANY)
def gather_elements(node: Node) -> Shape:
    [axis] = node.works_along([node.attribute("axis", 0)])
    if node.inputs[0].holds_rows or row_axis(node.shape(1)) != axis:
        same_rows(*node.shapes())
    return node.shape(1)


@rule("ScatterElements", rows=ANY)
def scatter_elements(node: Node) -> Shape:
    node.works_along([node.attribute("axis", 0)])
    same_rows(*node.shapes())
    return node.shape()


@rule("OneHot")
def one_hot(node: Node) -> Shape:
    shape = node.shape()
    axis = range(len(shape) + 1)[node.attribute("axis", -1)]
    return (*shape[:axis], as_size(node.elements(1).item()), *shape[axis:])


def slices(node: Node) -> dict[int, slice]:
    """What a Slice node takes from each axis that it does not keep whole."""
    starts, ends = node.argument("starts", 1), node.argument("ends", 2)
    axes = node.axes(node.integers("axes", 3) or range(len(starts)))
    steps = node.argument("steps", 4) or [1] * len(starts)
    return {
        axis: slice(start, end, step)
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
        if not (start == 0 and step == 1 and isinstance(end, int) and end >= _OPEN_END)
    }


def positions(length: Size, part: slice) -> range | None:
    """The positions that a slice takes, where they are known."""
    bounds = (part.start, part.stop, part.step)
    if not isinstance(length, int) or not all(isinstance(bound, int) for bound in bounds):
        return None
    # Going backwards from before the front or to an open end, onnxruntime differs from Python.
    if part.step < 0 and (part.start < -length or part.stop >= _OPEN_END):
        return None
    return range(length)[part]


@rule("Slice")
def slice_of(node: Node) -> Shape:
    def length(size: Size, part: slice) -> Size:
        if (part.start, part.stop, part.step) == (0, size, 1):
            return size
        taken = positions(size, part)
        return unknown_size() if taken is None else len(taken)

    shape, parts = node.shape(), slices(node)
    return resized(
        shape, {axis: length(shape[axis], parts[axis]) for axis in node.works_along(parts)}
    )


@rule("Pad")
def pad(node: Node) -> Shape:
    def length(size: Size, before: Element, after: Element) -> Size:
        if isinstance(size, int) and isinstance(before, int) and isinstance(after, int):
            return size + before + after
        return unknown_size()

    shape, pads = node.shape(), node.argument("pads", 1)
    axes = node.axes(node.integers("axes", 3) or range(len(shape)))
    padded = {
        axis: length(shape[axis], before, after)
        for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True)
        if (before, after) != (0, 0)
    }
    node.works_along(padded)
    return resized(shape, padded)
