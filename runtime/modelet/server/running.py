"""Runs the server until it is told to stop, and loses no request when it does."""

import logging
import math
import signal
from types import FrameType

import uvicorn

from modelet.server.app import create_app
from modelet.server.listeners import Listeners, url_of
from modelet.serving.model import Catalog

logger = logging.getLogger(__name__)

# Longer than clients and load balancers keep a connection idle, so that they close it first.
# If we did, a request could cross the close and fail.
_KEEP_ALIVE_SECONDS = 620


class _Server(uvicorn.Server):
    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again, so a drained server exits 0."""
        if sig == signal.SIGINT:
            # Nothing routes to a terminal, so there is nothing to wait for but running requests.
            self.config.timeout_lame_duck = 0
            self.force_exit = self.should_exit
        self.should_exit = True


def run(
    catalog: Catalog, listeners: Listeners, *, revision: str | None, drain_seconds: int
) -> None:
    """On SIGTERM: go unready, serve on for `drain_seconds`, finish what is queued, and return."""
    admin_port = listeners.admin.getsockname()[1] if listeners.admin else None
    app = create_app(
        catalog, revision=revision, admin_port=admin_port, draining=lambda: server.should_exit
    )
    longest_request = max(model.scheduler.settings.timeout_seconds for model in catalog.models)
    server: _Server = _Server(
        uvicorn.Config(
            app,
            loop="uvloop",
            http="httptools",
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
            timeout_lame_duck=drain_seconds,
            timeout_graceful_shutdown=math.ceil(longest_request) + 1,
        )
    )
    _announce(catalog, listeners)
    server.run(listeners.sockets)
    for model in catalog.models:
        model.close()
    logger.info("Stopped.")


def _announce(catalog: Catalog, listeners: Listeners) -> None:
    for model in catalog.models:
        hardware = model.hardware
        logger.info(
            "Loaded %r (%s) on %s; workers: %d, threads each: %d.",
            *(model.name, model.digest, hardware.device),
            *(hardware.workers, hardware.threads_per_worker),
        )
        for name, signature in model.signatures.items():
            if reason := signature.batcher.why_not_merged:
                logger.info(
                    "Requests to signature %r are not merged. %s.", name, reason.rstrip(".")
                )
    if listeners.admin:
        logger.info("Metrics and status are at %s", url_of(listeners.admin))
    logger.info("Serving at %s/v1/models/%s", url_of(listeners.http), catalog.first.name)
