"""Brings one service a step closer to its spec: read, plan, write, report.

It is given a name and no event, so it has to look at the present. Decisions are made elsewhere,
in pure functions; this is where they meet the API server.
"""

import logging
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from http import HTTPStatus

from modelet.errors import InvalidSpec
from modelet.spec import InferenceService
from modelet.spec.group import REFRESH_ANNOTATION
from modelet.spec.revision import revision_of
from modelet.spec.status import Status
from modelet_operator.api import Api, ApiError
from modelet_operator.cache import Cache
from modelet_operator.defaults import PodDefaults
from modelet_operator.diagnosis import UNSCHEDULABLE, missing_config_map
from modelet_operator.events import build_event, transitions
from modelet_operator.gpu.census import GpuCensus
from modelet_operator.kinds import (
    CONFIG_MAP,
    DEPLOYMENT,
    DISRUPTION_BUDGET,
    EVENT,
    INFERENCE_SERVICE,
    POD,
    SERVICE,
    Manifest,
)
from modelet_operator.manifests.children import (
    build_config_map,
    build_deployment,
    build_disruption_budget,
    build_service,
)
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.names import Key, own_name, revision_name
from modelet_operator.observe import observe_revisions, read_records
from modelet_operator.ownership import Children, Rejected
from modelet_operator.plan import Plan, Revision, Wanted, plan_rollout
from modelet_operator.pods import is_live, needed_config_maps
from modelet_operator.problem import Problem
from modelet_operator.rejections import as_first_told
from modelet_operator.reports.survey import Survey
from modelet_operator.snapshot import Snapshot, Stale, from_cache, is_edited, read_directly
from modelet_operator.status import Situation, compute_status

logger = logging.getLogger(__name__)

# How long the watches may take to show us our own writes, before we read past them.
_CATCH_UP_SECONDS = 1
_RECHECK_SECONDS = (2, 30)


@dataclass(frozen=True)
class _Request:
    """As much as can be used of what the user asks for."""

    service: InferenceService | None = None
    wanted: Wanted | None = None
    fault: Problem | None = None

    @property
    def revision(self) -> str | None:
        return revision_of(self.service) if self.service else None


class Reconciler:
    def __init__(
        self,
        api: Api,
        defaults: PodDefaults,
        survey: Survey,
        *,
        cache: Cache,
        census: GpuCensus,
        resync_seconds: float,
    ) -> None:
        self._api = api
        self._defaults = defaults
        self._survey = survey
        self._cache = cache
        self._census = census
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
            return None  # Owner references do the rest, with or without an operator.
        children = Children(self._api, self._cache, snapshot, resource["metadata"]["uid"])
        now, replicas = time.time(), resource["spec"]["replicas"]
        request = await self._admit(key, resource, children)
        revisions, unreadable = await self._observe(key, children, pods, request, now=now)

        if unreadable:
            plan = Plan({revision.id: revision for revision in revisions}, wanted=request.wanted)
            rejections = [unreadable]
        else:
            rollout = request.service.spec.rollout if request.service else None
            plan = plan_rollout(
                revisions, request.wanted, replicas=replicas, now=now, rollout=rollout
            )
            rejections = await _write_revisions(key, children, plan)
            # Callers depend on the Service, so a spec that is refused in part must not move it.
            if request.service and not (request.fault and children.of(SERVICE)):
                rejections += await _write_service(key, children, request.service)
            rejections += await _write_budget(key, children, replicas if plan.revisions else 0)

        if children.just_created:
            # Their events bring us back for the status, after any other new service has its own.
            return _CATCH_UP_SECONDS

        situation = Situation(
            key=key,
            generation=resource["metadata"]["generation"],
            refresh=resource["metadata"].get("annotations", {}).get(REFRESH_ANNOTATION),
            replicas=replicas,
            wanted=plan.wanted.id if plan.wanted else request.revision,
            plan=plan,
            service=next(iter(children.of(SERVICE).values()), None),
            fault=request.fault or next(iter(rejections), None),
            readings=self._survey.follow(key, plan.serving),
        )
        status = await self._report(resource, situation, now=now)
        return _next_look(status, plan, now=now, resync=self._resync_seconds)

    async def _admit(self, key: Key, resource: Manifest, children: Children) -> _Request:
        """Finds the faults that the CRD could not, before anything is frozen."""
        try:
            service = InferenceService.parse({**resource, "status": None})
            revision = revision_of(service)
            template = build_pod_template(service, revision, self._defaults)
        except InvalidSpec as error:
            return _Request(fault=Problem(error.reason, str(error)))
        if not _is_frozen(key, revision, children):
            trial = build_deployment(key, revision, template, replicas=0)
            try:
                await children.apply(DEPLOYMENT, trial, dry_run=True)
            except Rejected as rejection:
                return _Request(service, fault=as_first_told(rejection.problem, resource))
        missing = await self._missing_config_maps(key.namespace, [template])
        return _Request(service, Wanted(revision, template, missing_config_map(template, missing)))

    async def _observe(
        self, key: Key, children: Children, pods: list[Manifest], request: _Request, *, now: float
    ) -> tuple[list[Revision], Problem | None]:
        records, unreadable = read_records(children.of(CONFIG_MAP).values())
        pending = [pod for pod in pods if is_live(pod) and pod["status"]["phase"] == "Pending"]
        revisions = observe_revisions(
            records,
            children.of(DEPLOYMENT).values(),
            pods,
            missing_config_maps=await self._missing_config_maps(key.namespace, pending),
            now=now,
        )
        return [await self._explain_gpus(entry, request) for entry in revisions], unreadable

    async def _missing_config_maps(self, namespace: str, pods: list[Manifest]) -> list[str]:
        return [
            name
            for name in {name for pod in pods for name in needed_config_maps(pod)}
            if not await self._api.get(CONFIG_MAP, Key(namespace, name), metadata_only=True)
        ]

    async def _explain_gpus(self, revision: Revision, request: _Request) -> Revision:
        problem, gpu = revision.problem, request.service and request.service.spec.gpu
        is_wanted = request.wanted and request.wanted.id == revision.origin
        if not (gpu and is_wanted and problem and problem.reason == UNSCHEDULABLE):
            return revision
        message = f"{await self._census.compare(gpu)} {problem.message}"
        return replace(revision, problem=replace(problem, message=message))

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


