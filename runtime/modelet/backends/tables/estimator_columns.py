"""Finds what each of an estimator's columns holds, by following it to the step that knows.

scikit-learn records no types. An encoder's categories and an imputer's fill show which columns
are text, and any other is taken for numbers.
"""

from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module
from typing import Any

import numpy as np

from modelet.backends.tables.predictor import Feature
from modelet.errors import ModelLoadFailed

_UNUSED = Feature(is_unused=True, takes_missing=True)
_STEP_KEEPS_COLUMNS = ("SimpleImputer", "FunctionTransformer")
# Where an estimator that hands its rows on keeps the fitted one that gets them.
_INNER = ("_preprocessor", "best_estimator_", "regressor_", "estimator_", "estimator")
_WRAPPERS = ("sklearn.model_selection", "sklearn.compose", "sklearn.frozen", "sklearn.calibration")


def features_of(step: Any, after: Sequence[Feature] = ()) -> list[Feature]:
    """`after` has the columns that it gives, as the next step wants them. Empty if unknown."""
    if step is None or isinstance(step, str):
        return list(after)
    library = type(step).__module__.partition(".")[0]
    if library in ("xgboost", "lightgbm", "catboost"):
        return _of_booster(step, library)
    if hasattr(step, "steps"):
        for _, each in reversed(step.steps):
            after = features_of(each, after)
        return list(after)
    if is_vectorizer(step):
        if getattr(step, "input", "content") != "content":
            raise ModelLoadFailed(
                "The model's vectorizer reads files, and callers must not name the server's. Set "
                "its `input` to 'content', and save it again."
            )
        return [Feature(node="text", example="text", takes_missing=False)]

    names = getattr(step, "feature_names_in_", None)
    own = [None] * getattr(step, "n_features_in_", 0) if names is None else list(names)
    if hasattr(step, "transformers_"):
        found = _of_column_transformer(step, len(own), after)
    elif type(getattr(step, "categories_", None)) is list and _are_arrays(step.categories_):
        found = list(map(_of_categories, step.categories_))
    elif type(step).__name__ == "SimpleImputer":
        found = _of_imputer(step, after)
    elif type(step).__name__ == "FunctionTransformer" and step.func is None:  # "passthrough"
        found = list(after)
    elif inner := _inner_estimators(step):
        found = _merged([features_of(each) for each in inner], len(own))
        if [each.name for each in found] == own:  # Which may be LightGBM's, with underscores.
            return found
    elif library != "sklearn" or type(step).__name__ in _STEP_KEEPS_COLUMNS:
        found = _passed_through(own, after)
    else:
        found = []
    if not own:
        return found
    found = found if len(found) == len(own) else [Feature()] * len(own)
    return [
        replace(each, name=name, spaces_as_underscores=False)
        for each, name in zip(found, own, strict=True)
    ]


def first_step(estimator: Any) -> Any:
    while inner := getattr(estimator, "steps", None) or _inner_estimators(estimator):
        estimator = inner[0][1] if hasattr(estimator, "steps") else inner[0]
    return estimator


def is_vectorizer(step: Any) -> bool:
    return hasattr(step, "build_analyzer")


def _of_booster(step: Any, library: str) -> list[Feature]:
    getters = {"xgboost": lambda: step.get_booster(), "lightgbm": lambda: step.booster_}
    booster = getters.get(library, lambda: step)()
    features: list[Feature] = import_module(f"{__package__}.{library}").features_of(booster)
    return features


def _inner_estimators(step: Any) -> list[Any]:
    """Those that get its columns as they are."""
    if hasattr(step, "transformer_list"):
        return [each for _, each in step.transformer_list]
    if hasattr(step, "calibrated_classifiers_"):
        return [step.calibrated_classifiers_[0].estimator]
    if hasattr(step, "named_estimators_"):
        return list(step.named_estimators_.values())
    module = type(step).__module__
    if module.startswith(("sklearn.multioutput", "sklearn.multiclass")):
        return list(getattr(step, "estimators_", ()))[:1]
    names = _INNER if module.startswith(_WRAPPERS) else _INNER[:1]
    return [vars(step)[name] for name in names if vars(step).get(name) is not None][:1]


