"""The routes that belong to no protocol: probes, metrics, status and the documentation."""

import asyncio

from starlette.types import ASGIApp, Message

from modelet.errors import NotFound, quoted
from modelet.protocols.http import HttpCall
from modelet.protocols.json.codec import dump
from modelet.server.settings import ServerSettings
from modelet.server.status import status_document
from modelet.server.telemetry.metrics import CONTENT_TYPE, Metrics
from modelet.serving.catalog import Catalog

_ALIVE = dump({"status": "alive"})


class Pages:
    def __init__(self, catalog: Catalog, metrics: Metrics, settings: ServerSettings) -> None:
        self._catalog = catalog
        self._metrics = metrics
        self._settings = settings
        self._docs: ASGIApp | None = None

    async def answer(self, call: HttpCall, *, public: bool, admin: bool) -> bytes:
        """`public` and `admin` say which routes the port has, beside the probes."""
        if call.method not in ("GET", "HEAD"):
            raise no_such_route(call.method, call.path)
        if call.path == "/":
            call.add_header(b"vary", b"Accept")
            if not public or b"text/html" not in call.headers.get(b"accept", b""):
                return _ALIVE
        if call.path == "/healthz":
            return _ALIVE
        if call.path == "/readyz":
            call.reply_status = 503 if self._catalog.draining else 200
            return dump({"status": "draining" if self._catalog.draining else "ready"})
        if admin and call.path in ("/metrics", self._settings.tensorflow_metrics_path):
            call.reply_type = CONTENT_TYPE
            return self._metrics.scrape()
        if admin and call.path == "/status":
            return dump(status_document(self._catalog, self._settings.revision))
        if not public:
            raise no_such_route(call.method, call.path)
        self._docs = self._docs or await asyncio.to_thread(self._load_docs)
        return await _call_asgi(self._docs, call)

    def _load_docs(self) -> ASGIApp:
        """Importing FastAPI would be a third of the server's start, and few pods ever need it."""
        from modelet.server.docs import docs_app

        return docs_app(self._catalog, self._settings.tensorflow, no_such_route)


def no_such_route(method: str, path: str) -> NotFound:
    return NotFound(
        f"There is no route {method} {quoted(path)}. Models answer on the HTTP port, under "
        "/v1/models/NAME and the other routes at /docs."
    )


async def _call_asgi(app: ASGIApp, call: HttpCall) -> bytes:
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.4"},
        "http_version": "1.1",
        "method": "GET",  # For HEAD, the connection leaves the body out.
        "path": call.path,
        "query_string": call.query,
        "headers": list(call.headers.items()),
    }
    chunks = []

    async def receive() -> Message:
        return {"type": "http.request"}

    async def send(message: Message) -> None:
        chunks.append(message.get("body", b""))
        call.reply_status = message.get("status", call.reply_status)
        for name, value in message.get("headers", ()):
            if name == b"content-type":
                call.reply_type = value
            elif name != b"content-length":
                call.add_header(name, value)

    await app(scope, receive, send)
    return b"".join(chunks)
