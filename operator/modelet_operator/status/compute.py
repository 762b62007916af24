"""The whole status, computed in one place from what was observed and planned. Pure."""

from modelet.spec.status import Status
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.names import as_selector, traffic_labels
from modelet_operator.rollout.diagnosis import seconds
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.conditions import ConditionValue
from modelet_operator.status.conditions.access import with_gaps
from modelet_operator.status.conditions.availability import available, reported, wakeable
from modelet_operator.status.conditions.canary import (
    canary_progress,
    canary_serving,
    canary_stall,
    shadow_status,
)
from modelet_operator.status.conditions.replay import replayed
from modelet_operator.status.conditions.rollout import ready, scaled, stall_of, up_to_date
from modelet_operator.status.conditions.surprises import (
    cpu_fallback,
    model_overwritten,
    report_cut_off,
)
from modelet_operator.status.inputs import StatusInputs
from modelet_operator.status.models import list_models
from modelet_operator.status.timestamps import timestamp

_MAX_MESSAGE = 4096
_RECHECK_SECONDS = (2, 30)


def compute_status(inputs: StatusInputs, *, previous: Status, now: float) -> Status:
    earlier = {
        each.type: ConditionValue(each.status == "True", each.reason, each.message)
        for each in previous.conditions
    }
    values = _condition_values(inputs, earlier)
    serving, exposure = inputs.plan.serving, inputs.exposure
    if inputs.readings is None and serving and serving.id == previous.serving_revision:
        # As after our own restart. What was last read stands, or it would vanish and come back.
        models, omitted = previous.models, previous.omitted_models
        values |= {
            kind: earlier.get(kind) for kind in ("PodsReachable", "VersionsCurrent", "CpuFallback")
        }
    else:
        models, omitted = list_models(inputs.revisions, inputs.readings or {})
        values |= reported(inputs.readings or {})
        values["CpuFallback"] = cpu_fallback(serving, inputs.readings or {})
    return Status.parse(
        {
            "observedGeneration": inputs.generation,
            "observedRefresh": inputs.refresh,
            "conditions": [
                _condition(kind, value, inputs.generation, previous=previous, now=now)
                for kind, value in values.items()
                if value
            ],
            "url": (exposure and exposure.url) or inputs.internal_url,
            "grpcUrl": exposure and exposure.grpc_url,
            "internalUrl": inputs.internal_url,
            "replicas": sum(revision.pods for revision in inputs.plan.revisions.values()),
            "readyReplicas": inputs.ready,
            "selector": as_selector(traffic_labels(inputs.key.name)),
            "servingRevision": serving and serving.id,
            "wantedRevision": inputs.wanted,
            "autoscaling": _autoscaling(inputs),
            "canary": _canary(inputs, previous),
            "models": models,
            "omittedModels": omitted or None,
            "history": list(inputs.history),
        }
    )


def _condition_values(
    inputs: StatusInputs, earlier: dict[str, ConditionValue]
) -> dict[str, ConditionValue | None]:
    """None for a condition that does not apply."""
    plan, canary = inputs.plan, inputs.canary
    stable_stall = stall_of(inputs)
    stall = stable_stall or (canary and canary_stall(inputs, canary, earlier.get("CanaryServing")))
    rolled_out = ConditionValue(False, stall.reason, stall.message) if stall else ready(inputs)
    if rolled_out.status and canary:
        rolled_out = canary_progress(inputs, canary) or rolled_out
    can_wake = wakeable(inputs, previous=earlier.get("Wakeable"))
    return {
        "Ready": with_gaps(rolled_out, inputs.unprotected),
        "Available": available(inputs, can_wake),
        "Stalled": ConditionValue(
            bool(stall), rolled_out.reason, rolled_out.message if stall else ""
        ),
        "Scaled": scaled(inputs, stable_stall),
        "UpToDate": up_to_date(plan.serving, plan.wanted) if plan.serving else None,
        "ModelOverwritten": model_overwritten(plan),
        "ReportCutOff": report_cut_off(plan.serving, canary.plan.serving if canary else None),
        "Replayed": replayed(plan.serving, canary.plan.serving if canary else None),
        "Wakeable": can_wake,
        "CanaryServing": canary and canary_serving(inputs, canary, earlier.get("CanaryServing")),
        "Exposed": inputs.exposure.condition if inputs.exposure else None,
    }


def _autoscaling(inputs: StatusInputs) -> Manifest | None:
    if not (inputs.size.policy and (scale := inputs.size.result.scale)):
        return None
    return {
        "replicas": scale.replicas,
        "reason": scale.reason,
        "message": scale.message,
        "lastScaleTime": timestamp(scale.since),
    }


def _canary(inputs: StatusInputs, previous: Status) -> Manifest | None:
    if not inputs.canary:
        return None
    plan, pull = inputs.canary.plan, inputs.canary.pull
    return {
        "servingRevision": plan.serving and plan.serving.id,
        "wantedRevision": plan.wanted and plan.wanted.id,
        "readyReplicas": sum(revision.ready for revision in plan.revisions.values()),
        "shadow": shadow_status(inputs, inputs.canary, previous),
        "pulled": pull
        and {"revision": pull.revision, "message": pull.message, "time": timestamp(pull.at)},
    }


def _condition(
    kind: str, value: ConditionValue, generation: int, *, previous: Status, now: float
) -> Manifest:
    status = str(value.status)
    # A fresh timestamp on every pass would turn each reconcile into a write.
    before = previous.condition(kind)
    unchanged_since = before and before.status == status and before.last_transition_time
    return {
        "type": kind,
        "status": status,
        "reason": value.reason,
        "message": value.message[:_MAX_MESSAGE],
        "observedGeneration": generation,
        "lastTransitionTime": unchanged_since or timestamp(now),
    }


def seconds_until_recheck(
    status: Status, revisions: list[Revision], *, now: float, resync: float
) -> float:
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
