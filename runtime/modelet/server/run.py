"""Runs the server until it is told to stop, and loses no request when it does."""

import asyncio
import logging
import math
import signal
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from socket import socket
from ssl import SSLContext
from types import FrameType
from typing import Any, cast

import uvicorn
import uvloop

from modelet.errors import ModelNotFound
from modelet.gate import preparations
from modelet.limits import LIMITS
from modelet.loading.sources import ModelSource
from modelet.loading.versions.manager import ModelManager
from modelet.logs import WarnOnce
from modelet.protocols.registry import rpc_services
from modelet.server.app import App
from modelet.server.pod import Pod
from modelet.server.rpc_calls import RpcCalls
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.metrics import Metrics
from modelet.server.telemetry.observers import RequestObserver, observers
from modelet.server.telemetry.tensorflow_metrics import TensorflowMetrics
from modelet.server.tokens import TokenAuth, Tokens
from modelet.serving.catalog import Catalog
from modelet.serving.heap import collect_garbage_rarely, keep_buffers_for_reuse, trim_heap
from modelet.spec.inference import Inference
from modelet.transport.certificate import Certificate
from modelet.transport.grpc.server import RpcServer
from modelet.transport.http.connection import Connection, Respond
from modelet.transport.http.reader import HeadCheck
from modelet.transport.listeners import Listeners, address_of, allow_all_descriptors

logger = logging.getLogger(__name__)

_SECRETS_SECONDS = 1
_HANDSHAKE_SECONDS = 10


class _HttpServer(uvicorn.Server):
    def __init__(
        self, config: uvicorn.Config, catalog: Catalog, tls: dict[socket, SSLContext]
    ) -> None:
        super().__init__(config)
        self._tls = tls
        self.stopping = asyncio.Event()
        self._catalog = catalog
        self._loop = asyncio.get_running_loop()

    async def startup(self, sockets: list[socket] | None = None) -> None:
        """uvicorn would give the admin port TLS too."""
        await super().startup([each for each in sockets or () if each not in self._tls])
        connection = partial(cast(Any, self.config.http), server_state=self.server_state)
        for listener, context in self._tls.items():
            self.servers.append(
                await self._loop.create_server(
                    connection,
                    sock=listener,
                    ssl=context,
                    backlog=self.config.backlog,
                    ssl_handshake_timeout=_HANDSHAKE_SECONDS,
                    ssl_shutdown_timeout=LIMITS.transfer_seconds,  # With the last reply.
                )
            )

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Unlike uvicorn's, this does not raise the signal again, so a drained server exits 0."""
        if sig == signal.SIGINT:
            # Nothing routes to a terminal, so there is nothing to wait for but running requests.
            self.config.timeout_lame_duck = 0
            self.force_exit = self.should_exit
        self.should_exit = self._catalog.draining = True
        self._loop.call_soon_threadsafe(self.stopping.set)


def run(
    manager: ModelManager,
    sources: Sequence[ModelSource],
    listeners: Listeners,
    settings: ServerSettings,
    *,
    admit: Callable[[Catalog], None] | None = None,
) -> None:
    """Load the models, and serve them unless `admit` raises.

    On SIGTERM: go unready, serve on for the drain time, finish what is queued, and return.
    """
    kind = TensorflowMetrics if settings.tensorflow_metrics_path else Metrics
    metrics = kind(manager.catalog, settings.revision)
    manager.preparations += preparations(settings.tensorflow, replay_warmup=settings.replay_warmup)
    manager.preparations.append(metrics.watch)  # Last, so that warming up is not counted.
    with observers(settings.revision) as told:  # Their settings may be wrong, so before the load.
        _load(manager, sources, wait=settings.wait_for_models)
        if admit:
            admit(manager.catalog)
        trim_heap()
        keep_buffers_for_reuse()
        # A user's code may leave tensors in cycles, which only a collection frees.
        if not any(source.spec.adapter and source.spec.adapter.runs_python for source in sources):
            collect_garbage_rarely()
        allow_all_descriptors()
        listeners.listen()
        timeouts = (source.spec.inference.timeout_seconds for source in sources)
        grace = math.ceil(max(timeouts, default=Inference().timeout_seconds)) + 1
        with manager.polling():
            uvloop.run(_serve(manager.catalog, metrics, told, listeners, settings, grace))
    logger.info("Stopped.")


