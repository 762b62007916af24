"""`/invocations` and the probes."""

from collections.abc import Iterator

from modelet.protocols.mlflow import INVOCATIONS
from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.operation import (
    CSV,
    MAX_SHOWN_VALUES,
    Operation,
    fits_json,
    server_path,
)
from modelet.protocols.openapi.schemas import TEXT, Schema, array, either, record
from modelet.protocols.shapes import takes_a_row
from modelet.serving.model import ServedModel
from modelet.spec.names import DEFAULT_SIGNATURE

SERVER_PATHS = {
    path: server_path("MLflow's probe, whose body is a newline", TEXT, "text/plain")
    for path in ("/ping", "/health")
}


def operations(model: ServedModel, named: bool) -> Iterator[Operation]:
    """Only for the first model, which is the one that MLflow's clients call."""
    signature = model.signatures.get(DEFAULT_SIGNATURE)
    if named or model.takes_items or not (signature and fits_json(signature)):
        return
    table = signature.table
    given = example_inputs.required(signature)
    requests: list[Schema] = []
    replies: list[Schema] = []
    examples: dict[str, object] = {}
    if table and (table.hides_inputs or all(map(takes_a_row, signature.outputs.values()))):
        cells = {
            name: {} if each.is_unused else _or_null(schemas.element(each.dtype))
            for name, each in zip(table.names, table.columns, strict=True)
        }
        optional = [n for n, e in zip(table.names, table.columns, strict=True) if e.is_optional]
        split = record({"columns": array(TEXT), "data": array(array({}))}, optional=["columns"])
        requests += [
            record({"dataframe_split": split}),
            record({"dataframe_records": array(record(cells, optional=optional))}),
        ]
        row = list(map(example_inputs.cell, table.columns))
        if len(row) <= MAX_SHOWN_VALUES:
            examples["A data frame"] = {"dataframe_split": {"columns": table.names, "data": [row]}}
    outputs = {name: schemas.tensor(spec) for name, spec in signature.outputs.items()}
    if table and table.hides_inputs:
        requests += [record({key: {}}) for key in ("instances", "inputs")]
    else:
        inputs = {entry.name: schemas.tensor(entry.spec) for entry in signature.inputs}
        optional = [entry.name for entry in signature.inputs if entry.default is not None]
        requests.append(record({"inputs": record(inputs, optional=optional)}))
        examples["Tensors"] = {"inputs": example_inputs.tensors(model, signature, given)}
    if table and table.hides_inputs and len(outputs) == 1:
        replies += outputs.values()
    else:
        replies += [record(outputs), array(record({name: {} for name in outputs}))]
    yield Operation(
        "invocations",
        INVOCATIONS,
        "For MLflow clients",
        "The body has one of `dataframe_split`, `dataframe_records`, `instances` and `inputs`. "
        f"Any model answers at `/models/NAME{INVOCATIONS}`.",
        record({"predictions": either(*replies)}),
        either(*requests),
        examples,
        binary_requests=(CSV,) if table else (),
        binary_replies=(CSV,),
        error=record({"error_code": TEXT, "message": TEXT}),
    )


def _or_null(schema: Schema) -> Schema:
    return either(schema, {"type": "null"})
