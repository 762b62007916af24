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


def _has_weights(model: Path) -> bool:
    return mentions(model, b"global_storage")


def _weight_files(model: Path) -> list[str]:
    """The translator takes the one that fits."""
    if _has_weights(model):
        return []
    others = (each for each in model.parent.iterdir() if is_visible(each.name) and each.is_file())
    readable = (each for each in others if os.access(each, os.R_OK))
    return sorted(each.name for each in readable if head(each, 4) == _WEIGHTS_START)


def _usual_weight_files(model: Path, name: str) -> list[str]:
    suffixes = () if _has_weights(model) else (".bin", ".weight", ".weights")
    return [Path(name).stem + suffix for suffix in suffixes]


FORMAT = ModelFormat(
    name="BigDL",
    backend="modelet.backends.onnx:open_build",
    runs_code=False,
    is_original=True,
    rivals_table=True,
    suffixes=(".model", ".bigdl"),
    recognises=lambda file: bool(_MODULE.match(head(file, 2**16))),
    companions=_weight_files,
    usual_companions=_usual_weight_files,
    translation=Translation(function="modelet.backends.onnx.translators.bigdl:translate"),
)