def _load(manager: ModelManager, sources: Sequence[ModelSource], *, wait: bool) -> None:
    complaint = WarnOnce()
    while True:
        try:
            return manager.apply(sources)
        except ModelNotFound as error:
            if not wait:
                raise
            complaint.warn(f"{error} Waiting for it.")
        time.sleep(1)


def http_config(
    respond_on: Callable[[int], Respond],
    *,
    drain_seconds: int,
    grace_seconds: int,
    connection_seconds: float | None = None,
    admin_port: int | None = None,
    screen: HeadCheck | None = None,
) -> uvicorn.Config:
    """uvicorn listens, and sees to the drain. It calls no app, as our connections do that."""
    connection = partial(
        Connection,
        respond_on,
        connection_seconds=connection_seconds,
        admin_port=admin_port,
        screen=screen,
        admitted=set(),
    )
    return uvicorn.Config(
        respond_on,
        interface="asgi3",
        http=cast(Any, connection),
        ws="none",
        lifespan="off",
        log_config=None,
        proxy_headers=False,
        server_header=False,
        timeout_lame_duck=drain_seconds,
        timeout_graceful_shutdown=grace_seconds,
    )


def _keep_fresh(secret: Tokens | Certificate) -> None:
    asyncio.get_running_loop().call_later(_SECRETS_SECONDS, _keep_fresh, secret)
    secret.refresh()


async def _serve(
    catalog: Catalog,
    metrics: Metrics,
    told: Sequence[RequestObserver],
    listeners: Listeners,
    settings: ServerSettings,
    grace: int,
) -> None:
    admin_port, tokens, certificate = listeners.admin_port, settings.tokens, settings.certificate
    for secret in (tokens, certificate):
        if secret:
            _keep_fresh(secret)
    app = App(catalog, metrics, settings, has_admin_port=admin_port is not None, observers=told)
    pod = Pod(app, metrics, settings.routes, certificate) if settings.routes else None
    front = pod or app
    guard = (
        TokenAuth(tokens, front.public, allows_cors=settings.tensorflow.cors) if tokens else None
    )
    config = http_config(
        lambda port: front.admin if port == admin_port else (guard or front).public,
        screen=guard.refusal if guard else None,
        drain_seconds=settings.drain_seconds,
        grace_seconds=grace,
        connection_seconds=settings.connection_seconds,
        admin_port=admin_port,
    )
    tls = {listeners.http: certificate.http_context()} if certificate and listeners.http else {}
    http = _HttpServer(config, catalog, tls)
    services = rpc_services(settings.tensorflow, reload_config=settings.reload_config)
    calls = RpcCalls(catalog, metrics, settings.revision, pod=pod, tokens=tokens, observers=told)
    rpc = RpcServer(services, calls, connection_seconds=settings.connection_seconds)

    async def stop_rpc() -> None:
        await http.stopping.wait()
        await rpc.drain(delay=config.timeout_lame_duck, grace=grace)

    with http.capture_signals():
        rpc_address = listeners.release_grpc_address()
        credentials = certificate.grpc_credentials() if certificate else settings.grpc_credentials
        await rpc.start(rpc_address, credentials)
        logger.info("gRPC is at %s", rpc_address)
        if listeners.admin:
            logger.info("Metrics and status are at http://%s", address_of(listeners.admin))
        if listeners.http:
            first = next(iter(catalog.entries), "NAME")
            scheme = "https" if tls else "http"
            logger.info(
                "Serving at %s://%s/v1/models/%s", scheme, address_of(listeners.http), first
            )
        stopping_rpc = asyncio.create_task(stop_rpc())
        async with pod.following_guidance() if pod else nullcontext():
            await http.serve(listeners.sockets)
            if http.force_exit:
                await rpc.abort()
            await stopping_rpc
