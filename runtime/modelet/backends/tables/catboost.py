"""CatBoost's models."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import catboost
import numpy as np

from modelet.backends.tables.predictor import Feature, Predictor, Rows
from modelet.errors import ModelLoadFailed
from modelet.model import TableFile
from modelet.tensors import Tensor

_RANKING = ("Pair", "Yeti", "Query", "Stochastic", "LambdaMart", "Group")
_BOOLEANS = {"true": "1", "false": "0"}


def read(path: Path, file: TableFile) -> Predictor:
    """Each class has a `predict` of its own, and the loss shows which one trained the model."""
    model = catboost.CatBoost().load_model(str(path))
    if len(model.classes_):
        model = catboost.CatBoostClassifier().load_model(str(path))
    elif not model.get_all_params().get("loss_function", "").startswith(_RANKING):
        model = catboost.CatBoostRegressor().load_model(str(path))
    return predictor_of(model)


def predictor_of(model: Any) -> Predictor:
    settings = {"thread_count": 1}

    def call(name: str, pool: Any) -> Any:
        return getattr(model, name)(pool, **settings)

    features = features_of(model)
    kinds = {
        "cat_features": model.get_cat_feature_indices(),
        "text_features": model.get_text_feature_indices(),
    }

    def pool_of(matrix: Tensor) -> Any:
        return catboost.Pool(matrix, **kinds, **settings)

    flags = [at for at in kinds["cat_features"] if _holds_booleans(model, at, pool_of)]

    def prepare(rows: Rows) -> Any:
        matrix = rows.matrix()
        for at in flags:
            matrix[:, at] = [_BOOLEANS.get(str(each).lower(), each) for each in matrix[:, at]]
        return pool_of(matrix)

    names = [name for name in ("predict", "predict_proba") if hasattr(model, name)]
    has_one_target = "MultiLogloss" not in (loss := model.get_all_params().get("loss_function", ""))
    is_classifier = "predict_proba" in names and has_one_target and loss != "MultiCrossEntropy"
    return Predictor(
        features=features,
        prepare=prepare,
        methods={name: partial(call, name) for name in names},
        classes=model.classes_.tolist() if is_classifier else None,
        holds_gil=True,  # For as long as it reads the rows.
        use_threads=lambda count: settings.update(thread_count=count),
    )


def _holds_booleans(model: Any, at: int, pool_of: Callable[[Tensor], Any]) -> bool:
    """CatBoost takes True for the category "1", and a CSV's "True" would be an unseen one.

    It stores only hashes, but a category that it knows reaches other leaves than one it does not.
    """
    values = ["unseen \x01", "0", "1", "True", "False", "true", "false", "TRUE", "FALSE"]
    matrix = np.full((len(values), len(model.feature_names_)), "0", object)
    matrix[:, at] = values
    leaves = model.calc_leaf_indexes(pool_of(matrix), thread_count=1)
    is_known = (leaves != leaves[0]).any(axis=1)
    return bool(is_known[1:3].any() and not is_known[3:].any())


def features_of(model: Any) -> list[Feature]:
    if model.get_embedding_feature_indices():
        raise ModelLoadFailed(
            "The model has embedding features, and a column holds one value. Serve it as a class "
            "of the format Python."
        )
    names = model.feature_names_
    if names == list(map(str, range(len(names)))):
        names = [None] * len(names)
    categories, texts = model.get_cat_feature_indices(), model.get_text_feature_indices()
    return [
        Feature(name, "text", takes_missing=False, takes_integers=at in categories)
        if at in categories or at in texts
        else Feature(name, takes_missing=True)
        for at, name in enumerate(names)
    ]
