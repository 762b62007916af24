"""The table of model formats, and the questions that storage and the commands ask of it.

A new format is a module here, a line in `FORMATS`, its name and image in `modelet.spec.formats`,
and at most one backend. Nothing here loads a model or imports its library.
"""

import os
import posixpath
import re
from collections.abc import Collection, Iterable
from pathlib import Path

from modelet.formats import (
    bigdl,
    deeplearning4j,
    mlflow,
    onnx,
    python,
    savedmodel,
    tables,
    tensorflow,
    transformers,
)
from modelet.formats.base import ModelFormat
from modelet.formats.listing import is_visible
from modelet.formats.sniffing import zip_names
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
    "Keras": tensorflow.KERAS,
    "GraphDef": tensorflow.GRAPH_DEF,
    "Deeplearning4j": deeplearning4j.NETWORK,
    "SameDiff": deeplearning4j.SAMEDIFF,
    "BigDL": bigdl.FORMAT,
    "Python": python.FORMAT,
}
# A file that is given as the model is taken for this, if its name says nothing else.
DEFAULT = onnx.FORMAT
# Archives, folders and the files of many libraries end so.
_VAGUE_SUFFIXES = (".bin", ".model", ".pb", ".zip")
_NO_MODELS = re.compile(r"(\.bin|\.weights\.h5|tf_model\.h5|(piece|bpe|tokenizer)\.model)$")


def is_model(name: str) -> bool:
    """Whether a file of this name is a model, or its marker, of a format that always counts."""
    others = (f for f in FORMATS.values() if f.always_counts)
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


def may_be_translated_file(path: str) -> bool:
    """By its name alone, for a file that is not here. Any .bin file would be too many."""
    return (
        is_visible(path) and format_of_name(path).is_translated_file and not _NO_MODELS.search(path)
    )


def translated_files(files: Iterable[Path]) -> list[Path]:
    """Those of them that are such models."""
    named = (each for each in sorted(files) if format_of_name(each.name).is_translated_file)
    # A model beside a file that may not be read must still load.
    readable = (each for each in named if is_visible(each.name) and os.access(each, os.R_OK))
    return [each for each in readable if each.is_file() and is_one_model(each)]


def is_one_model(file: Path) -> bool:
    """Whether it is translated at load. A zip that also holds another model is an archive."""

    def is_other(path: str) -> bool:
        is_code = path.endswith(".py")
        return is_code or is_model(path) or is_fallback(path) or may_be_table_model(path)

    return format_of(file).is_translated_file and not any(map(is_other, zip_names(file)))


def model_suffix(name: str) -> str | None:
    """In lower case, if the name is that of a model in one file."""
    suffixes = (suffix for each in FORMATS.values() for suffix in each.suffixes)
    found = next(filter(name.lower().endswith, suffixes), None)
    return None if found in _VAGUE_SUFFIXES else found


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
    return format_of(model, name).side_files(model, uri) + ([] if name else companions(model))


def companions(model: Path) -> list[str]:
    return format_of(model).companions(model)


def usual_companions(copy: Path, name: str) -> list[str]:
    """`name` is the file's own."""
    return format_of(copy, name).usual_companions(copy, posixpath.basename(name))


def describe_absence() -> str:
    """What a folder with no model holds: 'no .onnx file, no saved_model.pb, and no ...'."""
    found = [each for each in FORMATS.values() if each.suffixes or each.markers]
    signs = (_sign(each) for each in found if not (each.is_table or each.is_translated_file))
    endings = dict.fromkeys(end for f in found if f.is_table for end in (*f.suffixes, *f.markers))
    others = ", ".join(f"no {sign}" for sign in signs)
    built = ", ".join(
        f"{each.name} {each.suffixes[0]}" for each in found if each.is_translated_file
    )
    return f"{others}, no table model ({', '.join(endings)}), and no other that loads ({built})"


def _sign(found: ModelFormat) -> str:
    if found.suffixes:
        return f"{found.suffixes[0]} file"
    settings = found.translation and found.translation.settings
    return f"{found.markers[0]} with {settings}" if settings else found.markers[0]