def _merged(views: Sequence[Sequence[Feature]], count: int) -> list[Feature]:
    count = count or max(map(len, views))
    fitting = [each for each in views if len(each) == count]
    return [max(column, key=_knowledge) for column in zip(*fitting, strict=True)]


def _knowledge(feature: Feature) -> tuple[bool, ...]:
    return not feature.is_unused, feature.node != "input", feature.example is not None


def _passed_through(names: Sequence[str | None], after: Sequence[Feature]) -> list[Feature]:
    """Through a function or a class of the user's, which may read even what is dropped later."""
    used = [
        Feature(each.name) if each.is_unused else replace(each, refuses_unseen=False)
        for each in after
    ]
    by_name: dict[str | None, Feature] = {each.name: each for each in used if each.name}
    if by_name and names and None not in names:
        as_in_lightgbm = (by_name.get(str(name).replace(" ", "_"), Feature()) for name in names)
        return list(map(by_name.get, names, as_in_lightgbm))
    return used


def _of_column_transformer(step: Any, count: int, after: Sequence[Feature]) -> list[Feature]:
    features = [_UNUSED] * count
    for name, transformer, _ in step.transformers_:
        columns = step._transformer_to_input_indices.get(name, ())
        if (isinstance(transformer, str) and transformer == "drop") or not len(columns):
            continue
        given = [
            replace(each, name=each.name and each.name.removeprefix(f"{name}__"))
            for each in after[step.output_indices_[name]]
        ]
        found = features_of(transformer, given)
        found = found if len(found) == len(columns) else [Feature()] * len(columns)
        for at, feature in zip(columns, found, strict=True):
            features[at] = max(features[at], feature, key=_knowledge)
    return features


def _are_arrays(values: list[Any]) -> bool:
    return all(isinstance(each, np.ndarray) for each in values)


def _of_categories(categories: Any) -> Feature:
    if categories.dtype.kind == "M":  # Dates come as text.
        return Feature(node="text", example=str(categories[0]), dtype=categories.dtype)
    values = categories.tolist()
    known = [each for each in values if each is not None and each == each]
    # To an encoder, None and NaN are two categories.
    blank = None if None in values and len(known) == len(values) - 1 else np.nan
    example = next(iter(known), None)
    if any(isinstance(each, str) for each in known):
        return Feature(node="text", example=example, blank=blank, encoded=known)
    if any(isinstance(each, int) and abs(each) > 2**53 for each in known):
        return Feature(node="integers", example=example, encoded=known)
    dtype = {"object": object, "float32": "float32"}.get(categories.dtype.name)
    return Feature(example=example, blank=blank, dtype=dtype, encoded=known)


def _of_imputer(step: Any, after: Sequence[Feature]) -> list[Feature]:
    fills = step.statistics_.tolist()
    # It drops a column that had no value, and may add indicators after the others.
    later = iter(after)
    features = []
    for fill in fills:
        is_kept = fill == fill or getattr(step, "keep_empty_features", False)
        feature = next(later, Feature()) if is_kept else Feature()
        # One constant of text also fills the columns whose categories are numbers.
        if isinstance(fill, str) and feature.node != "text" and feature.example is None:
            feature = Feature(node="text", example=fill)
        elif step.statistics_.dtype == "O" and feature.node != "text":
            feature = replace(feature, dtype=object)
        # It lets None through unless told otherwise, and an encoder then learns that.
        blank = None if step.missing_values is None else feature.blank
        feature = replace(feature, categories=None, encoded=feature.categories or feature.encoded)
        features.append(replace(feature, blank=blank, takes_missing=None, is_unused=False))
    return features
