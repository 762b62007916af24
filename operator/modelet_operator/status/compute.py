"""The whole status, computed in one place from what was observed and planned. Pure."""

from datetime import UTC, datetime

from modelet.spec.status import Status
from modelet_operator.kube.kinds import Manifest
from modelet_operator.manifests.names import as_selector, traffic_labels
from modelet_operator.status.conditions import Verdict
from modelet_operator.status.conditions.availability import available, wakeable
from modelet_operator.status.conditions.canary import canary_progress, canary_serving, canary_stall
from modelet_operator.status.conditions.pods import reported
from modelet_operator.status.conditions.rollout import ready, scaled, stall_of, up_to_date
from modelet_operator.status.inputs import Situation
from modelet_operator.status.models import list_models

_MAX_MESSAGE = 4096


def compute_status(situation: Situation, *, previous: Status, now: float) -> Status:
    earlier = {
        each.type: Verdict(each.status == "True", each.reason, each.message)
        for each in previous.conditions
    }
    verdicts = _verdicts(situation, earlier)
    serving, exposure = situation.plan.serving, situation.exposure
    if situation.readings is None and serving and serving.id == previous.serving_revision:
        # As after our own restart. What was last read stands, or it would vanish and come back.
        models, omitted = previous.models, previous.omitted_models
        verdicts |= {kind: earlier.get(kind) for kind in ("PodsReachable", "VersionsCurrent")}
    else:
        models, omitted = list_models(situation.revisions, situation.readings or {})
        verdicts |= reported(situation.readings or {})
    return Status.parse(
        {
            "observedGeneration": situation.generation,
            "observedRefresh": situation.refresh,
            "conditions": [
                _condition(kind, verdict, situation.generation, previous=previous, now=now)
                for kind, verdict in verdicts.items()
                if verdict
            ],
            "url": (exposure and exposure.url) or situation.internal_url,
            "grpcUrl": exposure and exposure.grpc_url,
            "internalUrl": situation.internal_url,
            "replicas": sum(revision.pods for revision in situation.plan.revisions.values()),
            "readyReplicas": situation.ready,
            "selector": as_selector(traffic_labels(situation.key.name)),
            "servingRevision": serving and serving.id,
            "wantedRevision": situation.wanted,
            "autoscaling": _autoscaling(situation),
            "canary": _canary(situation),
            "models": models,
            "omittedModels": omitted or None,
        }
    )


def _verdicts(situation: Situation, earlier: dict[str, Verdict]) -> dict[str, Verdict | None]:
    """None for a condition that does not apply."""
    plan, canary = situation.plan, situation.canary
    stable_stall = stall_of(situation)
    stall = stable_stall or (canary and canary_stall(canary))
    rolled_out = Verdict(False, stall.reason, stall.message) if stall else ready(situation)
    if rolled_out.holds and canary:
        rolled_out = canary_progress(situation, canary) or rolled_out
    can_wake = wakeable(situation, previous=earlier.get("Wakeable"))
    return {
        "Ready": rolled_out,
        "Available": available(situation, can_wake),
        "Stalled": Verdict(bool(stall), rolled_out.reason, rolled_out.message if stall else ""),
        "Scaled": scaled(situation, stable_stall),
        "UpToDate": up_to_date(plan.serving, plan.wanted) if plan.serving else None,
        "Wakeable": can_wake,
        "CanaryServing": canary and canary_serving(situation, canary),
        "Exposed": situation.exposure.verdict if situation.exposure else None,
    }


def _autoscaling(situation: Situation) -> Manifest | None:
    if not (situation.size.policy and (scale := situation.size.outcome.scale)):
        return None
    return {
        "replicas": scale.replicas,
        "reason": scale.reason,
        "message": scale.message,
        "lastScaleTime": timestamp(scale.since),
    }


def _canary(situation: Situation) -> Manifest | None:
    if not situation.canary:
        return None
    plan = situation.canary.plan
    return {
        "servingRevision": plan.serving and plan.serving.id,
        "wantedRevision": plan.wanted and plan.wanted.id,
        "readyReplicas": sum(revision.ready for revision in plan.revisions.values()),
    }


def _condition(
    kind: str, verdict: Verdict, generation: int, *, previous: Status, now: float
) -> Manifest:
    status = str(verdict.holds)
    # A fresh timestamp on every pass would turn each reconcile into a write.
    before = previous.condition(kind)
    unchanged_since = before and before.status == status and before.last_transition_time
    return {
        "type": kind,
        "status": status,
        "reason": verdict.reason,
        "message": verdict.message[:_MAX_MESSAGE],
        "observedGeneration": generation,
        "lastTransitionTime": unchanged_since or timestamp(now),
    }


def timestamp(now: float) -> str:
    return datetime.fromtimestamp(now, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
