"""XGBoost, LightGBM and CatBoost answer as they do in their libraries, on real data."""

import sys

import catboost
import lightgbm
import numpy as np
import pandas as pd
import pytest
import xgboost
from numpy.testing import assert_array_equal
from packaging.version import Version
from sklearn.compose import make_column_transformer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from modelet.backends.tables import readers
from modelet.errors import InvalidRequest, ModelLoadFailed
from tests.support import tables
from tests.support.table_backend import OpenTable
from tests.support.tables import NUMBERS, penguins, save

X, Y = penguins(as_categories=True)
CODES = tables.species_codes()
MASS = X["body_mass_g"].fillna(0)
XGBOOST = {"n_estimators": 3, "enable_categorical": True, "n_jobs": 1}
LIGHTGBM = {"n_estimators": 3, "min_data_per_group": 5, "n_jobs": 1, "verbose": -1}
CATBOOST = {"iterations": 3, "thread_count": 1, "verbose": False, "allow_writing_files": False}
UBJ_KEY = b"L\0\0\0\0\0\0\0%c%b"
# The categories of `year` are numbers, which are not their codes.
YEARS = X.assign(year=pd.Categorical(2007 + CODES))


@pytest.mark.parametrize("suffix", [".json", ".ubj", ".joblib", ".skops"])
def test_xgboost_with_categories_by_name_and_missing_values(suffix, tmp_path):
    model = tables.xgboost_classifier()
    table = OpenTable(save(model, tmp_path / f"model{suffix}"))

    assert [each.name for each in table.info.columns] == list(X)
    assert table.info.classifier.labels == ("0", "1", "2")
    assert table.row_dependence is None
    assert_array_equal(table(X, "predict_proba"), model.predict_proba(X))
    is_booster = suffix in (".json", ".ubj")
    own = model.get_booster().inplace_predict(X) if is_booster else model.predict(X)
    assert_array_equal(table(X), own)
    with pytest.raises(InvalidRequest, match="Anvers"):
        table(X[:1].assign(island="Anvers"))


@pytest.mark.parametrize("suffix", [".json", ".joblib"])
@pytest.mark.parametrize(
    ("settings", "rows", "target"),
    [
        ({}, YEARS, np.column_stack([MASS, CODES])),
        ({"booster": "gblinear"}, X[NUMBERS], MASS),
        ({"booster": "dart"}, X, MASS),
        ({"objective": "count:poisson"}, X[NUMBERS].to_numpy(), CODES),
    ],
    ids=["several targets", "linear", "dart", "no names"],
)
def test_xgboost_regressors(settings, rows, target, suffix, tmp_path):
    model = xgboost.XGBRegressor(**XGBOOST, **settings).fit(rows, target)

    assert_array_equal(OpenTable(save(model, tmp_path / f"m{suffix}"))(rows), model.predict(rows))


@pytest.mark.parametrize(
    ("objective", "target"), [("binary:logistic", CODES == 1), ("multi:softmax", CODES)]
)
def test_xgboost_stops_at_its_best_round_and_gives_every_class(objective, target, tmp_path):
    settings = XGBOOST | {"n_estimators": 20, "early_stopping_rounds": 3, "objective": objective}
    model = xgboost.XGBClassifier(**settings)
    model.fit(X, target, eval_set=[(X, np.roll(target, 100))], verbose=False)
    assert model.best_iteration + 1 < model.get_booster().num_boosted_rounds()

    table = OpenTable(save(model, tmp_path / "model.json"))

    assert_array_equal(table(X, "predict_proba"), model.predict_proba(X))


def test_xgboost_takes_its_missing_value_from_the_spec(tmp_path):
    rows = X[NUMBERS].mask(np.tile(CODES[:, None] == 2, 4), 0)
    model = xgboost.XGBRegressor(**XGBOOST, missing=0).fit(rows, CODES)
    path = save(model, tmp_path / "model.json")

    assert_array_equal(OpenTable(path, missingValue=0)(rows), model.predict(rows))
    pickled = save(model.get_booster(), tmp_path / "model.pkl")
    assert_array_equal(OpenTable(pickled, missingValue=0)(rows), model.predict(rows))
    assert (OpenTable(path)(rows) != model.predict(rows)).any()


@pytest.mark.parametrize("suffix", [".json", ".ubj"])
def test_names_that_are_not_ascii_are_refused_where_xgboost_broke_them(suffix, tmp_path):
    rows = pd.DataFrame({"city": pd.Categorical(np.where(CODES, "Zürich", "Genève"))})
    model = xgboost.XGBRegressor(**XGBOOST).fit(rows, CODES)
    path = save(model, tmp_path / f"model{suffix}")

    if Version(xgboost.__version__) >= Version("3.4"):
        assert_array_equal(OpenTable(path)(rows), model.predict(rows))
    else:
        with pytest.raises(ModelLoadFailed, match="'city' has categories that are not ASCII"):
            OpenTable(path)


