"""Says what a file is when it is no model that Modelet serves, and how to get one from it.

Only a file's first bytes and an archive's list of names are read. Nothing is ever unpickled.
"""

import re
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from modelet.advice import PICKLED_WEIGHTS
from modelet.errors import ModelLoadFailed, listed
from modelet.formats import DEFAULT, format_of, format_of_name
from modelet.formats.base import ModelFormat
from modelet.formats.listing import visible_files

_HEAD_BYTES = 4096
_LARGEST_FILES = 32
_ONNX_START = b"\x08"  # The tag of ir_version, which every exporter writes first.
_POINTER_START = b"version https://git-lfs"

_TORCH_EXPORT = 'export it with `torch.onnx.export(model, example_inputs, "model.onnx")`'

_POINTER = "a Git LFS pointer, not the file it stands for. Run `git lfs pull` to get that."
_WEB_PAGE = "a web page. Use the link that downloads the file itself."
_PYTORCH = f"a PyTorch file. Load the model in PyTorch, and {_TORCH_EXPORT}. {PICKLED_WEIGHTS}"
_SAFETENSORS = (
    "a safetensors file, which holds weights but no graph. Modelet builds that from a folder as "
    "`save_pretrained` writes it, with config.json beside model.safetensors or its shards' index. "
    f"Otherwise load the weights into their model, and {_TORCH_EXPORT}."
)
_DEEPLEARNING4J = (
    "a Deeplearning4j model, and Deeplearning4j cannot export to ONNX. If it was imported from "
    "Keras or TensorFlow, serve that original as a SavedModel. Otherwise copy its weights into "
    "the same layers in Keras or PyTorch, and export those."
)
_BIGDL = (
    "a BigDL or Analytics Zoo model. Write it as a TensorFlow graph with BigDL's `saveTF`, and "
    "convert that with `python -m tf2onnx.convert --graphdef`."
)
_KERAS = (
    'a Keras or HDF5 file. Load it in Keras, and call `model.export("model.onnx", format="onnx")`, '
    'or `model.export("FOLDER")` for a SavedModel.'
)
_OLD_XGBOOST = (
    "in XGBoost's old binary format, which XGBoost no longer reads. Load it in XGBoost 3.0 or "
    'earlier, and call `save_model("model.ubj")`.'
)

# Each is matched at the start of the file, and the first that fits wins.
_BY_CONTENT = {
    re.escape(_POINTER_START): _POINTER,
    rb'....\0\0\0\0\{\s*"': _SAFETENSORS,
    rb"\x80\x02\x8a\x0a\x6c\xfc\x9c\x46": _PYTORCH,
    rb"\x80[\x02-\x05].*torch": _PYTORCH,
    rb"\x89HDF\r\n": _KERAS,
    rb"GGUF": "a GGUF file, for llama.cpp. Serve the Hugging Face model that it was made from.",
    rb"....TFL3": "a TensorFlow Lite model. Convert it with `python -m tf2onnx.convert --tflite "
    "FILE --output model.onnx`.",
    rb"....ORTM": "in onnxruntime's mobile format. Serve the ONNX file that it was made from.",
    rb"binf": _OLD_XGBOOST,
    rb"[^\x08].*com\.intel\.analytics\.(bigdl|zoo)\.": _BIGDL,
    rb"(\xef\xbb\xbf)?\s*<(.*<)?PMML": "a PMML document. Export the model to ONNX from the "
    "library that trained it.",
    rb"(\xef\xbb\xbf)?\s*<[!?A-Za-z]": _WEB_PAGE,
}
# These are zip archives, which may have been unpacked on the way here.
_BY_MEMBER = {
    "coefficients.bin": _DEEPLEARNING4J,
    "model.weights.h5": _KERAS,
    "byteorder": _PYTORCH,
    "constants.pkl": _PYTORCH,
    "archive_format": _PYTORCH,
}
# For what has no mark of its own.
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".mar"), _PYTORCH),
    ".bst": _OLD_XGBOOST,
    ".bigdl": _BIGDL,
}
# Digests of models from Hugging Face depend on this, so it never changes.
_OTHER_WEIGHTS = re.compile(
    r"[.](safetensors|bin|pt|pth|ckpt|h5|keras|msgpack|ot|gguf|tflite|mlmodel|pb|engine|nemo)$",
    re.IGNORECASE,
)


