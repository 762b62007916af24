"""Hugging Face Transformers, and timm: a folder with a configuration and safetensors."""

import json
import posixpath
from pathlib import Path
from typing import Any

from modelet.advice import OTHER_ARCHITECTURES
from modelet.errors import ModelLoadFailed, listed
from modelet.formats.base import ModelFormat, Translation
from modelet.paths import leaves_folder

# Those of the translator, so that another is refused before its weights are downloaded.
MODEL_TYPES = (
    "bert",
    "distilbert",
    "modernbert",
    "mpnet",
    "resnet",
    "roberta",
    "vit",
    "xlm-roberta",
)
_CONFIG = "config.json"
_LARGEST_INDEX = 2**26


def _shards(marker: Path, uri: str) -> list[str]:
    """None but for an index. The translator says what is wrong with a damaged one."""
    with marker.open("rb") as stream:
        head = stream.read(8)
    # A safetensors file starts with a length, whose high bytes are zero.
    is_index = any(head[4:]) and marker.stat().st_size <= _LARGEST_INDEX
    shards = _object_in(marker).get("weight_map") if is_index else None
    names = set(map(str, shards.values())) if isinstance(shards, dict) else set()
    if outside := sorted(name for name in names if leaves_folder(name) or "\0" in name):
        raise ModelLoadFailed(
            f"{uri} keeps weights in {listed(outside)}, outside its folder. Save the model again."
        )
    return sorted(set(map(posixpath.normpath, names)))


def _refuse_architecture(config: Path) -> None:
    settings = _object_in(config)
    kind, of_timm = settings.get("model_type"), settings.get("architecture")
    if isinstance(of_timm, str) and kind in (None, "timm_wrapper"):
        if "resne" not in of_timm:
            raise ModelLoadFailed(
                f"{_CONFIG} names timm's architecture {of_timm!r}, and of those Modelet builds "
                f"only ResNets. {OTHER_ARCHITECTURES}"
            )
    elif isinstance(kind, str) and kind not in MODEL_TYPES:
        raise ModelLoadFailed(
            f"{_CONFIG} has the model_type {kind!r}, and Modelet builds only "
            f"{', '.join(MODEL_TYPES)}. {OTHER_ARCHITECTURES}"
        )


def _object_in(file: Path) -> dict[str, Any]:
    try:
        found = json.loads(file.read_bytes())
    except (ValueError, RecursionError):
        return {}
    return found if isinstance(found, dict) else {}


FORMAT = ModelFormat(
    name="Transformers",
    backend="modelet.backends.onnx:open_build",
    runs_code=False,
    is_fallback=True,
    markers=("model.safetensors", "model.safetensors.index.json"),
    side_files=_shards,
    parts=(_CONFIG,),
    # With the files of every model from Hugging Face, these are all that decide its answers.
    optional_parts=(
        *("config_sentence_transformers.json", "processor_config.json", "adapter_config.json"),
        *("added_tokens.json", "special_tokens_map.json", "vocab.txt", "vocab.json", "merges.txt"),
    ),
    part_pattern=r"\d+_\w+/(config\.json|model\.safetensors)|sentence_[-a-z]+_config\.json",
    translation=Translation(
        function="modelet.backends.onnx.translators.transformers:translate",
        settings=_CONFIG,
        refuse_early=_refuse_architecture,
    ),
)
