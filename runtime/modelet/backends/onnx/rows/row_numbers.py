"""Follows row numbers, which are harmless only when each row uses its own to look itself up.

Hugging Face transformers builds its attention mask as `mask[arange(rows), arange(length)]`. One
torch exporter writes that as a GatherND at (row, position); the other flattens the mask and
gathers at row * length + position. Nothing but these lookups and Shape may consume a row number.
"""

from modelet.backends.onnx.rows.node import Node
from modelet.backends.onnx.rows.sizes import ROWS, Product, product
from modelet.backends.onnx.rows.tensors import Index, IndexUse, Shape

_ROW_NUMBER = Index(stride=1, spread=1)


def index_of(node: Node) -> Index | IndexUse | None:
    """What the node's result is as an index, if that is known."""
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
