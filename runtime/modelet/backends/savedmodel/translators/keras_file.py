"""Loads a .keras or .h5 file in safe mode, and exports its inference as a SavedModel."""

import errno
import json
import re
import shutil
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import h5py
import keras
import tensorflow as tf
from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

from modelet.backends.savedmodel.translators.default_signature import DEFAULT, store_default
from modelet.backends.savedmodel.translators.keras_2 import Release
from modelet.backends.savedmodel.translators.keras_config import EXPORT, screen
from modelet.errors import ModeletError, ModelLoadFailed, listed, quoted
from modelet.model import TranslationOptions

_AGAIN = "is damaged or cut short. Copy or save it again."


def translate(source: Path, target: Path, _options: TranslationOptions) -> None:
    # Keras loads a copy, so that it gets just what was screened.
    with TemporaryDirectory(dir=target.parent) as work:
        with _explaining(f"{source.name} {_AGAIN}"):
            copy_of = _copy_hdf5 if h5py.is_hdf5(source) else _unpack
            copy, version = copy_of(source, Path(work))
        with _explaining(f"Keras {keras.__version__} cannot load {source.name}. {EXPORT}"):
            model = keras.saving.load_model(copy, compile=False, safe_mode=True)
            _require_whole(model, source.name)
            _pass_masks_on(model, version)
            _export(model, target)


@contextmanager
def _explaining(failure: str) -> Iterator[None]:
    try:
        yield
    except (ModeletError, MemoryError):
        raise
    except Exception as error:  # Keras and h5py raise every kind.
        if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise
        # Keras puts the whole configuration before the cause.
        cause = re.sub(r"\x1b\[\d+m", "", str(error)).rpartition("Exception encountered: ")[2]
        raise ModelLoadFailed(f"{failure} The cause: {' '.join(cause.split())[:400]}") from error


def _unpack(source: Path, folder: Path) -> tuple[Path, Release]:
    with zipfile.ZipFile(source) as archive:
        for entry in archive.namelist():
            if entry in ("config.json", "metadata.json", "model.weights.h5") or entry.startswith(
                "assets/"
            ):
                archive.extract(entry, folder)  # It keeps every name inside the folder.
    version = _release(json.loads((folder / "metadata.json").read_bytes())["keras_version"])
    if version < (3,):
        raise ModelLoadFailed(
            f"{source.name} is from Keras 2, whose .keras files Keras 3 cannot read. Save it "
            'there with `model.save("model.h5")`, or as a SavedModel.'
        )
    config = json.loads((folder / "config.json").read_bytes())
    screen(config, source.name, version=version, is_hdf5=False)
    (folder / "config.json").write_text(json.dumps(config))
    with h5py.File(folder / "model.weights.h5") as weights:
        _require_self_contained(weights, source.name)
    return folder, version


def _copy_hdf5(source: Path, folder: Path) -> tuple[Path, Release]:
    copy = Path(shutil.copyfile(source, folder / "model.h5"))
    with h5py.File(copy, "r+") as file:
        _require_self_contained(file, source.name)
        if "model_config" not in file.attrs:
            raise ModelLoadFailed(
                f"{source.name} holds no Keras model. If it has weights alone, load them into "
                'their model, and call `model.save("model.keras")`.'
            )
        config = json.loads(_text(file.attrs["model_config"]))
        version = _release(file.attrs.get("keras_version", "1"))
        # Keras 3 takes their kernels as they are, though they are laid out in other ways.
        if version < (2,) or _text(file.attrs.get("backend", "")) in ("theano", "cntk"):
            raise ModelLoadFailed(
                f"{source.name} is from Keras 1, Theano or CNTK, whose weights Keras 3 reads "
                "wrongly. Load it in Keras 2.2 on TensorFlow, and save it again."
            )
        screen(config, source.name, version=version, is_hdf5=True)
        file.attrs["model_config"] = json.dumps(config)
    return copy, version


def _release(version: object) -> Release:
    return tuple(map(int, re.findall(r"\d+", _text(version))[:2]))


def _text(value: object) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)


