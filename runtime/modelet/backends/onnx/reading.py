"""Reads an ONNX file, and explains one that cannot be used."""

from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from modelet.errors import ModelLoadFailed

_OTHER_FILES = {
    b"version https://git-lfs": "It is a Git LFS pointer: run `git lfs pull` to get the model.",
    b"<": "It looks like a web page: use the link that downloads the file itself.",
    b"PK\x03\x04": "It is a zip archive, such as a PyTorch checkpoint: export the model to ONNX.",
    b"\x80": "It looks like a pickle, which Modelet never opens: export the model to ONNX.",
}


def read_model(path: Path) -> onnx.ModelProto:
    """The graph, without the weights that live in side files."""
    content = path.read_bytes()
    try:
        model = onnx.load_model_from_string(content)
    except DecodeError:
        model = onnx.ModelProto()
    if not model.graph.output:
        start = content[:64].lstrip()
        remedy = next(
            (text for magic, text in _OTHER_FILES.items() if start.startswith(magic)),
            "It may be damaged or cut short: export or copy it again.",
        )
        raise ModelLoadFailed(f"{path.name} ({len(content)} bytes) is not an ONNX model. {remedy}")
    return model
