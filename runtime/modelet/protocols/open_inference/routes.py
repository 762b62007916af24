"""The routes under `/v2`."""

import re
from collections.abc import Awaitable
from functools import lru_cache

from modelet.errors import InvalidRequest, NotFound, quoted
from modelet.protocols.http import STATUS_CODES, HttpCall, HttpProtocol
from modelet.protocols.json.codec import dump, parse_object
from modelet.protocols.open_inference import documents
from modelet.protocols.open_inference.lookup import find_model
from modelet.protocols.open_inference.rest_infer import infer
from modelet.serving.catalog import Catalog
from modelet.values import describe

_MODEL = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(?:/(infer|ready|config))?")
_CONTROL = re.compile(r"/v2/repository/models/([^/]+)/(load|unload)")
_NOT_READY = 400  # As in Triton.


def _claims(path: str) -> bool:
    return path.startswith("/v2/") or path == "/v2"


def _is_shareable(method: str, path: str) -> bool:
    _, version, verb = _model_route(path)
    return (method, verb, version) == ("POST", "infer", None)


def _answer(catalog: Catalog, call: HttpCall) -> Awaitable[bytes]:
    name, version, verb = _model_route(call.path)
    if verb != "infer":
        return _describe(catalog, call, name, version, verb)
    _begin(call, "POST", "infer")
    call.model = find_model(catalog, name, version)
    return infer(call.model, call)


@lru_cache(maxsize=256)
def _model_route(path: str) -> tuple[str, str | None, str | None]:
    """The model, the version and the verb. The model is empty if the path names none."""
    route = _MODEL.fullmatch(path.removesuffix("/"))
    return (route[1], route[2], route[3]) if route else ("", None, None)


async def _describe(
    catalog: Catalog, call: HttpCall, name: str, version: str | None, verb: str | None
) -> bytes:
    if name:
        return dump(_about_model(catalog, call, name, version, verb))
    return dump(_about_server(catalog, call, call.path.removesuffix("/")))


def _about_model(
    catalog: Catalog, call: HttpCall, name: str, version: str | None, verb: str | None
) -> object:
    _begin(call, "GET", verb or "metadata")
    try:
        model = call.model = find_model(catalog, name, version)
    except NotFound as error:
        if verb != "ready":
            raise
        call.reply_status = _NOT_READY
        return {"name": name, "ready": False, "error": str(error)}
    if verb == "ready":
        return {"name": name, "ready": True}
    if verb == "config":
        return documents.model_config(model)
    return documents.model_metadata(catalog, model, one_version=bool(version))


def _about_server(catalog: Catalog, call: HttpCall, path: str) -> object:
    match path:
        case "/v2":
            _begin(call, "GET", "server_metadata")
            return documents.server_metadata()
        case "/v2/health/live":
            _begin(call, "GET", "health")
            return {"live": True}
        case "/v2/health/ready":
            _begin(call, "GET", "health")
            if catalog.draining:
                call.reply_status = _NOT_READY
            return {"ready": not catalog.draining}
        case "/v2/repository/index":
            _begin(call, "POST", "index")
            only_ready = parse_object(call.take_body() or b"{}").get("ready", False)
            if type(only_ready) is not bool:
                raise InvalidRequest(f"'ready' must be a boolean, but is {describe(only_ready)}.")
            return list(documents.repository_index(catalog, only_ready=only_ready))
    if control := _CONTROL.fullmatch(path):
        raise documents.no_model_control(control[2], control[1])
    raise NotFound(
        f"There is no route {quoted(path)}. Open Inference has /v2, /v2/health/live and /ready, "
        "/v2/repository/index, and /v2/models/NAME[/versions/N] with /infer, /ready and /config."
    )


def _begin(call: HttpCall, method: str, operation: str) -> None:
    if call.method != method:
        raise InvalidRequest(f"Use {method} on {quoted(call.path)}, not {call.method}.")
    call.operation = operation


OPEN_INFERENCE_REST = HttpProtocol(
    "open_inference", _claims, _answer, STATUS_CODES, _is_shareable, compresses=True
)
