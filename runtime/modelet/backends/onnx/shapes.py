"""Corrects the output shapes that exporters of classical models declare wrongly.

onnxruntime does not enforce them. CatBoost declares [N] for [N, 1], some XGBoost exports one column
for two classes, and skl2onnx one column for a forest of several targets.
"""

from dataclasses import replace

from modelet.backends.onnx.classifiers import class_labels
from modelet.backends.onnx.graph import Graph
from modelet.tensors import TensorSpec

_REGRESSORS = ("LinearRegressor", "SVMRegressor", "TreeEnsemble", "TreeEnsembleRegressor")


def corrected(spec: TensorSpec, graph: Graph) -> TensorSpec:
    columns = _columns(graph, spec.name)
    if not (columns and spec.shape) or spec.shape[1:] in ((None,), (columns,)):
        return spec
    return replace(spec, shape=(spec.shape[0], columns), misdeclared=spec.shape)


def _columns(graph: Graph, output: str) -> int | None:
    node, name = graph.origin(output, through=("Identity", "Cast"))
    if node and node.op_type in _REGRESSORS:
        return next((each.i for each in node.attribute if each.name in ("n_targets", "targets")), 1)
    if node and node.op_type == "TreeEnsembleClassifier" and name != node.output[0]:
        return len(class_labels(node))
    return None
