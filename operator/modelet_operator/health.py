"""The operator's probes and metrics, over HTTP."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from http import HTTPStatus

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from modelet.errors import ModeletError
from modelet_operator import metrics
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.kinds import Key, condition_of
from modelet_operator.kube.lease import Lease
from modelet_operator.kube.watches import Watches
from modelet_operator.kube.workqueue import Lane, WorkQueue


@dataclass(frozen=True, kw_only=True)
class Health:
    watches: Watches
    queue: WorkQueue[Key]
    cache: Cache
    lease: Lease
    # For how many seconds a watch may be down, or one reconcile may run.
    stuck_seconds: float

    def faults(self, stuck_seconds: float) -> list[str]:
        faults = [
            f"The watch of {kind.path(namespace)} has not been accepted for {age:.0f} s."
            for (kind, namespace), age in self.watches.ages().items()
            if age > stuck_seconds
        ]
        match self.queue.longest_running():
            case (key, age) if age > stuck_seconds:
                faults.append(f"The reconcile of {key} has been running for {age:.0f} s.")
        return faults

    async def fail_when_stuck(self) -> None:
        """Raises ModeletError. Where no kubelet acts on the probe, this still frees the Lease."""
        while True:
            if faults := self.faults(2 * self.stuck_seconds):
                raise ModeletError(" ".join(faults))
            await asyncio.sleep(self.stuck_seconds / 10)

    @asynccontextmanager
    async def served(self, host: str, port: int) -> AsyncIterator[None]:
        app = web.Application()
        app.router.add_get("/healthz", self._liveness)
        app.router.add_get("/readyz", self._readiness)
        app.router.add_get("/metrics", self._metrics)
        runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
        await runner.setup()
        try:
            try:
                await web.TCPSite(runner, host, port).start()
            except OSError as error:
                raise ModeletError(f"Cannot listen on {host} port {port}: {error}.") from error
            yield
        finally:
            await runner.cleanup()

    async def _liveness(self, _: web.Request) -> web.Response:
        return _probe_response(self.faults(self.stuck_seconds))

    async def _readiness(self, _: web.Request) -> web.Response:
        """A standby is ready too, or an upgrade would wait for it for ever."""
        return _probe_response([] if self.watches.all_open.is_set() else ["Still listing."])

    async def _metrics(self, _: web.Request) -> web.Response:
        metrics.LEADER.set(self.lease.held)
        _key, age = self.queue.longest_running() or (None, 0)
        metrics.LONGEST_RUNNING.set(age)
        depths = self.queue.depths()
        for lane in Lane:
            metrics.QUEUE_DEPTH.labels(lane.name.lower()).set(depths[lane])
        for scope, age in sorted(self.watches.ages().items(), key=lambda watch: watch[1]):
            metrics.WATCH_AGE.labels(scope.kind.plural).set(age)
        conditions = (condition_of(each.parsed(), "Ready") for each in self.cache.resources())
        states = ((each.get("status", "Unknown"), each.get("reason", "")) for each in conditions)
        metrics.SERVICES.clear()
        for state, count in Counter(states).items():
            metrics.SERVICES.labels(*state).set(count)
        return _closing(body=generate_latest(), content_type=CONTENT_TYPE_LATEST)


def _probe_response(faults: list[str]) -> web.Response:
    status = HTTPStatus.SERVICE_UNAVAILABLE if faults else HTTPStatus.OK
    return _closing(body="\n".join([*(faults or ["ok"]), ""]).encode(), status=status)


def _closing(
    *, body: bytes, status: int = HTTPStatus.OK, content_type: str = "text/plain"
) -> web.Response:
    """On its way out kopf would wait for an idle connection's task, and delay the hand-over."""
    response = web.Response(body=body, status=status, headers={"Content-Type": content_type})
    response.force_close()
    return response
