"""Reads a `config.pbtxt`, and refuses what Modelet would not do as Triton does."""

import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from modelet.errors import InvalidSignature, InvalidSpec, listed, prefixed
from modelet.loading.triton.ensemble import is_ensemble, read_ensemble
from modelet.paths import leaves_folder
from modelet.protos import message
from modelet.serving.triton.config import CONFIG_FILE, TensorConfig, TritonConfig
from modelet.spec.formats import Format
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.storage.text_files import read_text, split_labels
from modelet.tensors import Shape

_PLATFORMS: dict[str, Format] = {"onnxruntime_onnx": "ONNX", "tensorflow_savedmodel": "SavedModel"}
_BACKENDS: dict[str, Format] = {"onnxruntime": "ONNX", "tensorflow": "SavedModel"}
_USUAL_FILES: dict[Format | None, str] = {"ONNX": "model.onnx", "SavedModel": "model.savedmodel"}

_HONOURED = {
    *("name", "platform", "backend", "version_policy", "default_model_filename"),
    *("max_batch_size", "input", "output", "parameters", "ensemble_scheduling"),
}
_TUNING = {
    *("dynamic_batching", "instance_group", "optimization", "model_warmup", "response_cache"),
    *("metric_tags", "model_metrics", "model_transaction_policy"),
}
_TENSOR_KEYS = {"name", "data_type", "dims", "reshape", "format", "optional", "label_filename"}
_SIGNATURE = "TF_SIGNATURE_DEF"
_GRAPH_TAG = "TF_GRAPH_TAG"


def read_config(folder: Path) -> TritonConfig:
    title = f"{folder.name}/{CONFIG_FILE}"
    with prefixed(f"{title}: ", InvalidSpec, InvalidSignature, text_format.ParseError):
        text = read_text(folder / CONFIG_FILE, CONFIG_FILE)
        parsed = text_format.Parse(text, message("inference.ModelConfig")())
        return _interpret(parsed, folder, title)


def _interpret(parsed: Any, folder: Path, title: str) -> TritonConfig:
    parameters = {key: parsed.parameters[key].string_value for key in sorted(parsed.parameters)}
    if unsupported := list(_unsupported(parsed, parameters)):
        raise InvalidSpec(
            f"Modelet does not support {listed(unsupported)}, and would answer differently from "
            "Triton. Remove that from the file, or the model from the folder."
        )
    if parsed.max_batch_size < 0:
        raise InvalidSpec("max_batch_size must not be negative.")
    if "/" in parsed.name or ":" in parsed.name:
        raise InvalidSpec("name must not hold '/' or ':', as it is part of URLs.")
    pipeline = read_ensemble(parsed) if is_ensemble(parsed) else None
    found = None if pipeline else _format(parsed)
    batch: Shape = (None,) if parsed.max_batch_size else ()
    return TritonConfig(
        title=title,
        name=parsed.name,
        format=found,
        file=_model_file(parsed.default_model_filename, found, folder),
        version_policy=_version_policy(parsed.version_policy),
        max_batch_size=parsed.max_batch_size,
        signature=(not pipeline and parameters.get(_SIGNATURE)) or DEFAULT_SIGNATURE,
        inputs=_tensors("input", parsed.input, batch, folder),
        outputs=_tensors("output", parsed.output, batch, folder),
        parameters=parameters,
        pipeline=pipeline,
        ignored=(
            *(key for key in _keys(parsed) if key in _TUNING),
            *(f"parameters.{key}" for key in parameters if key not in (_SIGNATURE, _GRAPH_TAG)),
        ),
    )


def _keys(parsed: Any) -> list[str]:
    return [field.name for field, _ in parsed.ListFields()]


def _unsupported(parsed: Any, parameters: dict[str, str]) -> Iterator[str]:
    yield from (key for key in _keys(parsed) if key not in _HONOURED and key not in _TUNING)
    for tensor in (*parsed.input, *parsed.output):
        yield from (f"{key} on {tensor.name}" for key in _keys(tensor) if key not in _TENSOR_KEYS)
    if parsed.model_transaction_policy.decoupled:
        yield "model_transaction_policy.decoupled"
    if any(step.model_namespace for step in parsed.ensemble_scheduling.step):
        yield "model_namespace on a step"
    if "TF_INIT_OPS_FILE" in parameters:
        yield "parameters.TF_INIT_OPS_FILE"
    if parameters.get(_GRAPH_TAG, "serve") != "serve":
        yield f"parameters.{_GRAPH_TAG} other than serve"


