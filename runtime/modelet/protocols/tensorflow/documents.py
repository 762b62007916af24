"""The status and metadata documents, as protobuf's JSON mapping prints them."""

import base64
from typing import Any

from modelet.backends.base import STRING, Shape, Tensor, TensorSpec
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature

_IRREGULAR_TYPES = {"float16": "DT_HALF", "float32": "DT_FLOAT", "float64": "DT_DOUBLE"}


def status(model: ServedModel) -> object:
    healthy = {"error_code": "OK", "error_message": ""}
    version = {"version": str(model.version), "state": "AVAILABLE", "status": healthy}
    return {"model_version_status": [version]}


def metadata(model: ServedModel) -> object:
    signatures = {name: _signature_def(signature) for name, signature in model.signatures.items()}
    return {
        "model_spec": {"name": model.name, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _signature_def(signature: Signature) -> object:
    return {
        "inputs": {entry.name: _tensor_info(entry.spec) for entry in signature.inputs},
        "outputs": {name: _tensor_info(spec) for name, spec in signature.outputs.items()},
        "method_name": signature.method_name,
        "defaults": {
            entry.name: _tensor_proto(entry.spec, entry.default)
            for entry in signature.inputs
            if entry.default is not None
        },
    }


def _tensor_info(spec: TensorSpec) -> object:
    return {"dtype": _dtype(spec), "tensor_shape": _shape(spec.shape), "name": spec.name}


def _tensor_proto(spec: TensorSpec, tensor: Tensor) -> object:
    content: dict[str, Any]
    if tensor.dtype == STRING:
        content = {"string_val": [base64.b64encode(text).decode() for text in tensor.flat]}
    else:
        content = {"tensor_content": base64.b64encode(tensor.tobytes()).decode()}
    return {"dtype": _dtype(spec), "tensor_shape": _shape(tensor.shape), **content}


def _dtype(spec: TensorSpec) -> str:
    return _IRREGULAR_TYPES.get(spec.type_name, f"DT_{spec.type_name.upper()}")


def _shape(shape: Shape | None) -> object:
    sizes = [{"size": str(-1 if size is None else size), "name": ""} for size in shape or ()]
    return {"dim": sizes, "unknown_rank": shape is None}
