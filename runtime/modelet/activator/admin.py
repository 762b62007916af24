"""The admin port: the activator's own probes, its metrics, and the demand for the operator."""

from collections.abc import Callable
from urllib.parse import parse_qs

from modelet.activator.http import failure
from modelet.activator.metrics import Metrics
from modelet.activator.routes import Routes
from modelet.errors import NotFound
from modelet.histograms import CONTENT_TYPE
from modelet.protocols.json.codec import dump
from modelet.spec.activator_api import DEMAND_PATH
from modelet.transport.http.call import HttpCall

READY = "ready"


class Admin:
    def __init__(self, routes: Routes, state: Callable[[], str]) -> None:
        """`state` gives READY, or a word for why not."""
        self._routes = routes
        self._state = state
        self._metrics = Metrics(routes)

    async def respond(self, call: HttpCall) -> bytes:
        if call.read_error:
            return failure(call, call.read_error)
        path = call.path if call.method in ("GET", "HEAD") else None
        if path == "/healthz":
            return dump({"status": "alive"})
        if path == "/readyz":
            state = self._state()
            call.reply_status = 200 if state == READY else 503
            return dump({"status": state})
        if path == "/metrics":
            call.reply_type = CONTENT_TYPE
            return self._metrics.scrape()
        if path == DEMAND_PATH:
            after = parse_qs(call.query.decode("latin-1")).get("after")
            demand = await self._routes.demand(after[0] if after else None)
            return demand.model_dump_json(by_alias=True).encode()
        known = f"GET /healthz, /readyz, /metrics and {DEMAND_PATH}"
        return failure(call, NotFound(f"The activator's admin port has only {known}."))
