"""What the server says of itself and its models. Keys are those of both JSON and the messages."""

from collections.abc import Iterator
from dataclasses import replace
from importlib.metadata import version
from typing import Any

from modelet.errors import Unsupported, quoted
from modelet.protocols.open_inference.lookup import find_signature, method_signatures
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import PIPELINE, ServedPipeline
from modelet.serving.signature import Signature
from modelet.serving.triton.config import TensorConfig
from modelet.serving.triton.datatypes import config_type, datatype
from modelet.serving.triton.shapes import served_config
from modelet.spec.pipeline import REQUEST
from modelet.spec.versions import Versions
from modelet.tensors import Shape, TensorSpec

Document = dict[str, Any]

_EXTENSIONS = ["binary_tensor_data", "classification", "model_configuration", "model_repository"]
_PLATFORMS = {
    "ONNX": "onnxruntime_onnx",
    "SavedModel": "tensorflow_savedmodel",
    PIPELINE: "ensemble",
}
_BACKENDS = {"ONNX": "onnxruntime", "SavedModel": "tensorflow", PIPELINE: ""}
_STATES = {"AVAILABLE": "READY", "END": "UNAVAILABLE"}


def server_metadata() -> Document:
    return {"name": "modelet", "version": version("modelet"), "extensions": _EXTENSIONS}


def shown_signature(model: ServedModel, signature: Signature) -> Signature:
    """A table model has an input of shape [rows, 1] for each column, and each method's output."""
    if not (signature.table and signature.table.hides_inputs):
        return signature

    def as_table(spec: TensorSpec) -> TensorSpec:
        return replace(spec, shape=(None, 1)) if spec.shape == (None,) else spec

    methods = {name: e.outputs[name] for name, e in method_signatures(model, signature).items()}
    return replace(
        signature.shown,
        inputs=tuple(replace(each, spec=as_table(each.spec)) for each in signature.shown.inputs),
        outputs={name: as_table(spec) for name, spec in {**signature.outputs, **methods}.items()},
    )


def model_metadata(catalog: Catalog, model: ServedModel, *, one_version: bool) -> Document:
    signature = shown_signature(model, find_signature(model))
    versions = [model.version] if one_version else sorted(catalog.entry(model.name).loaded)
    return {
        "name": model.name,
        "versions": list(map(str, versions)),
        "platform": _PLATFORMS.get(model.format, model.format.lower()),
        "inputs": [_tensor_metadata(entry.name, entry.spec) for entry in signature.inputs],
        "outputs": [_tensor_metadata(name, spec) for name, spec in signature.outputs.items()],
    }


def model_config(model: ServedModel) -> Document:
    """Triton's configuration for what is really served, so with none of the keys that we ignore."""
    signature, spec = shown_signature(model, find_signature(model)), model.source.spec
    config = served_config(signature)
    if config and (config.max_batch_size or config.inputs or config.outputs):
        batches = config.max_batch_size > 0
    else:
        nodes = [*(entry.spec for entry in signature.inputs), *signature.outputs.values()]
        has_rows = all(node.shape and node.has_rows for node in nodes)
        batches = has_rows and any(len(node.shape or ()) > 1 for node in nodes)

    inputs, outputs = [], []
    for entry in signature.inputs:
        listed = config.inputs.get(entry.name) if config else None
        has_own_default = signature.stored is not None and entry.name in signature.stored.defaults
        inputs.append(
            _tensor_config(entry.name, entry.spec, listed, batches)
            | {"format": listed.format if listed else "FORMAT_NONE"}
            | {"optional": entry.default is not None or has_own_default}
        )
    for name, node in signature.outputs.items():
        listed = config.outputs.get(name) if config else None
        outputs.append(
            _tensor_config(name, node, listed, batches)
            | {"label_filename": listed.label_filename if listed else ""}
        )
    parameters = model.source.triton.parameters if model.source.triton else {}
    return {
        "name": model.name,
        "platform": _PLATFORMS.get(model.format, model.format.lower()),
        "backend": _BACKENDS.get(model.format, model.format.lower()),
        "version_policy": _version_policy(model.source.policy),
        "max_batch_size": min(spec.inference.max_batch_size, 2**31 - 1) if batches else 0,
        "input": inputs,
        "output": outputs,
        "default_model_filename": spec.file or "",
        "parameters": {key: {"string_value": value} for key, value in parameters.items()},
        **({"ensemble_scheduling": _steps(model)} if isinstance(model, ServedPipeline) else {}),
    }


def _steps(pipeline: ServedPipeline) -> Document:
    """Triton's tools look for them. Tensors that callers do not see are named as in `from`."""
    links = [link for step in pipeline.steps for link in step.spec.inputs]
    names = {link.source: link.tensor if link.step == REQUEST else link.source for link in links}
    names |= {link.source: link.name for link in pipeline.spec.outputs}
    steps = [
        {
            "model_name": step.model.name,
            "model_version": -1 if step.spec.version is None else step.spec.version,
            "input_map": {link.name: names[link.source] for link in step.spec.inputs},
            "output_map": {
                output: names[source]
                for output in step.signature.outputs
                if (source := f"{step.name}.{output}") in names
            },
        }
        for step in pipeline.steps
    ]
    return {"step": steps}


def repository_index(catalog: Catalog, *, only_ready: bool) -> Iterator[Document]:
    for entry in catalog.entries.values():
        for status in reversed(entry.statuses):
            if status.state == "AVAILABLE" or not only_ready:
                yield {
                    "name": entry.name,
                    "version": str(status.version),
                    "state": _STATES.get(status.state, status.state),
                    "reason": status.message or ("unloaded" if status.state == "END" else ""),
                }


def no_model_control(verb: str, name: str) -> Unsupported:
    return Unsupported(
        f"A request cannot {verb} model {quoted(name)}: it would reach one replica of many. "
        "Change the InferenceService, or the model's folder, and every replica follows."
    )


def _tensor_metadata(name: str, spec: TensorSpec) -> Document:
    return {"name": name, "datatype": datatype(spec.dtype), "shape": _dims(spec.shape)}


def _tensor_config(
    name: str, spec: TensorSpec, listed: TensorConfig | None, batches: bool
) -> Document:
    first = 1 if batches else 0
    dims = _dims(spec.shape)[first:]
    document: Document = {"name": name, "data_type": config_type(spec.dtype), "dims": dims}
    if listed and listed.reshape is not None:
        document["reshape"] = {"shape": _dims(listed.reshape)[first:]}
    return document


def _dims(shape: Shape | None) -> list[int]:
    """The protocol cannot say that even the rank is unknown."""
    return [-1] if shape is None else [-1 if size is None else size for size in shape]


def _version_policy(policy: Versions) -> Document:
    if policy.specific:
        return {"specific": {"versions": policy.specific}}
    return {"all": {}} if policy.all else {"latest": {"num_versions": policy.latest or 1}}