@pytest.mark.parametrize(
    ("suffix", "start", "added", "release", "later"),
    [
        (".json", b'"cats":', b'"new_weights":[2],', b'"version":[3', b'"version":[9'),
        (
            ".ubj",
            UBJ_KEY % (4, b"cats"),
            UBJ_KEY % (11, b"new_weights") + b"i\2",
            b"\3i\3i",
            b"\3i\11i",
        ),
    ],
    ids=["json", "ubj"],
)
def test_a_later_xgboosts_file_loads_unless_part_is_ignored(
    suffix, start, added, release, later, tmp_path
):
    model = tables.xgboost_classifier()
    path = save(model, tmp_path / f"model{suffix}")
    content = later.join(path.read_bytes().rsplit(release, 1))

    path.write_bytes(content)
    assert_array_equal(OpenTable(path)(X), model.predict_proba(X))
    path.write_bytes(content.replace(start, added + start, 1))
    with pytest.raises(ModelLoadFailed, match=r"ignore its 'new_weights'.*xgboost-cpu==9\."):
        OpenTable(path)


@pytest.mark.parametrize("suffix", [".joblib", ".skops"])
def test_a_pickled_xgboost_of_another_minor_version_is_refused(suffix, tmp_path, monkeypatch):
    path, release = save(tables.xgboost_classifier(), tmp_path / f"m{suffix}"), xgboost.__version__
    monkeypatch.setattr(xgboost, "__version__", "9.0.0")

    with pytest.raises(ModelLoadFailed, match=f"packages: \\[xgboost-cpu=={release}\\]"):
        OpenTable(path)


def test_a_booster_at_the_end_of_a_pipeline(tmp_path):
    model = make_pipeline(tables.preprocessing(), xgboost.XGBClassifier(**XGBOOST))
    rows = penguins()[0]
    table = OpenTable(save(model.fit(rows, CODES), tmp_path / "model.joblib"))

    assert_array_equal(table(rows, "predict_proba"), model.predict_proba(rows))


@pytest.mark.parametrize("suffix", [".txt", ".joblib", ".skops"])
def test_lightgbm_with_categories_unseen_ones_and_missing_values(suffix, tmp_path):
    model = tables.lightgbm_classifier()
    table = OpenTable(save(model, tmp_path / f"model{suffix}"))
    rows = pd.concat([X, X.assign(island="Anvers")]).astype({"island": "category"})

    assert_array_equal(table(rows, "predict_proba"), model.predict_proba(rows))
    assert_array_equal(table(rows), (model.booster_ if suffix == ".txt" else model).predict(rows))
    assert table.row_dependence is None
    column = table.info.columns[1]
    assert (column.name, column.spaces_as_underscores) == ("bill_length", True)


@pytest.mark.parametrize("suffix", [".txt", ".joblib"])
@pytest.mark.parametrize(
    "rows",
    [
        YEARS,
        X.assign(gentoo=pd.Categorical(CODES == 2))[["gentoo", "sex"]],
        X.assign(island=X["island"].cat.as_ordered()),
        (1.7e9 + np.arange(len(X)))[:, None],
    ],
    ids=["numbers as categories", "true and false", "ordered categories", "timestamps"],
)
def test_a_binary_lightgbm_gives_both_classes(rows, suffix, tmp_path):
    model = lightgbm.LGBMClassifier(**LIGHTGBM).fit(rows, CODES == 2)
    table = OpenTable(save(model, tmp_path / f"model{suffix}"))

    assert_array_equal(table(rows, "predict_proba"), model.predict_proba(rows))


def test_a_pickled_lightgbm_booster_stops_at_its_best_round(tmp_path):
    data = lightgbm.Dataset(X, MASS)
    booster = lightgbm.train(
        {"verbose": -1, "num_threads": 1},
        data,
        valid_sets=[data.create_valid(X, MASS.to_numpy()[::-1].copy())],
        callbacks=[lightgbm.early_stopping(2, verbose=False)],
        keep_training_booster=True,
    )
    assert booster.best_iteration < booster.num_trees()

    assert_array_equal(OpenTable(save(booster, tmp_path / "model.pkl"))(X), booster.predict(X))


def test_lightgbm_is_refused_where_its_categories_fit_several_columns(tmp_path):
    rows = pd.DataFrame({"count": CODES, "island": X["island"].cat.as_ordered()})
    path = save(lightgbm.LGBMRegressor(**LIGHTGBM).fit(rows, MASS), tmp_path / "model.txt")

    with pytest.raises(ModelLoadFailed, match="does not record which columns"):
        OpenTable(path)


