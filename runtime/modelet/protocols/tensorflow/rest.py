"""The REST routes under `/v1/models`."""

import re
from typing import Any

from modelet.errors import InvalidRequest, QueueFull, QueueTimeout, quoted
from modelet.protocols.http import STATUS_CODES, Call, HttpProtocol
from modelet.protocols.json_codec import dump, parse_object
from modelet.protocols.tensorflow import DIALECT, documents, examples, predict
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.values import describe

_ROUTE = re.compile(
    r"(?i:/v1/models)/(?P<name>[^/:]+)"
    r"(?:/(?i:versions)/0*(?P<version>[0-9]{1,19})|/(?i:labels)/(?P<label>[^/:]+))?"
    r"(?::(?P<verb>predict|classify|regress)|/(?P<metadata>(?i:metadata)))?"
)


def _claims(path: str) -> bool:
    return path.startswith(("/v1/", "/V1/"))


async def _answer(catalog: Catalog, call: Call) -> bytes:
    route = _ROUTE.fullmatch(call.path)
    if not route or call.method != ("POST" if route["verb"] else "GET"):
        raise InvalidRequest(
            f"Malformed request: {call.method} {quoted(call.path)}. Use GET /v1/models/NAME or "
            "/v1/models/NAME/metadata, or POST /v1/models/NAME:predict, :classify or :regress."
        )
    call.operation = route["verb"] or ("metadata" if route["metadata"] else "status")
    if not route["verb"]:
        model = call.model = _find(catalog, route, call)
        return dump(documents.metadata(model) if route["metadata"] else documents.status(model))

    # A bad body is reported ahead of an unknown model, but still counts against a known one.
    call.model = catalog.get(route["name"])
    document = parse_object(call.body, ignore_trailing=True)
    signature_name = _signature_name(document)
    if call.operation == "predict":
        model = _find(catalog, route, call)
        return dump(await predict.answer(model, model.signature(signature_name), document))

    given = examples.read(document)
    model = _find(catalog, route, call)
    signature = model.signature(signature_name)
    if call.operation == "classify":
        return dump(examples.classified(await model.classify(signature, given, DIALECT)))
    return dump(examples.regressed(await model.regress(signature, given, DIALECT)))


def _find(catalog: Catalog, route: re.Match[str], call: Call) -> ServedModel:
    version = int(route["version"]) if route["version"] else None
    # TensorFlow Serving's status ignores a label.
    label = None if call.operation == "status" else route["label"]
    call.model = catalog.find(route["name"], version, label)
    return call.model


def _signature_name(document: dict[str, Any]) -> str:
    name = document.get("signature_name", "")
    if not isinstance(name, str):
        raise InvalidRequest(f"'signature_name' must be a string, but is {describe(name)}.")
    return name


TENSORFLOW_REST = HttpProtocol(
    "tensorflow", _claims, _answer, {**STATUS_CODES, QueueFull: 503, QueueTimeout: 429}
)
