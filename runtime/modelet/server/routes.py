"""The route table of each port, with what only a server has: its pages, metrics and status."""

import re
from collections.abc import Callable, Sequence

from modelet.histograms import CONTENT_TYPE
from modelet.pages.routes import answer_file, documents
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
    table: RouteTable = route_table(
        ProtocolSettings(settings.tensorflow, settings.reload_config),
        files=answer_file,
        documents=documents(lambda: table, needs_token=settings.tokens is not None),
        extra=extra,
    )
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
