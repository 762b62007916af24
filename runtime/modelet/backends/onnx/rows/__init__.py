"""Proves that a model keeps its rows apart, so that several requests may share one run.

The proof walks the graph and describes each tensor (see `tensors`): shared by all requests,
divided among the rows along one axis, or made from the number of rows or their positions. Each
operator has a rule (see `rules`) that either describes its results or refuses. An operator without
a rule is refused. Shapes are derived from the graph's inputs and weights alone, because
onnxruntime enforces no other declaration.

The proof is about arithmetic, not rounding: a kernel may sum in another order for a larger batch.
It assumes that no request holds an empty tensor.
"""

from modelet.backends.onnx.rows.walk import row_dependence

__all__ = ["row_dependence"]
