"""`/SIGNATURE/predict/`, for the first model or under `/models/NAME`."""

import re

from modelet.errors import InvalidRequest, listed
from modelet.protocols.http import STATUS_CODES, HttpCall, HttpProtocol
from modelet.protocols.json.codec import dump, parse_object
from modelet.protocols.tfdeploy import predict
from modelet.serving.catalog import Catalog
from modelet.values import describe

_ROUTE = re.compile(r"(?:/models/(?P<model>[^/]+))?/(?P<signature>.*)/predict(?:/.*)?", re.DOTALL)


def _claims(path: str) -> bool:
    # A model may be named "predict", and still has its Swagger document.
    return bool(_ROUTE.fullmatch(path)) and not path.endswith("/swagger.json")


async def _answer(catalog: Catalog, call: HttpCall) -> bytes:
    """As in tfdeploy, neither the method nor the content type matters."""
    route = _ROUTE.fullmatch(call.path)
    assert route
    call.operation = "predict"
    call.reply_type = b"application/json; charset=UTF-8"
    model = call.model = catalog.find(route["model"]) if route["model"] else catalog.first
    model.scheduler.require_room()

    document = parse_object(call.take_body()) if call.body else {}
    name = document.pop("signature_name", None)
    if not isinstance(name, str | None):
        raise InvalidRequest(f"'signature_name' must be a string, but is {describe(name)}.")
    signature = model.signature(name or route["signature"])
    if document and "instances" not in document:
        raise InvalidRequest(f"The body must have 'instances', but has {listed(document)}.")
    predictions = await predict.answer(model, signature, document.get("instances", []))
    return dump({"predictions": predictions})


TFDEPLOY = HttpProtocol("tfdeploy", _claims, _answer, STATUS_CODES, lambda method, path: True)
