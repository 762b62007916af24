"""Opens a table model's file with the library that it needs, or says how to get that."""

import re
import warnings
from importlib import import_module
from pathlib import Path
from typing import Any

from modelet.backends.tables.predictor import Predictor
from modelet.errors import ModelLoadFailed, listed
from modelet.model import TableFile

_NATIVE = {"XGBoost": "xgboost", "LightGBM": "lightgbm", "CatBoost": "catboost"}
_OF_THE_EXTRA = ("joblib", "lightgbm", "pandas", "pyarrow", "scipy", "sklearn", "skops", "xgboost")
# What skops does not trust by itself. None runs code from the file, as skops also checks what a
# partial calls. A damaged tree can crash its worker process, as a damaged graph can.
_TRUSTED = [
    "collections.OrderedDict",
    "collections.defaultdict",
    "functools.partial",
    "lightgbm.basic.Booster",
    "lightgbm.sklearn.LGBMClassifier",
    "lightgbm.sklearn.LGBMRanker",
    "lightgbm.sklearn.LGBMRegressor",
    "numpy.dtype",
    "sklearn._loss.loss.HalfTweedieLossIdentity",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.ensemble._hist_gradient_boosting.binning._BinMapper",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    "sklearn.feature_selection._mutual_info.mutual_info_classif",
    "sklearn.feature_selection._mutual_info.mutual_info_regression",
    "sklearn.feature_selection._univariate_selection.chi2",
    "sklearn.feature_selection._univariate_selection.f_classif",
    "sklearn.feature_selection._univariate_selection.f_regression",
    "sklearn.metrics._classification.accuracy_score",
    "sklearn.metrics._classification.balanced_accuracy_score",
    "sklearn.metrics._classification.f1_score",
    "sklearn.metrics._classification.log_loss",
    "sklearn.metrics._classification.precision_score",
    "sklearn.metrics._classification.recall_score",
    "sklearn.metrics._dist_metrics.EuclideanDistance64",
    "sklearn.metrics._ranking.average_precision_score",
    "sklearn.metrics._ranking.roc_auc_score",
    "sklearn.metrics._regression.mean_absolute_error",
    "sklearn.metrics._regression.mean_squared_error",
    "sklearn.metrics._regression.r2_score",
    "sklearn.metrics._regression.root_mean_squared_error",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.model_selection._split.GroupKFold",
    "sklearn.model_selection._split.KFold",
    "sklearn.model_selection._split.ShuffleSplit",
    "sklearn.model_selection._split.StratifiedKFold",
    "sklearn.model_selection._split.StratifiedShuffleSplit",
    "sklearn.model_selection._split.TimeSeriesSplit",
    "sklearn.neighbors._ball_tree.BallTree",
    "sklearn.neighbors._kd_tree.KDTree",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.tree._tree.Tree",
    "sklearn.utils._bunch.Bunch",
    "sklearn.utils.validation.check_array",
    "xgboost.core.Booster",
    "xgboost.sklearn.XGBClassifier",
    "xgboost.sklearn.XGBRFClassifier",
    "xgboost.sklearn.XGBRFRegressor",
    "xgboost.sklearn.XGBRanker",
    "xgboost.sklearn.XGBRegressor",
]


def read(path: Path, file: TableFile) -> Predictor:
    try:
        if library := _NATIVE.get(file.reader):
            predictor: Predictor = _module(library).read(path, file)
            return predictor
        for module, release in file.trained_with.items():
            _require_release(path, module, release, file.packages)
        model = _unpickle(path) if file.reader == "pickle" else _read_skops(path)
        return _predictor_of(model, path, file)
    except ModuleNotFoundError as error:
        raise ModelLoadFailed(f"{path.name} needs {_remedy(error.name or '')}") from error
    except OSError as error:
        if not re.search(r"libg?omp\.", str(error)):
            raise
        raise ModelLoadFailed(
            f"{path.name} needs OpenMP, which its library's wheel does not bring. Install the "
            "system's package: libgomp1 on Debian and Ubuntu, or libomp with Homebrew."
        ) from error


def _module(library: str) -> Any:
    return import_module(f"{__package__}.{library}")


def _predictor_of(model: object, path: Path, file: TableFile) -> Predictor:
    library = type(model).__module__.partition(".")[0]
    is_booster = type(model).__name__ == "Booster"
    if library == "xgboost" and is_booster:
        predictor: Predictor = _module(library).predictor_of(model, file)
    elif library == "catboost" or (library == "lightgbm" and is_booster):
        predictor = _module(library).predictor_of(model)
    elif hasattr(model, "predict") or hasattr(model, "transform"):
        predictor = _module("scikit_learn").predictor_of(model)
    else:
        raise ModelLoadFailed(
            f"{path.name} holds a {type(model).__name__}, which has no `predict`. Save the fitted "
            "estimator alone, or serve the file with a class of the format Python."
        )
    return predictor


def _require_release(path: Path, module: str, release: str, packages: list[str]) -> None:
    here = import_module(module).__version__
    if here.split(".")[:2] != release.split(".")[:2]:
        raise ModelLoadFailed(
            f"{path.name} was saved by {module} {release}, and this is {here}, in which it could "
            "answer wrongly without an error. Add to the resource's spec: "
            f"`runtime: {{packages: [{', '.join(packages)}]}}`, or pass "
            f"{' '.join(f'--package {each}' for each in packages)}."
        )


def _unpickle(path: Path) -> object:
    import joblib  # Which reads plain pickles too.

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            return joblib.load(path)
        except AttributeError as error:
            if not re.match("Can't get attribute|module ", str(error)):
                raise
            raise ModelLoadFailed(
                f"{path.name} needs code that is not here: {str(error).partition(' on <')[0]}. A "
                "pickle only names its classes and functions. Put them in a wheel in "
                "spec.runtime.packages, or serve the model as a class of the format Python."
            ) from error
        finally:
            # For what the file did not show beforehand, such as a part from another release.
            for each in caught:
                if release := getattr(each.message, "original_sklearn_version", None):
                    _require_release(path, "sklearn", release, [f"scikit-learn=={release}"])


def _read_skops(path: Path) -> object:
    import skops.io

    if others := sorted(set(skops.io.get_untrusted_types(file=path)) - set(_TRUSTED)):
        raise ModelLoadFailed(
            f"{path.name} holds {listed(others)}, which Modelet does not trust, as it could run "
            "code. If you trust the model, save it with joblib, and set spec.model.allowPickle."
        )
    return skops.io.load(path, trusted=_TRUSTED)


def _remedy(module: str) -> str:
    if module == "catboost":
        return (
            "CatBoost. Install it with `pip install 'modelet[catboost]'`. In a cluster, set "
            "spec.model.format to CatBoost, and add `runtime: {packages: [catboost]}` to the spec."
        )
    if module in _OF_THE_EXTRA:
        return (
            f"{module}. Install it with `pip install 'modelet[tabular]'`. In a cluster, set "
            "spec.model.format to the model's, such as ScikitLearn, which picks the tabular image."
        )
    return (
        f"the module {module!r}. Add its package to spec.runtime.packages, or pass --package. If "
        "it is your own code, serve the model as a class of the format Python."
    )