def _format(parsed: Any) -> Format | None:
    formats = set()
    for key, known in (("platform", _PLATFORMS), ("backend", _BACKENDS)):
        if value := getattr(parsed, key):
            if value not in known:
                raise InvalidSpec(
                    f"{key} is {value!r}, but Modelet runs only {listed(known)}. "
                    "Export the model to ONNX."
                )
            formats.add(known[value])
    if len(formats) > 1:
        raise InvalidSpec("platform and backend name different formats. Remove one.")
    return next(iter(formats), None)


def _model_file(named: str, found: Format | None, folder: Path) -> str:
    if named:
        return _inside_folder("default_model_filename", named)
    usual = _USUAL_FILES.get(found, "")
    return usual if usual and any(folder.glob(f"*/{usual}")) else ""


def _version_policy(policy: Any) -> dict[str, Any]:
    match policy.WhichOneof("policy_choice"):
        case None:
            return {}
        case "all":
            return {"all": True}
        case "latest" if policy.latest.num_versions:
            return {"latest": policy.latest.num_versions}
        case "specific" if min(policy.specific.versions, default=-1) >= 0:
            return {"specific": list(policy.specific.versions)}
    raise InvalidSpec("version_policy must pick at least one version, and no negative one.")


def _tensors(
    side: str, entries: Sequence[Any], batch: Shape, folder: Path
) -> dict[str, TensorConfig]:
    tensors: dict[str, TensorConfig] = {}
    for entry in entries:
        if not entry.name or entry.name in tensors:
            raise InvalidSpec(f"each {side} needs a name of its own, but one has {entry.name!r}.")
        shape, reshape = _shapes(f"{side} {entry.name!r}", entry, batch)
        label_file = entry.label_filename if side == "output" else ""
        tensors[entry.name] = TensorConfig(
            data_type=_enum_name(entry, "data_type"),
            shape=shape,
            has_dims=bool(entry.dims),
            reshape=reshape,
            format=_enum_name(entry, "format") if side == "input" else "FORMAT_NONE",
            optional=side == "input" and entry.optional,
            label_filename=label_file,
            labels=_labels(folder, label_file) if label_file else (),
        )
    return tensors


def _shapes(what: str, entry: Any, batch: Shape) -> tuple[Shape, Shape | None]:
    dims, inner = list(entry.dims), list(entry.reshape.shape)
    if min((*dims, *inner), default=0) < -1:
        raise InvalidSpec(f"the dims and reshape of {what} must hold sizes, or -1 for any size.")
    if not entry.HasField("reshape"):
        return _shape(dims, batch), None
    if dims.count(-1) != inner.count(-1) or math.prod(dims) != math.prod(inner):
        raise InvalidSpec(f"{what} has dims {dims}, which cannot be given the reshape {inner}.")
    return _shape(dims, batch), _shape(inner, batch)


def _shape(dims: list[int], batch: Shape) -> Shape:
    return (*batch, *(None if size == -1 else size for size in dims))


def _enum_name(entry: Any, key: str) -> str:
    number = getattr(entry, key)
    value = entry.DESCRIPTOR.fields_by_name[key].enum_type.values_by_number.get(number)
    if value is None:
        raise InvalidSpec(f"{key} of {entry.name!r} is {number}, which has no meaning.")
    return str(value.name)


def _labels(folder: Path, name: str) -> tuple[str, ...]:
    try:
        return split_labels(read_text(folder / _inside_folder("label_filename", name), name), name)
    except InvalidSignature as error:
        raise InvalidSpec(f"{error} Correct that, or remove label_filename.") from error


def _inside_folder(key: str, name: str) -> str:
    if leaves_folder(name):
        raise InvalidSpec(f"{key} must be a path inside the model's folder, but is {name!r}.")
    return name
