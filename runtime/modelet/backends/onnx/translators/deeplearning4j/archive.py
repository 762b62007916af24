"""Reads the zip that ModelSerializer writes. The updater's state is for training only."""

import json
import zlib
from dataclasses import dataclass
from pathlib import Path
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import numpy as np

from modelet.backends.onnx.translators.deeplearning4j.arrays import Stream
from modelet.backends.onnx.translators.deeplearning4j.part import DAMAGED, Refusal
from modelet.tensors import Tensor

# Parsed, JSON takes many times its size.
_LARGEST_TEXT = 2**26
_BLOCK = 2**20
# zipfile raises RuntimeError for encryption, and ValueError for some offsets and names.
_UNREADABLE = (BadZipFile, EOFError, OSError, OverflowError, RuntimeError, ValueError, zlib.error)


@dataclass(frozen=True)
class Archive:
    configuration: object
    coefficients: Tensor
    normalizer: bytearray | None
    has_preprocessor: bool
    """That entry is Java serialisation, and is never read."""
    version: str | None
    """Deeplearning4j does not store its version, but a user may add it."""


def read_archive(path: Path) -> Archive:
    try:
        with ZipFile(path) as file:
            text = _read(file, "configuration.json", _LARGEST_TEXT)
            version = _read(file, "version.txt", _BLOCK)
            coefficients = _read(file, "coefficients.bin")
            normalizer = _read(file, "normalizer.bin")
            names = file.namelist()
    except _UNREADABLE as error:
        raise Refusal(f"the zip is cut off or damaged ({str(error)[:200]}). {DAMAGED}") from error
    if text is None or coefficients is None:
        missing = "configuration.json" if text is None else "coefficients.bin"
        raise Refusal(f"the zip has no {missing}. {DAMAGED}")
    try:
        # Java wrote it in its platform's encoding, which matters only for the names of layers.
        configuration = json.loads(text.decode(errors="replace"))
    except ValueError as error:
        raise Refusal(f"configuration.json is not JSON ({error}). {DAMAGED}") from error
    stream = Stream("coefficients.bin", coefficients)
    values = np.empty(0, np.float32) if "noParams.marker" in names else stream.vector()
    stream.check_ended()
    return Archive(
        configuration=configuration,
        coefficients=values,
        normalizer=normalizer,
        has_preprocessor="preprocessor.bin" in names,
        version=None if version is None else version.decode(errors="replace").strip(),
    )


def _read(file: ZipFile, name: str, largest: int | None = None) -> bytearray | None:
    """Never more than the size that the entry declares, which storage has held to its limits."""
    if name not in file.namelist():
        return None
    entry = file.getinfo(name)
    if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # The others unpack without bound.
        raise Refusal(f"{name} is compressed in a way that Java does not read. {DAMAGED}")
    if largest and entry.file_size > largest:
        raise Refusal(f"{name} has more than {largest >> 20} MiB. {DAMAGED}")
    content = bytearray()
    with file.open(entry) as opened:
        while block := opened.read(_BLOCK):
            content += block
    return content
