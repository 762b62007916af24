"""Estimators with scikit-learn's interface, the boosters' own among them."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from threadpoolctl import ThreadpoolController

from modelet.backends.tables.estimator_columns import features_of, first_step, is_vectorizer
from modelet.backends.tables.estimator_rows import parts_of, row_dependence
from modelet.backends.tables.predictor import Feature, Predictor, Rows, unseen_category
from modelet.tensors import Tensor

_METHODS = ("predict", "predict_proba", "decision_function", "transform")


def predictor_of(estimator: Any) -> Predictor:
    features = features_of(estimator)
    if any(map(_needs_float32, parts_of(estimator))):
        features = [
            replace(each, dtype="float32") if _is_any_number(each) else each for each in features
        ]
    pools, threads = ThreadpoolController(), [1]

    def use_threads(count: int) -> None:
        threads[0] = count
        pools.limit(limits=count, user_api="blas")
        for part in parts_of(estimator):
            _set_threads(part, count)

    def call(name: str, table: Any) -> Any:
        if threads[0] > 1:  # OpenMP's limit is that of the calling thread.
            pools.limit(limits=threads[0], user_api="openmp")
        return getattr(estimator, name)(table)

    use_threads(1)
    first = first_step(estimator)
    is_guess = not (hasattr(first, "n_features_in_") or is_vectorizer(first))
    takes_names = is_guess or bool(features and features[0].name)

    def prepare(rows: Rows) -> Any:
        if is_vectorizer(first):
            return rows.columns()[0].tolist()
        return _frame(rows) if takes_names and rows.features[0].name else _matrix(rows)

    classes = getattr(estimator, "classes_", None)
    has_one_target = isinstance(classes, np.ndarray) and classes.ndim == 1
    return Predictor(
        features=features,
        features_are_guessed=is_guess,
        prepare=prepare,
        methods={name: partial(call, name) for name in _METHODS if hasattr(estimator, name)},
        classes=np.asarray(classes).tolist() if has_one_target else None,
        transformed_names=getattr(estimator, "get_feature_names_out", None),
        row_dependence=row_dependence(estimator),
        holds_gil=True,
        use_threads=use_threads,
    )


def _needs_float32(part: Any) -> bool:
    """These refuse float64 if they were fitted on float32."""
    name = type(part).__name__
    if not name.endswith(("KMeans", "NMF")):
        return False
    fitted = vars(part).get("cluster_centers_" if name.endswith("KMeans") else "components_")
    return isinstance(fitted, np.ndarray) and fitted.dtype == np.float32


def _is_any_number(feature: Feature) -> bool:
    return feature.node == "input" and feature.example is feature.dtype is None


def _set_threads(part: Any, count: int) -> None:
    """`n_jobs` from training would start a pool of threads or of processes for every batch."""
    library = type(part).__module__.partition(".")[0]
    if "n_jobs" in vars(part):
        part.n_jobs = count if library in ("xgboost", "lightgbm") else None
    if library == "xgboost" and hasattr(part, "_Booster"):
        part.get_booster().set_param("nthread", count)
    if library == "sklearn" and vars(part).get("verbose"):
        part.verbose = 0


def _matrix(rows: Rows) -> Any:
    features = rows.features
    if any(each.categories is not None for each in features):
        return _frame(rows)
    if all(each.dtype == "float32" for each in features):
        return rows.matrix().astype(np.float32)
    if "text" not in rows.tensors and not any(each.dtype is object for each in features):
        return rows.matrix().astype(np.float64, copy=False)
    matrix = rows.matrix().astype(object)
    for at, feature in enumerate(features):
        matrix[:, at] = _with_blanks(matrix[:, at], feature)
    return matrix


def _frame(rows: Rows) -> Any:
    features = rows.features
    names = [each.name or at for at, each in enumerate(features)]
    if list(rows.tensors) == ["input"] and all(f.dtype is f.categories is None for f in features):
        # Laid out as pandas would, since the last digit of a sum follows that.
        return pd.DataFrame(np.asfortranarray(rows.matrix()), columns=names, copy=False)
    columns = map(_series, rows.columns(), features)
    return pd.DataFrame(dict(zip(names, columns, strict=True)), copy=False)


def _series(values: Tensor, feature: Feature) -> Any:
    if feature.categories is not None:
        return _categorical(values.tolist(), feature, feature.categories)
    if feature.dtype is object or (feature.node == "text" and not feature.dtype):
        return pd.Series(_with_blanks(values.astype(object), feature), dtype=object, copy=False)
    return pd.Series(values).astype(feature.dtype) if feature.dtype else values


def _categorical(values: list[Any], feature: Feature, known: Sequence[Any]) -> Any:
    """By codes, as pandas would not take the number 1.0 for the category True."""
    codes = {category: code for code, category in enumerate(known)}
    for value in values:
        if value not in codes and value == value:  # NaN is a missing value.
            if feature.refuses_unseen:
                raise unseen_category(feature, value)
            codes[value] = len(codes)
    categories = pd.Index(list(codes), feature.dtype if len(codes) == len(known) else None)
    return pd.Categorical.from_codes([codes.get(value, -1) for value in values], categories)


def _with_blanks(values: Tensor, feature: Feature) -> Tensor:
    if feature.blank is not np.nan:
        values[pd.isna(values)] = feature.blank
    return values
