"""Reads a model's protobuf, and the storages that its tensors are views of."""

import hashlib
import struct
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from modelet.backends.onnx.translators.bigdl.module import Module
from modelet.errors import ModelLoadFailed
from modelet.protos import message
from modelet.tensors import Tensor

_JAVA_SERIALIZATION = b"\xac\xed"
_WEIGHT_TYPES = {0: ">f4", 1: ">f8"}
_CHECKSUM_BYTES = 4 + 16  # Its length, and an MD5.


def read_model(source: Path, weight_files: Sequence[str]) -> Module:
    content = _read(source)
    if content.startswith(_JAVA_SERIALIZATION):
        raise ModelLoadFailed(
            f"{source.name} is a serialised Java object, as the old `save` writes, which Modelet "
            "never reads. Load it in BigDL, and save it with `saveModule` (in Python, `saveModel`)."
        )
    try:
        root = message("bigdl.Module").FromString(content)
    except DecodeError as error:
        raise _damaged(source, "or its layers are nested too deeply") from error
    if not root.class_name:
        raise _damaged(source, "or it is no BigDL model")
    storages = _Storages(source, root, weight_files)
    return Module(root, lambda number: storages.by_number.get(number))


class _Storages:
    def __init__(self, source: Path, root: Any, weight_files: Sequence[str]) -> None:
        self._source, self._root, self._weight_files = source, root, weight_files

    @cached_property
    def by_number(self) -> dict[int, Tensor]:
        if "global_storage" not in self._root.attributes:
            return _read_weights(_only_weights(self._source, self._weight_files))
        found = {}
        for entry in self._root.attributes["global_storage"].section.attributes.values():
            storage = entry.tensor.storage
            parts, kind = (storage.doubles, "<f8") if storage.doubles else (storage.floats, "<f4")
            try:
                found[storage.id] = np.frombuffer(b"".join(parts), kind)
            except ValueError as error:
                raise _damaged(self._source, "as its weights are not whole") from error
        return found


def _only_weights(source: Path, names: Sequence[str]) -> Path:
    if len(names) == 1:
        return source.with_name(names[0])
    if names:
        raise ModelLoadFailed(
            f"The weights of {source.name} could be in {names[0]} or in {names[1]}. "
            "Keep only its own weight file beside it."
        )
    raise ModelLoadFailed(
        f"{source.name} holds no weights: it is cut off, or was saved with a separate weight "
        f"file. Put that file beside it, as {source.stem}.bin."
    )


def _read_weights(path: Path) -> dict[int, Tensor]:
    content = memoryview(_read(path))
    body, found = content[:-_CHECKSUM_BYTES], {}
    if hashlib.md5(body, usedforsecurity=False).digest() != content[-16:]:
        raise _damaged(path, "as its checksum does not match")
    try:
        (count,), place = struct.unpack_from(">I", body, 4), 8
        for _ in range(count):
            number, kind, size = struct.unpack_from(">iiI", body, place)
            if kind not in _WEIGHT_TYPES:
                raise ModelLoadFailed(
                    f"{path.name} holds other values than floats, as that of a quantised model "
                    "does. Serve the model as it was before `quantize`."
                )
            found[number] = np.frombuffer(body, _WEIGHT_TYPES[kind], size, place + 12)
            place += 12 + found[number].nbytes
    except (struct.error, ValueError) as error:
        raise _damaged(path, "as its weights are not whole") from error
    return found


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelLoadFailed(f"Cannot read {path.name}: {error.strerror}.") from error


def _damaged(path: Path, why: str) -> ModelLoadFailed:
    return ModelLoadFailed(f"{path.name} is cut off or damaged, {why}. Save or copy it again.")
