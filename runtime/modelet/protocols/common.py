"""The routes that belong to no protocol: probes, pages, documents, and a browser's preflight."""

from functools import partial

from modelet.protocols.errors import no_such_route
from modelet.protocols.json.codec import dump
from modelet.protocols.routes import Answer, Kind, Route
from modelet.serving.catalog import Catalog
from modelet.transport.http.call import HttpCall

_FILES = r"/docs(/.*)?|/page/[^/]+\.(css|js)"
_DOCUMENTS = r"/page/models?\.json|/openapi(\.json|/.*)|(/models/[^/]+)?/swagger\.json"
_ALIVE = dump({"status": "alive"})


def get_and_head(path: str, kind: Kind, answer: Answer) -> list[Route]:
    return [Route(method, path, "", kind, answer) for method in ("GET", "HEAD")]


def probe_routes(files: Answer | None = None) -> list[Route]:
    """`files` answers a browser that asks for `/`."""
    return [
        *get_and_head("/", "probe", partial(_root, files)),
        *get_and_head("/healthz", "probe", _alive),
        *get_and_head("/readyz", "probe", _ready),
    ]


def page_routes(files: Answer | None, documents: Answer | None) -> list[Route]:
    """A page's files are the same for every service, so fetching one is no more than a probe."""
    return [
        PREFLIGHT,
        *get_and_head(_FILES, "probe", files or _no_page),
        *get_and_head(_DOCUMENTS, "page", documents or _no_page),
    ]


def allow_any_origin(call: HttpCall, *, with_token: bool) -> None:
    """TensorFlow Serving's CORS, which is only for the routes under `/v1/`."""
    if call.path.startswith(("/v1/", "/V1/")):
        call.add_header(b"access-control-allow-origin", b"*")
        call.add_header(b"access-control-allow-methods", b"POST, GET")
        call.add_header(
            b"access-control-allow-headers", b"Content-Type" + b", Authorization" * with_token
        )


async def _root(files: Answer | None, catalog: Catalog, call: HttpCall) -> bytes:
    call.add_header(b"vary", b"Accept")
    if files and b"text/html" in call.headers.get(b"accept", b""):
        return await files(catalog, call)
    return _ALIVE


async def _alive(catalog: Catalog, call: HttpCall) -> bytes:
    if catalog.is_alive:
        return _ALIVE
    call.reply_status = 503
    return dump({"status": "no worker process"})


async def _ready(catalog: Catalog, call: HttpCall) -> bytes:
    if catalog.is_ready:
        return dump({"status": "ready"})
    call.reply_status = 503
    return dump({"status": "draining" if catalog.draining else "no worker process"})


async def _no_page(catalog: Catalog, call: HttpCall) -> bytes:
    raise no_such_route(call.method, call.path)


async def _preflight(catalog: Catalog, call: HttpCall) -> bytes:
    """It succeeds whether or not CORS is on; a browser then looks for the headers."""
    if call.headers.get(b"origin", b"").startswith((b"http://", b"https://")):
        return dump({})
    call.reply_status = 400
    return dump({"error": "OPTIONS needs an Origin header with an http(s) URL."})


PREFLIGHT = Route("OPTIONS", "/[vV]1/.*", "", "page", _preflight)
