"""Table models in one file. Other files have the same suffixes, so their first bytes decide."""

import re
from collections.abc import Callable
from pathlib import Path

from modelet.formats.base import ModelFormat
from modelet.formats.pickles import is_pickle, is_skops
from modelet.spec.formats import Format

BACKEND = "modelet.backends.tables:open_model"


def _starts_with(pattern: bytes) -> Callable[[Path], bool]:
    def matches(file: Path) -> bool:
        with file.open("rb") as stream:
            return bool(re.match(pattern, stream.read(256).removeprefix(b"\xef\xbb\xbf")))

    return matches


def _format(name: Format, suffixes: str, recognises: Callable[[Path], bool]) -> ModelFormat:
    return ModelFormat(
        name=name,
        backend=BACKEND,
        runs_code=False,
        is_table=True,
        suffixes=tuple(suffixes.split()),
        recognises=recognises,
    )


SCIKIT_LEARN = _format(
    "ScikitLearn",
    ".skops .joblib .pkl .pickle .sav",
    lambda file: is_pickle(file) or is_skops(file),
)
XGBOOST = _format(
    "XGBoost",
    ".json .ubj .bst .xgb",
    # What `save_config` writes starts like a model, but goes on with generic_param.
    _starts_with(rb'\s*\{\s*"learner"\s*:\s*\{(?!\s*"generic_param)|\{(L\0{7}|[iU])\x07learner'),
)
LIGHTGBM = _format("LightGBM", ".txt .lgb .bst", _starts_with(rb"tree\r?\nversion="))
CATBOOST = _format("CatBoost", ".cbm .cb", _starts_with(rb"CBM1"))
