"""Which route answers on which port."""

from collections.abc import Callable

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, generate_latest
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from modelet.protocols.positional import POSITIONAL
from modelet.protocols.tensorflow.rest import TENSORFLOW_REST
from modelet.server.inference import InferenceRoutes
from modelet.server.metrics import Metrics
from modelet.server.status import status_document
from modelet.serving.model import Catalog

# In order: TensorFlow Serving claims all that is left under /v1/.
_PROTOCOLS = (POSITIONAL, TENSORFLOW_REST)


def create_app(
    catalog: Catalog, *, revision: str | None, admin_port: int | None, draining: Callable[[], bool]
) -> ASGIApp:
    """With no `admin_port`, the admin routes share the port of the others."""
    metrics = Metrics(catalog, revision)
    inference = InferenceRoutes(catalog, metrics, revision)
    probes, admin = _probe_routes(draining), _admin_routes(catalog, metrics, revision)
    admin_app = _fastapi(probes, admin)
    public_app = admin_app if admin_port is None else _fastapi(probes)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["server"][1] == admin_port:
            return await admin_app(scope, receive, send)
        for protocol in _PROTOCOLS:
            if protocol.claims(scope["path"]):
                return await inference.handle(protocol, scope, receive, send)
        return await public_app(scope, receive, send)

    return app


def _fastapi(*routers: APIRouter) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for router in routers:
        app.include_router(router)

    @app.exception_handler(HTTPException)
    async def explain(request: Request, error: HTTPException) -> Response:
        message = (
            f"{error.detail}: {request.method} {request.scope['path'][:120]!r}. "
            "Models answer under /v1/models/NAME and /v1/serving, on the HTTP port."
        )
        return JSONResponse({"error": message}, error.status_code, error.headers)

    return app


def _probe_routes(draining: Callable[[], bool]) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    @router.get("/healthz")
    async def alive() -> Response:
        return JSONResponse({"status": "alive"})

    @router.get("/readyz")
    async def ready() -> Response:
        if draining():
            return JSONResponse({"status": "draining"}, 503)
        return JSONResponse({"status": "ready"})

    return router


def _admin_routes(catalog: Catalog, metrics: Metrics, revision: str | None) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics")
    async def scrape() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    @router.get("/status")
    async def status() -> Response:
        return JSONResponse(status_document(catalog, revision))

    return router
