"""The REST routes under `/v1/models`, and the protocol as a whole."""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVarTuple

from google.protobuf.json_format import MessageToDict

from modelet.errors import (
    InvalidRequest,
    QueueFull,
    QueueTimeout,
    RequestError,
    Unsupported,
    quoted,
)
from modelet.lists import LISTS
from modelet.offload import offload
from modelet.protocols.classes import outputs_document
from modelet.protocols.csv import bodies as csv
from modelet.protocols.csv.columns import columns_document
from modelet.protocols.errors import HTTP_CODES
from modelet.protocols.json.codec import dump, keep_parsed, parse_object
from modelet.protocols.objects import answer_items, read_query
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol, default_version, lease
from modelet.protocols.tensorflow import (
    PROTOCOL,
    adapted,
    descriptions,
    examples,
    input_dialect,
    openapi,
    predict,
)
from modelet.protocols.tensorflow.grpc import model_service, prediction_service
from modelet.protocols.tensorflow.lookup import find_model, find_signature
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.scheduling.batcher import Tensors
from modelet.serving.signature import Signature
from modelet.spec.model import Method
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.http.call import HttpCall
from modelet.values import describe

_Arguments = TypeVarTuple("_Arguments")

_MODEL = (
    r"(?i:/v1/models)/(?P<name>[^/:]+)"
    r"(?:/(?i:versions)/(?P<version>[0-9]+)|/(?i:labels)/(?P<label>[^/:]+))?"
)
_CODES = {**HTTP_CODES, Unsupported: 501, QueueFull: 503, QueueTimeout: 429}
_USE_COLUMNS = "For whole tensors, send 'inputs' in place of 'instances'."

_print = partial(
    MessageToDict, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
)


def tensorflow(settings: ProtocolSettings) -> WireProtocol:
    own = settings.tensorflow
    classify = partial(_answer_examples, own, "Classify")
    regress = partial(_answer_examples, own, "Regress")
    return WireProtocol(
        PROTOCOL,
        [
            Route("POST", f"{_MODEL}:predict", "predict", "inference", partial(_predict, own)),
            Route("POST", f"{_MODEL}:classify", "classify", "inference", classify),
            Route("POST", f"{_MODEL}:regress", "regress", "inference", regress),
            Route("GET", _MODEL, "status", "probe", _status),
            Route("GET", f"{_MODEL}/metadata", "metadata", "metadata", _metadata),
            Route("GET", f"{_MODEL}/columns", "columns", "metadata", _columns),
            Route("GET", f"{_MODEL}/outputs", "outputs", "metadata", _outputs),
            # As in TensorFlow Serving, status also answers for `/METADATA`.
            Route("GET", f"{_MODEL}/(?i:metadata)", "status", "metadata", _status),
            *prediction_service(own),
            *model_service(settings.reload_config),
        ],
        prefixes=("/v1/", "/V1/"),
        no_route=lambda call, right_method: _malformed(call),
        status_codes=_CODES,
        openapi=lambda model, named: openapi.operations(model, own),
    )


async def _predict(settings: TensorflowServing, catalog: Catalog, call: HttpCall) -> bytes:
    has_csv = csv.has_csv(call)
    model = await _find_for_body(catalog, call, len if has_csv else _parse_predict)
    if model.takes_items:
        return await _predict_items(settings, model, call.take_body())
    if has_csv:
        signature = find_signature(model, csv.signature_in_query(call), "Predict", settings)
        tensors, by_row = await offload(csv.read_csv, signature, call), True
        call.body = b""
    else:
        # It does not wait in the queue, and neither does what was parsed of it.
        signature, tensors, by_row = await offload(_read_predict, settings, model, call.take_body())
    results = await model.predict(signature, tensors)
    if csv.wants_csv(call):
        return await csv.csv_reply(model, signature, tensors, results, call)
    if by_row and not signature.batcher.rows_come_first:
        await model.require_rows(signature, tensors, results, remedy=_USE_COLUMNS)
    del tensors
    return await offload(_dump, predict.write, signature, results, by_row)


async def _predict_items(
    settings: TensorflowServing, model: ServedModel, body: bytes | memoryview
) -> bytes:
    document, signature_name = await offload(_parse_examples, body)
    find_signature(model, signature_name, "Predict", settings)
    items = document.get("instances")
    if "inputs" in document or not isinstance(items, LISTS) or not items:
        raise InvalidRequest(
            "A Python model takes a list of items in 'instances', and no 'inputs'."
        )
    return await answer_items(model, items, "predictions", body_bytes=len(body))


