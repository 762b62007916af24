"""A model's status and signatures as protobuf messages, which gRPC sends and REST prints."""

from collections.abc import Sequence
from typing import Any

from modelet.errors import (
    DigestMismatch,
    FetchFailed,
    GpuUnavailable,
    InvalidSignature,
    InvalidSpec,
    ModelNotFound,
)
from modelet.protocols.tensorflow import tensors
from modelet.protos import message
from modelet.serving.catalog import VersionStatus
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.tensors import TensorSpec

# By the reason that a version failed to load. Any other is UNKNOWN.
_ERROR_CODES = {
    None: "OK",
    InvalidSpec.reason: "INVALID_ARGUMENT",
    InvalidSignature.reason: "INVALID_ARGUMENT",
    ModelNotFound.reason: "NOT_FOUND",
    FetchFailed.reason: "UNAVAILABLE",
    DigestMismatch.reason: "DATA_LOSS",
    GpuUnavailable.reason: "FAILED_PRECONDITION",
}


def status(statuses: Sequence[VersionStatus]) -> Any:
    """A `GetModelStatusResponse`."""
    reply = message("tensorflow.serving.GetModelStatusResponse")()
    for each in statuses:
        error = {
            "error_code": _ERROR_CODES.get(each.reason, "UNKNOWN"),
            # It may quote a file name that is not UTF-8, which protobuf would refuse.
            "error_message": each.message.encode(errors="replace").decode(),
        }
        reply.model_version_status.add(version=each.version, state=each.state, status=error)
    return reply


def signature_defs(model: ServedModel) -> dict[str, Any]:
    """A `SignatureDef` for each name. Stored ones are given as they are, right or wrong."""
    parse = message("tensorflow.SignatureDef").FromString
    stored = {name: parse(definition) for name, definition in model.definitions.items()}
    return stored | {
        name: _build(each.shown) for name, each in model.signatures.items() if not each.stored
    }


def _build(signature: Signature) -> Any:
    definition = message("tensorflow.SignatureDef")(method_name=signature.method_name)
    for entry in signature.inputs:
        _describe(entry.spec, definition.inputs[entry.name])
        if entry.default is not None:
            default = definition.defaults[entry.name]
            tensors.write(entry.default, default, as_content=False, what=entry.title)
    for name, spec in signature.outputs.items():
        _describe(spec, definition.outputs[name])
    return definition


def _describe(spec: TensorSpec, info: Any) -> None:
    info.name = spec.name
    info.dtype = tensors.data_type(spec.dtype)
    tensors.write_shape(spec.shape, info.tensor_shape)
