"""One step of the proof: from what is known of a node's inputs to what is known of its outputs."""

from dataclasses import replace

import numpy as np
import onnx

from modelet.backends.onnx.rows.elements import USES_ROW_COUNT, elements_of
from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.rules import RULES
from modelet.backends.onnx.rows.sizes import ROWS, Product, product, row_degree
from modelet.backends.onnx.rows.tensors import (
    Index,
    IndexUse,
    NotProven,
    Shape,
    Tensor,
    constant,
    small_shape,
)

_RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}

# onnxruntime loads nodes that fail only when they run, such as one with an axis out of range.
MALFORMED = (ArithmeticError, LookupError, TypeError, ValueError)

_ROW_NUMBER = Index(stride=1, spread=1)


def outputs_of(node: Node) -> list[Tensor]:
    if node.operator == "Constant":
        return [_constant(node)]
    if node.operator in _RANDOM or (node.operator == "Dropout" and _may_train(node)):
        raise NotProven("draws random numbers for the whole batch")
    try:
        return _follow_row_numbers(node)
    except (NotProven, *MALFORMED):
        # A pure function of shared tensors is shared, whatever it computes.
        if _is_pure(node) and all(tensor.is_shared for tensor in node.inputs.values()):
            return [Tensor(None)] * node.output_count
        raise


def _follow_row_numbers(node: Node) -> list[Tensor]:
    if (shape := own_row_lookup(node)) is not None:
        return [Tensor(shape)]
    if (index := index_of(node)) is not None:
        return [replace(result, index=index) for result in _apply_rule(node)]
    if node.operator != "Shape" and any(tensor.numbers_rows for tensor in node.inputs.values()):
        raise NotProven("computes with each row's place in the batch")
    return _apply_rule(node)


def _apply_rule(node: Node) -> list[Tensor]:
    rule = RULES.get(node.operator)
    if rule is None:
        raise NotProven("is an operator that Modelet does not know to keep rows apart")
    if any(tensor.holds_rows and at not in rule.rows for at, tensor in node.inputs.items()):
        raise NotProven("takes from the rows a parameter that applies to the whole batch")

    found = rule.shapes(node)
    shapes = found if isinstance(found, list) else [found] * node.output_count
    if any(sum(map(row_degree, shape)) > 1 for shape in shapes):
        raise NotProven("pairs every row with every other")

    if (small := small_shape(shapes[0])) is not None:
        try:
            if (elements := elements_of(node, small)) is not None:
                return [Tensor(small, elements)]
        except NotProven:
            if not all(tensor.is_shared for tensor in node.inputs.values()):
                raise
    if any(tensor.counts_rows and at not in rule.sizes for at, tensor in node.inputs.items()):
        raise NotProven(USES_ROW_COUNT)
    results = [Tensor(shapes[index]) for index in range(node.output_count)]
    # No rule may turn what came from the rows into something shared. CastLike reads only a type.
    sources = [node.inputs[0]] if node.operator == "CastLike" else node.inputs.values()
    if not all(tensor.is_shared for tensor in sources) and any(each.is_shared for each in results):
        raise NotProven("makes one result of all rows together")
    return results


def _is_pure(node: Node) -> bool:
    # A subgraph can read rows that are not among the node's inputs.
    has_subgraph = any(attribute.HasField("g") for attribute in node.attributes.values())
    return not has_subgraph and (node.operator in RULES or onnx.defs.has(node.operator))


def _may_train(dropout: Node) -> bool:
    mode = dropout.inputs.get(2)
    return mode is not None and (mode.elements is None or list(mode.elements.flat) != [False])


def _constant(node: Node) -> Tensor:
    if "value" in node.attributes:
        return constant(node.attribute("value"))
    for name in ("value_int", "value_ints", "value_float", "value_floats"):
        if name in node.attributes:
            elements = np.array(node.attribute(name), dtype=object)
            return Tensor(elements.shape, elements)
    return Tensor(None)


def index_of(node: Node) -> Index | IndexUse | None:
    """Follows row numbers, which are harmless only when each row uses its own to look itself up.

    Hugging Face transformers builds its attention mask as `mask[arange(rows), arange(length)]`. One
    torch exporter writes that as a GatherND at (row, position); the other flattens the mask and
    gathers at row * length + position. Nothing but these lookups and Shape may consume a row
    number.

    What the node's result is as an index, if that is known.
    """
    indices = [tensor.index for tensor in node.inputs.values()]
    match node.operator, indices:
        case "Range", _ if node.argument("start", 0) + node.argument("delta", 2) == [0, 1]:
            [limit] = node.argument("limit", 1)
            if limit == ROWS:
                return _ROW_NUMBER
            return Index(stride=0, spread=limit) if isinstance(limit, int | Product) else None
        case "Identity" | "Unsqueeze" | "Expand", [Index() as index, *_]:
            return index
        case "Mul", [Index(stride=1, spread=1), None] if node.inputs[1].is_shared:
            match node.argument("factor", 1) if node.shape(1) in ((), (1,)) else []:
                case [int() | Product() as factor]:
                    return Index(stride=factor, spread=1)
        case ("Add", [Index(0, spread), Index(stride, 1)]) | (
            "Add",
            [Index(stride, 1), Index(0, spread)],
        ):
            return Index(stride, spread)
        case "Max", _ if _ROW_NUMBER in indices:
            return "shape only"
        case "Concat", [Index(stride=1, spread=1), *_] if _joins_coordinates(node):
            return "coordinates"
    return None


def _joins_coordinates(concat: Node) -> bool:
    _, *others = concat.inputs.values()
    is_last_axis = concat.axes([concat.attribute("axis")]) == concat.axes([-1])
    return (
        is_last_axis and concat.shape()[-1] == 1 and not any(each.numbers_rows for each in others)
    )


def own_row_lookup(node: Node) -> Shape | None:
    """The result's shape, if the node gathers for each row from that same row."""
    if node.operator not in ("Gather", "GatherND") or not node.inputs[1].numbers_rows:
        return None
    if node.inputs[0].numbers_rows or node.attribute("axis") or node.attribute("batch_dims"):
        return None
    data, picks = node.shape(0), node.shape(1)
    match node.operator, node.inputs[1].index, picks[-1]:
        case "GatherND", "coordinates", int(depth) if data[0] == ROWS:
            return (*picks[:-1], *data[depth:])
        case "Gather", Index(stride, spread), _ if spread in (1, stride):
            return (*picks, *data[1:]) if data[0] == product([ROWS, stride]) else None
    return None
