"""The table of model formats, and the questions that storage and the commands ask of it.

A new format is a module here, a line in `FORMATS`, its name and image in `modelet.spec.formats`,
and at most one backend. Nothing here loads a model or imports its library.
"""

import posixpath
import re
from collections.abc import Collection
from pathlib import Path

from modelet.formats import mlflow, onnx, python, savedmodel, tables, transformers
from modelet.formats.base import ModelFormat
from modelet.formats.listing import is_visible
from modelet.spec.formats import Format

FORMATS: dict[Format, ModelFormat] = {
    "ONNX": onnx.FORMAT,
    "SavedModel": savedmodel.FORMAT,
    "ScikitLearn": tables.SCIKIT_LEARN,
    "XGBoost": tables.XGBOOST,
    "LightGBM": tables.LIGHTGBM,
    "CatBoost": tables.CATBOOST,
    "MLflow": mlflow.FORMAT,
    "Transformers": transformers.FORMAT,
    "Python": python.FORMAT,
}
# A file that is given as the model is taken for this, if its name says nothing else.
DEFAULT = onnx.FORMAT


def is_model(name: str) -> bool:
    """Whether a file of this name is a model, or its marker. Tables and fallbacks do not count."""
    others = (each for each in FORMATS.values() if not (each.is_table or each.is_fallback))
    endings = (end.lower() for each in others for end in (*each.suffixes, *each.markers))
    return name.lower().endswith(tuple(endings))


def is_fallback(path: str) -> bool:
    """Whether it is the marker of a model that counts only where there is no other."""
    return format_of_name(path).is_fallback


def fallbacks(paths: Collection[str]) -> list[str]:
    """The marker of each such model among these files, or only of the one at their top."""
    found: dict[str, str] = {}
    for path in sorted(filter(is_fallback, filter(is_visible, paths))):
        folder, translation = posixpath.dirname(path), format_of_name(path).translation
        settings = translation and translation.settings
        if not settings or posixpath.join(folder, settings) in paths:
            found.setdefault(folder, path)
    return [found[""]] if "" in found else list(found.values())


def may_be_table_model(path: str) -> bool:
    """By its name alone, for a file that is not here. Any text or JSON file would be too many."""
    name = posixpath.basename(path)
    found = format_of_name(name)
    is_common = name.lower().endswith((".json", ".txt")) and not name.lower().startswith("model.")
    return found.is_table and not is_common


def table_models(folder: Path) -> list[Path]:
    """Those at the top of a folder, or the folder itself."""
    if (folder / mlflow.MARKER).is_file():
        return [folder]
    named = (each for each in sorted(folder.iterdir()) if format_of_name(each.name).is_table)
    files = (each for each in named if is_visible(each.name) and each.is_file())
    return [each for each in files if format_of(each).is_table]


def model_suffix(name: str) -> str | None:
    """In lower case, if the name is that of a model in one file."""
    suffixes = (suffix for each in FORMATS.values() for suffix in each.suffixes)
    return next(filter(name.lower().endswith, suffixes), None)


def markers() -> list[str]:
    """The names of the files that make their folder a model."""
    ranked = sorted(FORMATS.values(), key=lambda each: each.is_fallback)
    return [marker for each in ranked for marker in each.markers]


def usual_names() -> list[str]:
    return [each.usual_name for each in FORMATS.values() if each.usual_name]


def hub_paths() -> list[str]:
    return [path for each in FORMATS.values() for path in each.hub_paths]


def is_weights(path: str) -> bool:
    patterns = filter(None, (each.weights for each in FORMATS.values()))
    return any(re.search(pattern, path, re.IGNORECASE) for pattern in patterns)


def format_of_name(path: str) -> ModelFormat:
    """`path` is that of a model's file, or of its marker."""
    name = posixpath.basename(path)
    marked = (each for each in FORMATS.values() if name in each.markers)
    suffixed = (each for each in FORMATS.values() if name.lower().endswith(each.suffixes))
    return next(marked, None) or next(suffixed, DEFAULT)


def format_of(model: Path, name: str | None = None) -> ModelFormat:
    """`model` is a model's file or folder. `name` is the file's own, where `model` is a copy."""
    if marker := next((each for each in markers() if (model / each).is_file()), None):
        return format_of_name(marker)
    named = format_of_name(name or model.name)
    if model.is_file() and not named.is_fallback:  # Some safetensors start as a pickle does.
        for each in FORMATS.values():
            if each.recognises and each.recognises(model):
                return each
    return DEFAULT if named.recognises else named


def side_files(model: Path, *, uri: str, name: str | None = None) -> list[str]:
    """Relative to the file's folder. `name` is the file's own, where `model` is a copy of it."""
    return format_of(model, name).side_files(model, uri)


def describe_absence() -> str:
    """What a folder with no model holds: 'no .onnx file, no saved_model.pb, and no ...'."""
    found = [each for each in FORMATS.values() if each.suffixes or each.markers]
    signs = (_sign(each) for each in found if not each.is_table)
    endings = dict.fromkeys(end for f in found if f.is_table for end in (*f.suffixes, *f.markers))
    others = ", ".join(f"no {sign}" for sign in signs)
    return f"{others}, and no table model ({', '.join(endings)})"


def _sign(found: ModelFormat) -> str:
    if found.suffixes:
        return f"{found.suffixes[0]} file"
    settings = found.translation and found.translation.settings
    return f"{found.markers[0]} with {settings}" if settings else found.markers[0]
