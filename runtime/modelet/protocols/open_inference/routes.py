"""The routes under `/v2`, and the protocol as a whole."""

from collections.abc import Awaitable

from modelet.errors import InvalidRequest, NotFound, RequestError, quoted
from modelet.offload import offload
from modelet.protocols.json.codec import dump, parse_object
from modelet.protocols.open_inference import documents, openapi
from modelet.protocols.open_inference.grpc import inference_service
from modelet.protocols.open_inference.lookup import find_model, find_ready
from modelet.protocols.open_inference.rest_infer import infer
from modelet.protocols.routes import ANY_METHOD, ProtocolSettings, Route, WireProtocol, lease
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.transport.http.call import HttpCall
from modelet.values import describe

_MODEL = r"/v2/models/(?P<name>[^/]+)(?:/versions/(?P<version>[^/]+))?"
_CONTROL = r"/v2/repository/models/(?P<name>[^/]+)/(?P<verb>load|unload)/?"
_NOT_READY = 400  # As in Triton.


def open_inference(settings: ProtocolSettings) -> WireProtocol:
    return WireProtocol(
        "open_inference",
        [
            Route("POST", f"{_MODEL}/infer/?", "infer", "inference", _infer),
            Route("GET", f"{_MODEL}/ready/?", "ready", "probe", _model_ready),
            Route("GET", f"{_MODEL}/config/?", "config", "metadata", _model_config),
            Route("GET", f"{_MODEL}/?", "metadata", "metadata", _model_metadata),
            Route("GET", "/v2/?", "server_metadata", "metadata", _server_metadata),
            Route("GET", "/v2/health/live/?", "health", "probe", _server_live),
            Route("GET", "/v2/health/ready/?", "health", "probe", _server_ready),
            Route("POST", "/v2/repository/index/?", "index", "metadata", _index),
            Route(ANY_METHOD, _CONTROL, "", "metadata", _control),
            *inference_service(),
        ],
        prefixes=("/v2/",),
        no_route=_no_route,
        compresses=True,
        openapi=lambda model, named: openapi.operations(model),
    )


def _infer(catalog: Catalog, call: HttpCall) -> Awaitable[bytes]:
    return infer(_find(catalog, call), call)


async def _model_ready(catalog: Catalog, call: HttpCall) -> bytes:
    name = call.params["name"]
    try:
        call.model = find_ready(catalog, name, call.params.get("version"))
    except NotFound as error:
        call.reply_status = _NOT_READY
        return dump({"name": name, "ready": False, "error": str(error)})
    return dump({"name": name, "ready": True})


async def _model_config(catalog: Catalog, call: HttpCall) -> bytes:
    return dump(documents.model_config(_find(catalog, call)))


async def _model_metadata(catalog: Catalog, call: HttpCall) -> bytes:
    model, one_version = _find(catalog, call), "version" in call.params
    return dump(documents.model_metadata(catalog, model, one_version=one_version))


async def _server_metadata(catalog: Catalog, call: HttpCall) -> bytes:
    return dump(documents.server_metadata())


async def _server_live(catalog: Catalog, call: HttpCall) -> bytes:
    if not (is_alive := catalog.is_alive):
        call.reply_status = _NOT_READY
    return dump({"live": is_alive})


async def _server_ready(catalog: Catalog, call: HttpCall) -> bytes:
    if not (is_ready := catalog.is_ready):
        call.reply_status = _NOT_READY
    return dump({"ready": is_ready})


async def _index(catalog: Catalog, call: HttpCall) -> bytes:
    only_ready = (await offload(parse_object, call.take_body() or b"{}")).get("ready", False)
    if type(only_ready) is not bool:
        raise InvalidRequest(f"'ready' must be a boolean, but is {describe(only_ready)}.")
    return dump(list(documents.repository_index(catalog, only_ready=only_ready)))


async def _control(catalog: Catalog, call: HttpCall) -> bytes:
    raise documents.no_model_control(call.params["verb"], call.params["name"])


def _find(catalog: Catalog, call: HttpCall) -> ServedModel:
    return lease(call, find_model, catalog, call.params["name"], call.params.get("version"))


def _no_route(call: HttpCall, right_method: str | None) -> RequestError:
    if right_method:
        return InvalidRequest(f"Use {right_method} on {quoted(call.path)}, not {call.method}.")
    return NotFound(
        f"There is no route {quoted(call.path.removesuffix('/'))}. Open Inference has /v2, "
        "/v2/health/live and /ready, /v2/repository/index, and /v2/models/NAME[/versions/N] with "
        "/infer, /ready and /config."
    )
