"""Which files of a Hugging Face repository a model needs. Most hold many copies of its weights."""

import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any

from modelet.errors import ModelNotFound, listed
from modelet.spec.model import Model
from modelet.spec.uri import HubUri
from modelet.storage.adapter_files import UNDIGESTED_FOLDER, is_adapter_file, is_digested
from modelet.storage.digest import is_visible
from modelet.storage.layout import HUB_MODEL, SAVED_MODEL_FILES, is_model

_OTHER_WEIGHTS = re.compile(
    r"[.](safetensors|bin|pt|pth|ckpt|h5|keras|msgpack|ot|gguf|tflite|mlmodel|pb|engine|nemo)$",
    re.IGNORECASE,
)
_WEIGHTS = re.compile(rf"{_OTHER_WEIGHTS.pattern}|[.]onnx([._]data(_\d+)?)?$", re.IGNORECASE)
_SAVED_MODEL_PARTS = ("variables/", "assets/", "assets.extra/", "fingerprint.pb")
_REPOSITORY = re.compile(r"\w[-.\w]*/\w[-.\w]*", re.ASCII)
_RETRAINED = ("finetune", "adapter", "merge")


def choose_model(names: Collection[str], spec: Model, source: HubUri) -> str:
    """An ONNX file, or a SavedModel's saved_model.pb."""
    models = sorted(name for name in names if is_model(name) and is_visible(name))
    if spec.file:
        file = posixpath.normpath(spec.file)
        candidates = [file, *(f"{file}/{each}" for each in SAVED_MODEL_FILES)]
    else:
        candidates = [HUB_MODEL, "model.onnx", *(models if len(models) == 1 else ())]
    if chosen := next((name for name in candidates if name in names), None):
        return chosen
    if models:
        fault = f"has no file {spec.file!r}" if spec.file else "holds several models"
        raise ModelNotFound(
            f"{source} {fault}. Set --file or spec.model.file to one of {listed(models)}."
        )
    if weights := other_weights(names):
        raise ModelNotFound(
            f"{source} has no ONNX file, only weights for another library: "
            f"{listed(weights, limit=3)}. Look for an ONNX copy on Hugging Face, where "
            "onnx-community and Xenova publish many, or export one: `pip install 'optimum[onnx]'`, "
            f"then `optimum-cli export onnx --model {source.repository} FOLDER`."
        )
    raise ModelNotFound(f"{source} holds no ONNX file. Its files are: {listed(sorted(names))}.")


def other_weights(names: Collection[str]) -> list[str]:
    return sorted(filter(_OTHER_WEIGHTS.search, names))


def needed_files(names: Collection[str], model: str, spec: Model) -> dict[str, str]:
    """By their places in the model's folder. Side files are left to the model itself to name."""
    beside = model.removesuffix(posixpath.basename(model))
    named = {model, *map(posixpath.normpath, spec.named_files)}
    runs_python = bool(spec.adapter and spec.adapter.runs_python)
    parts = _SAVED_MODEL_PARTS if model.endswith(SAVED_MODEL_FILES) else ()

    def is_needed(name: str) -> bool:
        local = name.removeprefix(beside)
        return (
            name in named
            or is_digested(local)
            or (name.startswith(beside) and local.startswith(parts))
            or (runs_python and is_visible(name) and not _WEIGHTS.search(name))
        )

    needed = {name: name for name in sorted(names) if is_needed(name)}
    for name in sorted(set(names) - needed.keys()):
        if is_adapter_file(local := name.removeprefix(beside)):
            needed[f"{name.removesuffix(local)}{UNDIGESTED_FOLDER}/{local}"] = name
    return needed


def original_of(card: Mapping[str, Any], names: Collection[str], beside: str) -> str | None:
    """The repository that this one is a copy of, if it is of a text model and needs its files.

    A copy mostly lacks the files that say how its original embeds a text. A model that was trained
    further names a `base_model` too, but may pool in another way.
    """

    def has(file: str) -> bool:
        return file in names or beside + file in names

    named = card.get("base_model")
    if isinstance(named, list) and len(named) == 1:
        (named,) = named
    is_copy = not other_weights(names) and card.get("base_model_relation") not in _RETRAINED
    if not is_copy or has("modules.json") or not has("tokenizer.json"):
        return None
    return named if isinstance(named, str) and _REPOSITORY.fullmatch(named) else None
