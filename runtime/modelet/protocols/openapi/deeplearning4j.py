"""`/v1/serving`."""

from collections.abc import Iterable, Iterator

from modelet.protocols.deeplearning4j.routes import SERVING_PATH
from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import BINARY, Operation, fits_json, in_url, nodes
from modelet.protocols.openapi.schemas import INTEGER, Schema, array, either, record, sequence
from modelet.protocols.tfdeploy.instances import takes_a_row
from modelet.serving.model import ServedModel
from modelet.tensors import TensorSpec

_FORMS = (
    "Tensors go by position, in the order below, and the reply has the form of the request: "
    "nested lists, Analytics Zoo's JTensors, or `.npy` arrays one after another."
)


def operations(model: ServedModel, *, named: bool) -> Iterator[Operation]:
    signature = model.ordered
    if signature is None or not fits_json(signature):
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
        f"{SERVING_PATH}/{in_url(model)}" if named else SERVING_PATH,
        "For Deeplearning4j and Analytics Zoo clients",
        f"{_FORMS}\n\n{nodes(signature)}",
        either(*replies),
        either(*requests),
        examples,
        binary_requests=(BINARY,),
        binary_replies=(BINARY,),
    )


def _samples(specs: Iterable[TensorSpec]) -> Schema:
    jtensors = (
        record({"data": array(schemas.element(spec.dtype)), "shape": array(INTEGER)})
        for spec in specs
    )
    return record({"samples": array(sequence(*jtensors))})
