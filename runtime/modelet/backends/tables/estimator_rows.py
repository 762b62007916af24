"""Whether an estimator treats each row apart. Anything that is not listed here may not."""

from collections.abc import Iterator
from typing import Any

import numpy as np

# Every class of these modules does.
_MODULES = (
    "catboost.core",
    "lightgbm.basic",
    "lightgbm.sklearn",
    "sklearn.calibration",
    "sklearn.compose",
    "sklearn.discriminant_analysis",
    "sklearn.ensemble",
    "sklearn.feature_extraction.text",
    "sklearn.feature_selection",
    "sklearn.frozen",
    "sklearn.isotonic",
    "sklearn.kernel_ridge",
    "sklearn.linear_model",
    "sklearn.model_selection",
    "sklearn.multioutput",
    "sklearn.naive_bayes",
    "sklearn.neural_network._multilayer_perceptron",
    "sklearn.pipeline",
    "sklearn.preprocessing",
    "sklearn.svm",
    "sklearn.tree",
    "xgboost.core",
    "xgboost.sklearn",
)
_CLASSES = (
    "GaussianMixture",
    "KMeans",
    "KNeighborsClassifier",
    "KNeighborsRegressor",
    "MiniBatchKMeans",
    "MissingIndicator",
    "OneVsRestClassifier",
    "PCA",
    "SimpleImputer",
    "TruncatedSVD",
)
# Settings that may be a function of the user's, which then sees a whole batch.
_FUNCTIONS = ("func", "inverse_func", "kernel", "weights")


def row_dependence(estimator: Any) -> str | None:
    """Why rows may affect each other, if they may."""
    for part in parts_of(estimator):
        module, name = type(part).__module__, type(part).__name__
        is_known = module.startswith(_MODULES) or (
            module.startswith("sklearn.") and name in _CLASSES
        )
        # Boosting starts from a constant, and only these two strategies draw at random.
        if module == "sklearn.dummy":
            is_known = part.strategy not in ("stratified", "uniform")
        if not is_known:
            return f"{name} is not known to treat rows apart"
        for function in filter(callable, map(vars(part).get, _FUNCTIONS)):
            if not (isinstance(function, np.ufunc) and function.signature is None):
                return f"{name} calls a function that is not known to treat rows apart"
    return None


def parts_of(estimator: Any) -> Iterator[Any]:
    """The estimator, and all those inside it."""
    seen, left = {id(estimator)}, [estimator]
    while left:
        value = left.pop()
        if isinstance(value, dict):
            inside = list(value.values())
        elif isinstance(value, list | tuple):
            inside = list(value)
        elif isinstance(value, np.ndarray):
            inside = value.ravel().tolist() if value.dtype == object else []
        elif isinstance(value, type) or not hasattr(value, "__dict__"):
            continue
        else:
            is_part = any(hasattr(type(value), name) for name in ("fit", "predict", "transform"))
            name = type(value).__name__
            if is_part or value is estimator:
                yield value
            # What those have inside only checks and encodes their columns.
            is_closed = name.startswith("HistGradientBoosting")
            is_open = is_part or type(value).__module__.startswith("sklearn.")
            inside = list(vars(value).values()) if is_open and not is_closed else []
        for each in inside:
            if not isinstance(each, str | int | float) and id(each) not in seen:
                seen.add(id(each))
                left.append(each)
