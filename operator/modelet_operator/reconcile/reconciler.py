"""Brings one service a step closer to its spec: read, plan, write, report.

It is given a name and no event, so it has to look at the present. Decisions are made elsewhere,
in pure functions; this is where they meet the API server.
"""

import logging
import time
from contextlib import suppress
from http import HTTPStatus

from modelet.spec.group import REFRESH_ANNOTATION
from modelet.spec.status import Status
from modelet_operator.exposure.discovery import Entrances
from modelet_operator.gpu.inventory import GpuCensus
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.kinds import EVENT, INFERENCE_SERVICE, POD, Manifest
from modelet_operator.manifests.children import build_share
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.names import Key
from modelet_operator.pods.status_poller import Survey
from modelet_operator.problem import Problem
from modelet_operator.reconcile.apply import (
    callers_service,
    write_budget,
    write_canary_service,
    write_network_policy,
    write_revisions,
    write_service,
)
from modelet_operator.reconcile.children import Children
from modelet_operator.reconcile.exposure import write_exposure
from modelet_operator.reconcile.pod_refresh import nudge
from modelet_operator.reconcile.read import Observed, Observer
from modelet_operator.reconcile.snapshot import (
    Snapshot,
    Stale,
    from_cache,
    is_edited,
    read_directly,
)
from modelet_operator.reconcile.validate import Admission, Request
from modelet_operator.rollout.canary import has_only_wanted, plan_canary, sure_share, with_share
from modelet_operator.rollout.diagnosis import seconds
from modelet_operator.rollout.plan import Plan, Revision, plan_rollout
from modelet_operator.scaling.ports import Ports
from modelet_operator.scaling.routing import write_route
from modelet_operator.scaling.scaler import Scaler
from modelet_operator.scaling.sizing import Size, size_of, write_size
from modelet_operator.status.compute import compute_status
from modelet_operator.status.events import build_event, transitions
from modelet_operator.status.inputs import CanarySituation, Situation

logger = logging.getLogger(__name__)

# How long the watches may take to show us our own writes, before we read past them.
_CATCH_UP_SECONDS = 1
_RECHECK_SECONDS = (2, 30)


