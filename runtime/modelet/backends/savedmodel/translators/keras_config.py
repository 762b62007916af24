"""Checks a Keras model's configuration before Keras sees it.

Safe mode refuses Python's bytecode. It still imports modules of Keras's packages, hands out almost
any function of its API, and builds layers that read files. So only what is listed here gets past.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import keras

from modelet.backends.savedmodel.translators import keras_2
from modelet.errors import ModelLoadFailed, quoted

EXPORT = 'Load it where it was made, and serve the SavedModel of `model.export("FOLDER")`.'

_VALUES = {
    *("__keras_tensor__", "__tensor__", "__numpy__", "__bytes__", "__ellipsis__", "__slice__"),
    *("__tuple__", "TensorShape"),
}
_MODELS = {"Functional", "Model", "Sequential"}
_MODEL_MODULES = (
    "keras",
    "keras.models",
    "keras.src.models.functional",
)
_REFUSED = {
    **dict.fromkeys(("Lambda", "__lambda__"), "calls a Python function"),
    **dict.fromkeys(("JaxLayer", "FlaxLayer", "TorchModuleWrapper"), "holds Python code"),
    "TFSMLayer": "reads a model from another path",
    **dict.fromkeys(
        ("TFOpLambda", "SlicingOpLambda", "TensorFlowOpLayer"), "only Keras 2 can load"
    ),
}
_WITH_CLASSES = (
    "layers",
    "initializers",
    "regularizers",
    "constraints",
    "dtype_policies",
    "quantizers",
)


def screen(config: object, name: str, *, version: keras_2.Release, is_hdf5: bool) -> None:
    """Also takes out the settings for training, whose losses and metrics may be anyone's."""
    if not isinstance(config, dict) or not isinstance(config.get("config"), dict):
        raise ModelLoadFailed(f"{name} has no configuration that Keras 3 can read. {EXPORT}")
    faults: list[str] = []
    for each in _dictionaries(config):
        if "class_name" in each:
            faults += _object_faults(each, is_hdf5=is_hdf5)
        if isinstance(path := each.get("vocabulary"), str):
            faults.append(f"a vocabulary that is read from the path {quoted(path)}")
    if version < (3,) and not faults:
        found = (each for each in _dictionaries(config) if isinstance(each.get("config"), dict))
        # Unlike an initialiser, a layer has a name.
        layers = [(e["class_name"], e["config"]) for e in found if "name" in e["config"]]
        faults += keras_2.differences(layers, version)
        for layer in layers:
            keras_2.mend(*layer)
    if faults:
        reasons = "; ".join(list(dict.fromkeys(faults))[:5])
        raise ModelLoadFailed(f"{name} is not loaded, as it has {reasons}. {EXPORT}")


def _dictionaries(config: object) -> Iterator[dict[str, Any]]:
    pending = [config]
    while pending:
        match each := pending.pop():
            case dict():
                if "class_name" in each:
                    each.pop("compile_config", None)
                yield each
                if str(each.get("class_name")) not in _REFUSED:
                    pending += each.values()
            case list():
                pending += each


def _object_faults(found: dict[str, Any], *, is_hdf5: bool) -> Iterator[str]:
    kind, module, settings = str(found["class_name"]), found.get("module"), found.get("config")
    is_keras = "module" not in found or str(module).partition(".")[0] == "keras"
    if kind in _REFUSED:
        own = settings.get("name") if isinstance(settings, dict) else None
        named = f"the {kind} layer {quoted(str(own))}" if own else f"a {kind.strip('_')}"
        yield f"{named}, which {_REFUSED[kind]}"
    elif kind == "function":
        is_activation = module in ("builtins", "keras.activations") and settings in _activations()
        if not is_activation or found.get("registered_name") not in (None, "function", settings):
            yield f"the function {quoted(str(settings))}, which is no activation of Keras"
    elif kind in _VALUES:
        return
    elif not is_keras or not _is_known(kind, found):
        yield f"the custom layer or object {quoted(kind)}"
    elif is_hdf5 and isinstance(settings, dict) and _is_lost(axis := settings.get("axis", -1)):
        axes = axis.get("items") if isinstance(axis, dict) else axis
        yield f"a {kind} over the axes {axes}, which Keras 3 drops from an HDF5 file"


def _is_known(kind: str, found: dict[str, Any]) -> bool:
    if found.get("registered_name") not in (None, kind):
        return False
    if "module" not in found:  # As in HDF5 files.
        return kind in _MODELS or any(kind in names for names in _classes().values())
    module = found["module"]
    if kind in _MODELS or module == "keras":
        return module in _MODEL_MODULES and (kind in _MODELS or kind.endswith("DTypePolicy"))
    return kind in _classes().get(module, ())


def _is_lost(axis: object) -> bool:
    """Keras keeps one number, alone or in a list, and otherwise takes its default of -1."""
    if isinstance(axis, dict):
        return axis.get("items") != [-1]
    return not isinstance(axis, int) and not (isinstance(axis, list) and len(axis) == 1)


@cache
def _activations() -> list[str]:
    public = (name for name in dir(keras.activations) if not name.startswith("_"))
    return [name for name in public if name not in ("get", "serialize", "deserialize")]


@cache
def _classes() -> dict[str, set[str]]:
    """By the modules that a file may name them in. None of these is imported for a file."""
    found: dict[str, set[str]] = {}
    for part in _WITH_CLASSES:
        members = vars(getattr(keras, part)).items()
        found[f"keras.{part}"] = {name for name, each in members if isinstance(each, type)}
    kinds = [keras.Operation]
    for kind in kinds:  # What `x + y` or `keras.ops.exp(x)` leaves in a functional model.
        kinds += kind.__subclasses__()
        if kind.__module__.startswith("keras.src.ops.") and kind.__name__ != "Function":
            found.setdefault(kind.__module__, set()).add(kind.__name__)
    return found
