"""The documents that describe the routes, and Swagger UI to try them in, all from this server."""

import base64
import hashlib
from html import escape
from importlib.resources import files

from fastapi import FastAPI, Request, Response
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse
from starlette.exceptions import HTTPException

from modelet.errors import NotFound
from modelet.protocols.errors import no_such_route
from modelet.protocols.openapi.document import large_example, openapi_document
from modelet.protocols.openapi.example_inputs import dump_examples
from modelet.protocols.openapi.operation import EXAMPLE_PATH
from modelet.protocols.table import RouteTable
from modelet.protocols.tfdeploy.openapi import swagger_document
from modelet.serving.catalog import Catalog

_ASSETS = ("swagger-ui-bundle.js", "swagger-ui.css")

_SCRIPT = """
const model = document.body.dataset.model;
document.querySelector("#model")?.addEventListener("change", (event) => event.target.form.submit());
SwaggerUIBundle({
  url: "/openapi.json" + (model ? "?" + new URLSearchParams({model}) : ""),
  dom_id: "#routes",
  validatorUrl: null,
  defaultModelsExpandDepth: -1,
  displayRequestDuration: true,
});
"""
_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="/docs/swagger-ui.css">
<style>
  body {{ margin: 0; font-family: sans-serif; }}
  form {{ padding: 12px 20px; background: #3b4151; color: white; }}
  form select {{ margin-left: 8px; padding: 4px; max-width: 60%; font-size: inherit; }}
  #routes .info {{ margin: 30px 0 10px; }}
  #routes .info p {{ font-size: 16px; }}
  #routes .parameters-container:not(:has(table)) {{ display: none; }}
  #routes .opblock-description li {{ font-size: 14px; line-height: 1.7; }}
  #routes .opblock-description code {{ padding: 1px 4px; font-size: 13px; }}
  /* Once there is a real reply, a made-up one below it would only confuse. */
  #routes .responses-inner:has(.live-responses-table) > table,
  #routes .responses-inner > div > h4 {{ display: none; }}
  #routes textarea {{ min-height: 220px; }}
</style>
<body data-model="{model}">
{chooser}
<div id="routes"></div>
<script src="/docs/swagger-ui-bundle.js"></script>
<script>{script}</script>
</body>
</html>
"""
_SCRIPT_HASH = base64.b64encode(hashlib.sha256(_SCRIPT.encode()).digest()).decode()
# The browser then holds the page to this server, whatever a model's names may contain.
_POLICY = (
    f"default-src 'self'; script-src 'self' 'sha256-{_SCRIPT_HASH}'; "
    "style-src 'self' 'unsafe-inline'; img-src 'self' data:"
)


def docs_app(catalog: Catalog, table: RouteTable) -> FastAPI:
    """Documents are made for each request, in a thread: a cache would keep old versions loaded."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.exception_handler(404)
    @app.exception_handler(NotFound)
    async def explain(request: Request, error: Exception) -> Response:
        if not isinstance(error, NotFound):
            error = no_such_route(request.method, request.scope["path"])
        return JSONResponse({"error": str(error)}, 404)

    @app.get("/")
    @app.get("/docs")
    @app.get("/docs/")
    async def page(model: str = "") -> Response:
        return _page(catalog, model)

    @app.get("/docs/{name}")
    async def asset(name: str) -> Response:
        if name not in _ASSETS:
            raise HTTPException(404)
        return FileResponse(str(files("fastapi_offline") / "static" / name))

    @app.get("/openapi.json")
    def openapi(model: str = "") -> Response:
        return _json(openapi_document(catalog, table, only=model))

    @app.get(EXAMPLE_PATH)
    def example(model: str = "", operation: str = "", index: str = "") -> Response:
        response = _json(large_example(catalog, table, model, operation, index))
        response.headers["content-disposition"] = 'attachment; filename="request.json"'
        return response

    @app.get("/swagger.json")
    def swagger() -> Response:
        return _json(swagger_document(catalog.first, named=False))

    @app.get("/models/{name}/swagger.json")
    def swagger_of(name: str) -> Response:
        return _json(swagger_document(catalog.find(name), named=True))

    return app


def _json(document: object) -> Response:
    return Response(dump_examples(document), media_type=JSONResponse.media_type)


def _page(catalog: Catalog, wanted: str) -> Response:
    """Shows one model at a time, as Swagger UI cannot draw the routes of a thousand."""
    names = [entry.name for entry in catalog.entries.values() if entry.loaded]
    shown = catalog.find(wanted).name if wanted else next(iter(names), "")
    options = "".join(
        f'<option value="{escape(name)}"{" selected" * (name == shown)}>{escape(name)}</option>'
        for name in names
    )
    chooser = (
        f'<form action="/docs"><label>This server has {len(names)} models. Show:'
        f'<select id="model" name="model">{options}</select></label></form>'
    )
    html = _PAGE.format(
        title=escape(f"{shown} - Modelet" if shown else "Modelet"),
        model=escape(shown),
        chooser=chooser if len(names) > 1 else "",
        script=_SCRIPT,
    )
    return HTMLResponse(html, headers={"content-security-policy": _POLICY})
