"""LightGBM's boosters."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import lightgbm

from modelet.backends.tables.predictor import (
    Coder,
    Feature,
    Predictor,
    categorical,
    with_both_classes,
)
from modelet.errors import ModelLoadFailed
from modelet.model import TableFile


def read(path: Path, file: TableFile) -> Predictor:
    # As text, since it finds its trees by offsets, which line ends from Windows would shift.
    text = path.read_text(encoding="utf-8-sig")
    if "\nend of parameters" not in text:
        raise ModelLoadFailed(f"{path.name} is cut short. Copy it again.")
    return predictor_of(lightgbm.Booster(model_str=text))


def predictor_of(booster: Any) -> Predictor:
    features, settings = features_of(booster), {"num_threads": 1}
    methods: dict[str, Any] = {"predict": lambda matrix: booster.predict(matrix, **settings)}
    objective = _line(booster.model_to_string(num_iteration=1), "objective=").partition(" ")[0]
    classes = None
    if objective in ("binary", "multiclass", "multiclassova"):
        methods["predict_proba"] = lambda matrix: with_both_classes(methods["predict"](matrix))
        classes = range(max(2, booster.num_model_per_iteration()))
    return Predictor(
        features=features,
        prepare=Coder(features),
        methods=methods,
        classes=classes,
        use_threads=lambda count: settings.update(num_threads=count),
    )


def features_of(booster: Any) -> list[Feature]:
    names = booster.feature_name()
    if names == [f"Column_{at}" for at in range(len(names))]:
        names = [None] * len(names)
    features = [Feature(name, takes_missing=True) for name in names]
    if lists := booster.pandas_categorical:
        text = booster.model_to_string(num_iteration=1)
        for at, categories in zip(_columns_of(lists, text), lists, strict=True):
            features[at] = categorical(names[at], categories)
    return [replace(each, spaces_as_underscores=bool(each.name)) for each in features]


def _columns_of(lists: Sequence[Sequence[Any]], text: str) -> list[int]:
    """It stores the categories of each pandas column in order, but not which columns those are.

    Its categorical features are mostly the same ones, but lack the ordered, and may have others.
    """
    seen = _line(text, "feature_infos=").split()
    declared = list(map(int, re.findall(r"\d+", _line(text, "[categorical_feature: "))))

    def fits(at: int, categories: Sequence[Any]) -> bool:
        """`seen` has [LOW:HIGH] for numbers, each code for categories, and none if unused."""
        codes = [] if seen[at] == "none" else list(map(float, seen[at].strip("[]").split(":")))
        least = 0 if seen[at].startswith("[") else -1
        return all(code.is_integer() and least <= code < len(categories) for code in codes)

    if len(declared) == len(lists) and all(map(fits, sorted(declared), lists)):
        return sorted(declared)

    def matched(columns: range, wanted: Sequence[Sequence[Any]]) -> list[int]:
        left = iter(columns)
        return [next((at for at in left if fits(at, each)), -1) for each in wanted]

    columns = range(len(seen))
    earliest, latest = matched(columns, lists), matched(columns[::-1], lists[::-1])[::-1]
    if earliest != latest or -1 in earliest:
        raise ModelLoadFailed(
            f"The model has the categories of {len(lists)} pandas columns, but does not record "
            "which columns those are, as happens with ordered categories. Train it again with "
            "exactly those columns in `categorical_feature`, or with their codes."
        )
    return earliest


def _line(text: str, start: str) -> str:
    found = re.search(f"^{re.escape(start)}(.*)", text, re.MULTILINE)
    return found[1] if found else ""