def _parse_predict(body: bytes | memoryview) -> tuple[dict[str, Any], str]:
    document = parse_object(body, ignore_trailing=True, packing=True)
    return document, _signature_name(document)


def _read_predict(
    settings: TensorflowServing, model: ServedModel, body: bytes | memoryview
) -> tuple[Signature, Tensors, bool]:
    if repeat := predict.read_repeat(model, body):
        return *repeat, True
    document, signature_name = _parse_predict(body)
    signature = find_signature(model, signature_name, "Predict", settings)
    tensors = predict.read(signature, document, input_dialect(model))
    if "instances" in document:
        predict.remember(model, body, signature, tensors)
    return signature, tensors, predict.is_by_row(signature, document)


async def _answer_examples(
    settings: TensorflowServing, method: Method, catalog: Catalog, call: HttpCall
) -> bytes:
    model = await _find_for_body(catalog, call, lambda body: _check(_parse_examples(body)[0]))
    document, signature_name = await offload(_parse_examples, call.take_body())
    if method == "Classify" and adapted.goes_to_adapter(model, signature_name):
        return await adapted.classify_json(model, document, read_query(call))
    try:
        signature = find_signature(model, signature_name, method, settings)
    except RequestError:
        await offload(_check, document)  # A bad body is reported first.
        raise
    given = await offload(examples.read, document, signature)
    if method == "Classify":
        classes = await model.classify(signature, given, input_dialect(model))
        return await offload(_dump, examples.classified, classes)
    values = await model.regress(signature, given, input_dialect(model))
    return await offload(_dump, examples.regressed, values)


def _parse_examples(body: bytes | memoryview) -> tuple[dict[str, Any], str]:
    keep_parsed(body)
    document = parse_object(body, ignore_trailing=True)
    return document, _signature_name(document)


def _check(document: dict[str, Any]) -> None:
    deque(examples.read_apart(document, typed_by_spelling=True)[1], maxlen=0)


def _dump(write: Callable[[*_Arguments], object], *arguments: *_Arguments) -> bytes:
    return dump(write(*arguments))


async def _status(catalog: Catalog, call: HttpCall) -> bytes:
    """As in TensorFlow Serving, a label is not read."""
    name, version = call.params["name"], _version(call)
    call.model = default_version(catalog, name)
    return dump(_print(descriptions.status(catalog.statuses(name, version))))


async def _metadata(catalog: Catalog, call: HttpCall) -> bytes:
    model = _find(catalog, call)
    signatures = {name: _print(each) for name, each in descriptions.signature_defs(model).items()}
    spec = {"name": model.name, "signature_name": "", "version": str(model.version)}
    return dump({"model_spec": spec, "metadata": {"signature_def": {"signature_def": signatures}}})


async def _columns(catalog: Catalog, call: HttpCall) -> bytes:
    """Modelet's own, for `modelet score`."""
    return dump(columns_document(_find(catalog, call), csv.signature_in_query(call)))


async def _outputs(catalog: Catalog, call: HttpCall) -> bytes:
    """Modelet's own, for `modelet replay`."""
    return dump(outputs_document(_find(catalog, call)))


async def _find_for_body(
    catalog: Catalog, call: HttpCall, check: Callable[[bytes | memoryview], object]
) -> ServedModel:
    """As in TensorFlow Serving, a bad body is reported ahead of a model that is not there."""
    try:
        model = _find(catalog, call)
    except RequestError:
        await offload(check, call.take_body())
        raise
    model.require_room()
    return model


def _find(catalog: Catalog, call: HttpCall) -> ServedModel:
    name = call.params["name"]
    # A request whose version is not found still counts against a known model.
    call.model = catalog.get(name)
    return lease(call, find_model, catalog, name, _version(call), call.params.get("label"))


def _version(call: HttpCall) -> int | None:
    if "version" not in call.params:
        return None
    digits = call.params["version"].lstrip("0") or "0"
    if len(digits) > 19 or int(digits) >= 2**63:
        raise _malformed(call)
    return int(digits)


def _malformed(call: HttpCall) -> InvalidRequest:
    return InvalidRequest(
        f"Malformed request: {call.method} {quoted(call.path)}. Use GET /v1/models/NAME or "
        "/v1/models/NAME/metadata, or POST /v1/models/NAME:predict, :classify or :regress."
    )


def _signature_name(document: dict[str, Any]) -> str:
    name = document.get("signature_name", "")
    if not isinstance(name, str):
        raise InvalidRequest(f"'signature_name' must be a string, but is {describe(name)}.")
    return name
