"""The forms in which a model can be tried, from what it takes."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from modelet.protocols.csv.columns import class_labels
from modelet.protocols.openapi import example_inputs
from modelet.protocols.openapi.example_objects import known_objects
from modelet.protocols.openapi.operation import MAX_SHOWN_VALUES, fits_json
from modelet.protocols.shapes import takes_a_row
from modelet.protocols.texts.lookup import task_of
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.serving.table import Table
from modelet.spec.names import DEFAULT_SIGNATURE

# A wider table is typed as JSON.
_MAX_FIELDS = 200
_MAX_EXAMPLES = 6

_SENTIMENTS = ("This was easy to set up.", "The parcel came late, and the box was crushed.")
_PLACES = ("Ada Lovelace wrote to Charles Babbage from London.", "Siemens has an office in Oslo.")
_SENTENCES = ("A cat sleeps on the sofa.", "A kitten is napping indoors.", "Interest rates rose.")
_QUERY = "How do I reset my password?"
_PASSAGES = (
    "Orders are shipped within two days.",
    "To reset your password, follow the link on the sign-in page.",
    "You should change your password once a year.",
)


@dataclass(frozen=True)
class Field:
    """A table's column."""

    name: str
    type: str
    takes_missing: bool
    is_optional: bool
    categories: list[str]
    """Each as JSON."""


@dataclass(frozen=True)
class Node:
    name: str
    type: str
    """With its shape."""
    labels: Sequence[str] | None = None
    """Of an output that has a score for each class."""


@dataclass(frozen=True)
class Example:
    title: str
    body: str
    """JSON as text, which keeps every digit."""
    is_made_up: bool = False


@dataclass(frozen=True)
class Form:
    editor: Literal["text", "sentences", "passages", "picture", "fields", "json"]
    examples: list[Example]
    upload: Literal["csv", "npy", "bytes"] | None = None
    """What may be sent in place of what the editor holds."""
    signature: str | None = None
    """None where the request goes to an adapter or a Python model."""
    takes_pair: bool = False
    """Whether a text may come with a second one."""
    fields: list[Field] = field(default_factory=list)
    has_names: bool = True
    """If not, the fields go by position."""
    inputs: list[Node] = field(default_factory=list)
    outputs: list[Node] = field(default_factory=list)
    gives_probabilities: bool = False
    """Whether an adapter's classes have them, which then need not add up to 1."""


def task_title(model: ServedModel) -> str:
    if model.takes_items:
        return "Python model"
    if not model.adapter:
        return "Table" if any(map(_table_of, model.signatures.values())) else "Tensors"
    reads, writes = model.adapter.spec.input, model.adapter.spec.output
    if task_of(model) == "reranker":
        return "Reranking"
    if writes and writes.token_classification:
        return "Named entities"
    if not (reads and (reads.text or reads.image)):
        return "Python adapter" if model.adapter.python else "Tensors"
    kind = "Text" if reads.text else "Image"
    if writes and writes.classification:
        return f"{kind} classification"
    return f"{kind} embedding" if writes and writes.embedding else kind


def forms_of(model: ServedModel) -> list[Form]:
    first = []
    if model.adapter or model.takes_items:
        activation = model.adapter.bound.meaning.get("activation") if model.adapter else None
        are_known = activation in ("Softmax", "Sigmoid")
        first = [replace(_of_objects(model), gives_probabilities=are_known)]
    usable = [e for e in model.signatures.values() if e.inputs and fits_json(e)]
    usable.sort(key=lambda e: (not _table_of(e), not class_labels(e), e.name != DEFAULT_SIGNATURE))
    wanted = (each for each in usable if not (model.takes_items or _repeats_default(model, each)))
    return first + [_of_signature(model, each) for each in wanted]


def _repeats_default(model: ServedModel, signature: Signature) -> bool:
    """A table model's serving_default is one of its methods, which has a signature too."""
    default = model.signatures.get(DEFAULT_SIGNATURE, signature)
    is_method = [*default.outputs] == [signature.name] and default.batcher is signature.batcher
    return is_method and signature is not default and not class_labels(signature)


