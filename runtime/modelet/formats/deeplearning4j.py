"""Deeplearning4j's networks, in the zip that ModelSerializer writes, and its SameDiff graphs."""

from pathlib import Path

from modelet.errors import InvalidSpec
from modelet.formats.base import ModelFormat, Translation
from modelet.formats.sniffing import ZIP_START, head, zip_names

_BACKEND = "modelet.backends.onnx:open_build"
# The translator refuses these with the remedy.
_NEWER_CONTAINERS = {".sdz": ZIP_START, ".sdnb": b"SDNB"}


def _is_flat_graph(file: Path) -> bool:
    """A FlatBuffer starts with a small offset. Others' have four letters next, and these none."""
    start, suffix = head(file, 8), file.suffix.lower()
    if suffix in _NEWER_CONTAINERS:
        return start.startswith(_NEWER_CONTAINERS[suffix])
    return suffix == ".fb" and start[2:4] == b"\0\0" and not start[4:].isalnum()


def _require_normalizer(file: Path) -> None:
    if "normalizer.bin" not in zip_names(file):
        raise InvalidSpec(
            f"{file.name} has no normalizer.bin, so spec.model.normalizer has no effect. "
            "Remove it, or add the normalizer with `ModelSerializer.addNormalizerToModel`."
        )


NETWORK = ModelFormat(
    name="Deeplearning4j",
    backend=_BACKEND,
    runs_code=False,
    is_translated_file=True,
    rivals_table=True,
    require_normalizer=_require_normalizer,
    suffixes=(".zip", ".bin"),
    recognises=lambda file: {"configuration.json", "coefficients.bin"} <= zip_names(file),
    translation=Translation(
        function="modelet.backends.onnx.translators.deeplearning4j:translate",
        reads=("normalizer",),
        unpacks=r"configuration\.json|(coefficients|normalizer)\.bin",
    ),
)
SAMEDIFF = ModelFormat(
    name="SameDiff",
    backend=_BACKEND,
    runs_code=False,
    is_translated_file=True,
    suffixes=(".fb", *_NEWER_CONTAINERS),
    recognises=_is_flat_graph,
    translation=Translation(
        function="modelet.backends.onnx.translators.samediff:translate",
        reads=("inputs", "outputs", "further_outputs", "suggests_outputs"),
    ),
)
