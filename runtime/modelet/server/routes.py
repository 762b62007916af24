"""The route table of each port, with what only a server has: its pages, metrics and status."""

import asyncio
import re
from collections.abc import Callable, Sequence

from starlette.types import ASGIApp, Message

from modelet.histograms import CONTENT_TYPE
from modelet.protocols.common import get_and_head, probe_routes
from modelet.protocols.json.codec import dump
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings, Route, WireProtocol
from modelet.protocols.table import RouteTable
from modelet.server.settings import ServerSettings
from modelet.server.status import status_document
from modelet.server.telemetry.metrics import Metrics
from modelet.serving.catalog import Catalog
from modelet.spec import pod_api
from modelet.transport.http.call import HttpCall


def public_table(settings: ServerSettings, extra: Sequence[Route]) -> RouteTable:
    docs: ASGIApp | None = None

    async def page(catalog: Catalog, call: HttpCall) -> bytes:
        nonlocal docs
        docs = docs or await asyncio.to_thread(_load_docs, catalog, table)
        return await _call_asgi(docs, call)

    for_protocols = ProtocolSettings(settings.tensorflow, settings.reload_config)
    table = route_table(for_protocols, page=page, extra=extra)
    return table


def admin_table(routes: Sequence[Route]) -> RouteTable:
    return RouteTable([WireProtocol("", [*probe_routes(), *routes])])


def admin_routes(
    metrics: Metrics, settings: ServerSettings, read_load: Callable[[], pod_api.Load] | None
) -> list[Route]:
    async def scrape(catalog: Catalog, call: HttpCall) -> bytes:
        call.reply_type = CONTENT_TYPE
        return metrics.scrape()

    async def status(catalog: Catalog, call: HttpCall) -> bytes:
        return dump(status_document(catalog, settings.revision))

    async def load(catalog: Catalog, call: HttpCall) -> bytes:
        assert read_load
        return read_load().model_dump_json(by_alias=True).encode()

    answers = {"/metrics": scrape, "/status": status}
    if settings.tensorflow_metrics_path:
        answers[settings.tensorflow_metrics_path] = scrape
    if read_load:
        answers[pod_api.LOAD_PATH] = load
    return [
        route
        for path, answer in answers.items()
        for route in get_and_head(re.escape(path), "other", answer)
    ]


def _load_docs(catalog: Catalog, table: RouteTable) -> ASGIApp:
    """Importing FastAPI would be a third of the server's start, and few pods ever need it."""
    from modelet.server.docs import docs_app

    return docs_app(catalog, table)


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
