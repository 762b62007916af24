"""`/v1/serving`."""

from collections.abc import Iterable, Iterator

from modelet.protocols.deeplearning4j import SERVING_PATH
from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import (
    BINARY,
    CSV,
    Operation,
    adapter_input,
    adapter_output,
    fits_json,
    in_url,
    known_object,
    nodes,
)
from modelet.protocols.openapi.schemas import INTEGER, Schema, array, either, record, sequence
from modelet.protocols.shapes import takes_a_row
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.tensors import TensorSpec

_FORMS = (
    "Tensors go by position, in the order below, and the reply has the form of the request: "
    "nested lists, Analytics Zoo's JTensors, or `.npy` arrays one after another."
)
_SEVERAL = 'For several at once, send `{"items": [...]}`, which gives `{"results": [...]}`.'


def operations(model: ServedModel, named: bool) -> Iterator[Operation]:
    path = f"{SERVING_PATH}/{in_url(model)}" if named else SERVING_PATH
    if model.adapter:
        yield _through_adapter(model, model.adapter, path)
        return
    if model.takes_items:
        yield Operation(
            "serving",
            path,
            "Send your own object, and get the model's answer",
            _SEVERAL,
            {},
            {},
            _one_and_several(known_object(model)),
            binary_requests=(BINARY,),
            binary_replies=(BINARY,),
            priority=2,
        )
        return
    signature = model.ordered
    if signature is None or not fits_json(signature):
        return
    if signature.shown is not signature:
        yield _by_column(model, signature.shown, path)
        return
    inputs, outputs = [entry.spec for entry in signature.inputs], signature.outputs.values()
    tensors = list(example_inputs.tensors(model, signature, signature.inputs).values())
    requests = [record({"inputs": sequence(*map(schemas.tensor, inputs))})]
    replies = [record({"outputs": sequence(*map(schemas.tensor, outputs))})]
    examples: dict[str, object] = {"Nested lists": {"inputs": tensors}}
    if inputs and all(map(takes_a_row, (*inputs, *outputs))):
        requests.append(_samples(inputs))
        replies.append(_samples(outputs))
        sample = [{"data": each.flat, "shape": each.row.shape} for each in tensors]
        examples["JTensors"] = {"samples": [sample]}
    yield Operation(
        "serving",
        path,
        "For Deeplearning4j and Analytics Zoo clients",
        f"{_FORMS}\n\n{nodes(signature)}",
        either(*replies),
        either(*requests),
        examples,
        binary_requests=(BINARY, CSV) if signature.table else (BINARY,),
        binary_replies=(BINARY, CSV),
    )


def _by_column(model: ServedModel, signature: Signature, path: str) -> Operation:
    row = record({entry.name: schemas.row(entry.spec) for entry in signature.inputs})
    tensors = example_inputs.tensors(model, signature, signature.inputs)
    return Operation(
        "serving",
        path,
        "For Deeplearning4j and Analytics Zoo clients",
        f"`inputs` holds an object for each row, or one list of rows.\n\n{nodes(signature)}",
        record({"outputs": sequence(*map(schemas.tensor, signature.outputs.values()))}),
        record({"inputs": array(row)}),
        {"By column": {"inputs": [{name: each.row for name, each in tensors.items()}]}},
    )


def _through_adapter(model: ServedModel, adapter: ServedAdapter, path: str) -> Operation:
    takes, request, example, files = adapter_input(model, adapter)
    gives, reply = adapter_output(adapter)
    return Operation(
        "serving",
        path,
        f"Send {takes}, and get {gives}",
        f"Through the model's adapter. {_SEVERAL}",
        either(reply, record({"results": array(reply)})) if reply else reply,
        either(request, record({"items": array(request)})) if request else request,
        _one_and_several(example),
        binary_requests=files,
        binary_replies=() if reply else (BINARY,),
        priority=2,
    )


def _one_and_several(example: object) -> dict[str, object]:
    return {"One": example, "Several": {"items": [example, example]}} if example else {}


def _samples(specs: Iterable[TensorSpec]) -> Schema:
    jtensors = (
        record({"data": array(schemas.element(spec.dtype)), "shape": array(INTEGER)})
        for spec in specs
    )
    return record({"samples": array(sequence(*jtensors))})
