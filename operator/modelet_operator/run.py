"""The running operator: kopf watches, and its handlers only put a service's key in the queue.

Event handlers make kopf store nothing and add no finalizer.
"""

import asyncio
import warnings
from typing import Any

import aiohttp
import kopf
from kubernetes.aio import client, config

from modelet.errors import ModeletError
from modelet_operator.api import Api, ApiError
from modelet_operator.defaults import PodDefaults
from modelet_operator.kinds import INFERENCE_SERVICE, POD
from modelet_operator.names import NAME_LABEL, Key
from modelet_operator.ownership import CHILD_KINDS
from modelet_operator.reconcile import Reconciler
from modelet_operator.reports.survey import Survey, open_session
from modelet_operator.workqueue import WorkQueue

_WORKERS = 8
_WATCHED_BY_LABEL = (*CHILD_KINDS, POD)
_API_FAILURES = (ApiError, aiohttp.ClientError, TimeoutError)


async def run_operator(defaults: PodDefaults, *, health_url: str) -> None:
    """Returns on SIGTERM or SIGINT. Raises ModeletError if it cannot start."""
    login = await _load_login()
    async with client.ApiClient(login) as connection, open_session() as session:
        api = Api(connection)
        await _require_crd(api)
        survey = Survey(session, on_change=lambda key: queue.add(key))
        reconciler = Reconciler(api, defaults, survey)
        queue: WorkQueue[Key] = WorkQueue(reconciler.reconcile, expected_errors=_API_FAILURES)
        # They start before kopf, which on its way out waits for any task younger than itself.
        workers = [
            asyncio.create_task(work())
            for work in (queue.work, survey.work)
            for _ in range(_WORKERS)
        ]
        try:
            await kopf.operator(
                registry=_handlers(queue, login),
                settings=_settings(),
                standalone=True,
                clusterwide=True,
                liveness_endpoint=health_url,
            )
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)


async def _load_login() -> client.Configuration:
    login = client.Configuration()
    try:
        # It warns when there is no kubeconfig, which in a pod is the rule.
        with warnings.catch_warnings(action="ignore"):
            await config.load_config(client_configuration=login)  # type: ignore[no-untyped-call]
    except config.ConfigException as error:
        raise ModeletError(
            f"Cannot log in to Kubernetes: {error} Run in a pod, or set KUBECONFIG."
        ) from error
    return login


async def _require_crd(api: Api) -> None:
    """Without it kopf would watch nothing, and look healthy."""
    try:
        await api.check_access(INFERENCE_SERVICE)
    except _API_FAILURES as error:
        raise ModeletError(
            f"Cannot list {INFERENCE_SERVICE.plural}: {str(error) or 'timed out'}. The operator "
            "needs a reachable API server, and the CRD and role that the chart installs."
        ) from error


def _handlers(queue: WorkQueue[Key], login: client.Configuration) -> kopf.OperatorRegistry:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def share_login(**_: Any) -> kopf.ConnectionInfo:
        """Watches and writes must reach the same cluster. kopf asks again when a token expires."""
        header = await login.get_api_key_with_prefix("BearerToken")
        return kopf.ConnectionInfo(
            server=login.host,
            ca_path=login.ssl_ca_cert,
            insecure=not login.verify_ssl,
            token=header.partition(" ")[2] if header else None,
            certificate_path=login.cert_file,
            private_key_path=login.key_file,
        )

    @kopf.on.event(INFERENCE_SERVICE.api_version, INFERENCE_SERVICE.plural, registry=registry)
    async def on_service(meta: kopf.Meta, **_: Any) -> None:
        queue.add(Key(meta["namespace"], meta["name"]))

    async def on_child(meta: kopf.Meta, **_: Any) -> None:
        if name := meta.labels.get(NAME_LABEL):
            queue.add(Key(meta["namespace"], name))

    for kind in _WATCHED_BY_LABEL:
        kopf.on.event(kind.api_version, kind.plural, registry=registry)(on_child)
    return registry


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True
    settings.posting.enabled = False
    settings.networking.connect_timeout = 10
    settings.networking.request_timeout = 60
    settings.watching.server_timeout = 300
    settings.watching.client_timeout = 330
    settings.watching.chunk_size = 250
    # A handler's own label filter would apply only after every pod had been downloaded.
    for kind in _WATCHED_BY_LABEL:
        settings.watching.label_selectors[kind.api_version, kind.plural] = NAME_LABEL
    return settings
