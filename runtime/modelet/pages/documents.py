"""The documents that describe a server's models and routes. Unlike the pages, they need a token."""

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse

from modelet.errors import NotFound, quoted
from modelet.pages.models import describe_model, list_models
from modelet.protocols.errors import no_such_route
from modelet.protocols.json.codec import dump
from modelet.protocols.openapi.document import Site, large_example, openapi_document
from modelet.protocols.openapi.example_inputs import dump_examples
from modelet.protocols.openapi.operation import EXAMPLE_PATH
from modelet.protocols.tfdeploy.openapi import swagger_document


def documents_app() -> FastAPI:
    """Each is made for its request, in a thread: a cache would keep old versions loaded."""
    app = FastAPI(openapi_url=None, redirect_slashes=False)

    @app.exception_handler(404)
    @app.exception_handler(NotFound)
    async def explain(request: Request, error: Exception) -> Response:
        if not isinstance(error, NotFound):
            error = no_such_route(request.method, request.scope["path"])
        return JSONResponse({"error": str(error)}, 404)

    @app.get("/page/models.json")
    def models(request: Request) -> Response:
        return _json(dump(list_models(request.state.catalog, request.state.needs_token)))

    @app.get("/page/model.json")
    def one_model(request: Request, name: str = "", version: str = "") -> Response:
        entry = request.state.catalog.entry(name)
        number = next((each for each in entry.loaded if str(each) == version), None)
        if version and number is None:
            raise NotFound(f"Model {name!r} has not loaded version {quoted(version)}.")
        return _json(dump(describe_model(request.state.catalog.find(name, number), entry)))

    @app.get("/openapi.json")
    def openapi(request: Request, model: str = "") -> Response:
        state = request.state
        site = Site(state.table(), state.prefix, state.needs_token)
        return _json(dump_examples(openapi_document(state.catalog, site, only=model)))

    @app.get(EXAMPLE_PATH)
    def example(
        request: Request, model: str = "", operation: str = "", index: str = ""
    ) -> Response:
        body = large_example(request.state.catalog, request.state.table(), model, operation, index)
        response = _json(dump_examples(body))
        response.headers["content-disposition"] = 'attachment; filename="request.json"'
        return response

    @app.get("/swagger.json")
    def swagger(request: Request) -> Response:
        model, prefix = request.state.catalog.first, request.state.prefix
        return _json(dump_examples(swagger_document(model, prefix, named=False)))

    @app.get("/models/{name}/swagger.json")
    def swagger_of(request: Request, name: str) -> Response:
        model, prefix = request.state.catalog.find(name), request.state.prefix
        return _json(dump_examples(swagger_document(model, prefix, named=True)))

    return app


def _json(body: bytes) -> Response:
    return Response(body, headers={"cache-control": "no-store"}, media_type=JSONResponse.media_type)
