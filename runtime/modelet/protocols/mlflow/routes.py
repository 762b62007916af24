"""`/invocations`, for the first model or under `/models/NAME`, and the probes."""

from modelet.errors import RequestError, Unsupported, quoted
from modelet.offload import offload
from modelet.protocols.csv import bodies as csv
from modelet.protocols.errors import HTTP_CODES, no_such_route
from modelet.protocols.json.codec import dump
from modelet.protocols.mlflow import INVOCATIONS, bodies, openapi
from modelet.protocols.objects import answer_items
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol, lease
from modelet.serving.catalog import Catalog
from modelet.transport.http.call import JSON, HttpCall

_CODES = {**HTTP_CODES, Unsupported: 415}
# By status. MLflow's clients turn these into their exceptions.
_ERROR_CODES = {
    401: "UNAUTHENTICATED",
    404: "RESOURCE_DOES_NOT_EXIST",
    429: "REQUEST_LIMIT_EXCEEDED",
    500: "INTERNAL_ERROR",
    503: "TEMPORARILY_UNAVAILABLE",
    504: "DEADLINE_EXCEEDED",
}
# curl sends a form's type when it is told none.
_TYPES = (JSON, csv.CSV, b"", b"application/x-www-form-urlencoded")


def mlflow(settings: ProtocolSettings) -> WireProtocol:
    path = f"(?:/models/(?P<model>[^/]+))?{INVOCATIONS}"
    return WireProtocol(
        "mlflow",
        [
            Route("POST", path, "predict", "inference", _invoke),
            *(Route(each, "/ping|/health", "health", "probe", _ping) for each in ("GET", "HEAD")),
        ],
        no_route=lambda call, right_method: no_such_route(call.method, call.path),
        status_codes=_CODES,
        error_body=_error_body,
        openapi=openapi.operations,
        server_paths=openapi.SERVER_PATHS,
    )


async def _invoke(catalog: Catalog, call: HttpCall) -> bytes:
    model = lease(call, catalog.find_or_first, call.params.get("model"))
    model.require_room()
    if call.media_type not in _TYPES:
        raise Unsupported(
            f"The content type is {quoted(call.media_type.decode('latin-1'))}. Send "
            "application/json or text/csv. `modelet score` takes Parquet files."
        )
    signature = model.signature(csv.signature_in_query(call) if call.query else "")
    if model.takes_items:
        size, items = len(call.body), await offload(bodies.read_items, call.take_body())
        return await answer_items(model, items, "predictions", body_bytes=size)
    tensors, is_frame = await offload(bodies.read, signature, call)
    call.body = b""  # It does not wait in the queue, and neither does what was parsed of it.
    outputs = await model.predict(signature, tensors)
    if csv.wants_csv(call):
        return await csv.csv_reply(model, signature, tensors, outputs, call)
    if is_frame:
        await model.require_rows(signature, tensors, outputs, remedy=bodies.USE_INPUTS)
    del tensors
    return await offload(lambda: dump({"predictions": bodies.write(signature, outputs, is_frame)}))


async def _ping(catalog: Catalog, call: HttpCall) -> bytes:
    call.reply_type = b"text/plain"
    if not catalog.is_ready:
        call.reply_status = 503
    return b"\n"


def _error_body(error: RequestError) -> object:
    code = _ERROR_CODES.get(_CODES.get(type(error), 500), "BAD_REQUEST")
    if code == "BAD_REQUEST" and " lacks the column " in str(error):
        code = "INVALID_PARAMETER_VALUE"
    return {"error_code": code, "message": str(error)}
