"""Open Inference's `/infer`, in JSON."""

from collections.abc import Iterator

from modelet.protocols.open_inference.documents import shown_signature
from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import Operation, fits_json, in_url, nodes
from modelet.protocols.openapi.schemas import INTEGER, TEXT, Schema, array, either, record
from modelet.serving.model import ServedModel
from modelet.serving.triton.datatypes import datatype
from modelet.tensors import TensorSpec

_USE = "The Open Inference protocol. `data` is row-major, and `shape` includes the rows."


def operations(model: ServedModel) -> Iterator[Operation]:
    signature = model.signatures.get(model.source.main_signature)
    if signature is None or not fits_json(signature):
        return
    signature = shown_signature(model, signature)
    given = example_inputs.required(signature)
    tensors = example_inputs.tensors(model, signature, given)
    inputs = [
        {
            "name": name,
            "datatype": datatype(entry.spec.dtype),
            "shape": each.shape,
            "data": each.flat,
        }
        for entry, (name, each) in zip(given, tensors.items(), strict=True)
    ]
    request = {"id": TEXT, "inputs": _tensors({each.name: each.spec for each in signature.inputs})}
    reply = {"model_name": TEXT, "model_version": TEXT, "outputs": _tensors({**signature.outputs})}
    yield Operation(
        "infer",
        f"/v2/models/{in_url(model)}/infer",
        "For Triton and KServe clients",
        f"{_USE}\n\n{nodes(signature)}",
        record(reply),
        record(request, optional=["id"]),
        {signature.name: {"inputs": inputs}},
    )


def _tensors(specs: dict[str, TensorSpec]) -> Schema:
    tensors = [
        record(
            {
                "name": {**TEXT, "enum": [name]},
                "datatype": {**TEXT, "enum": [datatype(spec.dtype)]},
                "shape": {**array(INTEGER), "description": str(spec)},
                "data": array(schemas.element(spec.dtype)),
            }
        )
        for name, spec in specs.items()
    ]
    return array(either(*tensors)) if tensors else schemas.sequence()
