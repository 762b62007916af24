"""What a model's files need in order to load, found without running anything in them."""

import re
from pathlib import Path

from modelet.formats import format_of, mlflow
from modelet.formats.pickles import is_pickle, is_skops, names_catboost, recorded_versions

_DISTRIBUTIONS = {"sklearn": "scikit-learn", "xgboost": "xgboost-cpu", "lightgbm": "lightgbm"}
_FIRST_XGBOOST_CPU = (2, 1, 1)


def model_file(model: Path) -> Path:
    """`model` is a model's file or folder. This is what its library opens."""
    return format_of(model).inner_file(model)


def holds_pickle(model: Path) -> bool:
    return format_of(model).is_table and is_pickle(model_file(model))


def runs_code(model: Path) -> bool:
    """Whether loading it runs code that came with it."""
    return format_of(model).runs_code or holds_pickle(model)


def trained_with(model: Path) -> dict[str, str]:
    """By module, the releases whose objects it stores. No other minor version reads those right."""
    if not format_of(model).is_table:
        return {}
    file = model_file(model)
    if not (is_pickle(file) or is_skops(file)):
        return {}
    versions = recorded_versions(file)
    described = mlflow.read_mlmodel(model) if model.is_dir() else None
    release = re.match(r"\d+\.\d+(\.\d+)?", described.version or "") if described else None
    if described and release and described.flavour in _DISTRIBUTIONS:
        versions.setdefault(described.flavour, release[0])
    return versions


def requirement(module: str, release: str) -> str:
    """As an entry of `spec.runtime.packages`."""
    numbers = tuple(map(int, re.findall(r"\d+", release)))
    is_early = module == "xgboost" and numbers < _FIRST_XGBOOST_CPU
    return f"{module if is_early else _DISTRIBUTIONS[module]}=={release}"


def needed_packages(model: Path) -> list[str]:
    """All that it is known to need, whether or not an image has that already."""
    pins = [requirement(*each) for each in trained_with(model).items()]
    return pins + (["catboost"] if needs_catboost(model) else [])


def needs_catboost(model: Path) -> bool:
    if not format_of(model).is_table:
        return False
    file = model_file(model)
    return format_of(file).name == "CatBoost" or (is_pickle(file) and names_catboost(file))
