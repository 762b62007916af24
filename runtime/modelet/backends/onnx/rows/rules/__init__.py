"""One rule for each operator that can keep rows apart, in a file for each family."""

from modelet.backends.onnx.rows.rules import (  # noqa: F401 - Each adds its rules to the table.
    along_axes,
    classical,
    elementwise,
    indexing,
    layers,
    layout,
    products,
)
from modelet.backends.onnx.rows.rules.table import RULES

__all__ = ["RULES"]
