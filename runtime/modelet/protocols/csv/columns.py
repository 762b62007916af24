"""What a reader and a writer of tables must know of a signature, here or across the network."""

from typing import Any

from modelet.protocols.csv.fields import Field
from modelet.protocols.csv.writer import Labels
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.serving.table import Table


def fields_of(table: Table) -> list[Field]:
    return [
        Field(each.name, None if each.is_unused else each.type_name, each.is_optional)
        for each in table.columns
    ]


def class_labels(signature: Signature) -> Labels:
    classes = signature.classification
    if (
        isinstance(classes, str)
        or classes.signature
        or classes.scores is None
        or not classes.labels
    ):
        return {}
    return {list(signature.outputs)[classes.scores]: classes.labels}


def columns_document(model: ServedModel, signature_name: str) -> dict[str, Any]:
    """Unless a signature is named, a model's adapter takes the rows, as objects."""
    objects = {"takes": "objects", "columns": [], "inputs": [], "outputs": []}
    if model.adapter and not signature_name:
        return objects
    signature = model.signature(signature_name)
    if model.takes_items:
        return objects
    table, labels = signature.table, class_labels(signature)
    return {
        "takes": "table" if table else "tensors",
        "columns": [vars(each) for each in fields_of(table)] if table else [],
        "inputs": [] if table and table.hides_inputs else [e.name for e in signature.inputs],
        "outputs": [
            {"name": name, "type": spec.type_name, "labels": labels.get(name)}
            for name, spec in signature.outputs.items()
        ],
    }
