"""The models that MLServer and KServe were asked about, and how answers are compared."""

import json

import pytest

from tests.support import tables
from tests.support.paths import ROOT

ANSWERS = ROOT / "tests/conformance/table_servers/answers.jsonl"


def write_models(folder):
    """Each in a folder of versions. The booster's suffix is the only one that KServe looks for."""
    import lightgbm
    from sklearn.linear_model import LogisticRegression
    from xgboost import XGBClassifier, XGBRegressor

    frame, species = tables.penguins()[0], tables.species_codes()
    numbers = frame[tables.NUMBERS].rename(columns={"bill length": "bill_length"})
    plain = (numbers / 100).fillna(0).to_numpy()
    small = {"n_estimators": 3, "max_depth": 2, "n_jobs": 1}
    settings = {"objective": "binary", "num_threads": 1, "verbose": -1}
    models = {
        "pipeline/1/model.joblib": tables.pipeline(),
        "linear/1/model.joblib": LogisticRegression(solver="newton-cholesky").fit(plain, species),
        "xgboost/1/model.json": XGBClassifier(**small).fit(numbers.to_numpy(), species),
        "regressor/1/model.json": XGBRegressor(**small).fit(numbers, species),
        "lightgbm/1/model.bst": lightgbm.train(settings, lightgbm.Dataset(numbers, species > 0), 3),
    }
    for path, model in models.items():
        tables.save(model, folder / path)
    return folder


def recorded():
    return [json.loads(line) for line in ANSWERS.read_text().splitlines()]


def assert_same_answer(ours, theirs):
    """Ours have float64 where a library computes in float32, and the same value."""
    if "predictions" in theirs:
        assert ours.keys() == {"predictions"}
        _assert_close(ours["predictions"], theirs["predictions"])
        return
    for mine, other in zip(ours["outputs"], theirs["outputs"], strict=True):
        assert (mine["name"], mine["shape"]) == (other["name"], other["shape"])
        assert mine["datatype"][:2] == other["datatype"][:2]
        _assert_close(mine["data"], other["data"])


def _assert_close(ours, theirs):
    if isinstance(theirs, list):
        for pair in zip(ours, theirs, strict=True):
            _assert_close(*pair)
    else:
        assert ours == (pytest.approx(theirs, rel=1e-6) if type(theirs) is float else theirs)
