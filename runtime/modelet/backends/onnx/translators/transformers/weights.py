"""Reads safetensors one tensor at a time, and accounts for every one."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import ml_dtypes  # noqa: F401  # It teaches numpy the name bfloat16.
import numpy as np
from safetensors import SafetensorError, safe_open

from modelet.advice import OTHER_ARCHITECTURES
from modelet.backends.onnx.translators.transformers.config import read_config
from modelet.errors import ModelLoadFailed, listed, quoted
from modelet.paths import leaves_folder
from modelet.tensors import Tensor

_SINGLE = "model.safetensors"
_INDEX = "model.safetensors.index.json"
_FLOATS = ("F32", "F16", "BF16")
_OLD_NAMES = {"LayerNorm.gamma": "LayerNorm.weight", "LayerNorm.beta": "LayerNorm.bias"}


class Weights:
    """Names are those of the bare model: without its prefix, and as they are spelt today."""

    def __init__(self, files: dict[str, Any], prefix: str, scope: str) -> None:
        self._places: dict[str, tuple[Any, str]] = {}
        self._where = listed(files, limit=3)
        for file in files.values():
            for stored in file.offset_keys():
                name = scope + stored.removeprefix(prefix)
                for old, new in _OLD_NAMES.items():
                    name = name.replace(old, new)
                if name in self._places:
                    raise ModelLoadFailed(
                        f"The weight {quoted(name)} is twice in {self._where}. Save the model "
                        "again with save_pretrained."
                    )
                self._places[name] = (file, stored)
        self._unused = set(self._places)

    def __contains__(self, name: str) -> bool:
        return name in self._places

    def read(self, name: str, *shape: int) -> Tensor:
        """As float32. `shape` is what the config says that it must have."""
        return self.read_as_stored(name, *shape).astype(np.float32, copy=False)

    def read_as_stored(self, name: str, *shape: int) -> Tensor:
        if name not in self._places:
            raise ModelLoadFailed(
                f"The weight {quoted(name)} is not in {self._where}, but the model that its "
                "config.json describes needs it. Check that both are of the same model, and that "
                "architectures names the class that was trained."
            )
        file, stored = self._places[name]
        header = file.get_slice(stored)
        if header.get_dtype() not in _FLOATS:
            raise ModelLoadFailed(
                f"The weight {quoted(stored)} is {header.get_dtype()}, and Modelet reads only "
                f"{', '.join(_FLOATS)}. Serve the model as it was before it was quantised or "
                "converted."
            )
        if tuple(header.get_shape()) != shape:
            raise ModelLoadFailed(
                f"The weight {quoted(stored)} has the shape {header.get_shape()}, but config.json "
                f"asks for {list(shape)}. Check that both are of the same model."
            )
        self._unused.discard(name)
        with _reading(self._where):
            values: Tensor = file.get_tensor(stored)
        return values

    def skip(self, *patterns: str) -> None:
        """Marks as unneeded the weights that match, with `*` for any text."""
        self._unused = {n for n in self._unused if not any(fnmatchcase(n, p) for p in patterns)}

    def check_all_used(self) -> None:
        if self._unused:
            names = sorted(self._places[name][1] for name in self._unused)
            raise ModelLoadFailed(
                f"The model that config.json describes has no use for {listed(names, limit=8)} in "
                f"{self._where}, so its answers could differ from the trained model's. Check "
                f"architectures in config.json. {OTHER_ARCHITECTURES}"
            )


@contextmanager
def open_weights(
    folder: Path, *, prefix: str = "", file: str = "", scope: str = ""
) -> Iterator[Weights]:
    """The model's own, or those in `file`. Each name loses `prefix`, and gains `scope`."""
    with ExitStack() as stack:
        files = {}
        for name in [file] if file else _file_names(folder):
            if not (folder / name).is_file():
                raise ModelLoadFailed(
                    f"The model needs {quoted(name)}, which is not in its folder. Copy it again, "
                    "or, if those weights are in pytorch_model.bin, load and save the model with a "
                    "recent version of its library."
                )
            with _reading(quoted(name)):
                # Pages of a mapped file would stay in this process's resident memory.
                files[name] = stack.enter_context(safe_open(folder / name, "np", backend="pread"))
        yield Weights(files, prefix, scope)


def _file_names(folder: Path) -> list[str]:
    """Transformers too prefers the single file."""
    if (folder / _SINGLE).is_file() or not (folder / _INDEX).is_file():
        return [_SINGLE]
    index = read_config(folder, _INDEX)
    names = list(index.section("weight_map").values.values())
    if not names or not all(isinstance(each, str) and not leaves_folder(each) for each in names):
        raise index.invalid("weight_map", "a map from weights to files in the model's folder")
    return sorted(set(names))


@contextmanager
def _reading(what: str) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, OSError, ValueError) as error:
        raise ModelLoadFailed(
            f"Cannot read {what}: {error}. It may be damaged or cut short: copy it again."
        ) from error
