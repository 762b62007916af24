"""The running operator: watches fill the cache and the queue, and the Lease's holder works it off.

A standby watches too, so that it can act as soon as it takes over.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from functools import partial
from typing import Any

import aiohttp

from modelet_operator import metrics
from modelet_operator.exposure.discovery import Entrances
from modelet_operator.gpu.inventory import GpuCensus
from modelet_operator.health import Health
from modelet_operator.kube.api import API_FAILURES, Api
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.lease import Lease
from modelet_operator.kube.login import Login, connect, load_login
from modelet_operator.kube.watches import Watches, lane_of
from modelet_operator.kube.workqueue import Lane, WorkQueue
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.names import Key
from modelet_operator.options import Options
from modelet_operator.pods.admin_port import open_session
from modelet_operator.pods.status_poller import Survey
from modelet_operator.preflight import require_access, require_valid_defaults
from modelet_operator.reconcile.reconciler import Reconciler
from modelet_operator.scaling.ports import Ports
from modelet_operator.scaling.scaler import Scaler

# They share one thread, so each busy worker in another lane slows an edit down.
_WORKERS = {
    Lane.EDIT: 8,
    Lane.NEW: 24,
    Lane.PROGRESS: 4,
    Lane.FIRST_STATUS: 4,
    Lane.RESYNC: 2,
    Lane.RETRY: 4,
}
_SURVEY_WORKERS = 8
# A pod that does not answer holds one of these up for seconds, and an activator holds one for good.
_METER_WORKERS = 64
_ACTIVATOR_WORKERS = 32
_MISSED_WATCHES = 3


async def run_operator(defaults: PodDefaults, options: Options) -> None:
    """Returns on SIGTERM or SIGINT. Raises ModeletError if it cannot start, or cannot go on."""
    login = await load_login()
    async with connect(login) as cluster, open_session() as pods:
        api = Api(cluster, login.host)
        await require_access(api, options.namespaces)
        namespace = next(iter(options.namespaces), options.lease.namespace)
        await require_valid_defaults(api, defaults, namespace)
        await _Operator(login, defaults, options, cluster=cluster, pods=pods).run()


class _Operator:
    def __init__(
        self,
        login: Login,
        defaults: PodDefaults,
        options: Options,
        *,
        cluster: aiohttp.ClientSession,
        pods: aiohttp.ClientSession,
    ) -> None:
        self._options = options
        self._leading = asyncio.Event()
        self._cache = Cache()
        self._lease = Lease(
            Api(cluster, login.host),
            options.lease,
            identity=options.identity,
            seconds=options.lease_seconds,
        )
        api = Api(cluster, login.host, permit=self._lease.permit)
        self._survey = Survey(pods, on_change=partial(self._enqueue, lane=Lane.PROGRESS))
        namespace, name = options.lease
        self._scaler = Scaler(
            api,
            pods,
            namespace=namespace,
            activator_selector=options.activator_selector,
            on_change=partial(self._enqueue, lane=Lane.EDIT),
        )
        self._watches = Watches(
            login,
            self._cache,
            namespaces=options.namespaces,
            seconds=options.watch_seconds,
            on_change=self._enqueue,
        )
        self._entrances = Entrances(
            api,
            self._watches,
            namespaces=options.namespaces,
            seconds=options.watch_seconds,
            on_change=self._enqueue_exposed,
        )
        reconciler = Reconciler(
            api,
            defaults,
            self._survey,
            cache=self._cache,
            census=GpuCensus(api, may_list_nodes=not options.namespaces),
            scaler=self._scaler,
            ports=Ports(api, self._cache, Key(namespace, f"{name}-ports")),
            entrances=self._entrances,
            resync_seconds=options.resync_seconds,
        )
        self._queue: WorkQueue[Key] = WorkQueue(
            partial(_timed, reconciler.reconcile),
            expected_errors=API_FAILURES,
            retry_lane=Lane.RETRY,
        )

    async def run(self) -> None:
        health = Health(
            watches=self._watches,
            queue=self._queue,
            cache=self._cache,
            lease=self._lease,
            patience=_MISSED_WATCHES * self._options.watch_seconds,
        )
        async with health.served(self._options.health_host, self._options.health_port):
            workers = _start(
                *(self._queue.work(lane) for lane, count in _WORKERS.items() for _ in range(count)),
                *(self._survey.work() for _ in range(_SURVEY_WORKERS)),
                *(self._scaler.work() for _ in range(_METER_WORKERS)),
                *(self._scaler.activators.work() for _ in range(_ACTIVATOR_WORKERS)),
                self._scaler.activators.follow(),
            )
            # kopf comes last, as on its way out it waits for any task younger than itself.
            duties = _start(
                self._entrances.follow(),
                self._lead(),
                health.give_up_when_stuck(),
                self._watches.run(),
            )
            try:
                ended, _ = await asyncio.wait(duties, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await _stop(duties)
                await self._lease.release()
                await _stop(workers)
            ended.pop().result()

    async def _lead(self) -> None:
        await self._watches.all_open.wait()
        await self._entrances.first_look()
        await self._lease.acquire()
        self._leading.set()
        for entry in self._cache.resources():
            self._enqueue(entry.key, lane_of(entry.parsed(), otherwise=Lane.RESYNC))
        await self._lease.keep()

    def _enqueue_exposed(self) -> None:
        for entry in self._cache.resources():
            if "expose" in entry.parsed()["spec"]:
                self._enqueue(entry.key, Lane.PROGRESS)

    def _enqueue(self, key: Key, lane: Lane) -> None:
        if self._leading.is_set():
            self._queue.add(key, lane)


async def _timed(reconcile: Callable[[Key], Awaitable[float | None]], key: Key) -> float | None:
    began, result = time.monotonic(), "error"
    try:
        delay = await reconcile(key)
        result = "ok"
        return delay
    finally:
        metrics.RECONCILES.labels(result).observe(time.monotonic() - began)


def _start(*work: Coroutine[Any, Any, None]) -> list[asyncio.Task[None]]:
    return list(map(asyncio.create_task, work))


async def _stop(tasks: list[asyncio.Task[None]]) -> None:
    for task in tasks:
        task.cancel()
    await asyncio.wait(tasks)
