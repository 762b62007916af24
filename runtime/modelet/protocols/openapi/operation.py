"""One route of one model, as both documents need it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import quote, urlencode

from orjson import Fragment

from modelet.protocols.openapi import example_inputs, schemas
from modelet.protocols.openapi.example_inputs import count_values
from modelet.protocols.openapi.example_objects import known_objects
from modelet.protocols.openapi.schemas import (
    BOOLEAN,
    INTEGER,
    NUMBER,
    TEXT,
    Schema,
    array,
    record,
    sequence,
)
from modelet.serving.adapter_runner import ServedAdapter
from modelet.serving.model import ServedModel
from modelet.serving.signature import Signature
from modelet.values import is_plain

JSON = "application/json"
SERVER_TAG = "Server"
BINARY = "application/octet-stream"
CSV = "text/csv"
EXAMPLE_PATH = "/openapi/example"
# More than this in a text box is of no use, and slows the page down.
MAX_SHOWN_VALUES = 1024
MAX_DOWNLOADED_VALUES = 2**22

_ANYTHING: Schema = {}
_PICTURES = ("image/jpeg", "image/png", "image/webp")


@dataclass(frozen=True)
class Operation:
    key: str
    """Unique within a model."""
    path: str
    summary: str
    description: str
    """Markdown, so every name from a model must have come through `code`."""
    reply: Schema
    request: Schema | None = None
    """None for a GET."""
    examples: Mapping[str, object] = field(default_factory=dict)
    """Bodies by title, with `ExampleTensor` for their tensors."""
    binary_requests: tuple[str, ...] = ()
    binary_replies: tuple[str, ...] = ()
    """Both are media types, beside JSON."""
    priority: int = 0
    """A higher one comes earlier on the page."""
    error: Schema | None = None
    """Where the protocol has an error body of its own."""

    def shown(self, limit: int) -> dict[str, object]:
        return {title: body for title, body in self.examples.items() if count_values(body) <= limit}

    def described(self, model: ServedModel, limit: int, prefix: str) -> str:
        """The description, with links to the examples that are too large to show."""
        links = [
            f"- [{code(title)}]({prefix}{EXAMPLE_PATH}?"
            f"{urlencode({'model': model.name, 'operation': self.key, 'index': index})})"
            for index, (title, body) in enumerate(self.examples.items())
            if limit < count_values(body) <= MAX_DOWNLOADED_VALUES
        ]
        if not links:
            return self.description
        advice = "A whole request is too large to show. Download one, and use `curl -d @FILE`:"
        return "\n\n".join([self.description, advice, "\n".join(links)])


def server_path(summary: str, schema: Schema, media_type: str = JSON) -> Schema:
    """The path item of a GET that concerns no model."""
    replies = responses({media_type: {"schema": schema}})
    return {"get": {"tags": [SERVER_TAG], "summary": summary, "responses": replies}}


def responses(content: Mapping[str, object], error: Schema | None = None) -> Schema:
    own = error and {"description": "A refusal or a failure", "content": {JSON: {"schema": error}}}
    return {
        "200": {"description": "The answer", "content": content},
        "default": own or {"$ref": "#/components/responses/Error"},
    }


def fits_json(signature: Signature) -> bool:
    specs = (*(entry.spec for entry in signature.inputs), *signature.outputs.values())
    return all(is_plain(spec.dtype) for spec in specs)


def in_url(model: ServedModel) -> str:
    return quote(model.name, safe="")


def code(name: str) -> str:
    """A Markdown code span, inside which nothing is markup."""
    text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in name)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"{fence} {text} {fence}" if "`" in text else f"{fence}{text}{fence}"


def nodes(signature: Signature) -> str:
    """A Markdown list of the inputs and outputs."""
    inputs = [
        f"- Input {code(each.name)}: {each.spec}{'' if each.default is None else ', optional'}"
        for each in signature.inputs
    ]
    if (table := signature.by_column) and table.is_named:
        columns = [
            f"- Column {code(name)}: {each.type_name}{', may be null' * each.takes_missing}"
            for name, each in zip(table.names, table.columns, strict=True)
        ]
        if table.hides_inputs:
            inputs = columns
        elif not signature.input_names.issuperset(table.names):
            inputs += columns
    outputs = [f"- Output {code(name)}: {spec}" for name, spec in signature.outputs.items()]
    return "\n".join(inputs + outputs)


def known_object(model: ServedModel, *, classified: bool = False) -> Fragment | None:
    return next(map(Fragment, known_objects(model, classified=classified).values()), None)


def adapter_input(
    model: ServedModel, adapter: ServedAdapter
) -> tuple[str, Schema, object, tuple[str, ...]]:
    """In words, as a schema and as an example, if there is one; and the types of file it takes."""
    side, signature = adapter.spec.input, adapter.signature
    # The user's code may need more keys than a built-in side does.
    known = known_object(model) if adapter.python else adapter.example
    if side and side.text:
        schema = record({"text": TEXT, "textPair": TEXT}, optional=["textPair"])
        if adapter.spec.output and adapter.spec.output.token_classification:
            schema = record({"text": TEXT})
        return "a text", schema, known, ()
    if side and side.image:
        schema = record({"image": record({"b64": TEXT})})
        return "a picture", schema, known, _PICTURES
    if side or adapter.spec.python or not fits_json(signature):
        return "your own object", _ANYTHING, known, (BINARY,)
    tensors = sequence(*(schemas.tensor(entry.spec) for entry in signature.inputs))
    example = list(example_inputs.tensors(model, signature, signature.inputs).values())
    return "tensors", record({"inputs": tensors}), known or {"inputs": example}, ()


def adapter_output(adapter: ServedAdapter) -> tuple[str, Schema]:
    side, signature = adapter.spec.output, adapter.signature
    if side and side.classification:
        return "its classes", record({"classes": array(record({"label": TEXT, "score": NUMBER}))})
    if side and side.token_classification:
        entity = {"label": TEXT, "text": TEXT, "start": INTEGER, "end": INTEGER, "score": NUMBER}
        answer = {"entities": array(record(entity)), "truncated": BOOLEAN}
        return "its entities", record(answer, optional=["truncated"])
    if side and side.embedding:
        return "its embedding", record({"embedding": array(NUMBER)})
    if side or adapter.spec.python or not fits_json(signature):
        return "the adapter's answer", _ANYTHING
    return "tensors", record(
        {"outputs": sequence(*map(schemas.tensor, signature.outputs.values()))}
    )
