"""The table of model formats, and the questions that storage and the commands ask of it.

A new format is a module here, a line in `FORMATS`, its name and image in `modelet.spec.formats`,
and at most one backend. Nothing here loads a model or imports its library.
"""

import posixpath
import re
from pathlib import Path

from modelet.formats import onnx, savedmodel
from modelet.formats.base import ModelFormat
from modelet.spec.formats import Format

FORMATS: dict[Format, ModelFormat] = {
    "ONNX": onnx.FORMAT,
    "SavedModel": savedmodel.FORMAT,
}
# A file that is given as the model is taken for this, if its name says nothing else.
DEFAULT = onnx.FORMAT


def is_model(name: str) -> bool:
    """Whether a file of this name is a model, or the marker of one."""
    endings = (end.lower() for each in FORMATS.values() for end in (*each.suffixes, *each.markers))
    return name.lower().endswith(tuple(endings))


def model_suffix(name: str) -> str | None:
    """In lower case, if the name is that of a model in one file."""
    suffixes = (suffix for each in FORMATS.values() for suffix in each.suffixes)
    return next(filter(name.lower().endswith, suffixes), None)


def markers() -> list[str]:
    """The names of the files that make their folder a model."""
    return [marker for each in FORMATS.values() for marker in each.markers]


def usual_names() -> list[str]:
    return [each.usual_name for each in FORMATS.values() if each.usual_name]


def hub_paths() -> list[str]:
    return [path for each in FORMATS.values() for path in each.hub_paths]


def is_weights(path: str) -> bool:
    return any(re.search(each.weights, path, re.IGNORECASE) for each in FORMATS.values())


def format_of_name(path: str) -> ModelFormat:
    """`path` is that of a model's file, or of its marker."""
    name = posixpath.basename(path)
    for each in FORMATS.values():
        if name in each.markers or name.lower().endswith(each.suffixes):
            return each
    return DEFAULT


def format_of(model: Path) -> ModelFormat:
    """`model` is a model's file or folder."""
    marker = next((name for name in markers() if (model / name).is_file()), None)
    return format_of_name(marker or model.name)


def side_files(model: Path, *, uri: str, name: str | None = None) -> list[str]:
    """Relative to the file's folder. `name` is the file's own, where `model` is a copy of it."""
    return format_of_name(name or model.name).side_files(model, uri)


def describe_absence() -> str:
    """What a folder with no model holds: 'no .onnx file and no saved_model.pb'."""
    signs = (f"{f.suffixes[0]} file" if f.suffixes else f.markers[0] for f in FORMATS.values())
    return " and ".join(f"no {sign}" for sign in signs)
