"""An MLflow folder answers as MLflow's own loader would, with its signature's columns."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from modelet.errors import InvalidSpec, ModelLoadFailed
from tests.support import tables
from tests.support.table_backend import OpenTable
from tests.support.tables import CATEGORIES, NUMBERS, penguins, save_mlflow

X = penguins()[0]
TYPES = {name: "string" if name in CATEGORIES else "double" for name in X}


def test_the_signature_gives_the_order_and_mlmodel_the_method(tmp_path):
    model, columns = tables.pipeline(), dict(reversed(TYPES.items()))
    save_mlflow(model, tmp_path, "sklearn", "model.pkl", columns=columns, method="predict_proba")

    assert_array_equal(OpenTable(tmp_path)(X[list(columns)]), model.predict_proba(X))
    with pytest.raises(InvalidSpec, match="allowPickle"):
        OpenTable(tmp_path, allowPickle=False)


def test_it_names_and_types_the_columns_of_a_model_without_names(tmp_path):
    rows = X.dropna()[NUMBERS].assign(heavy=True).astype({NUMBERS[2]: int})
    columns = dict(zip(rows, ["double", "float", "long", "double", "boolean"], strict=True))
    model = Ridge().fit(rows.to_numpy(float), rows[NUMBERS[0]])
    table = OpenTable(save_mlflow(model, tmp_path, "sklearn", "model.pkl", columns=columns))

    assert [each.name for each in table.info.columns] == list(columns)
    assert table.info.whole.inputs == ("input", "integers", "booleans")
    rounded = np.ascontiguousarray(rows.astype({NUMBERS[1]: "float32"}).to_numpy(float))
    assert_array_equal(table(rows), model.predict(rounded))


def test_it_has_the_columns_of_a_first_step_that_records_none(tmp_path, monkeypatch):
    class AddsLength(TransformerMixin, BaseEstimator):
        def fit(self, rows, target):
            return self

        def transform(self, rows):
            return rows[["sex"]].assign(length=rows["island"].str.len().astype(str))

    rows = X[CATEGORIES]
    model = make_pipeline(AddsLength(), OneHotEncoder(handle_unknown="ignore"), Ridge())
    monkeypatch.setattr("joblib.load", lambda path: model.fit(rows, tables.species_codes()))
    columns = dict.fromkeys(CATEGORIES, "string")
    table = OpenTable(save_mlflow(Ridge(), tmp_path, "sklearn", "model.pkl", columns=columns))

    assert_array_equal(table(rows), model.predict(rows))


def test_xgboost_predicts_as_the_class_that_was_logged(tmp_path):
    model, rows = tables.xgboost_classifier(), penguins(as_categories=True)[0]
    save_mlflow(
        model, tmp_path, "xgboost", "model.ubj", model_class="xgboost.sklearn.XGBClassifier"
    )

    assert_array_equal(OpenTable(tmp_path)(rows), model.predict(rows))


def test_lightgbm_gets_back_the_spaces_in_its_names(tmp_path):
    save_mlflow(tables.lightgbm_classifier(), tmp_path, "lightgbm", "model.lgb", columns=TYPES)

    assert [each.name for each in OpenTable(tmp_path).info.columns] == list(X)


@pytest.mark.parametrize(
    ("flavour", "fields", "words"),
    [
        ("pytorch", {}, "has the flavours .*'pytorch'.*format Python"),
        ("lightgbm", {"lgb_version": "3.3.5"}, "lightgbm==3.3.5"),
        ("lightgbm", {"columns": {"a": "double"}}, "signature of its training data"),
        ("lightgbm", {"columns": TYPES | {"sex": "binary"}}, "'sex' the type binary"),
        ("lightgbm", {"method": "score"}, "predict_fn: score"),
        ("lightgbm", {"data": "../model.pkl"}, "outside its folder"),
        ("lightgbm", {"data": "other.pkl"}, "which its folder lacks"),
    ],
)
def test_what_cannot_be_served_exactly_is_refused_by_name(flavour, fields, words, tmp_path):
    save_mlflow(tables.lightgbm_classifier(), tmp_path, flavour, "model.pkl", **fields)

    with pytest.raises(ModelLoadFailed, match=words):
        OpenTable(tmp_path)
