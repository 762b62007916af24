"""Estimators answer as they do in scikit-learn, on real data."""

from functools import partial

import numpy as np
import pytest
import sklearn
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.cluster import KMeans
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, OrdinalEncoder
from sklearn.svm import LinearSVC

from modelet.errors import InvalidRequest, InvalidSpec, ModelLoadFailed
from tests.support.table_backend import OpenTable
from tests.support.tables import CATEGORIES, NUMBERS, penguins, pipeline, preprocessing, save

X, Y = penguins()
WHOLE = X.dropna()[NUMBERS]
ODD = WHOLE[:9].astype("float32").assign(year=2007, tall=WHOLE[NUMBERS[2]] > 190)


class Centres(TransformerMixin, BaseEstimator):
    def fit(self, rows, target=None):
        return self

    def transform(self, rows):
        return rows - rows.mean()


def forest():
    encode = make_column_transformer((OrdinalEncoder(), CATEGORIES), remainder="passthrough")
    return make_pipeline(encode, RandomForestClassifier(3, n_jobs=-1, random_state=0))


def searched():
    inner = make_pipeline(preprocessing(), LinearSVC())
    return GridSearchCV(inner, {"linearsvc__C": [1]}, cv=2, scoring="balanced_accuracy")


def passed_on():
    keep = make_column_transformer(("passthrough", ["sex", "island"]))
    return make_pipeline(keep, OneHotEncoder(), LogisticRegression())


def filled_with_text():
    rows = X[CATEGORIES].assign(size=(Y == "Gentoo") + 1, flag=Y == "Adelie")
    fill = SimpleImputer(strategy="constant", fill_value="missing")
    return make_pipeline(fill, OneHotEncoder(handle_unknown="ignore"), LinearSVC()).fit(
        rows, Y
    ), rows


MODELS = {
    "categories that are numbers, among text": filled_with_text,
    "clusters of float32": lambda: (
        KMeans(2).fit(WHOLE.astype("float32")),
        WHOLE.astype("float32"),
    ),
    "pipeline": lambda: (pipeline(), X),
    "forest with missing values": lambda: (forest().fit(X, Y), X),
    "search": lambda: (searched().fit(X, Y), X),
    "text that is passed on, and dropped columns": lambda: (passed_on().fit(X, Y), X),
    "vote": lambda: (VotingClassifier([("a", forest()), ("b", passed_on())]).fit(X, Y), X),
    "own categories": lambda: (
        HistGradientBoostingClassifier(max_iter=2).fit(*penguins(as_categories=True)),
        X,
    ),
    "several targets": lambda: (Ridge().fit(WHOLE.to_numpy(), WHOLE.iloc[:, :2]), WHOLE.to_numpy()),
    "several labels": lambda: (forest().fit(X, np.column_stack([Y == "Adelie", Y == "Gentoo"])), X),
    "changed target": lambda: (
        TransformedTargetRegressor(
            make_pipeline(preprocessing(), GradientBoostingRegressor(n_estimators=2)),
            func=np.log,
            inverse_func=np.exp,
        ).fit(X, X["body_mass_g"].fillna(1)),
        X,
    ),
    "categories that are no text": lambda: (OneHotEncoder(sparse_output=False).fit(ODD), ODD),
    "transformer": lambda: (preprocessing().fit(X), X),
    "text without names": lambda: (
        make_pipeline(OneHotEncoder(), LogisticRegression()).fit(X[CATEGORIES].to_numpy(), Y),
        X[CATEGORIES].to_numpy(),
    ),
    "documents": lambda: (
        make_pipeline(TfidfVectorizer(), LogisticRegression()).fit(X["island"], Y),
        X["island"],
    ),
}


def opened(model, folder, name="model.joblib", **fields):
    return OpenTable(save(model, folder / name), **fields)


@pytest.mark.parametrize("name", MODELS)
def test_each_method_answers_as_scikit_learn_does_and_rows_may_be_merged(name, tmp_path):
    model, rows = MODELS[name]()
    table = opened(model, tmp_path)

    assert table.row_dependence is None
    assert table.info.methods[0] == ("predict" if hasattr(model, "predict") else "transform")
    for method in table.info.methods:
        assert_array_equal(table(rows, method), getattr(model, method)(rows))


@pytest.mark.parametrize(
    "name", ["pipeline", "forest with missing values", "own categories", "search"]
)
def test_skops_needs_no_leave_to_run_code(name, tmp_path):
    model, rows = MODELS[name]()

    table = opened(model, tmp_path, "model.skops", allowPickle=False)

    assert_array_equal(table(rows), model.predict(rows))


def test_skops_is_trusted_with_no_other_function(tmp_path):
    with pytest.raises(ModelLoadFailed, match=r"'builtins\.print', which Modelet does not trust"):
        opened(FunctionTransformer(partial(print)), tmp_path, "model.skops")


