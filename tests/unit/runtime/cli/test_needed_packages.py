"""`init` and `deploy` write the packages that a model needs, and never allowPickle unasked."""

import pytest
import sklearn
import yaml
from sklearn.dummy import DummyRegressor

from modelet.cli.deploy.options import DeployOptions
from modelet.cli.deploy.plan import make_plan
from modelet.cli.needed_packages import lacking_here
from modelet.errors import InvalidSpec, PackagesNotInstalled
from tests.support.cli import modelet
from tests.support.resources import a_service
from tests.support.tables import catboost_classifier, save, xgboost_classifier

HERE = f"scikit-learn=={sklearn.__version__}"


@pytest.fixture
def old(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sklearn.base.__version__", "1.7.2")
        save(DummyRegressor().fit([[1]], [1]), tmp_path / "old/3/model.joblib")
    return tmp_path / "old"


def planned(target, scratch, live=None, **options):
    plan = make_plan(str(target), DeployOptions(name="iris", load=False, **options), scratch, live)
    return plan.services[0].resource["spec"]


@pytest.mark.parametrize(
    ("train", "name", "found", "packages"),
    [
        (lambda: DummyRegressor().fit([[1]], [1]), "m.skops", "ScikitLearn", [HERE]),
        (catboost_classifier, "m.cbm", "CatBoost", ["catboost"]),
        (xgboost_classifier, "m.json", "XGBoost", None),
    ],
)
def test_init_writes_the_format_and_the_packages(train, name, found, packages, tmp_path):
    spec = yaml.safe_load(modelet("init", save(train(), tmp_path / name)).stdout)["spec"]

    assert spec["model"] == {"uri": str(tmp_path / name), "format": found}
    assert spec.get("runtime", {}).get("packages") == packages


def test_a_pickle_is_tried_with_its_own_release_but_only_with_leave(old, monkeypatch):
    def install(wanted, cache):
        raise PackagesNotInstalled(" ".join(wanted))

    monkeypatch.setattr("modelet.cli.models.install", install)

    with pytest.raises(InvalidSpec, match="--allow-pickle"):
        modelet("init", old)
    with pytest.raises(PackagesNotInstalled, match=r"^scikit-learn==1\.7\.2$"):
        modelet("init", old, "--allow-pickle")


def test_deploy_writes_the_release_and_the_leave_that_it_was_given(old, tmp_path):
    spec = planned(old, tmp_path, allow_pickle=True)

    assert spec["runtime"] == {"packages": ["scikit-learn==1.7.2"]}
    assert (spec["model"]["format"], spec["model"]["allowPickle"]) == ("ScikitLearn", True)
    assert "allowPickle" not in planned(old, tmp_path)["model"]


def test_a_new_model_brings_its_own_release_to_a_service_unless_a_flag_names_one(old, tmp_path):
    live = a_service(model={"allowPickle": True}, runtime={"packages": ["own", HERE]})

    assert planned(old, tmp_path, live)["runtime"]["packages"] == ["own", "scikit-learn==1.7.2"]
    flagged = planned(old, tmp_path, live, packages=("scikit-learn==1.7.1",))
    assert flagged["runtime"]["packages"] == ["own", "scikit-learn==1.7.1"]


def test_only_another_minor_version_is_installed_here():
    patched = f"{HERE.rpartition('.')[0]}.99"

    assert lacking_here([patched, "catboost", "lightgbm==3.3.5"]) == ["lightgbm==3.3.5"]
