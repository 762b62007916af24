"""Operators that rearrange, join or repeat a tensor."""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules.table import ANY, rule
from modelet.backends.onnx.rows.sizes import (
    ROWS,
    Size,
    as_size,
    product,
    quotient,
    row_degree,
    unknown_size,
)
from modelet.backends.onnx.rows.tensors import (
    NotProven,
    Shape,
    broadcast,
    reshape,
    resized,
    same_rows,
    without,
)


@rule("Shape", sizes=(0,))
def shape_of(node: Node) -> Shape:
    return (len(node.shape()[node.attribute("start") : node.attribute("end")]),)


@rule("Size", sizes=(0,))
def size_of(node: Node) -> Shape:
    return ()


@rule("Reshape", sizes=(1,))
def reshape_to(node: Node) -> Shape:
    source, wanted = node.shape(), node.argument("shape", 1)
    target = list(map(as_size, wanted))
    if node.attribute("allowzero") != 1:
        # A 0 copies the length of the same axis, and an unknown value may be 0.
        if any(
            value is None and row_degree(size) for value, size in zip(wanted, source, strict=False)
        ):
            raise NotProven("learns only as the model runs what becomes of the row axis")
        target = [source[axis] if size == 0 else size for axis, size in enumerate(target)]
    if -1 in target:
        rest = quotient(product(source), product(size for size in target if size != -1))
        target[target.index(-1)] = unknown_size() if rest is None else rest
    return reshape(source, tuple(target))


@rule("Flatten")
def flatten(node: Node) -> Shape:
    shape, axis = node.shape(), node.attribute("axis", 1)
    return reshape(shape, (product(shape[:axis]), product(shape[axis:])))


@rule("Squeeze")
def squeeze(node: Node) -> Shape:
    shape, axes = node.shape(), node.integers("axes", 1)
    if axes:
        return without(shape, node.works_along(axes))
    if not all(isinstance(size, int) for size in shape):
        raise NotProven("drops every axis of length 1, and so the row axis of a single row")
    return tuple(size for size in shape if size != 1)


@rule("Unsqueeze")
def unsqueeze(node: Node) -> Shape:
    shape, axes = list(node.shape()), node.integers("axes", 1)
    positions = range(len(shape) + len(axes))
    for axis in sorted(positions[axis] for axis in axes):
        shape.insert(axis, 1)
    return tuple(shape)


@rule("Transpose")
def transpose(node: Node) -> Shape:
    shape = node.shape()
    return tuple(shape[axis] for axis in node.attribute("perm") or range(len(shape))[::-1])


@rule("Concat", rows=ANY)
def concat(node: Node) -> Shape:
    [axis] = node.works_along([node.attribute("axis")])
    same_rows(*node.shapes())
    lengths = [shape[axis] for shape in node.shapes()]
    numbers = [length for length in lengths if isinstance(length, int)]
    return resized(node.shape(), {axis: sum(numbers) if numbers == lengths else unknown_size()})


@rule("Split")
def split(node: Node) -> list[Shape]:
    [axis] = node.works_along([node.attribute("axis", 0)])
    even = quotient(node.shape()[axis], node.output_count)
    lengths = node.argument("split", 1) or [even] * node.output_count
    return [resized(node.shape(), {axis: as_size(length)}) for length in lengths]


@rule("Expand", sizes=(1,))
def expand(node: Node) -> Shape:
    return broadcast(node.shape(), tuple(map(as_size, node.argument("shape", 1))))


@rule("ConstantOfShape", rows=(), sizes=(0,))
def constant_of_shape(node: Node) -> Shape:
    return tuple(map(as_size, node.argument("shape", 0)))


@rule("Tile", sizes=(1,))
def tile(node: Node) -> Shape:
    def tiled(size: Size, repeats: Size) -> Size:
        if size != 1 and repeats != 1 and (row_degree(size) or row_degree(repeats)):
            raise NotProven("repeats values along the axis that holds the rows")
        return size if repeats == 1 else product([size, repeats])

    repeats = map(as_size, node.argument("repeats", 1))
    return tuple(tiled(*pair) for pair in zip(node.shape(), repeats, strict=True))


@rule("Range", rows=(), sizes=ANY)
def counting(node: Node) -> Shape:
    start, limit, step = (node.elements(position).item() for position in range(3))
    # Exactly this way of numbering the rows is followed further, by `row_numbers`.
    if any(map(row_degree, (start, limit, step))) and (start, limit, step) != (0, ROWS, 1):
        raise NotProven("numbers the rows by their place in the batch")
    if isinstance(start, int) and isinstance(limit, int) and isinstance(step, int):
        return (len(range(start, limit, step)),)
    return (as_size(limit) if (start, step) == (0, 1) else unknown_size(),)
