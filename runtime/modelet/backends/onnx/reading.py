"""Reads an ONNX file, and explains one that cannot be used."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from modelet.errors import ModelLoadFailed
from modelet.spec.names import NOT_UTF8


def read_model(path: Path) -> onnx.ModelProto:
    """The graph, without the weights that live in side files."""
    if NOT_UTF8.search(str(path)):
        raise ModelLoadFailed(
            f"{str(path)!r} is not UTF-8, so onnxruntime cannot open it. Rename the file or folder."
        )
    content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        raise ModelLoadFailed(
            f"{path.name} ({len(content)} bytes) is not an ONNX model. It may be damaged or cut "
            "short: export or copy it again."
        )
    return model
