"""Runs a translator in a worker process. The server decides where its graph is kept."""

import hashlib
import shutil
from importlib.metadata import version
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import onnx
from onnx.external_data_helper import load_external_data_for_model, uses_external_data

from modelet.errors import ModelLoadFailed
from modelet.heap import trim_heap
from modelet.model import TranslationOptions

# Protobuf's limit, less room for what the weights' fields add.
LARGEST_FILE = 2**31 - 2**24


class Builder:
    def __init__(self, source: Path, translator: str, options: TranslationOptions) -> None:
        """`translator` is MODULE:FUNCTION."""
        self._source, self._translator, self._options = source, translator, options

    def identity(self) -> str:
        """Changes with the code that writes graphs, also between releases."""
        code = hashlib.sha256()
        for file in sorted(Path(__file__).parent.rglob("*.py")):
            code.update(file.read_bytes())
        return " ".join((version("modelet"), onnx.__version__, np.__version__, code.hexdigest()))

    def write(self, target: Path) -> None:
        """Its weights go beside it."""
        for left in target.parent.iterdir():  # By a process that crashed.
            left.unlink()
        resolve_name(self._translator)(self._source, target, self._options)
        trim_heap()

    def export(self, built: Path, target: Path) -> None:
        try:
            export(built, target)
        except OSError as error:
            raise ModelLoadFailed(f"Cannot write {target.name}: {error.strerror}.") from error


def export(built: Path, target: Path) -> None:
    """Copies what `write` made, as one file if that is small enough."""
    weights, side_file = (each.with_name(f"{each.name}.data") for each in (built, target))
    model = onnx.load_model(built, load_external_data=False)
    if built.stat().st_size + weights.stat().st_size <= LARGEST_FILE:
        load_external_data_for_model(model, str(built.parent))
    else:
        shutil.copyfile(weights, side_file)
        for tensor in filter(uses_external_data, model.graph.initializer):
            for entry in tensor.external_data:
                if entry.key == "location":
                    entry.value = side_file.name
    target.write_bytes(model.SerializeToString())
