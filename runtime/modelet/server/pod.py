"""What a server does only in a pod: it has a route, reports its load, and may feed a canary."""

import asyncio
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

from modelet.forwarding.probes import counts_as_use
from modelet.protocols.http import HttpCall
from modelet.server.app import App
from modelet.server.identity import HTTP_HEADER, accept_http
from modelet.server.revision_config import RevisionConfigWatcher
from modelet.server.settings import PodIdentity
from modelet.server.telemetry.load_meter import LoadMeter
from modelet.server.telemetry.metrics import Metrics
from modelet.spec import pod_api
from modelet.transport.certificate import Certificate

if TYPE_CHECKING:
    from modelet.server.canary.router import CanaryRouter

logger = logging.getLogger(__name__)

_GUIDANCE_SECONDS = 0.5


class Pod:
    """Stands in front of the app. Create it as the server begins to listen."""

    def __init__(
        self, app: App, metrics: Metrics, routes: PodIdentity, certificate: Certificate | None
    ) -> None:
        self.route = routes.own
        self.meter = LoadMeter()
        self.hop: CanaryRouter | None = None
        """Set while there is a canary."""
        self._app = app
        self._metrics = metrics
        self._routes = routes
        self._trust = (lambda: certificate.pair) if certificate else None
        self._http_route = routes.own.encode()

    async def public(self, call: HttpCall) -> bytes:
        if HTTP_HEADER in call.headers:
            accept_http(self._http_route, call)
        if HTTP_HEADER in call.headers or call.refusal or not counts_as_use(call.method, call.path):
            return await self._app.public(call)
        self.meter.enter()
        try:
            if self.hop and (protocol := self._app.protocol_of(call.path)):
                body = await self.hop.offer_http(protocol, call)
                if body is not None:
                    return body
            return await self._app.public(call)
        finally:
            self.meter.leave()

    async def admin(self, call: HttpCall) -> bytes:
        if HTTP_HEADER in call.headers:
            accept_http(self._http_route, call)
        asks_for_load = call.path == pod_api.LOAD_PATH and call.method in ("GET", "HEAD")
        if not asks_for_load or HTTP_HEADER in call.headers or call.refusal:
            return await self._app.admin(call)
        load = self.meter.read(self.route)
        if self.hop:
            in_effect = {"canary_percent": self.hop.percent, "canary_pods": self.hop.pod_count}
            load = load.model_copy(update=in_effect)
        return load.model_dump_json(by_alias=True).encode()

    @asynccontextmanager
    async def following_guidance(self) -> AsyncIterator[None]:
        """Let it span the drain, which has forwarded requests to finish."""
        if not self._routes.canary:
            yield
            return
        following = asyncio.create_task(self._follow(self._routes.canary))
        following.add_done_callback(_log_failure)
        try:
            yield
        finally:
            following.cancel()
            await asyncio.wait([following])

    async def _follow(self, canary_route: str) -> None:
        guidance, hop = RevisionConfigWatcher(), None
        try:
            while True:
                share = guidance.canary_share()
                if share and not hop:
                    from modelet.server.canary.router import CanaryRouter

                    hop = CanaryRouter(canary_route, self._metrics.forwards, self._trust)
                if hop:  # It outlives a canary, to watch the requests that are still there.
                    hop.follow(share)
                self.hop = hop if share else None
                await asyncio.sleep(_GUIDANCE_SECONDS)
        finally:
            self.hop = None
            if hop:
                await hop.close()


def _log_failure(task: asyncio.Task[None]) -> None:
    if not task.cancelled() and (error := task.exception()):
        logger.error("This pod no longer feeds a canary", exc_info=error)
