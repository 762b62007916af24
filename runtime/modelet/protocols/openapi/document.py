"""The OpenAPI 3.1 document."""

from collections.abc import Iterator
from importlib.metadata import version
from typing import Any

from orjson import Fragment

from modelet.errors import NotFound, quoted
from modelet.protocols.deeplearning4j.routes import LISTING_PATH
from modelet.protocols.openapi import adapters, deeplearning4j, open_inference, tensorflow, tfdeploy
from modelet.protocols.openapi.example_inputs import count_values, dump_filled
from modelet.protocols.openapi.operation import MAX_DOWNLOADED_VALUES, MAX_SHOWN_VALUES, Operation
from modelet.protocols.openapi.schemas import TEXT, Schema, record
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.spec.tensorflow import TensorflowServing

_JSON = "application/json"
_FILE = {"schema": {**TEXT, "format": "binary"}}
_ERROR = {
    "description": "A refusal or a failure, with its cause",
    "content": {_JSON: {"schema": record({"error": TEXT})}},
}
# The models of one document share this many values for each example.
_SHOWN_VALUES_IN_ALL = 32 * MAX_SHOWN_VALUES
_INTRODUCTION = (
    "To get a prediction, open a **POST** route, press **Try it out**, and then **Execute**. "
    "The examples have the model's real names and shapes, and made-up values. A float that is not "
    "finite is `NaN`, `Infinity` or `-Infinity`: bare under `/v1/models`, and a string elsewhere."
)
_SERVER = "Server"


def openapi_document(
    catalog: Catalog, settings: TensorflowServing, *, only: str | None = None
) -> dict[str, Any]:
    """Of the default version of each loaded model, or of `only` that one."""
    models = [catalog.find(only)] if only else catalog.defaults()
    limit = min(MAX_SHOWN_VALUES, _SHOWN_VALUES_IN_ALL // max(1, len(models)))
    # Each is written at once, as writing a thousand models' in one call would stall every thread.
    paths = {
        operation.path: Fragment(dump_filled(_path(operation, model, limit)))
        for model in models
        for operation in _operations(catalog, model, settings)
    }
    tags = [{"name": _tag(model), "description": _about(model)} for model in models]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Modelet", "version": version("modelet"), "description": _INTRODUCTION},
        "tags": [*tags, {"name": _SERVER}],
        "paths": paths | _server_paths(),
        "components": {"responses": {"Error": _ERROR}},
    }


def large_example(
    catalog: Catalog, settings: TensorflowServing, name: str, key: str, index: str
) -> object:
    for operation in _operations(catalog, catalog.find(name), settings):
        for position, body in enumerate(operation.examples.values()):
            wanted = (operation.key, str(position)) == (key, index)
            if wanted and count_values(body) <= MAX_DOWNLOADED_VALUES:
                return body
    raise NotFound(f"Model {name!r} has no example {quoted(index)} of {quoted(key)}. See /docs.")


def _operations(
    catalog: Catalog, model: ServedModel, settings: TensorflowServing
) -> Iterator[Operation]:
    # The first model is described at the paths that the original clients use.
    named = model is not catalog.first
    adapted = {each.path: each for each in adapters.operations(model, named=named)}
    yield from adapted.values()
    for operation in (
        *tensorflow.inference(model, settings),
        *open_inference.operations(model),
        *deeplearning4j.operations(model, named=named),
        *tfdeploy.operations(model, named=named),
        *tensorflow.information(model),
    ):
        if operation.path not in adapted:
            yield operation


def _tag(model: ServedModel) -> str:
    return f"Model {model.name}"


def _about(model: ServedModel) -> str:
    return f"{model.files.format}, version {model.version}"


def _path(operation: Operation, model: ServedModel, limit: int) -> dict[str, Any]:
    replies = {_JSON: {"schema": operation.reply}} | dict.fromkeys(operation.binary_replies, _FILE)
    described = {
        "tags": [_tag(model)],
        "operationId": f"{operation.key}_{model.name}",
        "summary": operation.summary,
        "description": operation.described(model, limit),
        "responses": _responses(replies),
    }
    if operation.request is None:
        return {"get": described}
    media: dict[str, Any] = {"schema": operation.request}
    if shown := operation.shown(limit):
        media["examples"] = {title: {"value": body} for title, body in shown.items()}
    files = dict.fromkeys(operation.binary_requests, _FILE)
    # The page opens on the first, and a picture is easier to pick than to type.
    has_pictures = any(each.startswith("image/") for each in files)
    content = {**files, _JSON: media} if has_pictures else {_JSON: media, **files}
    body = {"required": True, "content": content}
    return {"post": {**described, "requestBody": body}}


def _responses(content: dict[str, Any]) -> dict[str, Any]:
    return {
        "200": {"description": "The answer", "content": content},
        "default": {"$ref": "#/components/responses/Error"},
    }


def _server_paths() -> dict[str, Any]:
    def get(summary: str, schema: Schema, media_type: str = _JSON) -> dict[str, Any]:
        responses = _responses({media_type: {"schema": schema}})
        return {"get": {"tags": [_SERVER], "summary": summary, "responses": responses}}

    return {
        "/healthz": get("Whether the server runs", record({"status": TEXT})),
        "/readyz": get("Whether the server wants requests", record({"status": TEXT})),
        "/swagger.json": get("tfdeploy's Swagger 2.0 document", {"type": "object"}),
        LISTING_PATH: get("Deeplearning4j's list of routes", TEXT, "text/plain"),
    }
