"""`/SIGNATURE/predict/`, for the first model or under `/models/NAME`."""

from modelet.errors import InvalidRequest, listed
from modelet.offload import offload
from modelet.protocols.json.codec import dump, keep_parsed, parse_object
from modelet.protocols.routes import ANY_METHOD, ProtocolSettings, Route, WireProtocol, lease
from modelet.protocols.tfdeploy import openapi, predict
from modelet.serving.catalog import Catalog
from modelet.transport.http.call import HttpCall
from modelet.values import describe

_PATH = (
    # Those paths are other protocols'. A model named "predict" still has its Swagger document.
    r"(?!/[vV]1/|/v2/|.*/swagger\.json\Z)"
    r"(?:/models/(?P<model>[^/]+))?/(?P<signature>.*)/predict(?:/.*)?"
)


def tfdeploy(settings: ProtocolSettings) -> WireProtocol:
    route = Route(ANY_METHOD, _PATH, "predict", "inference", _answer)
    return WireProtocol("tfdeploy", [route], openapi=openapi.operations)


async def _answer(catalog: Catalog, call: HttpCall) -> bytes:
    """As in tfdeploy, neither the method nor the content type matters."""
    params = call.params
    call.reply_type = b"application/json; charset=UTF-8"
    model = lease(call, catalog.find_or_first, params.get("model"))
    model.require_room()

    keep_parsed(call.body)
    document = await offload(parse_object, call.take_body()) if call.body else {}
    name = document.pop("signature_name", None)
    if not isinstance(name, str | None):
        raise InvalidRequest(f"'signature_name' must be a string, but is {describe(name)}.")
    signature = model.signature(name or params.get("signature", ""))
    if document and "instances" not in document:
        raise InvalidRequest(f"The body must have 'instances', but has {listed(document)}.")
    predictions = await predict.answer(model, signature, document.get("instances", []))
    return await offload(dump, {"predictions": predictions})
