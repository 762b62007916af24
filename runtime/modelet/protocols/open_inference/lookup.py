"""Finds the model and the signature that a request names."""

from modelet.errors import InvalidRequest, quoted
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.serving.triton.datatypes import DATATYPES

_MAX_VERSION_DIGITS = 32


def find_model(catalog: Catalog, name: str, version: str | None) -> ServedModel:
    if not version:
        return catalog.find(name)
    if not (version.isascii() and version.isdigit()) or len(version) > _MAX_VERSION_DIGITS:
        raise InvalidRequest(f"The version must be a whole number, but is {quoted(version)}.")
    return catalog.find(name, int(version))


def find_signature(model: ServedModel, name: str = "") -> Signature:
    signature = model.signature(name or model.source.main_signature)
    inputs = ((entry.name, entry.spec) for entry in signature.inputs)
    for alias, spec in (*inputs, *signature.outputs.items()):
        if spec.dtype not in DATATYPES:
            raise InvalidRequest(
                f"In signature {signature.name!r}, {alias!r} is {spec.type_name}, for which Open "
                "Inference has no datatype. Use TensorFlow Serving's gRPC API."
            )
    return signature