def test_lightgbm_reads_line_ends_from_windows_but_no_file_that_is_cut_short(tmp_path):
    model = tables.lightgbm_classifier()
    path = save(model, tmp_path / "model.txt")
    content = path.read_bytes()

    path.write_bytes(b"\xef\xbb\xbf" + content.replace(b"\n", b"\r\n"))
    assert_array_equal(OpenTable(path)(X), model.predict_proba(X))
    for end in (b"end of trees", b"\nparameters:"):
        path.write_bytes(content[: content.index(end)])
        with pytest.raises(ModelLoadFailed, match="cut short"):
            OpenTable(path)


@pytest.mark.parametrize("suffix", [".cbm", ".joblib"])
def test_catboost_with_categories_unseen_ones_and_missing_values(suffix, tmp_path):
    model, (rows, _) = tables.catboost_classifier(), tables.catboost_penguins()
    rows = pd.concat([rows, rows.assign(island="Anvers")])
    table = OpenTable(save(model, tmp_path / f"model{suffix}"))

    assert table.info.classifier.labels == ("Adelie", "Chinstrap", "Gentoo")
    assert_array_equal(table(rows), model.predict(rows))
    assert_array_equal(table(rows, "predict_proba"), model.predict_proba(rows))


@pytest.mark.parametrize(
    ("kind", "loss", "target"),
    [
        (catboost.CatBoostRegressor, "Poisson", CODES),
        (catboost.CatBoostRegressor, "MultiRMSE", np.column_stack([MASS, CODES])),
        (catboost.CatBoostClassifier, "Logloss", CODES == 1),
        (catboost.CatBoostClassifier, "CrossEntropy", CODES / 2),
    ],
)
def test_catboost_predicts_as_the_class_that_trained_it(kind, loss, target, tmp_path):
    rows = X[NUMBERS].assign(year=2007 + CODES)
    model = kind(loss_function=loss, **CATBOOST).fit(rows, target, cat_features=["year"])

    assert_array_equal(OpenTable(save(model, tmp_path / "model.cbm"))(rows), model.predict(rows))


@pytest.mark.parametrize("kind", [bool, str])
def test_catboost_reads_true_in_a_csv_as_it_was_in_training(kind, tmp_path):
    rows = X[NUMBERS[:1]].assign(flag=(CODES == 1).astype(kind), note="a b")
    model = catboost.CatBoostRegressor(**CATBOOST).fit(rows, CODES, cat_features=["flag", "note"])

    assert_array_equal(OpenTable(save(model, tmp_path / "model.cbm"))(rows), model.predict(rows))


@pytest.mark.parametrize("dtype", ["int8", "int16", "int32", "int64"])
def test_xgboost_gets_categories_of_the_type_that_it_was_trained_on(dtype, tmp_path):
    rows = X.assign(size=pd.Categorical((CODES + 5).astype(dtype)))
    model = xgboost.XGBRegressor(**XGBOOST).fit(rows, CODES)

    assert_array_equal(OpenTable(save(model, tmp_path / "model.pkl"))(rows), model.predict(rows))


@pytest.mark.parametrize(
    "booster", [xgboost.XGBRegressor(**XGBOOST), lightgbm.LGBMRegressor(**LIGHTGBM)]
)
def test_categories_reach_a_booster_through_a_column_transformer(booster, tmp_path):
    rows = X.rename(columns={"island": "home island"})
    steps = make_column_transformer(("drop", NUMBERS[1:]), remainder="passthrough")
    model = make_pipeline(steps.set_output(transform="pandas"), booster).fit(rows, CODES)

    assert_array_equal(OpenTable(save(model, tmp_path / "model.pkl"))(rows), model.predict(rows))


def test_a_search_over_lightgbm_takes_names_with_spaces(tmp_path):
    model = GridSearchCV(lightgbm.LGBMRegressor(**LIGHTGBM), {}, cv=2).fit(X, CODES)
    table = OpenTable(save(model, tmp_path / "model.pkl"))

    assert all(each.spaces_as_underscores for each in table.info.columns)
    assert_array_equal(table(X), model.predict(X))


@pytest.mark.parametrize(
    ("library", "name", "extra"),
    [("xgboost", "m.json", "tabular"), ("catboost", "m.cbm", "catboost")],
)
def test_a_missing_library_names_its_extra(library, name, extra, tmp_path, monkeypatch):
    path = save(getattr(tables, f"{library}_classifier")(), tmp_path / name)
    monkeypatch.setitem(sys.modules, library, None)
    monkeypatch.delitem(sys.modules, f"modelet.backends.tables.{library}", raising=False)

    with pytest.raises(ModelLoadFailed, match=rf"modelet\[{extra}\].*In a cluster"):
        OpenTable(path)


def test_a_machine_without_openmp_is_told_what_to_install(tmp_path, monkeypatch):
    def fail(name):
        raise OSError("libgomp.so.1: cannot open shared object file: No such file or directory")

    path = tables.save(tables.lightgbm_classifier(), tmp_path / "model.txt")
    monkeypatch.setattr(readers, "import_module", fail)

    with pytest.raises(ModelLoadFailed, match="libgomp1 on Debian"):
        OpenTable(path)
