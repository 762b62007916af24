"""The REST routes under `/v1/models`."""

import re
from functools import lru_cache, partial
from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict

from modelet.errors import (
    InvalidRequest,
    QueueFull,
    QueueTimeout,
    RequestError,
    Unsupported,
    quoted,
)
from modelet.protocols.http import STATUS_CODES, HttpCall, HttpProtocol
from modelet.protocols.json.codec import dump, parse_object
from modelet.protocols.objects import read_query
from modelet.protocols.tensorflow import (
    PROTOCOL,
    adapted,
    descriptions,
    examples,
    input_dialect,
    predict,
)
from modelet.protocols.tensorflow.lookup import find_model, find_signature
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.spec.model import Method
from modelet.spec.tensorflow import TensorflowServing
from modelet.values import describe

_ROUTE = re.compile(
    r"(?i:/v1/models)/(?P<name>[^/:]+)"
    r"(?:/(?i:versions)/0*(?P<version>[0-9]{1,19})|/(?i:labels)/(?P<label>[^/:]+))?"
    r"(?::(?P<verb>predict|classify|regress)|/(?P<metadata>(?i:metadata)))?"
)
_CODES = {**STATUS_CODES, Unsupported: 501, QueueFull: 503, QueueTimeout: 429}
_USE_COLUMNS = "For whole tensors, send 'inputs' in place of 'instances'."

_print = partial(
    MessageToDict, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
)


def tensorflow_rest(settings: TensorflowServing) -> HttpProtocol:
    return HttpProtocol(PROTOCOL, _claims, partial(_answer, settings), _CODES, _is_shareable)


def _claims(path: str) -> bool:
    return path.startswith(("/v1/", "/V1/"))


def _is_shareable(method: str, path: str) -> bool:
    try:
        route = _parse_route(method, path)
    except InvalidRequest:
        return False
    return bool(route.verb) and route.version is None and route.label is None


class _Route(NamedTuple):
    name: str
    version: int | None
    label: str | None
    verb: str | None
    metadata: str | None


@lru_cache(maxsize=256)
def _parse_route(method: str, path: str) -> _Route:
    found = _ROUTE.fullmatch(path)
    version = int(found["version"]) if found and found["version"] else None
    if not found or method != ("POST" if found["verb"] else "GET") or (version or 0) >= 2**63:
        raise InvalidRequest(
            f"Malformed request: {method} {quoted(path)}. Use GET /v1/models/NAME or "
            "/v1/models/NAME/metadata, or POST /v1/models/NAME:predict, :classify or :regress."
        )
    return _Route(found["name"], version, found["label"], found["verb"], found["metadata"])


async def _answer(settings: TensorflowServing, catalog: Catalog, call: HttpCall) -> bytes:
    route = _parse_route(call.method, call.path)
    # A request that fails before its version is found still counts against a known model.
    call.model = catalog.get(route.name)
    if route.verb:
        call.operation = route.verb
        if call.model and route.version is None and route.label is None:
            call.model.scheduler.require_room()
    if route.verb == "predict":
        model, signature, tensors, by_row = _read_predict(settings, catalog, route, call)
        results = await model.predict(signature, tensors)
        if by_row and not signature.batcher.rows_come_first:
            await model.require_rows(signature, tensors, results, remedy=_USE_COLUMNS)
        return dump(predict.write(signature, results, by_row))
    if route.verb:
        return dump(await _answer_examples(settings, catalog, route, call))
    if route.metadata == "metadata":
        call.operation = "metadata"
        return dump(_metadata(_find(catalog, route, call)))
    # As in TensorFlow Serving, status also answers for `/METADATA`, and does not read a label.
    call.operation = "status"
    return dump(_print(descriptions.status(catalog.statuses(route.name, route.version))))


def _read_predict(
    settings: TensorflowServing, catalog: Catalog, route: _Route, call: HttpCall
) -> tuple[ServedModel, Signature, Tensors, bool]:
    """The parsed body goes when this returns, and so does not wait in the queue."""
    document = parse_object(call.take_body(), ignore_trailing=True, packing=True)
    signature_name = _signature_name(document)
    model = _find(catalog, route, call)
    signature = find_signature(model, signature_name, "Predict", settings)
    tensors = predict.read(signature, document, input_dialect(model))
    return model, signature, tensors, "instances" in document


async def _answer_examples(
    settings: TensorflowServing, catalog: Catalog, route: _Route, call: HttpCall
) -> object:
    document = parse_object(call.take_body(), ignore_trailing=True)
    signature_name = _signature_name(document)
    method: Method = "Classify" if route.verb == "classify" else "Regress"
    try:
        model = _find(catalog, route, call)
        is_adapted = method == "Classify" and adapted.goes_to_adapter(model, signature_name)
        signature = None if is_adapted else find_signature(model, signature_name, method, settings)
    except RequestError:
        examples.read_apart(document, typed_by_spelling=True)  # A bad body is reported first.
        raise
    if signature is None:
        return await adapted.classify_json(model, document, read_query(call))
    given = examples.read(document, signature)
    if method == "Classify":
        return examples.classified(await model.classify(signature, given, input_dialect(model)))
    return examples.regressed(await model.regress(signature, given, input_dialect(model)))


def _metadata(model: ServedModel) -> object:
    signatures = {name: _print(each) for name, each in descriptions.signature_defs(model).items()}
    return {
        "model_spec": {"name": model.name, "signature_name": "", "version": str(model.version)},
        "metadata": {"signature_def": {"signature_def": signatures}},
    }


def _find(catalog: Catalog, route: _Route, call: HttpCall) -> ServedModel:
    """`call.model` is the default version so far, if there is one."""
    if not call.model or route.version is not None or route.label is not None:
        call.model = find_model(catalog, route.name, route.version, route.label)
    return call.model


def _signature_name(document: dict[str, Any]) -> str:
    name = document.get("signature_name", "")
    if not isinstance(name, str):
        raise InvalidRequest(f"'signature_name' must be a string, but is {describe(name)}.")
    return name
