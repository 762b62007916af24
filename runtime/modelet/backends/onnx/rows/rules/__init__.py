"""One rule for each operator that can keep rows apart, in a file for each family."""

from modelet.backends.onnx.rows.rules import (
    along_axes,
    classical,
    elementwise,
    indexing,
    layers,
    layout,
    products,
)

_FAMILIES = (along_axes, classical, elementwise, indexing, layers, layout, products)

RULES = {operator: rule for family in _FAMILIES for operator, rule in family.rules.items()}
