"""The running operator: watches fill the cache and the queue, and the Lease's holder works it off.

A standby watches too, so that it can act as soon as it takes over.
"""

import asyncio
import re
import time
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import aiohttp

from modelet.errors import ModeletError
from modelet.spec import InferenceService
from modelet.spec.revision import revision_of
from modelet_operator import metrics, uninstall
from modelet_operator.exposure.discovery import IngressDiscovery
from modelet_operator.gpu.inventory import GpuInventory
from modelet_operator.health import Health
from modelet_operator.kube.api import API_FAILURES, Api, ApiError
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.kinds import DEPLOYMENT, INFERENCE_SERVICE, Key
from modelet_operator.kube.lease import Lease
from modelet_operator.kube.limit_ranges import LimitRanges
from modelet_operator.kube.login import Login, connect, load_login
from modelet_operator.kube.watches import Watches, lane_of
from modelet_operator.kube.workqueue import Lane, WorkQueue
from modelet_operator.manifests.children import build_deployment
from modelet_operator.manifests.defaults import PodDefaults, SpecDefaults
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.pods.admin_port import open_session
from modelet_operator.pods.status_poller import StatusPoller
from modelet_operator.reconcile.api_errors import lasting_problem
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
_STATUS_WORKERS = 8
# A pod that does not answer holds one of these up for seconds, and an activator holds one for good.
_LOAD_WORKERS = 64
_ACTIVATOR_WORKERS = 32
_MISSED_WATCHES = 3


@dataclass(frozen=True, kw_only=True)
class Options:
    """How the process is set up. What it puts in pods is in `PodDefaults`."""

    # Empty for the whole cluster.
    namespaces: tuple[str, ...]
    lease: Key
    identity: str
    # Finds the activator's pods, in the Lease's namespace.
    activator_selector: str | None
    lease_seconds: int
    watch_seconds: int
    resync_seconds: float
    status_seconds: float
    # If set, it ends once all services are awake, or after this long.
    uninstall_seconds: float | None
    health_host: str
    health_port: int


async def run_operator(defaults: PodDefaults, options: Options) -> None:
    """Returns on SIGTERM or SIGINT. Raises ModeletError if it cannot start, or cannot go on."""
    login = await load_login()
    async with connect(login) as cluster, open_session() as pods:
        api = Api(cluster, login.host)
        if options.uninstall_seconds:
            await uninstall.stop_installed_operator(api, options.lease)  # They share a name.
            options = replace(
                options, namespaces=await uninstall.still_there(api, options.namespaces)
            )
        await _require_access(api, options.namespaces)
        if not options.uninstall_seconds:
            namespace = next(iter(options.namespaces), options.lease.namespace)
            await _require_valid_defaults(api, defaults, namespace)
        await _Operator(login, defaults, options, cluster=cluster, pods=pods).run()


async def _require_access(api: Api, namespaces: Sequence[str]) -> None:
    """Without the CRD, kopf would watch nothing."""
    for namespace in namespaces or (None,):
        try:
            await api.check_access(INFERENCE_SERVICE, namespace)
        except API_FAILURES as error:
            raise ModeletError(
                f"Cannot list {INFERENCE_SERVICE.plural}: {str(error) or 'timed out'}. The "
                "operator needs a reachable API server, and the CRD and role that the chart "
                "installs."
            ) from error


async def _require_valid_defaults(api: Api, defaults: PodDefaults, namespace: str) -> None:
    """Only the API server can judge the parts of a pod. Without a dry run now, a slip in them would
    stall every new revision, and be blamed on a spec that does not have it."""
    if defaults.spec == SpecDefaults():
        return
    key = Key(namespace, "modelet-defaults")
    spec = {"model": {"uri": "s3://bucket/model"}}
    service = InferenceService.parse(INFERENCE_SERVICE.manifest(key._asdict(), spec=spec))
    revision = revision_of(service)
    template = build_pod_template(service, revision, defaults)
    try:
        trial = build_deployment(key, revision, template, replicas=0)
        await api.apply(DEPLOYMENT, trial, dry_run=True)
    except ApiError as error:
        problem = lasting_problem(DEPLOYMENT, error.status, str(error))
        field = r"\bspec\.(?=pod|resources)"
        message, faults = re.subn(field, "defaults.", problem.message if problem else "")
        # Any other refusal is this one namespace's policy, which says nothing of the rest.
        if faults:
            raise ModeletError(f"The defaults cannot be used. {message}") from error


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
        self._status_poller = StatusPoller(
            pods,
            on_change=partial(self._enqueue, lane=Lane.PROGRESS),
            interval=options.status_seconds,
        )
        namespace, name = options.lease
        self._scaler = Scaler(
            api,
            pods,
            namespace=namespace,
            activator_selector=options.activator_selector,
            is_uninstalling=bool(options.uninstall_seconds),
            on_change=partial(self._enqueue, lane=Lane.EDIT),
        )
        self._watches = Watches(
            login,
            self._cache,
            namespaces=options.namespaces,
            seconds=options.watch_seconds,
            on_change=self._enqueue,
        )
        self._discovery = IngressDiscovery(
            api,
            self._watches,
            namespaces=options.namespaces,
            seconds=options.watch_seconds,
            on_change=self._enqueue_exposed,
        )
        self._limit_ranges = LimitRanges(
            api, namespaces=options.namespaces, seconds=options.watch_seconds
        )
        reconciler = Reconciler(
            api=api,
            cache=self._cache,
            defaults=defaults,
            status_poller=self._status_poller,
            gpus=GpuInventory(api, may_list_nodes=not options.namespaces),
            scaler=self._scaler,
            ports=Ports(api, self._cache, Key(namespace, f"{name}-ports")),
            discovery=self._discovery,
            limit_ranges=self._limit_ranges,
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
            stuck_seconds=_MISSED_WATCHES * self._options.watch_seconds,
        )
        async with health.served(self._options.health_host, self._options.health_port):
            workers = _start(
                *(self._queue.work(lane) for lane, count in _WORKERS.items() for _ in range(count)),
                *(self._status_poller.queue.work() for _ in range(_STATUS_WORKERS)),
                *(self._scaler.queue.work() for _ in range(_LOAD_WORKERS)),
                *(self._scaler.activators.queue.work() for _ in range(_ACTIVATOR_WORKERS)),
                self._scaler.activators.follow(),
            )
            # kopf comes last, as on its way out it waits for any task younger than itself.
            tasks = _start(
                self._discovery.follow(),
                self._limit_ranges.follow(),
                self._lead(),
                *([self._uninstall(wait)] if (wait := self._options.uninstall_seconds) else ()),
                health.fail_when_stuck(),
                self._watches.run(),
            )
            try:
                ended, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            finally:
                await _stop(tasks)
                await self._lease.release()
                await _stop(workers)
            ended.pop().result()

    async def _lead(self) -> None:
        await self._watches.all_open.wait()
        await self._discovery.wait_until_listed()
        await self._limit_ranges.wait_until_listed()
        await self._lease.acquire()
        self._leading.set()
        self._enqueue_all()
        await self._lease.keep(on_resume=self._enqueue_all)

    async def _uninstall(self, seconds: float) -> None:
        await self._leading.wait()
        await uninstall.wait_until_awake(self._cache, self._scaler.activators, seconds=seconds)

    def _enqueue_all(self) -> None:
        for entry in self._cache.resources():
            self._enqueue(entry.key, lane_of(entry.parsed(), otherwise=Lane.RESYNC))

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
