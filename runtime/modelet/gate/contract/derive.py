"""The contract that loaded models offer their callers."""

from collections.abc import Iterable

from modelet.adapters.classification import ClassificationWriter
from modelet.adapters.entities import EntityWriter
from modelet.gate.contract.schema import (
    AdapterContract,
    Contract,
    Labels,
    ModelContract,
    Node,
    SignatureContract,
)
from modelet.serving.cells import TableColumn
from modelet.serving.model import ServedModel
from modelet.serving.signature import Input, Signature
from modelet.serving.source import SourceInfo
from modelet.spec.adapter import AdapterInput, AdapterOutput
from modelet.tensors import TensorSpec


def contract_of(models: Iterable[ServedModel]) -> Contract:
    """`models` has the default version of each."""
    return Contract(format=1, models=[_model(each) for each in models])


def python_contract(source: SourceInfo) -> ModelContract:
    """Nothing is known of a Python model's items, so it need not be loaded for this."""
    return ModelContract(
        name=source.name,
        signatures={},
        adapter=AdapterContract(input="python", output="python"),
        version_labels=sorted(source.policy.labels),
    )


def _model(model: ServedModel) -> ModelContract:
    if model.takes_items:
        return python_contract(model.source)
    return ModelContract(
        name=model.name,
        signatures={name: _signature(each) for name, each in model.signatures.items()},
        positions=_nodes(model.ordered) if model.ordered else None,
        adapter=_adapter(model),
        version_labels=sorted(model.source.policy.labels),
    )


def _nodes(signature: Signature) -> SignatureContract:
    table = signature.table if signature.table and signature.table.hides_inputs else None
    return SignatureContract(
        inputs=[] if table else [_input(each, signature) for each in signature.inputs],
        columns=list(map(_column, table.columns)) if table else [],
        outputs=[_node(name, spec) for name, spec in signature.outputs.items()],
    )


def _signature(signature: Signature) -> SignatureContract:
    classes = None if isinstance(signature.classification, str) else signature.classification
    return _nodes(signature).model_copy(
        update={
            "classifies": classes is not None,
            "regresses": not isinstance(signature.regression, str),
            "labels": Labels.of(classes.labels) if classes and classes.labels else None,
            "features": [_node(each.name, each) for each in signature.parsed or ()],
        }
    )


def _node(name: str, spec: TensorSpec) -> Node:
    shape = spec.misdeclared or spec.shape  # Recorded contracts have what the file declares.
    return Node(name=name, type=spec.type_name, shape=None if shape is None else [*shape])


def _column(column: TableColumn) -> Node:
    return Node(
        name=column.name or "",
        type=column.type_name,
        optional=column.is_optional,
        takes_null=column.takes_missing,
    )


def _input(entry: Input, signature: Signature) -> Node:
    return _node(entry.name, entry.spec).model_copy(
        update={
            "optional": entry.default is not None or entry.name in signature.stored_defaults(),
            "takes_null": entry.null_as is not None,
            "features": None if entry.features == (entry.name,) else list(entry.features),
        }
    )


def _adapter(model: ServedModel) -> AdapterContract | None:
    """The kinds come from the spec, so that no Python adapter has to be run to know them."""
    declared, served = model.source.spec.adapter, model.adapter
    if declared is None:
        return None
    if declared.python:
        return AdapterContract(input="python", output="python")
    settled = served.spec if served else declared
    text = settled.input.text if settled.input else None
    classes = settled.output.classification if settled.output else None
    writer = served.bound.writer if served else None
    labels = writer.labels if isinstance(writer, ClassificationWriter | EntityWriter) else None
    return AdapterContract(
        input=_kind(declared.input),
        output=_kind(declared.output),
        meaning=served.bound.meaning if served else {},
        labels=Labels.of(labels) if labels else None,
        top_k=classes.top_k if classes else None,
        longest_text=text.max_tokens if text and not text.truncate else None,
    )


def _kind(side: AdapterInput | AdapterOutput | None) -> str:
    return next(iter(side.as_written())) if side else "tensors"
