"""Which files of a Hugging Face repository a model needs. Most hold many copies of its weights."""

import posixpath
import re
from collections.abc import Collection, Mapping
from typing import Any

from modelet.errors import ModelNotFound, listed
from modelet.formats import format_of_name, hub_paths, is_model, is_weights, markers
from modelet.formats.listing import is_visible
from modelet.formats.unsupported import explain_repository, is_other_weights
from modelet.spec.model import Model
from modelet.spec.uri import HubUri
from modelet.storage.adapter_files import UNDIGESTED_FOLDER, is_adapter_file, is_digested

_REPOSITORY = re.compile(r"\w[-.\w]*/\w[-.\w]*", re.ASCII)
_RETRAINED = ("finetune", "adapter", "merge")


def choose_model(names: Collection[str], spec: Model, source: HubUri) -> str:
    """The model's file, or its marker."""
    models = sorted(name for name in names if is_model(name) and is_visible(name))
    if spec.file:
        file = posixpath.normpath(spec.file)
        candidates = [file, *(f"{file}/{each}" for each in markers())]
    else:
        candidates = [*hub_paths(), *(models if len(models) == 1 else ())]
    if chosen := next((name for name in candidates if name in names), None):
        return chosen
    if models:
        fault = f"has no file {spec.file!r}" if spec.file else "holds several models"
        raise ModelNotFound(
            f"{source} {fault}. Set --file or spec.model.file to one of {listed(models)}."
        )
    raise ModelNotFound(f"{source} {explain_repository(source.repository, names)}")


def needed_files(names: Collection[str], model: str, spec: Model) -> dict[str, str]:
    """By their places in the model's folder. Side files are left to the model itself to name."""
    beside = model.removesuffix(posixpath.basename(model))
    named = {model, *map(posixpath.normpath, spec.named_files)}
    runs_python = bool(spec.adapter and spec.adapter.runs_python)
    found = format_of_name(model)
    parts = (*found.parts, *found.optional_parts)

    def is_needed(name: str) -> bool:
        local = name.removeprefix(beside)
        return (
            name in named
            or is_digested(local)
            or (name.startswith(beside) and local.startswith(parts))
            or (
                runs_python
                and is_visible(name)
                and not (is_weights(name) or is_other_weights(name))
            )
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
    is_retrained = card.get("base_model_relation") in _RETRAINED
    is_copy = not (is_retrained or any(map(is_other_weights, names)))
    if not is_copy or has("modules.json") or not has("tokenizer.json"):
        return None
    return named if isinstance(named, str) and _REPOSITORY.fullmatch(named) else None
