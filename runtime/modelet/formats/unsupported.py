"""Says what a file is when it is no model that Modelet serves, and how to get one from it.

Only a file's first bytes and an archive's list of names are read. Nothing is ever unpickled.
"""

import re
from collections.abc import Collection, Iterable
from pathlib import Path, PurePosixPath

from modelet.advice import PEFT_ADAPTER, PICKLED_WEIGHTS
from modelet.errors import ModelLoadFailed, listed
from modelet.formats import DEFAULT, format_of, format_of_name
from modelet.formats.base import ModelFormat
from modelet.formats.listing import visible_files
from modelet.formats.sniffing import ZIP_START, head, zip_names
from modelet.formats.tensorflow import HDF5_START

_LARGEST_FILES = 32
_ONNX_START = b"\x08"  # The tag of ir_version, which every exporter writes first.
_POINTER_START = b"version https://git-lfs"

_TORCH_EXPORT = 'export it with `torch.onnx.export(model, example_inputs, "model.onnx")`'

_POINTER = "a Git LFS pointer, not the file it stands for. Run `git lfs pull` to get that."
_WEB_PAGE = "a web page. Use the link that downloads the file itself."
_PYTORCH = f"a PyTorch file. Load the model in PyTorch, and {_TORCH_EXPORT}. {PICKLED_WEIGHTS}"
_WHOLE_FOLDER = (
    "Modelet builds a graph from a folder as `save_pretrained` writes it, with config.json beside "
    "model.safetensors or its shards' index. Point the URI at such a folder, and give a variant "
    "such as model.fp16.safetensors that plain name."
)
_SAFETENSORS = (
    f"a safetensors file, which holds weights but no graph. {_WHOLE_FOLDER} Otherwise load the "
    f"weights into their model, and {_TORCH_EXPORT}."
)
_PEFT = f"a PEFT adapter, which holds only the changes to another model. {PEFT_ADAPTER}"
_PEFT_WEIGHTS = ("adapter_model.safetensors", "adapter_model.bin")
_UNZIPPED = (
    "what was in a Deeplearning4j zip. Point the URI at the zip as ModelSerializer wrote it."
)
_HDF5 = (
    "an HDF5 file with no Keras model in it. If it has weights alone, as from `save_weights`, load "
    'them into their model, and call `model.save("model.keras")`.'
)
_KERAS_WEIGHTS = (
    "a Keras model's weights, outside its .keras file. Load the model in Keras, and call "
    '`model.save("model.keras")`.'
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
    re.escape(HDF5_START): _HDF5,
    rb"GGUF": "a GGUF file, for llama.cpp. Serve the Hugging Face model that it was made from.",
    rb"....TFL3": "a TensorFlow Lite model. Convert it with `python -m tf2onnx.convert --tflite "
    "FILE --output model.onnx`.",
    rb"....ORTM": "in onnxruntime's mobile format. Serve the ONNX file that it was made from.",
    rb"binf": _OLD_XGBOOST,
    rb"(\xef\xbb\xbf)?\s*<(.*<)?PMML": "a PMML document. Export the model to ONNX from the "
    "library that trained it.",
    rb"(\xef\xbb\xbf)?\s*<[!?A-Za-z]": _WEB_PAGE,
}
# These are zip archives, which may have been unpacked on the way here.
_BY_MEMBER = {
    "coefficients.bin": _UNZIPPED,
    "model.weights.h5": _KERAS_WEIGHTS,
    "byteorder": _PYTORCH,
    "constants.pkl": _PYTORCH,
    "archive_format": _PYTORCH,
}
# For what has no mark of its own.
_BY_SUFFIX = {
    **dict.fromkeys((".pt", ".pth", ".mar"), _PYTORCH),
    ".bst": _OLD_XGBOOST,
    ".bigdl": "no BigDL model, or is damaged. Write it again with `saveModel`.",
}
_VARINT = rb"[\x80-\xff]*[\0-\x7f]"
# These say why there is no model. Unlike the above, they cast no doubt on one beside them.
_NEAR_MISSES = {
    rb"\x08\x01\x12%b\x0a%b[\x0a\x12\x22]" % (_VARINT, _VARINT): "the graph of a SavedModel. Name "
    "it saved_model.pb, and point the URI at the folder that has it and its variables.",
    # ONNX's, and then TensorFlow's.
    rb"(\x08%b)+\x10[\x01-\x17]|\x08[\x01-\x17]\x12.\x12.\x08" % _VARINT: "a TensorProto, which "
    "is one tensor of data. Point the URI at the model that it is for.",
    rb"(\s|#[^\n]*\n)*node\s*\{": "a GraphDef as text. Write the frozen graph with "
    "`tf.io.write_graph(graph, folder, name, as_text=False)`.",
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
    if any(name in paths for name in _PEFT_WEIGHTS):
        return f"{absence} It is {_PEFT}"
    if weights := sorted(filter(is_other_weights, paths)):
        is_pickled = not any(name.endswith(".safetensors") for name in weights)
        remedy = PICKLED_WEIGHTS if is_pickled else _WHOLE_FOLDER
        return f"{absence} Its weights are {listed(weights, limit=3)}. {remedy}"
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
    # A Trainer's checkpoint has an optimiser too, which is larger.
    if any(file.name in _PEFT_WEIGHTS and _kind_of(file) for file in files[:_LARGEST_FILES]):
        return f"The folder holds {_PEFT}"
    for file in files[:_LARGEST_FILES]:
        if (kind := _kind_of(file)) not in (None, _WEB_PAGE):
            return f"{file.relative_to(path).as_posix()} is {kind}"
    return None


def explain_near_miss(path: Path) -> str | None:
    """Of a file that is known to be no model, or the first in a folder that looks like one."""
    for file in sorted(visible_files(path))[:_LARGEST_FILES] if path.is_dir() else [path]:
        if format_of(file) is not DEFAULT:
            continue
        start, named = head(file), format_of_name(file.name)
        for pattern, kind in _NEAR_MISSES.items():
            if re.match(pattern, start, re.DOTALL):
                return f"{file.name} is {kind}"
        if named.is_translated_file and start[:1] != _ONNX_START and not zip_names(file):
            return (
                f"{file.name} has a suffix of {named.name}, but is no such model. It may be "
                "damaged or cut short: copy or save it again."
            )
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
        refuse_pointers([model, *map(model.with_name, found.companions(model))])
    elif explanation := explain_unsupported(model) or explain_near_miss(model):
        raise ModelLoadFailed(explanation)
    elif (named := format_of_name(model.name)).is_table and head(model)[:1] != _ONNX_START:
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
        if part.is_file() and head(part).startswith(_POINTER_START):
            raise ModelLoadFailed(f"{part.name} is {_POINTER}")


def _kind_of(file: Path) -> str | None:
    if (found := format_of(file)).is_table or found.is_translated_file:
        return None
    start = head(file)
    matches = (kind for each, kind in _BY_CONTENT.items() if re.match(each, start, re.DOTALL))
    kind = _kind_of_archive(file) if start.startswith(ZIP_START) else next(matches, None)
    if kind is None and not start.startswith(_ONNX_START):
        kind = _BY_SUFFIX.get(file.suffix.lower())
    return kind


def _kind_of_archive(file: Path) -> str | None:
    names = [PurePosixPath(name).name for name in zip_names(file)]
    # In a folder, so plain a name would prove nothing.
    return _PYTORCH if "data.pkl" in names else _kind_of_members(names)


def _kind_of_members(names: Collection[str]) -> str | None:
    return next((kind for member, kind in _BY_MEMBER.items() if member in names), None)
