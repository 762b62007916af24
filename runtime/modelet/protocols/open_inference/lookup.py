"""Finds the model and the signature that a request names."""

from dataclasses import replace

from modelet.errors import InvalidRequest, quoted
from modelet.protocols.routes import VersionId
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.serving.triton.datatypes import DATATYPES

_MAX_VERSION_DIGITS = 32


def find_model(catalog: Catalog, name: str, version: str | None) -> ServedModel:
    return catalog.find(name, _number(version)) if version else catalog.find(name)


def find_ready(catalog: Catalog, name: str, version: str | None) -> VersionId:
    """For a probe, so by the versions' states alone."""
    asked = _number(version) if version else None
    entry = catalog.entry(name)
    wanted = entry.default if asked is None else asked
    for status in entry.statuses:
        if status.version == wanted and status.state == "AVAILABLE":
            return VersionId(name, status.version)
    return VersionId(name, catalog.find(name, asked).version)  # Which raises, with the reason.


def find_signature(model: ServedModel, name: str = "") -> Signature:
    signature = model.signature(name or model.source.main_signature)
    inputs = ((entry.name, entry.spec) for entry in signature.inputs)
    for alias, spec in (*inputs, *signature.outputs.items()):
        if spec.dtype not in DATATYPES:
            raise InvalidRequest(
                f"In signature {signature.name!r}, {alias!r} is {spec.type_name}, for which Open "
                "Inference has no datatype. Use TensorFlow Serving's gRPC API."
            )
    # For a file that XGBClassifier saved, MLServer's `predict` is not the booster's.
    classes = None if name else method_signatures(model, signature).get("predict_class")
    if classes and signature.outputs.keys() == {"predict"}:
        outputs = {"predict": classes.outputs["predict_class"]}
        return replace(signature, outputs=outputs, batcher=classes.batcher)
    return signature


def method_signatures(model: ServedModel, signature: Signature) -> dict[str, Signature]:
    """A table model's other methods, which can be asked for as outputs of `signature`."""
    if not (signature.table and signature.table.hides_inputs):
        return {}
    nodes = [entry.spec for entry in signature.inputs]
    return {
        name: each
        for name, each in model.signatures.items()
        if name not in signature.outputs
        and each.outputs.keys() == {name}
        and [entry.spec for entry in each.inputs] == nodes
    }


def _number(version: str) -> int:
    if not (version.isascii() and version.isdigit()) or len(version) > _MAX_VERSION_DIGITS:
        raise InvalidRequest(f"The version must be a whole number, but is {quoted(version)}.")
    return int(version)