def is_other_weights(path: str) -> bool:
    return bool(_OTHER_WEIGHTS.search(path))


def explain_repository(paths: Collection[str]) -> str:
    """Completes a sentence about a Hugging Face repository that holds no model."""
    absence = "has no ONNX file, and no model.safetensors with config.json."
    if weights := sorted(filter(is_other_weights, paths)):
        return f"{absence} Its weights are {listed(weights, limit=3)}. {PICKLED_WEIGHTS}"
    return f"{absence} Its files are: {listed(sorted(paths))}."


def explain_unsupported(path: Path) -> str | None:
    """Whole sentences on a file, or on the largest file that is recognised in a folder.

    None for a file that may be a model, and for anything that is not recognised or not there.
    """
    if not path.is_dir():
        kind = _kind_of(path) if path.is_file() else None
        return kind and f"{path.name} is {kind}"
    files = sorted(visible_files(path), key=lambda file: (-file.stat().st_size, file))
    if kind := _kind_of_members([file.name for file in files]):
        return f"The folder holds {kind}"
    for file in files[:_LARGEST_FILES]:
        if (kind := _kind_of(file)) not in (None, _WEB_PAGE):
            return f"{file.relative_to(path).as_posix()} is {kind}"
    return None


def refuse_unsupported(model: Path) -> None:
    """`model` is a file or folder that a backend is about to open."""
    found = format_of(model)
    if model.is_dir() and found.translation:
        _refuse_untranslatable(model, found)
    elif model.is_dir():
        starts = (*found.markers, *found.parts)
        patterns = (f"{start}**/*" if start.endswith("/") else f"{start}*" for start in starts)
        refuse_pointers(file for pattern in patterns for file in model.glob(pattern))
    elif found is not DEFAULT:
        refuse_pointers([model])
    elif explanation := explain_unsupported(model):
        raise ModelLoadFailed(explanation)
    elif (named := format_of_name(model.name)).is_table and _head(model)[:1] != _ONNX_START:
        raise ModelLoadFailed(
            f"{model.name} has a suffix of {named.name}, but is no such model. Copy it "
            "again, or save it with `save_model`, `skops.io.dump` or `joblib.dump`."
        )


def _refuse_untranslatable(folder: Path, found: ModelFormat) -> None:
    assert found.translation
    marker = next(folder / name for name in found.markers if (folder / name).is_file())
    names = (file.relative_to(folder).as_posix() for file in visible_files(folder))
    parts = (*filter(found.is_part, names), *found.side_files(marker, marker.name))
    refuse_pointers([marker, *(folder / name for name in parts)])
    if settings := found.translation.settings:
        if not (folder / settings).is_file():
            raise ModelLoadFailed(
                f"{marker.name} has no {settings} beside it, without which no graph can be built. "
                f"Add that, or load the weights into their model, and {_TORCH_EXPORT}."
            )
        found.translation.refuse_early(folder / settings)


def refuse_pointers(parts: Iterable[Path]) -> None:
    """A pointer in place of a vocabulary or of a few weights would load, and answer wrongly."""
    for part in parts:
        if part.is_file() and _head(part).startswith(_POINTER_START):
            raise ModelLoadFailed(f"{part.name} is {_POINTER}")


def _kind_of(file: Path) -> str | None:
    if format_of(file).is_table:
        return None
    head = _head(file)
    matches = (kind for start, kind in _BY_CONTENT.items() if re.match(start, head, re.DOTALL))
    kind = _kind_of_archive(file) if head.startswith(b"PK\x03\x04") else next(matches, None)
    if kind is None and not head.startswith(_ONNX_START):
        kind = _BY_SUFFIX.get(file.suffix.lower())
    return kind


def _kind_of_archive(file: Path) -> str | None:
    try:
        with zipfile.ZipFile(file) as archive:
            names = [PurePosixPath(name).name for name in archive.namelist()]
    except zipfile.BadZipFile:
        names = []
    # In a folder, so plain a name would prove nothing.
    return _PYTORCH if "data.pkl" in names else _kind_of_members(names)


def _kind_of_members(names: Collection[str]) -> str | None:
    return next((kind for member, kind in _BY_MEMBER.items() if member in names), None)


def _head(file: Path) -> bytes:
    with file.open("rb") as stream:
        return stream.read(_HEAD_BYTES)
