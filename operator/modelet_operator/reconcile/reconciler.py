"""Brings one service a step closer to its spec: read, validate, plan, apply, report.

It is given a name and no event, so it has to look at the present.
"""

import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace

from modelet.spec.group import GROUP, REFRESH_ANNOTATION
from modelet.spec.status import Status
from modelet_operator.exposure.discovery import IngressDiscovery
from modelet_operator.gpu.inventory import GpuInventory
from modelet_operator.kube.api import Api, ApiError
from modelet_operator.kube.cache import Cache, is_edited
from modelet_operator.kube.kinds import CONFIG_MAP, ENDPOINT_SLICE, POD, Key, Manifest
from modelet_operator.kube.limit_ranges import LimitRanges
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.names import own_name
from modelet_operator.manifests.settings import has_replay
from modelet_operator.pods.status_poller import StatusPoller
from modelet_operator.reconcile.apply import (
    callers_service,
    write_activator_slice,
    write_network_policy,
    write_plan,
    write_pod_labels,
)
from modelet_operator.reconcile.children import Children, Snapshot, Stale
from modelet_operator.reconcile.exposure import write_exposure
from modelet_operator.reconcile.read import Observed, from_cache, read_directly, read_revisions
from modelet_operator.reconcile.relay import write_relays
from modelet_operator.reconcile.report import report
from modelet_operator.reconcile.validate import SpecValidator, ValidatedSpec
from modelet_operator.rollout.canary import CanaryPlan, plan_split
from modelet_operator.rollout.history import retire, with_source, without_retired
from modelet_operator.rollout.pins import record_verdicts, with_contracts
from modelet_operator.rollout.plan import Plan, plan_rollout
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.failed_wakes import without_back_offs
from modelet_operator.scaling.ports import Ports
from modelet_operator.scaling.scaler import Scaler
from modelet_operator.scaling.state import Size
from modelet_operator.status.compute import seconds_until_recheck
from modelet_operator.status.conditions.access import answering, unprotected
from modelet_operator.status.history import history_of
from modelet_operator.status.inputs import StatusInputs

# How long the watches may take to show us our own writes, before we read past them.
_CATCH_UP_SECONDS = 1

_TOUCHED_AT = f"{GROUP}/nudged-at"
_PAUSE_SECONDS = 2


