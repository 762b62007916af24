"""BigDL and Analytics Zoo: one protobuf, whose weights may be in a file that it does not name."""

import os
import re
from pathlib import Path

from modelet.formats.base import ModelFormat, Translation
from modelet.formats.listing import is_visible
from modelet.formats.sniffing import head, mentions

# One of a module's first fields, or Java's serialisation, which the translator refuses.
_MODULE = re.compile(rb"[\x0a\x12\x1a\x22\x2a\x32\x3a\xac].*com\.intel\.analytics\.", re.DOTALL)
_WEIGHTS_START = (3721).to_bytes(4)


def _is_module(file: Path) -> bool:
    return bool(_MODULE.match(head(file, 2**16)))


def _has_weights(model: Path) -> bool:
    return mentions(model, b"global_storage")


def _weight_files(model: Path) -> list[str]:
    """Two checkpoints of one run fit each other's, so one that is another model's is left out."""
    if _has_weights(model):
        return []
    visible = (each for each in model.parent.iterdir() if is_visible(each.name))
    files = sorted(each for each in visible if each.is_file() and os.access(each, os.R_OK))
    found = [each for each in files if head(each, 4) == _WEIGHTS_START]
    if own := [each.name for each in found if each.stem == model.stem]:
        return own
    others = (each for each in files if each != model and _is_module(each))
    lacking = {each.stem for each in others if not _has_weights(each)}
    if lacking - {each.stem for each in found}:  # Then any of them may be that model's.
        return []
    return [each.name for each in found if each.stem not in lacking]


def _usual_weight_files(model: Path, name: str) -> list[str]:
    suffixes = () if _has_weights(model) else (".bin", ".weight", ".weights")
    return [Path(name).stem + suffix for suffix in suffixes]


FORMAT = ModelFormat(
    name="BigDL",
    backend="modelet.backends.onnx:open_build",
    runs_code=False,
    is_translated_file=True,
    rivals_table=True,
    suffixes=(".model", ".bigdl"),
    recognises=_is_module,
    companions=_weight_files,
    usual_companions=_usual_weight_files,
    translation=Translation(
        function="modelet.backends.onnx.translators.bigdl:translate", reads=("companions",)
    ),
)
