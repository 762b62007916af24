"""XGBoost's boosters."""

import codecs
import json
import re
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import xgboost
from scipy.special import softmax

from modelet.backends.tables.predictor import (
    Coder,
    Feature,
    Predictor,
    categorical,
    with_both_classes,
)
from modelet.errors import ModelLoadFailed, listed
from modelet.model import TableFile
from modelet.tensors import Tensor

_Release = tuple[int, ...]
_HERE = tuple(map(int, xgboost.__version__.split(".")[:2]))
# Earlier ones counted characters where they meant bytes.
_STORES_ANY_NAME = (3, 4)
# By its code in a file. A DataFrame's categories must have the type that they had in training.
_CATEGORY_TYPES = dict(enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], start=9))


def read(path: Path, file: TableFile) -> Predictor:
    booster = xgboost.Booster()
    # From memory, as XGBoost would go by the suffix of a path.
    content = bytearray(path.read_bytes().removeprefix(codecs.BOM_UTF8).lstrip())
    booster.load_model(content)
    if (writer := _writer_of(content)) > _HERE:
        _require_understood(path, content, booster, writer)
    predictor = predictor_of(booster, file, writer)
    is_logged = (file.model_class or "").endswith("Classifier")
    saved_by = json.loads(booster.attr("scikit_learn") or "{}").get("_estimator_type")
    if not is_logged and saved_by != "classifier":
        return predictor
    # MLflow calls the class that was logged, which gives labels where a booster gives scores.
    scores = predictor.methods.get("predict_proba", predictor.methods["predict"])

    def labels(matrix: Tensor) -> Tensor:
        found: Tensor = scores(matrix)
        if predictor.classes:
            return np.asarray(found.argmax(axis=1))
        return (found > 0.5).astype(np.int64 if found.ndim == 1 else np.float64)

    name = "predict" if is_logged else "predict_class"
    return replace(predictor, methods={**predictor.methods, name: labels})


def predictor_of(booster: Any, file: TableFile, writer: _Release = _HERE) -> Predictor:
    missing = np.nan if file.missing_value is None else file.missing_value
    learner = json.loads(booster.save_config())["learner"]
    objective, sizes = learner["objective"]["name"], learner["learner_model_param"]
    is_linear = learner["gradient_booster"]["name"] == "gblinear"
    # A booster keeps the trees that came after its best round, and its estimator leaves them out.
    best = None if is_linear else booster.attr("best_iteration")
    rounds = (0, 0 if best is None else int(best) + 1)
    features = features_of(booster, writer)
    booster.set_param("nthread", 1)

    def predict(matrix: Tensor, *, margin: bool = False) -> Any:
        if is_linear:  # Which cannot predict in place.
            table = xgboost.DMatrix(matrix, missing=missing, nthread=1)
            return booster.predict(table, output_margin=margin, validate_features=False)
        kind = "margin" if margin else "value"
        return booster.inplace_predict(
            matrix,
            iteration_range=rounds,
            predict_type=kind,
            missing=missing,
            validate_features=False,
        )

    methods: dict[str, Any] = {"predict": predict}
    if objective == "multi:softmax":
        methods["predict_proba"] = lambda matrix: softmax(predict(matrix, margin=True), axis=1)
    elif objective in ("multi:softprob", "binary:logistic") and sizes.get("num_target", "1") == "1":
        methods["predict_proba"] = lambda matrix: with_both_classes(predict(matrix))
    return Predictor(
        features=features,
        prepare=Coder(features),
        methods=methods,
        classes=range(max(2, int(sizes["num_class"]))) if "predict_proba" in methods else None,
        takes_missing_value=True,
        use_threads=lambda count: booster.set_param("nthread", count),
    )


def features_of(booster: Any, writer: _Release = _HERE) -> list[Feature]:
    names = booster.feature_names or [None] * booster.num_features()
    features = [Feature(name, takes_missing=True) for name in names]
    if "c" in (booster.feature_types or ()):
        model = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
        # Before 3.1 it stored no names, and such a column takes the codes.
        stored = model.get("gbtree", model)["model"].get("cats", {}).get("enc", ())
        for at, entry in enumerate(stored):
            if entry["values"]:
                feature = categorical(names[at], _categories(entry, names[at] or at, writer))
                dtype = _CATEGORY_TYPES.get(entry.get("type"))
                features[at] = replace(feature, refuses_unseen=True, dtype=dtype)
    return features


def _writer_of(content: bytearray) -> _Release:
    """The release that saved a file, which ends with that. A booster forgets it."""
    end = bytes(content[-200:])
    if found := re.search(rb'"version":\s*\[\s*(\d+),\s*(\d+)', end):
        return tuple(map(int, found.groups()))
    found = re.search(rb"version\[#L\0{7}\x03i(.)i(.)", end, re.DOTALL)
    return tuple(b"".join(found.groups())) if found else ()


def _require_understood(path: Path, content: bytearray, booster: Any, writer: _Release) -> None:
    """XGBoost passes over what a later release added, as 3.2 does the dropout weights of 3.4."""
    is_binary = content.startswith((b"{L", b"{i", b"{U"))
    key = re.compile(rb"L\0{7}[\x03-\x40]([a-z_]{3,})[\[{SLi]" if is_binary else rb'"(\w+)":')
    kept = booster.save_raw("ubj" if is_binary else "json")
    if lost := set(key.findall(content)) - set(key.findall(kept)):
        release = ".".join(map(str, writer))
        raise ModelLoadFailed(
            f"{path.name} was saved by XGBoost {release}, and {xgboost.__version__} would ignore "
            f"its {listed(sorted(each.decode() for each in lost))}. Add to the resource's spec: "
            f"`runtime: {{packages: [xgboost-cpu=={release}.*]}}`, or train it with this release."
        )


def _categories(entry: dict[str, Any], column: object, writer: _Release) -> list[Any]:
    if "offsets" not in entry:
        return list(entry["values"])
    text = bytes(value % 256 for value in entry["values"])
    if not text.isascii() and writer < _STORES_ANY_NAME:
        raise ModelLoadFailed(
            f"The column {column!r} has categories that are not ASCII, whose names XGBoost cut "
            "short before 3.4. Rename them, or train with a newer XGBoost."
        )
    return [text[start:stop].decode() for start, stop in pairwise(entry["offsets"])]
