"""tfdeploy's route for each signature, and its Swagger 2.0 document."""

from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import (
    MAX_SHOWN_VALUES,
    Operation,
    fits_json,
    in_url,
    nodes,
)
from modelet.protocols.openapi.schemas import TEXT, Schema, array, record
from modelet.protocols.shapes import takes_a_row
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.spec.names import DEFAULT_SIGNATURE
from modelet.tensors import TensorSpec

_JSON = ["application/json"]


def operations(model: ServedModel, named: bool) -> Iterator[Operation]:
    prefix = f"/models/{in_url(model)}" if named else ""
    for number, signature in _numbered(model):
        yield _operation(model, signature, number, prefix)


def swagger_document(model: ServedModel, prefix: str, *, named: bool) -> dict[str, Any]:
    paths, definitions = {}, {}
    for number, signature in _numbered(model):
        operation = _operation(model, signature, number, prefix="")
        assert operation.request
        definitions[f"Type{number}"] = definition = operation.request
        for body in operation.shown(MAX_SHOWN_VALUES).values():
            definition["example"] = body
            inputs = definition["properties"]["instances"]["items"]["properties"]
            for name, value in _instance(model, signature).items():
                inputs[name]["example"] = value
        schema = {"$ref": f"#/definitions/Type{number}"}
        paths[operation.path] = {
            "post": {
                "summary": operation.summary,
                "description": operation.described(model, MAX_SHOWN_VALUES, prefix),
                "consumes": _JSON,
                "produces": _JSON,
                "parameters": [{"in": "body", "name": "body", "required": True, "schema": schema}],
                "responses": {"200": {"description": "Predictions", "schema": operation.reply}},
            }
        }
    return {
        "swagger": "2.0",
        "info": {
            "title": "TensorFlow Model",
            "version": "1.0.0",
            "description": "The model's signatures, as tfdeploy serves them.",
        },
        "basePath": f"{prefix}/models/{in_url(model)}" if named else prefix or "/",
        "schemes": ["http"],
        "paths": paths,
        "definitions": definitions,
    }


def _numbered(model: ServedModel) -> Iterator[tuple[int, Signature]]:
    usable = (each.shown for each in model.signatures.values() if fits_json(each))
    return enumerate(sorted(usable, key=lambda each: each.name != DEFAULT_SIGNATURE), start=1)


def _operation(model: ServedModel, signature: Signature, number: int, prefix: str) -> Operation:
    in_path = _suits_a_path(signature.name)
    by_row = any(takes_a_row(entry.spec) for entry in signature.inputs)
    inputs = {entry.name: _input(entry.spec) for entry in signature.inputs}
    outputs = {name: _output(spec, by_row) for name, spec in signature.outputs.items()}
    instance = _instance(model, signature)
    properties = {"instances": array(record(inputs, optional=inputs.keys() - instance.keys()))}
    body: dict[str, object] = {"instances": [instance]}
    if not in_path:
        properties["signature_name"] = {**TEXT, "enum": [signature.name]}
        body["signature_name"] = signature.name
    return Operation(
        f"tfdeploy{number}",
        f"{prefix}/{quote(signature.name) if in_path else f'signature-{number}'}/predict/",
        f"For tfdeploy clients: run {signature.name}",
        f"Each instance is answered as if it ran alone.\n\n{nodes(signature)}",
        record({"predictions": array(record(outputs))}),
        record(properties),
        {signature.name: body},
    )


def _suits_a_path(name: str) -> bool:
    """False where another route would take the path, or a client would rewrite it."""
    steps = name.split("/")
    return steps[0].lower() not in ("v1", "v2", "models") and not {"", ".", ".."} & set(steps)


def _input(spec: TensorSpec) -> Schema:
    return schemas.row(spec) if takes_a_row(spec) else schemas.tensor(spec)


def _output(spec: TensorSpec, by_row: bool) -> Schema:
    has_one_row = spec.shape and spec.shape[0] in (None, 1)
    return schemas.row(spec) if by_row and has_one_row else schemas.tensor(spec)


def _instance(model: ServedModel, signature: Signature) -> dict[str, example_inputs.ExampleTensor]:
    given = example_inputs.required(signature)
    tensors = example_inputs.tensors(model, signature, given)
    return {
        each.name: tensors[each.name].row if takes_a_row(each.spec) else tensors[each.name]
        for each in given
    }
