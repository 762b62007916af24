"""The OpenAPI 3.1 document."""

from importlib.metadata import version
from typing import Any, NamedTuple

from orjson import Fragment

from modelet.errors import NotFound, quoted
from modelet.protocols.openapi.example_inputs import count_values, dump_examples
from modelet.protocols.openapi.operation import (
    JSON,
    MAX_DOWNLOADED_VALUES,
    MAX_SHOWN_VALUES,
    SERVER_TAG,
    Operation,
    responses,
    server_path,
)
from modelet.protocols.openapi.schemas import TEXT, record
from modelet.protocols.table import RouteTable
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel

_FILE = {"schema": {**TEXT, "format": "binary"}}
_ERROR = {
    "description": "A refusal or a failure, with its cause",
    "content": {JSON: {"schema": record({"error": TEXT})}},
}
_BEARER = {"securitySchemes": {"bearer": {"type": "http", "scheme": "bearer"}}}
# The models of one document share this many values for each example.
_SHOWN_VALUES_IN_ALL = 32 * MAX_SHOWN_VALUES
_INTRODUCTION = (
    "To get a prediction, open a **POST** route, press **Try it out**, and then **Execute**. "
    "The examples have the model's real names and shapes, and made-up values. A float that is not "
    "finite is `NaN`, `Infinity` or `-Infinity`: bare under `/v1/models`, and a string elsewhere."
)


class Site(NamedTuple):
    """How the caller reaches the routes."""

    table: RouteTable
    prefix: str
    needs_token: bool


def openapi_document(catalog: Catalog, site: Site, *, only: str | None = None) -> dict[str, Any]:
    """Of the default version of each loaded model, or of `only` that one."""
    models = [catalog.find(only)] if only else catalog.defaults()
    limit = min(MAX_SHOWN_VALUES, _SHOWN_VALUES_IN_ALL // max(1, len(models)))
    # Each is written at once, as writing a thousand models' in one call would stall every thread.
    paths: dict[str, object] = {}
    for model in models:
        for operation in _operations(catalog, model, site.table):
            if operation.path not in paths:  # Models share a path that has their name in the body.
                item = _secured(site, operation.path, _path(operation, model, limit, site.prefix))
                paths[operation.path] = Fragment(dump_examples(item))
    paths |= {path: _secured(site, path, item) for path, item in _server_paths(site.table).items()}
    tags = [{"name": _tag(model), "description": _about(model)} for model in models]
    return {
        "openapi": "3.1.0",
        "info": {"title": "Modelet", "version": version("modelet"), "description": _INTRODUCTION},
        "tags": [*tags, {"name": SERVER_TAG}],
        **({"servers": [{"url": site.prefix}]} if site.prefix else {}),
        **({"security": [{"bearer": []}]} if site.needs_token else {}),
        "paths": paths,
        "components": {"responses": {"Error": _ERROR}, **(_BEARER if site.needs_token else {})},
    }


def large_example(catalog: Catalog, table: RouteTable, name: str, key: str, index: str) -> object:
    for operation in _operations(catalog, catalog.find(name), table):
        for position, body in enumerate(operation.examples.values()):
            wanted = (operation.key, str(position)) == (key, index)
            if wanted and count_values(body) <= MAX_DOWNLOADED_VALUES:
                return body
    raise NotFound(f"Model {name!r} has no example {quoted(index)} of {quoted(key)}. See /docs.")


def _operations(catalog: Catalog, model: ServedModel, table: RouteTable) -> list[Operation]:
    # The first model is described at the paths that the original clients use.
    named = model is not catalog.first
    found = (each for protocol in table.protocols for each in protocol.openapi(model, named))
    return sorted(found, key=lambda each: (-each.priority, each.request is None))


def _secured(site: Site, path: str, item: dict[str, Any]) -> dict[str, Any]:
    """A probe is exempt from the document's `security`."""
    if site.needs_token and "get" in item and site.table.find("GET", path).route.kind == "probe":
        return {"get": {**item["get"], "security": []}}
    return item


def _tag(model: ServedModel) -> str:
    return f"Model {model.name}"


def _about(model: ServedModel) -> str:
    return f"{model.format}, version {model.version}"


def _path(operation: Operation, model: ServedModel, limit: int, prefix: str) -> dict[str, Any]:
    replies = {JSON: {"schema": operation.reply}} | dict.fromkeys(operation.binary_replies, _FILE)
    described = {
        "tags": [_tag(model)],
        "operationId": f"{operation.key}_{model.name}",
        "summary": operation.summary,
        "description": operation.described(model, limit, prefix),
        "responses": responses(replies, operation.error),
    }
    if operation.request is None:
        return {"get": described}
    media: dict[str, Any] = {"schema": operation.request}
    if shown := operation.shown(limit):
        media["examples"] = {title: {"value": body} for title, body in shown.items()}
    files = dict.fromkeys(operation.binary_requests, _FILE)
    # The page opens on the first, and a picture is easier to pick than to type.
    has_pictures = any(each.startswith("image/") for each in files)
    content = {**files, JSON: media} if has_pictures else {JSON: media, **files}
    body = {"required": True, "content": content}
    return {"post": {**described, "requestBody": body}}


def _server_paths(table: RouteTable) -> dict[str, Any]:
    return {
        "/healthz": server_path("Whether the server runs", record({"status": TEXT})),
        "/readyz": server_path("Whether the server wants requests", record({"status": TEXT})),
        "/swagger.json": server_path("tfdeploy's Swagger 2.0 document", {"type": "object"}),
        **{path: item for each in table.protocols for path, item in each.server_paths.items()},
    }