class Reconciler:
    def __init__(
        self,
        api: Api,
        defaults: PodDefaults,
        survey: Survey,
        *,
        cache: Cache,
        census: GpuCensus,
        scaler: Scaler,
        ports: Ports,
        entrances: Entrances,
        resync_seconds: float,
    ) -> None:
        self._api = api
        self._defaults = defaults
        self._survey = survey
        self._cache = cache
        self._observer = Observer(api, census)
        self._scaler = scaler
        self._ports = ports
        self._entrances = entrances
        self._resync_seconds = resync_seconds

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until it should look again, or None if the service is gone."""
        behind, cached = self._cache.seconds_behind(key), from_cache(self._cache, key)
        if behind is None:
            with suppress(Stale):
                return await self._step(cached)
        elif behind < _CATCH_UP_SECONDS and not (cached.resource and is_edited(cached.resource)):
            return _CATCH_UP_SECONDS - behind  # The event that we wait for brings us back sooner.
        try:
            return await self._step(await read_directly(self._api, self._cache, key))
        except Stale:
            return 0

    async def _step(self, snapshot: Snapshot) -> float | None:
        key, resource, pods = snapshot.key, snapshot.resource, snapshot.of(POD)
        if resource is None or "deletionTimestamp" in resource["metadata"]:
            self._survey.forget(key)
            self._scaler.forget(key)
            return None  # Owner references do the rest, with or without an operator.
        children = Children(self._api, self._cache, snapshot, resource["metadata"]["uid"])
        admission, now = Admission(self._api, self._defaults, key, resource, children), time.time()
        request = await admission.of_spec()
        observed = await self._observer.observe(key, children, pods, request, now=now)
        size = size_of(key, resource["spec"], children, observed.stable, self._scaler, now=now)

        if observed.unreadable:
            plan = Plan({each.id: each for each in observed.stable}, wanted=request.wanted)
            canary, rejections = None, [observed.unreadable]
        else:
            plan, canary = await _plan(admission, request, observed, size, now=now)
            # Before the pods, which may have a model to download.
            policy = self._defaults.network_policy
            rejections = await write_network_policy(
                key, children, policy, request.service, observed
            )
            rejections += await _write(key, children, request, size, plan, canary)
        service = callers_service(key, children)
        readings = self._survey.follow(key, _worth_reading(plan, size))
        if not observed.unreadable:
            rejections += await write_route(
                key,
                children,
                size,
                service=service,
                serving=plan.serving,
                readings=readings or {},
                ports=self._ports,
                now=now,
            )
        exposure = await write_exposure(
            key, children, resource["spec"], service=service, entrances=self._entrances
        )
        if children.just_created:
            # Their events bring us back for the status, after any other new service has its own.
            return _CATCH_UP_SECONDS

        situation = Situation(
            key=key,
            generation=resource["metadata"]["generation"],
            refresh=resource["metadata"].get("annotations", {}).get(REFRESH_ANNOTATION),
            size=size,
            wanted=plan.wanted.id if plan.wanted else request.revision,
            plan=plan,
            canary=canary if canary and canary.share else None,
            service=service,
            exposure=exposure,
            fault=request.fault or next(iter(rejections), None),
            readings=readings,
        )
        behind = situation.pods_without_share
        await nudge(self._api, (pod for pod in pods if pod["metadata"]["name"] in behind), now=now)
        status = await self._report(resource, situation, now=now)
        return _next_look(status, situation.revisions, now=now, resync=self._resync_seconds)

    async def _report(self, resource: Manifest, situation: Situation, *, now: float) -> Status:
        previous = Status.parse(resource["status"])
        status = compute_status(situation, previous=previous, now=now)
        if status.as_written() == previous.as_written():
            return status
        try:
            written = await self._api.replace_status(
                INFERENCE_SERVICE, {**resource, "status": status.as_written()}
            )
        except ApiError as error:
            if error.status in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                return status  # The change that got in between brings us back.
            raise
        self._cache.expect(INFERENCE_SERVICE, written)
        for transition in transitions(previous, status):
            logger.info("%s: %s: %s", situation.key, transition.reason, transition.message)
            await self._api.create(EVENT, build_event(resource, transition, now=now))
        return status


async def _plan(
    admission: Admission, request: Request, observed: Observed, size: Size, *, now: float
) -> tuple[Plan, CanarySituation]:
    service = request.service
    rollout = service.spec.rollout if service else None
    plan = plan_rollout(
        observed.stable,
        request.wanted,
        replicas=size.replicas,
        now=now,
        rollout=rollout,
        on_demand=size.on_demand,
    )
    stable, asked = plan.serving, Request()
    share = stable.record.canary if stable else None  # Which stands while the spec is unusable.
    if service:
        share = build_share(admission.key, service.spec.canary) if service.spec.canary else None
    # Until the spec's revision serves, there is no contract to hold the spec's canary to.
    is_current = stable and plan.wanted and stable.id == plan.wanted.id
    if service and stable and is_current and (canary := service.as_canary()):
        asked = await admission.of_canary(canary, stable=stable.id)
    sure = sure_share(share, observed.canary, stable)
    canary_plan = plan_canary(
        observed.canary,
        asked.wanted,
        stable=stable,
        share=sure,
        replicas=size.replicas,
        now=now,
        rollout=rollout,
        on_demand=size.on_demand,
    )
    share = share if has_only_wanted(canary_plan) else sure
    return with_share(plan, share), CanarySituation(share, canary_plan, asked.fault)


async def _write(
    key: Key, children: Children, request: Request, size: Size, plan: Plan, canary: CanarySituation
) -> list[Problem]:
    # The count comes first, so that an operator that dies here is followed by one that agrees.
    rejections = await write_size(key, children, size)
    rejections += await write_revisions(key, children, plan)
    # Callers depend on the Service, so a spec that is refused in part must not move it.
    if request.service and not (request.fault and callers_service(key, children)):
        rejections += await write_service(key, children, request.service)
    rejections += await write_canary_service(key, children, wanted=canary.share is not None)
    rejections += await write_revisions(key, children, canary.plan)
    return rejections + await write_budget(key, children, size.replicas if plan.revisions else 0)


def _worth_reading(plan: Plan, size: Size) -> Revision | None:
    """A change to a sleeping service has a pod only until it is promoted."""
    is_asleep = size.on_demand and not size.replicas
    return plan.revisions.get(plan.wanted.id) if is_asleep and plan.wanted else plan.serving


def _next_look(status: Status, revisions: list[Revision], *, now: float, resync: float) -> float:
    """Some waits end with no event that we see, such as a ConfigMap's creation. Look less often
    the longer one has lasted."""
    delays: list[float] = [resync]
    for condition in status.conditions:
        if condition.type in ("Ready", "Scaled", "Exposed") and condition.status != "True":
            waited = now - seconds(condition.last_transition_time)
            shortest, longest = _RECHECK_SECONDS
            delays.append(min(max(shortest, waited / 2), longest))
    for revision in revisions:
        refusal = revision.record.refusal
        if refusal and refusal.retry_at and refusal.retry_at > now:
            delays.append(refusal.retry_at - now)
    return min(delays)