def _of_objects(model: ServedModel) -> Form:
    spec = model.adapter and model.adapter.spec
    reads, writes = (spec.input, spec.output) if spec else (None, None)
    known = [Example(*each) for each in known_objects(model).items()][:_MAX_EXAMPLES]
    if reads and reads.image:
        return Form("picture", [])
    if task_of(model) == "reranker":
        return Form("passages", _made_up({"query": _QUERY, "documents": _PASSAGES}))
    if task_of(model) == "embedding":
        items = [{"text": each} for each in _SENTENCES]
        return Form("sentences", _made_up({"items": items}))
    # Python on the output side may read keys for which a text box has no place.
    if reads and reads.text and all(_is_only_text(each.body) for each in known):
        finds_entities = bool(writes and writes.token_classification)
        texts = _PLACES if finds_entities else _SENTIMENTS
        made_up = [_example(each, {"text": each}) for each in texts]
        return Form(
            "text",
            known or ([] if writes and writes.python else made_up),
            takes_pair=not finds_entities,
        )
    if model.adapter and not (reads or model.adapter.spec.python):
        signature = model.adapter.signature
        tensors = example_inputs.tensors(model, signature, signature.inputs)
        made_up = _made_up({"inputs": list(tensors.values())})
        return Form("json", known or made_up, inputs=_inputs(signature))
    return Form("json", known, upload=None if reads and reads.text else "bytes")


def _of_signature(model: ServedModel, signature: Signature) -> Form:
    labels, table = class_labels(signature), _table_of(signature)
    outputs = [Node(name, str(spec), labels.get(name)) for name, spec in signature.outputs.items()]
    bodies = dict(_checked(model, signature))
    if not table:
        tensors = example_inputs.tensors(model, signature, example_inputs.required(signature))
        # /v1/serving is the only route for .npy files, and an adapter takes that over.
        upload: Literal["npy"] | None = None if model.adapter else "npy"
        known = [_example(t, b) for t, e in bodies.items() if (b := _for_predict(signature, e))]
        examples = known[:_MAX_EXAMPLES] or _made_up({"inputs": tensors})
        inputs = _inputs(signature)
        return Form("json", examples, upload, signature.name, inputs=inputs, outputs=outputs)

    def body_of(row: list[Any]) -> object:
        return {"instances": [dict(zip(table.names, row, strict=True)) if table.is_named else row]}

    rows = {title: row for title, body in bodies.items() if (row := _first_row(table, body))}
    examples = [_example(title, body_of(row)) for title, row in rows.items()]
    if not examples and len(table.columns) <= MAX_SHOWN_VALUES:
        examples = _made_up(body_of(list(map(example_inputs.cell, table.columns))))
    fields = [
        Field(name, c.type_name, c.takes_missing, c.is_optional, [*map(json.dumps, c.categories)])
        for name, c in zip(table.names, table.columns, strict=True)
    ]
    return Form(
        "fields" if len(fields) <= _MAX_FIELDS else "json",
        examples[:_MAX_EXAMPLES],
        "csv",
        signature.name,
        fields=fields,
        has_names=table.is_named,
        outputs=outputs,
    )


def _table_of(signature: Signature) -> Table | None:
    """Unless its answer cannot be told by row."""
    table = signature.by_column
    has_rows = table and (table.hides_inputs or all(map(takes_a_row, signature.outputs.values())))
    return table if has_rows else None


def _checked(model: ServedModel, signature: Signature) -> Iterator[tuple[str, dict[str, Any]]]:
    """The requests of the checks that call it, by their names."""
    for check in model.example_checks:
        if check.route != "Serving":
            body = dict(check.body)
            named = body.pop("signature_name", check.signature) or DEFAULT_SIGNATURE
            if named == signature.name:
                yield check.name, body


def _for_predict(signature: Signature, body: dict[str, Any]) -> dict[str, Any] | None:
    """Examples to classify are rows too, where each feature is a whole row of one input."""
    if "examples" not in body:
        return body
    is_flat = not signature.stored and all(len(e.spec.shape or ()) == 2 for e in signature.inputs)
    are_rows = is_flat and all(signature.input_names == set(each) for each in body["examples"])
    return {"instances": body["examples"]} if are_rows else None


def _first_row(table: Table, body: dict[str, Any]) -> list[Any] | None:
    """If it has one value for each column, by name or by position."""
    rows = body.get("instances") or body.get("examples")
    row = rows[0] if rows and isinstance(rows, list) else None
    if isinstance(row, dict) and row.keys() >= set(table.names):
        row = [row[name] for name in table.names]
    elif isinstance(row, dict) and len(row) == 1:  # The one input that has all the columns.
        (row,) = row.values()
    is_whole = isinstance(row, list) and len(row) == len(table.columns)
    return row if row and is_whole and not any(isinstance(e, list | dict) for e in row) else None


def _inputs(signature: Signature) -> list[Node]:
    return [Node(each.name, str(each.spec)) for each in signature.inputs]


def _is_only_text(body: str) -> bool:
    given = json.loads(body)
    return isinstance(given, dict) and given.keys() <= {"text", "textPair"}


def _example(title: str, body: object) -> Example:
    return Example(title, json.dumps(body))


def _made_up(body: object) -> list[Example]:
    """Empty if it would be too long to edit."""
    if example_inputs.count_values(body) > MAX_SHOWN_VALUES:
        return []
    return [Example("Made up", example_inputs.dump_examples(body).decode(), is_made_up=True)]
