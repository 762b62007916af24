"""ONNX: one file, which may name others beside it that hold its weights."""

import posixpath
import re
from pathlib import Path

from modelet.errors import ModelLoadFailed, listed
from modelet.formats.base import ModelFormat
from modelet.paths import leaves_folder

# A tensor's `external_data` entry with the key "location", in protobuf's encoding, up to the
# length of its value. Parsing the model instead would take twice its size in memory.
_KEY = b"\x0a\x08location\x12"
_FIELD = re.compile(rb"\x6a(?:[\x00-\x7f]|[\x80-\xff][\x00-\x7f])\Z")
_LONGEST_ENTRY = 2**14 + 32
_WINDOW = 2**20


def _side_files(model: Path, uri: str) -> list[str]:
    """Where an ONNX file keeps weights, relative to its folder."""
    names: set[str] = set()
    with model.open("rb") as stream:
        offset = 0
        while window := stream.read(_WINDOW + _LONGEST_ENTRY):
            at = window.find(_KEY)
            # Windows overlap, so that each entry is whole in the one where it begins.
            while 0 <= at < _WINDOW + 3:
                if _FIELD.search(window, max(0, at - 3), at):
                    names.add(_text_at(window, at + len(_KEY)))
                at = window.find(_KEY, at + 1)
            offset = stream.seek(offset + _WINDOW)
    if outside := sorted(name for name in names if leaves_folder(name) or "\0" in name):
        raise ModelLoadFailed(
            f"{uri} keeps weights in {listed(outside)}, outside its folder. Export it again with "
            "them beside it."
        )
    return sorted({posixpath.normpath(name) for name in names if name})


def _text_at(window: bytes, at: int) -> str:
    low, high = window[at : at + 2].ljust(2, b"\0")
    start, length = (at + 1, low) if low < 0x80 else (at + 2, low & 0x7F | high << 7)
    return window[start : start + length].decode(errors="replace")


FORMAT = ModelFormat(
    name="ONNX",
    backend="modelet.backends.onnx:open_model",
    runs_code=False,
    suffixes=(".onnx",),
    usual_name="model.onnx",
    hub_paths=("onnx/model.onnx", "model.onnx"),
    side_files=_side_files,
    weights=r"[.]onnx([._]data(_\d+)?)?$",
)
