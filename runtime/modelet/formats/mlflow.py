"""MLflow: a folder whose MLmodel file says which of its files is the model, and what it takes."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from modelet.errors import InvalidSpec, ModelLoadFailed, listed
from modelet.formats.base import ModelFormat
from modelet.formats.tables import BACKEND
from modelet.paths import leaves_folder

MARKER = "MLmodel"
# Each flavour's keys for its file and for the release of its library.
_FLAVOURS = {
    "xgboost": ("data", "xgb_version"),
    "lightgbm": ("data", "lgb_version"),
    "catboost": ("data", "catboost_version"),
    "sklearn": ("pickled_model", "sklearn_version"),
    "onnx": ("data", "onnx_version"),
}


@dataclass(frozen=True)
class MLmodel:
    flavour: str
    """Also the name of its library's module."""
    file: str
    version: str | None = None
    model_class: str | None = None
    method: str | None = None
    """What MLflow calls to predict."""
    columns: list[tuple[str | None, str]] = field(default_factory=list)
    """Each name and type, if its signature is one of columns."""
    tensor_type: str | None = None
    """If its signature is one tensor."""


def read_mlmodel(folder: Path) -> MLmodel:
    from modelet.spec.files import parse_documents  # Few servers need YAML.

    try:
        (document,) = parse_documents((folder / MARKER).read_bytes(), MARKER)
        return _read(document)
    except (InvalidSpec, ValueError, LookupError, TypeError, AttributeError) as error:
        raise ModelLoadFailed(
            f"{MARKER} is not as MLflow writes it ({type(error).__name__}: {error}). Copy the "
            "model's folder again."
        ) from error


def _read(document: dict[str, Any]) -> MLmodel:
    flavours = document["flavors"]
    name = next((each for each in _FLAVOURS if each in flavours), None)
    if not name:
        raise ModelLoadFailed(
            f"{MARKER} has the flavours {listed(flavours)}, and Modelet reads {listed(_FLAVOURS)}. "
            "Log the model with one of those, or serve it as a class of the format Python."
        )
    flavour, (file_key, version_key) = flavours[name], _FLAVOURS[name]
    file, version = flavour[file_key], flavour.get(version_key)
    if leaves_folder(file):
        raise ModelLoadFailed(f"{MARKER} names {file!r}, outside its folder. Log the model again.")
    inputs = json.loads((document.get("signature") or {}).get("inputs") or "[]")
    tensors = [each["tensor-spec"]["dtype"] for each in inputs if each["type"] == "tensor"]
    return MLmodel(
        flavour=name,
        file=file,
        version=str(version) if version else None,
        model_class=flavour.get("model_class"),
        method=flavours.get("python_function", {}).get("predict_fn"),
        columns=[] if tensors else [(_name(each.get("name")), each["type"]) for each in inputs],
        tensor_type=tensors[0] if len(tensors) == 1 else None,
    )


def _name(name: object) -> str | None:
    return name if isinstance(name, str) else None  # A frame without names has numbers.


def _inner_file(folder: Path) -> Path:
    described = read_mlmodel(folder)
    if not (folder / described.file).is_file():
        raise ModelLoadFailed(
            f"{MARKER} names {described.file!r}, which its folder lacks. Copy the whole folder."
        )
    return folder / described.file


FORMAT = ModelFormat(
    name="MLflow",
    backend=BACKEND,
    runs_code=False,
    is_table=True,
    markers=(MARKER,),
    inner_file=_inner_file,
    parts=tuple(f"model.{end}" for end in ("pkl", "skops", "ubj", "json", "xgb", "lgb", "cb")),
)
