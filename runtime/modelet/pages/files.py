"""The pages' own files. They tell nothing about a service, so anyone gets them, from a pod or from
the activator."""

from functools import cache
from hashlib import sha256
from importlib.resources import files
from pathlib import PurePath

from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse, RedirectResponse

from modelet.protocols.errors import no_such_route

_OWN = files(__package__) / "static"
_FILES = {
    "/": _OWN / "index.html",
    "/docs": _OWN / "docs.html",
    **{f"/page/{each.name}": each for each in _OWN.iterdir()},
    **{
        f"/docs/{name}": files("fastapi_offline") / "static" / name
        for name in ("swagger-ui-bundle.js", "swagger-ui.css")
    },
}
_TYPES = {".html": "text/html", ".css": "text/css", ".js": "text/javascript"}
# The browser then holds a page to this server, whatever a model's names may contain.
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# It also refuses to read any string as markup, which Swagger UI needs for its Markdown.
_NO_MARKUP = "; require-trusted-types-for 'script'; trusted-types 'none'"


def files_app() -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.exception_handler(404)
    async def explain(request: Request, _: Exception) -> Response:
        return JSONResponse({"error": str(no_such_route("GET", request.scope["path"]))}, 404)

    @app.get("/{_:path}")
    def file(request: Request) -> Response:
        path, query = request.scope["path"], request.scope["query_string"].decode("latin-1")
        # All their links are relative, so each page has one address.
        if path == "/docs/" or request.state.lacks_slash:
            to = "../docs" if path == "/docs/" else f"./{PurePath(request.state.prefix).name}/"
            return RedirectResponse(f"{to}?{query}" if query else to)
        if path not in _FILES:
            raise HTTPException(404)
        content, tag = _read(path)
        headers = {
            "etag": tag,
            "cache-control": "no-cache",
            "content-security-policy": _POLICY + _NO_MARKUP * (path == "/"),
            "x-content-type-options": "nosniff",
        }
        media_type = _TYPES[PurePath(_FILES[path].name).suffix]
        if tag in request.headers.get("if-none-match", ""):
            return Response(None, 304, headers, media_type)
        return Response(content, 200, headers, media_type)

    return app


@cache
def _read(path: str) -> tuple[bytes, str]:
    """With a tag from its content, as an image's files have the same date in every release."""
    content = _FILES[path].read_bytes()
    return content, f'"{sha256(content).hexdigest()[:16]}"'