@dataclass(frozen=True, kw_only=True)
class Reconciler:
    api: Api
    cache: Cache
    defaults: PodDefaults
    status_poller: StatusPoller
    gpus: GpuInventory
    scaler: Scaler
    ports: Ports
    discovery: IngressDiscovery
    limit_ranges: LimitRanges
    resync_seconds: float

    async def reconcile(self, key: Key) -> float | None:
        """Returns the seconds until it should look again, or None if the service is gone."""
        behind, cached = self.cache.seconds_behind(key), from_cache(self.cache, key)
        if behind is None:
            with suppress(Stale):
                return await self._run_pass(cached)
        elif behind < _CATCH_UP_SECONDS and not (cached.resource and is_edited(cached.resource)):
            return _CATCH_UP_SECONDS - behind  # The event that we wait for brings us back sooner.
        try:
            return await self._run_pass(await read_directly(self.api, self.cache, key))
        except Stale:
            return 0

    async def _run_pass(self, snapshot: Snapshot) -> float | None:
        key, resource, pods = snapshot.key, snapshot.resource, snapshot.of(POD)
        if resource is None or "deletionTimestamp" in resource["metadata"]:
            self.status_poller.forget(key)
            self.scaler.forget(key)
            return None  # Owner references do the rest, with or without an operator.
        metadata, now = resource["metadata"], time.time()

        # Read
        children = Children(self.api, self.cache, snapshot, metadata["uid"])
        observed = await read_revisions(self.api, key, children, pods, now=now)

        # Validate
        defaulted = self.limit_ranges.defaulted_in(key.namespace)
        defaults = replace(self.defaults, defaulted_requests=defaulted)
        validator = SpecValidator(self.api, defaults, key, resource, children, self.gpus)
        spec = await validator.validate()
        previous, recorded = Status.parse(resource["status"]), observed.stable
        active = without_retired(recorded, previous.history, spec.wanted)
        stable = [await self._explain_gpus(each, spec) for each in active]
        observed = observed._replace(
            stable=[self._with_answers(key, each) for each in stable],
            canary=[self._with_answers(key, each) for each in observed.canary],
        )

        # Plan
        size = self.scaler.size_of(
            key,
            resource["spec"],
            stable,
            canary=observed.canary,
            record=children.of(CONFIG_MAP).get(own_name(key.name), {}),
            activator_slice=children.of(ENDPOINT_SLICE).get(own_name(key.name), {}),
            now=now,
        )
        plan, canary = await _plan(validator, spec, observed, size, now=now)
        plan = with_source(plan, recorded, spec.service)
        history = history_of(previous, plan, recorded, spec.service, now=now)
        plan = retire(plan, recorded, history)

        # Apply
        if observed.unreadable:
            problems = [observed.unreadable]
        else:
            policy = self.defaults.network_policy
            # Before the pods, which may have a model to download.
            problems = await write_network_policy(key, children, policy, spec.service, observed)
            problems += await write_plan(key, children, spec, size, plan, canary)
            problems += await write_pod_labels(self.api, pods, children.labels)
        every = (*plan.revisions.values(), *canary.plan.revisions.values())
        others = [(each.id, each.ready_pods) for each in every if _has_more_to_tell(each)]
        readings = self.status_poller.follow(key, *size.pods_to_poll(plan), others=others)
        if not observed.unreadable:
            await write_relays(self.api, pods, every, silent=self.status_poller.silent(key))
            problems += await write_activator_slice(
                key, children, size, plan.serving, readings or {}, ports=self.ports, now=now
            )
        service = callers_service(key, children)
        reached = answering(plan, canary.plan, is_stopped=not (size.replicas or size.on_demand))
        exposure = await write_exposure(
            key, children, resource["spec"], reached, service=service, discovery=self.discovery
        )
        if children.just_created:
            # Their events bring us back for the status, after any other new service has its own.
            return _CATCH_UP_SECONDS

        # Report
        inputs = StatusInputs(
            key=key,
            generation=metadata["generation"],
            refresh=metadata.get("annotations", {}).get(REFRESH_ANNOTATION),
            size=size,
            wanted=plan.wanted.id if plan.wanted else spec.revision,
            plan=plan,
            canary=canary if canary.share else None,
            service=service,
            exposure=exposure,
            unprotected=unprotected(resource["spec"], reached),
            fault=spec.fault or next(iter(problems), None),
            readings=readings,
            history=history,
        )
        behind = inputs.pods_without_share
        await touch_pods(
            self.api, (pod for pod in pods if pod["metadata"]["name"] in behind), now=now
        )
        status = await report(self.api, self.cache, resource, inputs, previous=previous, now=now)
        return seconds_until_recheck(status, inputs.revisions, now=now, resync=self.resync_seconds)

    def _with_answers(self, key: Key, revision: Revision) -> Revision:
        """With what its pods have said in their /status."""
        revision = with_contracts(revision, self.status_poller.contracts(key))
        return record_verdicts(revision, self.status_poller.verdicts(key))

    async def _explain_gpus(self, revision: Revision, spec: ValidatedSpec) -> Revision:
        gpu = spec.service.spec.gpu if spec.service else None
        is_wanted = spec.wanted and spec.wanted.id == revision.origin
        return await self.gpus.explain(revision, gpu) if gpu and is_wanted else revision


def _has_more_to_tell(revision: Revision) -> bool:
    record = revision.record
    return bool(revision.ready) and (record.contract_unread or has_replay(record.template))


async def _plan(
    validator: SpecValidator, spec: ValidatedSpec, observed: Observed, size: Size, *, now: float
) -> tuple[Plan, CanaryPlan]:
    """A canary's revision depends on the stable one, so it is validated between the two plans."""
    if observed.unreadable:
        unchanged = Plan({each.id: each for each in observed.stable}, wanted=spec.wanted)
        return unchanged, CanaryPlan(None, Plan({}))
    plan = plan_rollout(
        without_back_offs(observed.stable, size),
        spec.wanted,
        replicas=size.replicas,
        now=now,
        rollout=spec.service.spec.rollout if spec.service else None,
        on_demand=size.on_demand,
    )
    canary_spec = await validator.validate_canary(spec.service, stable=plan.current)
    plan, canary = plan_split(
        validator.key,
        spec.service,
        plan,
        observed.canary,
        canary_spec.wanted,
        replicas=size.replicas,
        now=now,
        on_demand=size.on_demand,
        loads=[load for _, load in size.result.loads],
        verdict=size.result.verdict,
    )
    return plan, canary._replace(fault=canary_spec.fault)


async def touch_pods(api: Api, pods: Iterable[Manifest], *, now: float) -> None:
    """Touches pods, so that they see a canary's new share at once.

    The kubelet refreshes a mounted ConfigMap about once a minute, and also when its pod changes.
    """
    for pod in pods:
        last = pod["metadata"].get("annotations", {}).get(_TOUCHED_AT, "")
        if not (last.isdecimal() and abs(now - int(last)) < _PAUSE_SECONDS):
            with suppress(ApiError):  # The share arrives without this too, only later.
                await api.merge(
                    POD, pod, {"metadata": {"annotations": {_TOUCHED_AT: f"{now:.0f}"}}}
                )
