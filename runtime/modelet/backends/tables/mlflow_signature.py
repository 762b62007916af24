"""Gives a model the names and types of its MLflow signature, and the method that MLflow calls."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from modelet.backends.tables.predictor import Feature, Node, Predictor, Rows
from modelet.errors import ModelLoadFailed, listed
from modelet.model import TableFile

# For each of MLflow's types, the input that it lies in and its type in a DataFrame.
_TYPES: dict[str, tuple[Node, str | None]] = {
    "double": ("input", None),
    "float": ("input", "float32"),
    "long": ("integers", None),
    "integer": ("integers", None),
    "boolean": ("booleans", None),
    "string": ("text", None),
    "datetime": ("text", "datetime64[ns]"),
}


def apply_signature(predictor: Predictor, file: TableFile) -> tuple[Predictor, list[int]]:
    """Also the features' positions, in the order in which a row has them."""
    features, order = list(predictor.features), list(range(len(predictor.features)))
    if file.columns:
        if predictor.features_are_guessed:
            known = {each.name: each for each in features if each.name}
            features = [known.get(name or "", Feature()) for name, _ in file.columns]
            features = [replace(each, name=None) for each in features]
        order = _positions([name for name, _ in file.columns], features)
        for at, (name, kind) in zip(order, file.columns, strict=True):
            features[at] = _typed(features[at], name, kind)
    elif file.tensor_type == "float32":
        features = [replace(f, dtype="float32") if f.node == "input" else f for f in features]
    if not features:
        raise ModelLoadFailed(
            "The model does not record its columns. If it is fitted, log it with an MLflow "
            "signature, or serve it as a class of the format Python."
        )
    methods = dict(predictor.methods)
    if file.method not in (None, "predict"):
        if file.method not in methods:
            raise ModelLoadFailed(
                f"MLmodel has predict_fn: {file.method}, and Modelet calls only {listed(methods)}. "
                "Log the model with one of those as pyfunc_predict_fn."
            )
        methods["predict"] = methods[file.method]
    numbers = [each for each in features if each.node == "input"]
    narrow = [index for index, each in enumerate(numbers) if each.dtype == "float32"]

    def prepare(rows: Rows) -> Any:
        """MLflow rounds such a column, and that can take a value across a tree's threshold."""
        rows.tensors["input"][:, narrow] = rows.tensors["input"][:, narrow].astype(np.float32)
        return predictor.prepare(rows)

    chosen = prepare if narrow else predictor.prepare
    return replace(predictor, features=features, methods=methods, prepare=chosen), order


def _positions(names: Sequence[str | None], features: Sequence[Feature]) -> list[int]:
    own = [each.name for each in features]
    if len(names) == len(own):
        if None in own or None in names:
            return list(range(len(own)))
        loose = features[0].spaces_as_underscores
        stored = [name.replace(" ", "_") if name and loose else name for name in names]
        if set(stored) == set(own):
            return list(map(own.index, stored))
    raise ModelLoadFailed(
        f"The signature in MLmodel has the {len(names)} columns {listed(map(str, names))}, but the "
        f"model was trained on {len(own)}: {listed(filter(None, own))}. Log it with the signature "
        "of its training data."
    )


def _typed(feature: Feature, name: str | None, kind: str) -> Feature:
    if kind not in _TYPES:
        raise ModelLoadFailed(
            f"The signature in MLmodel gives the column {name!r} the type {kind}, and Modelet "
            f"reads {listed(_TYPES)}. Serve the model as a class of the format Python."
        )
    node, dtype = _TYPES[kind]
    feature = replace(feature, name=name or feature.name, spaces_as_underscores=False)
    if feature.categories is not None or feature.takes_integers:
        return feature  # The booster knows these better.
    example = feature.example if (feature.node == "text") == (node == "text") else None
    example = "2000-01-01" if kind == "datetime" else example
    return replace(feature, node=node, dtype=dtype, example=example, is_unused=False)
