"""Runs a translator in a worker process. The server decides where its graph is kept."""

import shutil
from pathlib import Path
from pkgutil import resolve_name

import numpy as np
import onnx
from onnx.external_data_helper import ExternalDataInfo, uses_external_data

from modelet.errors import ModelLoadFailed
from modelet.heap import trim_heap
from modelet.model import TranslationOptions

# Protobuf's limit, less room for what the weights' fields add.
LARGEST_FILE = 2**31 - 2**24
_BLOCK_BYTES = 2**20


class Builder:
    def __init__(self, source: Path, translator: str, options: TranslationOptions) -> None:
        """`translator` is MODULE:FUNCTION."""
        self._source, self._translator, self._options = source, translator, options

    def libraries(self) -> list[str]:
        """The versions of those that write the graph."""
        return [onnx.__version__, np.__version__]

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
        _write_whole(model, weights, target)
        return
    shutil.copyfile(weights, side_file)
    for tensor in filter(uses_external_data, model.graph.initializer):
        for entry in tensor.external_data:
            if entry.key == "location":
                entry.value = side_file.name
    target.write_bytes(model.SerializeToString())


def _write_whole(model: onnx.ModelProto, weights: Path, target: Path) -> None:
    """Field by field, as protobuf would hold three copies of all the weights to write them."""
    parts = []
    for tensor in model.graph.initializer:
        offset = length = 0
        data = b""
        if uses_external_data(tensor):
            place = ExternalDataInfo(tensor)
            offset, length = place.offset or 0, place.length or 0
            tensor.ClearField("external_data")
            tensor.ClearField("data_location")
            data = _field_start(tensor.RAW_DATA_FIELD_NUMBER, length)
        fields = tensor.SerializeToString() + data
        start = _field_start(model.graph.INITIALIZER_FIELD_NUMBER, len(fields) + length)
        parts.append((start + fields, offset, length))
    model.graph.ClearField("initializer")
    graph = model.graph.SerializeToString()
    model.ClearField("graph")
    size = len(graph) + sum(len(start) + length for start, _, length in parts)
    with weights.open("rb") as source, target.open("wb") as file:
        file.write(model.SerializeToString() + _field_start(model.GRAPH_FIELD_NUMBER, size) + graph)
        for start, offset, length in parts:
            file.write(start)
            source.seek(offset)
            for left in range(length, 0, -_BLOCK_BYTES):
                file.write(source.read(min(left, _BLOCK_BYTES)))


def _field_start(number: int, length: int) -> bytes:
    """What protobuf puts before so many bytes: the field's tag, and their count as a varint."""
    start = [number << 3 | 2]
    while length > 0x7F:
        start.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*start, length])
