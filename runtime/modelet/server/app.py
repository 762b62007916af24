"""Which route answers on which port."""

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from modelet.errors import NotFound
from modelet.protocols.registry import http_protocols
from modelet.server import cors
from modelet.server.docs import ALIVE, docs_routes
from modelet.server.inference import InferenceRoutes
from modelet.server.metrics import Metrics
from modelet.server.settings import ServerSettings
from modelet.server.status import status_document
from modelet.serving.catalog import Catalog


def create_app(
    catalog: Catalog, metrics: Metrics, settings: ServerSettings, *, admin_port: int | None
) -> ASGIApp:
    """With no `admin_port`, the admin routes share the port of the others."""
    revision = settings.revision
    protocols = http_protocols(settings.tensorflow)
    inference = InferenceRoutes(catalog, metrics, revision)
    probes, admin = _probe_routes(catalog), _admin_routes(catalog, metrics, settings)
    public = (docs_routes(catalog, settings.tensorflow), probes)
    public_app = _fastapi(*public, admin) if admin_port is None else _fastapi(*public)
    admin_app = public_app if admin_port is None else _fastapi(probes, admin)

    async def app(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["server"][1] == admin_port:
            return await admin_app(scope, receive, send)
        if scope["method"] == "OPTIONS" and cors.is_under_v1(scope):
            return await cors.preflight(scope)(scope, receive, send)
        for protocol in protocols:
            if protocol.claims(scope["path"]):
                return await inference.handle(protocol, scope, receive, send)
        return await public_app(scope, receive, send)

    return cors.allowing_any_origin(app) if settings.tensorflow.cors else app


def _fastapi(*routers: APIRouter) -> FastAPI:
    app = FastAPI(openapi_url=None)
    for router in routers:
        app.include_router(router)

    @app.exception_handler(HTTPException)
    async def explain(request: Request, error: HTTPException) -> Response:
        message = (
            f"{error.detail}: {request.method} {request.scope['path'][:120]!r}. "
            "Models answer on the HTTP port, under /v1/models/NAME and the other routes at /docs."
        )
        return JSONResponse({"error": message}, error.status_code, error.headers)

    @app.exception_handler(NotFound)
    async def no_such_model(request: Request, error: NotFound) -> Response:
        return JSONResponse({"error": str(error)}, 404)

    return app


def _probe_routes(catalog: Catalog) -> APIRouter:
    router = APIRouter()

    @router.get("/")
    @router.get("/healthz")
    async def alive() -> Response:
        return JSONResponse(ALIVE)

    @router.get("/readyz")
    async def ready() -> Response:
        if catalog.draining:
            return JSONResponse({"status": "draining"}, 503)
        return JSONResponse({"status": "ready"})

    return router


def _admin_routes(catalog: Catalog, metrics: Metrics, settings: ServerSettings) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics")
    async def scrape() -> Response:
        return Response(metrics.scrape(), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    if settings.tensorflow_metrics_path:
        router.get(settings.tensorflow_metrics_path)(scrape)

    @router.get("/status")
    async def status() -> Response:
        return JSONResponse(status_document(catalog, settings.revision))

    return router