def test_columns_have_their_names_and_types_and_labels(tmp_path):
    info = opened(pipeline(), tmp_path).info

    assert [each.name for each in info.columns] == list(X)
    assert [each.name for each in info.columns if each.node == "text"] == CATEGORIES
    assert all(each.takes_missing for each in info.columns)
    assert info.methods == ("predict", "predict_proba", "decision_function")
    assert info.classifier.labels == ("Adelie", "Chinstrap", "Gentoo")


def test_only_a_column_whose_step_takes_it_may_be_missing(tmp_path):
    steps = make_column_transformer((SimpleImputer(), NUMBERS[:1]), ("passthrough", NUMBERS[1:3]))
    table = opened(make_pipeline(steps, Ridge()).fit(WHOLE, WHOLE[NUMBERS[3]]), tmp_path)

    assert [each.takes_missing for each in table.info.columns] == [True, False, False, True]
    assert [each.is_unused for each in table.info.columns] == [False, False, False, True]


def test_an_unseen_category_gets_the_treatment_of_its_encoder(tmp_path):
    rows = X[:2].assign(island="Anvers")

    assert_array_equal(
        opened(pipeline(), tmp_path)(rows, "predict_proba"), pipeline().predict_proba(rows)
    )
    with pytest.raises(InvalidRequest, match=r"unknown categories.*Anvers"):
        opened(forest().fit(X, Y), tmp_path)(rows)


@pytest.mark.parametrize("first", [FunctionTransformer(), SimpleImputer(strategy="constant")])
def test_none_stays_the_category_that_it_was_in_training(first, tmp_path):
    rows = X[["sex"]].astype(object).where(X[["sex"]].notna(), None)
    encoder = OneHotEncoder(handle_unknown="ignore", sparse_output=False)
    model = make_pipeline(first, encoder).fit(rows)

    assert_array_equal(opened(model, tmp_path)(rows, "transform"), model.transform(rows))


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (make_pipeline(FunctionTransformer(np.cumsum, kw_args={"axis": 0}), Ridge()), "Function"),
        (make_pipeline(Centres(), Ridge()), "Centres"),
        (DummyClassifier(strategy="uniform"), "DummyClassifier"),
    ],
)
def test_rows_are_not_merged_for_a_step_that_may_mix_them(model, named, tmp_path, monkeypatch):
    monkeypatch.setattr("joblib.load", lambda path: model.fit(WHOLE, WHOLE[NUMBERS[3]]))

    assert opened(Ridge(), tmp_path).row_dependence.startswith(named)


@pytest.mark.parametrize("name", ["model.joblib", "model.skops"])
def test_another_minor_version_is_refused_with_the_line_that_fixes_it(name, tmp_path, monkeypatch):
    major, minor, *_ = sklearn.__version__.split(".")
    model = pipeline()
    monkeypatch.setattr("sklearn.base.__version__", "1.3.2")
    old = save(model, tmp_path / "old" / name)
    monkeypatch.setattr("sklearn.base.__version__", f"{major}.{minor}.99")
    patched = save(model, tmp_path / name)

    with pytest.raises(ModelLoadFailed, match=r"runtime: \{packages: \[scikit-learn==1\.3\.2\]\}"):
        OpenTable(old)
    assert_array_equal(OpenTable(patched)(X), model.predict(X))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\x80\x02cabsent\nModel\n.", "the module 'absent'.*runtime.packages"),
        (b"\x80\x02c__main__\nMyModel\n.", "needs code that is not here.*MyModel"),
        (b"\x80\x02}.", "holds a dict, which has no `predict`"),
    ],
)
def test_a_pickle_that_is_no_whole_model_says_what_it_lacks(content, words, tmp_path):
    (tmp_path / "model.pkl").write_bytes(content)

    with pytest.raises(ModelLoadFailed, match=words):
        OpenTable(tmp_path / "model.pkl")


def test_a_vectorizer_that_would_read_the_servers_files_is_refused(tmp_path):
    with pytest.raises(ModelLoadFailed, match="reads files"):
        opened(TfidfVectorizer(input="filename"), tmp_path)


def test_missing_value_is_refused_where_it_would_have_no_effect(tmp_path):
    with pytest.raises(InvalidSpec, match="only for XGBoost"):
        opened(pipeline(), tmp_path, missingValue=0)


def test_categories_that_are_dates_come_as_text(tmp_path):
    days = WHOLE[:9].assign(day=["2007-11-11", "2007-11-16", "2008-01-02"] * 3)[["day"]]
    dates = days.astype("datetime64[s]")
    model = make_pipeline(OneHotEncoder(), Ridge()).fit(dates, range(9))

    table = OpenTable(save(model, tmp_path / "model.joblib"))

    assert_array_equal(table(days), model.predict(dates))
