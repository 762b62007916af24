"""`/v1/serving` and `:classify`, for a model that has an adapter."""

from collections.abc import Iterator

from modelet.protocols.deeplearning4j.routes import SERVING_PATH
from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import BINARY, Operation, fits_json, in_url
from modelet.protocols.openapi.schemas import NUMBER, TEXT, Schema, array, either, record, sequence
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.model import ServedModel

_ANYTHING: Schema = {}
_PICTURES = ("image/jpeg", "image/png", "image/webp")
_SEVERAL = 'For several at once, send `{"items": [...]}`, which gives `{"results": [...]}`.'


def operations(model: ServedModel, *, named: bool) -> Iterator[Operation]:
    adapter = model.adapter
    if adapter is None:
        return
    takes, request, example, files = _input(model, adapter)
    gives, reply = _output(adapter)
    yield Operation(
        "serving",
        f"{SERVING_PATH}/{in_url(model)}" if named else SERVING_PATH,
        f"Send {takes}, and get {gives}",
        f"Through the model's adapter. {_SEVERAL}",
        either(reply, record({"results": array(reply)})) if reply else reply,
        either(request, record({"items": array(request)})) if request else request,
        {"One": example, "Several": {"items": [example, example]}},
        binary_requests=files,
        binary_replies=() if reply else (BINARY,),
    )
    if adapter.may_classify:
        yield Operation(
            "classify",
            f"/v1/models/{in_url(model)}:classify",
            f"Send {takes} as an example, and get a score for each class",
            "TensorFlow Serving's API, through the model's adapter.",
            record({"results": array(array(sequence(TEXT, NUMBER)))}),
            record({"examples": array(request or {"type": "object"})}),
            {"Through the adapter": {"examples": [example]}},
        )


def _input(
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


def _output(adapter: ServedAdapter) -> tuple[str, Schema]:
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