def _require_self_contained(file: h5py.File, name: str) -> None:
    """HDF5 lets a file take its values from any other."""

    def outside(path: str, link: object) -> str | None:
        if not isinstance(link, h5py.HardLink):
            return path
        found = file[path]
        is_elsewhere = isinstance(found, h5py.Dataset) and (found.external or found.is_virtual)
        return path if is_elsewhere else None

    if path := file.visititems_links(outside):
        raise ModelLoadFailed(
            f"In {name}, {quoted(path)} is a link, or is kept in another file. Save the model "
            "again with `model.save`."
        )


def _require_whole(model: Any, name: str) -> None:
    if not isinstance(model, keras.Model) or not getattr(model, "inputs", None):
        raise ModelLoadFailed(
            f"{name} does not say what its inputs are. Start the model with `keras.Input`, and "
            "save it again."
        )
    if sparse := [each.name for each in model.inputs if each.sparse or each.ragged]:
        raise ModelLoadFailed(
            f"{name} has the sparse or ragged input {listed(sparse)}, and only dense tensors can "
            "be sent. Save it with a dense one."
        )
    for layer in model._flatten_layers():
        # An HDF5 file leaves out what `adapt` learnt, so every word would be unknown.
        if hasattr(layer, "get_vocabulary") and not layer.get_vocabulary(
            include_special_tokens=False
        ):
            raise ModelLoadFailed(
                f"In {name}, the layer {quoted(layer.name)} has no vocabulary. Save the model "
                'with `model.save("model.keras")`, which keeps that.'
            )


def _pass_masks_on(model: Any, version: Release) -> None:
    """Recurrent layers did until Keras 3.16, and an earlier model was trained that way."""
    if version < (3, 16):
        kinds = (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.TimeDistributed)
        for layer in model._flatten_layers():
            if isinstance(layer, kinds):
                layer.supports_masking = True


def _export(model: Any, target: Path) -> None:
    # A sequential model has one input, but may wrap it in a list.
    structure = model._functional.input if isinstance(model, keras.Sequential) else model.input
    inputs = dict(
        zip(_names(structure, [each.name for each in model.inputs]), model.inputs, strict=True)
    )
    has_state = any(getattr(each, "stateful", False) for each in model._flatten_layers())
    # TensorFlow rewrites other names, so the real ones are put back afterwards.
    plain = {name: f"input_{at}" for at, name in enumerate(inputs)}
    specs = [
        tf.TensorSpec(each.shape if has_state else (None, *each.shape[1:]), each.dtype, plain[name])
        for name, each in inputs.items()
    ]
    outputs: list[str] = []

    def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        result = model(keras.tree.pack_sequence_as(structure, tensors), training=False)
        outputs[:] = _names(result, [each._keras_history.operation.name for each in model.outputs])
        return dict(zip(outputs, keras.tree.flatten(result), strict=True))

    archive = keras.export.ExportArchive()
    archive.track(model)
    archive.add_endpoint(DEFAULT, serve, input_signature=specs)
    archive.write_out(str(target), verbose=False)

    file = target / "saved_model.pb"
    saved = SavedModel.FromString(file.read_bytes())
    (meta,) = saved.meta_graphs
    written = meta.signature_def[DEFAULT]
    store_default(
        meta,
        {name: written.inputs[plain[name]] for name in inputs},
        {name: written.outputs[name] for name in outputs},
    )
    file.write_bytes(saved.SerializeToString())
    (target / "fingerprint.pb").unlink(missing_ok=True)  # It is of the file as it was.


def _names(structure: object, of_layers: list[str]) -> list[str]:
    """A dictionary's keys, or else the layers' names, numbered where a layer gives several."""
    if isinstance(structure, Mapping) and len(structure) == len(of_layers):
        return [str(path[0]) for path, _ in keras.tree.flatten_with_path(structure)]
    names: list[str] = []
    for name in of_layers:
        # Keras numbers layers alike, so `dense_1` may be another's name.
        free = (each for n in count() if (each := f"{name}_{n}") not in (*of_layers, *names))
        names.append(next(free) if of_layers.count(name) > 1 else name)
    return names
