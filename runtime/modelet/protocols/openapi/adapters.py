"""What a model's adapter takes and gives."""

from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import BINARY, fits_json
from modelet.protocols.openapi.schemas import NUMBER, TEXT, Schema, array, record, sequence
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.model import ServedModel

_ANYTHING: Schema = {}
_PICTURES = ("image/jpeg", "image/png", "image/webp")


def adapter_input(
    model: ServedModel, adapter: ServedAdapter
) -> tuple[str, Schema, object, tuple[str, ...]]:
    """In words, as a schema and as an example; and the types of file that it takes."""
    side, signature = adapter.spec.input, adapter.signature
    if side and side.text:
        schema = record({"text": TEXT, "textPair": TEXT}, optional=["textPair"])
        return "a text", schema, adapter.example, ()
    if side and side.image:
        return "a picture", record({"image": record({"b64": TEXT})}), adapter.example, _PICTURES
    if side or adapter.spec.python or not fits_json(signature):
        return "your own object", _ANYTHING, {}, (BINARY,)
    tensors = sequence(*(schemas.tensor(entry.spec) for entry in signature.inputs))
    example = list(example_inputs.tensors(model, signature, signature.inputs).values())
    return "tensors", record({"inputs": tensors}), {"inputs": example}, ()


def adapter_output(adapter: ServedAdapter) -> tuple[str, Schema]:
    side, signature = adapter.spec.output, adapter.signature
    if side and side.classification:
        return "its classes", record({"classes": array(record({"label": TEXT, "score": NUMBER}))})
    if side and side.embedding:
        return "its embedding", record({"embedding": array(NUMBER)})
    if side or adapter.spec.python or not fits_json(signature):
        return "the adapter's answer", _ANYTHING
    return "tensors", record(
        {"outputs": sequence(*map(schemas.tensor, signature.outputs.values()))}
    )
