"""Runs the server until it is asked to stop, and loses no request when it does."""

import asyncio
import logging
import math
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial

import uvloop

from modelet.budget import BUDGET
from modelet.errors import ModelNotFound
from modelet.gate import PodFiles, add_replay, before_serving
from modelet.heap import collect_garbage_rarely, keep_buffers_for_reuse, trim_heap
from modelet.loading.sources import ModelSource
from modelet.loading.versions.manager import ModelManager
from modelet.logs import WarnOnce
from modelet.server import identity
from modelet.server.dispatcher import Dispatcher
from modelet.server.memory import MemoryShare
from modelet.server.settings import ServerSettings
from modelet.server.telemetry.capture import Capture, open_capture
from modelet.server.telemetry.metrics import Metrics
from modelet.server.telemetry.observers import RequestObserver, open_observers
from modelet.server.telemetry.tensorflow_metrics import TensorflowMetrics
from modelet.server.tokens import Tokens
from modelet.serving.catalog import Catalog
from modelet.serving.model import ServedModel
from modelet.serving.version import ModelVersion
from modelet.spec.inference import Inference
from modelet.spec.uri import ClaimUri, ConfigMapUri, LocalPath
from modelet.transport.certificate import Certificate
from modelet.transport.grpc.server import GrpcServer
from modelet.transport.http.server import HttpServer, http_config
from modelet.transport.listeners import Listeners, address_of, allow_all_descriptors

logger = logging.getLogger(__name__)

_SECRETS_SECONDS = 1
# After each call to the kernel, the event loop waits this long for a thread that has the GIL.
_SWITCH_SECONDS = 0.001


def run(
    manager: ModelManager,
    sources: Sequence[ModelSource],
    listeners: Listeners,
    settings: ServerSettings,
    *,
    admit: Callable[[Catalog], None] | None = None,
    pod_files: PodFiles | None = None,
) -> None:
    """Load the models, and serve them unless `admit` raises.

    On SIGTERM: go unready, serve on for the drain time, finish what is queued, and return.
    """
    kind = TensorflowMetrics if settings.tensorflow_metrics_path else Metrics
    metrics = kind(manager.catalog, settings.revision)
    manager.before_serving += before_serving(
        settings.tensorflow, replay_warmup=settings.replay_warmup
    )
    require_replayed = add_replay(manager, sources, settings.tensorflow, pod_files)
    manager.before_serving.append(_keep_copy)
    manager.before_serving.append(metrics.watch)  # Last, so that warming up is not counted.
    allow_all_descriptors()
    # Their settings may be wrong, so before the load.
    with open_observers(settings.revision) as observers, open_capture(settings) as capture:
        if isinstance(metrics, TensorflowMetrics):
            observers.append(metrics.observe)
        _load(manager, sources, wait=settings.wait_for_models)
        if admit:
            admit(manager.catalog)
        require_replayed()
        trim_heap()
        manager.repeat(MemoryShare().follow, every=1)
        keep_buffers_for_reuse(BUDGET.limit // 16)
        collect_garbage_rarely()
        sys.setswitchinterval(_SWITCH_SECONDS)
        listeners.listen()
        timeouts = (source.spec.inference.timeout_seconds for source in sources)
        grace = math.ceil(max(timeouts, default=Inference().timeout_seconds)) + 1
        with manager.polling():
            uvloop.run(
                _serve(manager.catalog, metrics, observers, capture, listeners, settings, grace)
            )
    logger.info("Stopped.")


def _keep_copy(model: ServedModel) -> None:
    """Nobody else writes to what was downloaded."""
    is_shared = isinstance(model.source.spec.source, LocalPath | ClaimUri | ConfigMapUri)
    if is_shared and isinstance(model, ModelVersion):
        model.snapshot.keep_copy()


def _load(manager: ModelManager, sources: Sequence[ModelSource], *, wait: bool) -> None:
    warning = WarnOnce()
    while True:
        try:
            return manager.apply(sources)
        except ModelNotFound as error:
            if not wait:
                raise
            warning.warn(f"{error} Waiting for it.")
        time.sleep(1)


def _keep_fresh(secret: Tokens | Certificate) -> None:
    asyncio.get_running_loop().call_later(_SECRETS_SECONDS, _keep_fresh, secret)
    secret.refresh()


async def _serve(
    catalog: Catalog,
    metrics: Metrics,
    observers: Sequence[RequestObserver],
    capture: Capture | None,
    listeners: Listeners,
    settings: ServerSettings,
    grace: int,
) -> None:
    admin_port, tokens, certificate = listeners.admin_port, settings.tokens, settings.certificate
    for secret in (tokens, certificate):
        if secret:
            _keep_fresh(secret)
    dispatcher = Dispatcher(
        catalog,
        metrics,
        settings,
        has_admin_port=admin_port is not None,
        observers=observers,
        capture=capture,
    )
    config = http_config(
        lambda port: dispatcher.dispatch_admin if port == admin_port else dispatcher.dispatch,
        head_check=dispatcher.auth.check if dispatcher.auth else None,
        exposed_at=settings.exposed_at,
        drain_seconds=settings.drain_seconds,
        grace_seconds=grace,
        connection_seconds=settings.connection_seconds,
        admin_port=admin_port,
    )
    tls = {listeners.http: certificate.http_context()} if certificate and listeners.http else {}
    http = HttpServer(config, tls, on_signal=partial(setattr, catalog, "draining", True))
    rpc = GrpcServer(
        dispatcher.table.grpc_methods,
        dispatcher.dispatch,
        accepts=partial(identity.accepts, settings.identity),
        is_ready=lambda: catalog.is_ready,
        connection_seconds=settings.connection_seconds,
    )

    async def stop_rpc() -> None:
        await http.stopping.wait()
        await rpc.drain(delay=config.timeout_lame_duck, grace=grace)

    with http.capture_signals():
        await rpc.start(
            listeners.grpc, certificate.grpc_context() if certificate else settings.grpc_tls
        )
        logger.info("gRPC is at %s", address_of(listeners.grpc))
        if listeners.admin:
            logger.info("Metrics and status are at http://%s", address_of(listeners.admin))
        if listeners.http:
            first = next(iter(catalog.entries), "NAME")
            scheme = "https" if tls else "http"
            url = f"{scheme}://{address_of(listeners.http)}"
            logger.info("The page to try it in is at %s/", url)
            logger.info("Serving at %s/v1/models/%s", url, first)
        stopping_rpc = asyncio.create_task(stop_rpc())
        async with dispatcher.canary.following_config() if dispatcher.canary else nullcontext():
            await http.serve(listeners.sockets)
            if http.force_exit:
                await rpc.stop(0)
            await stopping_rpc
    for model in catalog.versions():
        model.close()  # Or the loop would wait for the runs that nobody waits for.
