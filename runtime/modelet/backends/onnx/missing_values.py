"""Finds where a converted model would not treat NaN as its own library does."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import onnx

from modelet.backends.onnx.graph import Graph, reads
from modelet.model import Cut

_TREES = ("TreeEnsembleClassifier", "TreeEnsembleRegressor", "TreeEnsemble")
_LEAF = b"LEAF"
_AT_MOST = (b"BRANCH_LEQ", 0)  # TreeEnsemble has numbers for modes, and does not list leaves.

_NO_DIRECTIONS = (
    "decision trees that were exported without the branch that a missing value takes, as "
    "skl2onnx exports scikit-learn's"
)
_MADE_ZERO = "a PowerTransformer, whose export turns a missing value into 0"
_NOT_MATCHED = (
    "an encoder that has a category for it, which onnxruntime finds only from opset 4 of ai.onnx.ml"
)


@dataclass(frozen=True)
class Hazard:
    """A tensor that must not hold NaN."""

    tensor: str
    columns: tuple[int, ...] | None
    """None for all of them."""
    reader: str
    """What would get the NaN wrong, as messages say it."""


def hazards(graph: Graph, cut: Cut) -> Iterator[Hazard]:
    computed = graph.needed(cut).difference(cut.inputs)
    for node in graph.model.graph.node:
        if computed.isdisjoint(node.output):
            continue
        if _lacks_directions(node, graph.model):
            yield Hazard(node.input[0], _tested_columns(node), _NO_DIRECTIONS)
        elif any(_lacks_directions(inner, graph.model) for inner in graph.within(node)):
            yield from (Hazard(name, None, _NO_DIRECTIONS) for name in reads(node) if name)
        elif any(_misses_nan_key(inner, graph.model) for inner in graph.within(node)):
            yield from (Hazard(name, None, _NOT_MATCHED) for name in reads(node) if name)
        elif transformed := _power_transformed(node, graph):
            yield Hazard(transformed, None, _MADE_ZERO)


def encodes_as_nan(node: onnx.NodeProto) -> bool:
    """As an OrdinalEncoder may, for a category that is missing or that it does not know."""
    return node.op_type == "LabelEncoder" and any(
        isinstance(value, float) and math.isnan(value)
        for name in ("default_float", "default_tensor", "values_floats", "values_tensor")
        for value in _values(node, name)
    )


def _misses_nan_key(node: onnx.NodeProto, model: onnx.ModelProto) -> bool:
    """The NaN then gets the value of an unknown category."""
    return (
        node.op_type == "LabelEncoder"
        and any(map(math.isnan, _values(node, "keys_floats")))
        and any(each.domain == node.domain and each.version < 4 for each in model.opset_import)
    )


def _lacks_directions(node: onnx.NodeProto, model: onnx.ModelProto) -> bool:
    """skl2onnx writes 'false' for every branch, which other exporters may write and mean.

    XGBoost's and CatBoost's trees compare with `<` and `>`, which scikit-learn's never do.
    LightGBM's are known by their name, also inside a pipeline that skl2onnx exported.
    """
    if node.op_type not in _TREES:
        return False
    directions = _values(node, "nodes_missing_value_tracks_true")
    if not directions and node.op_type != "TreeEnsemble":  # Which defines the default as 'false'.
        return True
    return not (
        any(directions)
        or set(_values(node, "nodes_modes")) - {_LEAF, *_AT_MOST}
        or "lgbm" in node.name.lower()
        or model.producer_name == "OnnxMLTools"
    )


def _tested_columns(tree: onnx.NodeProto) -> tuple[int, ...]:
    tests = zip(_values(tree, "nodes_featureids"), _values(tree, "nodes_modes"), strict=True)
    return tuple({column for column, mode in tests if mode != _LEAF})


def _power_transformed(node: onnx.NodeProto, graph: Graph) -> str | None:
    """skl2onnx computes Yeo-Johnson for both signs, imputes 0 in each, and masks one out."""
    if node.op_type != "Mul":
        return None
    value, mask = (graph.origin(name, through=["Cast"])[0] for name in node.input)
    if value and mask and (value.op_type, mask.op_type) == ("Imputer", "Less"):
        return str(mask.input[0]) if _values(value, "imputed_value_floats") == [0] else None
    return None


def _values(node: onnx.NodeProto, name: str) -> list[Any]:
    for each in node.attribute:
        if each.name == name:
            if each.HasField("t"):
                return list(onnx.numpy_helper.to_array(each.t).ravel().tolist())
            return [each.f] if each.HasField("f") else [*each.ints, *each.floats, *each.strings]
    return []