def _is_frozen(key: Key, revision: str, children: Children) -> bool:
    """In its own record, or in that of a successor to its lost pin."""
    config_maps = children.of(CONFIG_MAP)
    return revision_name(key.name, revision) in config_maps or any(
        record.origin == revision for record in read_records(config_maps.values())[0].values()
    )


async def _write_revisions(key: Key, children: Children, plan: Plan) -> list[Problem]:
    """One revision's trouble must not keep another from being scaled."""
    rejections = []
    for name, revision in plan.revisions.items():
        record, replicas = revision.record, revision.replicas
        try:
            await children.apply(CONFIG_MAP, build_config_map(key, name, record))
            await children.apply(
                DEPLOYMENT, build_deployment(key, name, record.template, replicas=replicas)
            )
        except Rejected as rejection:
            rejections.append(rejection.problem)
    for name in plan.discarded:
        await children.delete(DEPLOYMENT, revision_name(key.name, name))
        await children.delete(CONFIG_MAP, revision_name(key.name, name))
    return rejections


async def _write_service(key: Key, children: Children, service: InferenceService) -> list[Problem]:
    """After a rename, the old Service stays until the new one exists."""
    try:
        await children.apply(SERVICE, build_service(key, service))
    except Rejected as rejection:
        return [rejection.problem]
    for name in children.of(SERVICE).keys() - {service.service_name}:
        await children.delete(SERVICE, name)
    return []


async def _write_budget(key: Key, children: Children, replicas: int) -> list[Problem]:
    try:
        if budget := build_disruption_budget(key, replicas):
            await children.apply(DISRUPTION_BUDGET, budget)
        else:
            await children.delete(DISRUPTION_BUDGET, own_name(key.name))
    except Rejected as rejection:
        return [rejection.problem]
    return []


def _next_look(status: Status, plan: Plan, *, now: float, resync: float) -> float:
    """Some waits end with no event that we see, such as a ConfigMap's creation. Look less often
    the longer one has lasted."""
    delays: list[float] = [resync]
    for condition in status.conditions:
        if condition.type in ("Ready", "Scaled") and condition.status != "True":
            waited = now - datetime.fromisoformat(condition.last_transition_time).timestamp()
            shortest, longest = _RECHECK_SECONDS
            delays.append(min(max(shortest, waited / 2), longest))
    for revision in plan.revisions.values():
        refusal = revision.record.refusal
        if refusal and refusal.retry_at and refusal.retry_at > now:
            delays.append(refusal.retry_at - now)
    return min(delays)
