"""The whole status, computed in one place from what was observed and planned. Pure."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from modelet.errors import PinLost
from modelet.spec.group import REFRESH_ANNOTATION
from modelet.spec.handoff import HTTP_PORT_NAME
from modelet.spec.status import Status
from modelet_operator.kinds import Manifest
from modelet_operator.names import Key
from modelet_operator.pins import rescue_of
from modelet_operator.plan import Plan, Revision, Wanted
from modelet_operator.problem import Problem, counted
from modelet_operator.reports.document import Readings, Unreachable
from modelet_operator.reports.models import failed_newest, list_models

_MAX_MESSAGE = 4096
_NO_SPARE = (
    "SurgeFirst needs room for one pod more than replicas, with its GPUs. Add that, or set "
    "spec.rollout.strategy to ReplaceFirst, which stops a serving pod first."
)
_LOST = "The bytes that revision {} began with were replaced, so it can start no pod."


@dataclass(frozen=True, kw_only=True)
class Situation:
    key: Key
    generation: int
    refresh: str | None
    replicas: int
    # None if the spec is too broken to have one.
    wanted: str | None
    plan: Plan
    service: Manifest | None
    # What is wrong with the spec, or keeps a child from being written.
    fault: Problem | None = None
    # What the serving revision's pods say. None while we wait for the first of them.
    readings: Readings | None = field(default_factory=dict)

    @property
    def ready(self) -> int:
        return sum(revision.ready for revision in self.plan.revisions.values())

    @property
    def url(self) -> str | None:
        if not self.service:
            return None
        host = f"{self.service['metadata']['name']}.{self.key.namespace}.svc"
        ports = self.service["spec"]["ports"]
        port = next((each for each in ports if each.get("name") == HTTP_PORT_NAME), ports[0])[
            "port"
        ]
        return f"http://{host}" if port == 80 else f"http://{host}:{port}"


class Verdict(NamedTuple):
    holds: bool
    reason: str
    message: str


def compute_status(situation: Situation, *, previous: Status, now: float) -> Status:
    stall = _stall(situation)
    ready = Verdict(False, stall.reason, stall.message) if stall else _ready(situation)
    verdicts = {
        "Ready": ready,
        "Available": _available(situation),
        "Stalled": ready._replace(holds=True) if stall else Verdict(False, ready.reason, ""),
        "Scaled": _scaled(situation, stall),
    }
    revisions = sorted(situation.plan.revisions.values(), key=lambda entry: -entry.record.promotion)
    serving = situation.plan.serving
    if serving:
        verdicts["UpToDate"] = _up_to_date(serving, situation.plan.wanted)
    if situation.readings is None and serving and serving.id == previous.serving_revision:
        # As after our own restart. What was last read stands, or it would vanish and come back.
        models, omitted = previous.models, previous.omitted_models
        verdicts |= {
            each.type: Verdict(each.status == "True", each.reason, each.message)
            for each in previous.conditions
            if each.type in ("PodsReachable", "VersionsCurrent")
        }
    else:
        models, omitted = list_models(revisions, situation.readings or {})
        verdicts |= _reported(situation.readings or {})
    return Status.parse(
        {
            "observedGeneration": situation.generation,
            "observedRefresh": situation.refresh,
            "conditions": [
                _condition(kind, verdict, situation.generation, previous=previous, now=now)
                for kind, verdict in verdicts.items()
            ],
            "url": situation.url,
            "replicas": sum(revision.pods for revision in revisions),
            "readyReplicas": situation.ready,
            "selector": situation.key.selector,
            "servingRevision": serving and serving.id,
            "wantedRevision": situation.wanted,
            "models": models,
            "omittedModels": omitted or None,
        }
    )


def _stall(situation: Situation) -> Problem | None:
    """What keeps this spec from serving."""
    serving = situation.plan.serving
    wanted = situation.plan.revisions.get(situation.wanted or "")
    problem = situation.fault or (_revision_stall(wanted, serving) if wanted else None)
    if problem and problem.needs_room and wanted and _waits_for_a_spare(wanted, situation.plan):
        problem = Problem(problem.reason, f"{problem.message} {_NO_SPARE}")
    if problem and serving and serving is not wanted and serving.ready:
        return Problem(problem.reason, f"{problem.message} Revision {serving.id} goes on serving.")
    return problem


def _waits_for_a_spare(wanted: Revision, plan: Plan) -> bool:
    older = (each for each in plan.revisions.values() if each is not wanted)
    return not wanted.record.replaces and any(each.ready for each in older)


def _revision_stall(wanted: Revision, serving: Revision | None) -> Problem | None:
    problem = wanted.problem if wanted.replicas else wanted.lacks
    if wanted is not serving:
        refusal = wanted.record.refusal
        if refusal and (not problem or problem.fatal):
            return Problem(refusal.reason, f"Revision {wanted.id} is refused. {refusal.message}")
    elif problem and not problem.fatal and wanted.record.rolled_out and wanted.ready:
        return None  # Extra replicas that wait for room are a matter for Scaled.
    return problem


def _ready(situation: Situation) -> Verdict:
    """Ready means this spec is serving. Healthy pods of an earlier spec do not count."""
    serving, replicas = situation.plan.serving, situation.replicas
    promoted = serving if serving and serving.id == situation.wanted else None
    if replicas == 0:
        untried = "" if promoted else f" Revision {situation.wanted} is tried when it is raised."
        return Verdict(True, "Stopped", f"spec.replicas is 0.{untried}")
    if not promoted:
        return Verdict(False, "RollingOut", _waiting(situation))
    if not promoted.record.rolled_out or promoted.ready < situation.ready:
        progress = f"{promoted.ready} of {counted(replicas, 'replica')}"
        return Verdict(False, "RollingOut", f"Revision {promoted.id} has {progress} ready.")
    if not promoted.ready:
        return Verdict(False, "NoReadyPods", f"No pod of revision {promoted.id} is ready.")
    return Verdict(True, "Serving", f"Revision {promoted.id} is serving.")


def _waiting(situation: Situation) -> str:
    serving, wanted = situation.plan.serving, situation.plan.revisions.get(situation.wanted or "")
    message = f"Waiting for a ready pod of revision {situation.wanted}."
    if wanted and wanted.activity:
        message += f" One is {wanted.activity}."
    if serving and serving.record.lost:
        message += f" {_LOST.format(serving.id)}"
    elif serving and serving.record.pin and not serving.record.contract:
        message += f" Revision {serving.id} recorded no contract, so none is checked."
    return message


def _up_to_date(serving: Revision, wanted: Wanted | None) -> Verdict:
    if not wanted or wanted.id != serving.id:
        message = f"Revision {serving.id} serves, and the spec has changed since."
        return Verdict(False, "OlderRevision", message)
    if serving.record.template == wanted.template:
        return Verdict(True, "Current", "The pods have the operator's present image and defaults.")
    remedy = f"To take that, give the annotation {REFRESH_ANNOTATION} a new value."
    had, present = map(_image, (serving.record.template, wanted.template))
    if had != present:
        return Verdict(False, "OlderImage", f"The pods run {had}, and not {present}. {remedy}")
    return Verdict(False, "OlderDefaults", f"New pods would be set up otherwise by now. {remedy}")


def _image(template: Manifest) -> str:
    return str(template["spec"]["containers"][0]["image"])


def _available(situation: Situation) -> Verdict:
    if situation.replicas == 0:
        return Verdict(False, "Stopped", "spec.replicas is 0.")
    if not situation.ready:
        return Verdict(False, "NoReadyPods", "No pod is ready.")
    if not situation.url:
        return Verdict(False, "NoService", "Pods are ready, but they have no Service.")
    return Verdict(True, "Serving", f"Requests are answered at {situation.url}.")


def _scaled(situation: Situation, stall: Problem | None) -> Verdict:
    count = f"{situation.ready} of {counted(situation.replicas, 'replica')} ready."
    if situation.ready >= situation.replicas:
        return Verdict(True, "AllReplicasReady", count)
    serving = situation.plan.serving
    if serving and serving.record.lost:
        message = f"{count} {_LOST.format(serving.id)}"
        # Stalled tells only of the spec's revision, which may be another.
        rescue = rescue_of(serving, situation.plan.revisions.values())
        successor = situation.plan.revisions.get(rescue.id) if rescue else None
        if successor and (problem := _revision_stall(successor, serving)):
            message += f" The new bytes are tried as {successor.id}. {problem.message}"
        return Verdict(False, PinLost.reason, message)
    if problem := (serving.problem if serving else stall):
        return Verdict(False, problem.reason, f"{count} {problem.message}")
    return Verdict(False, "Starting", count)


def _reported(readings: Readings) -> dict[str, Verdict]:
    """A condition that we know nothing of is left out."""
    silent = {pod: each for pod, each in readings.items() if isinstance(each, Unreachable)}
    verdicts = {}
    if silent:
        pod = min(silent)
        verdicts["PodsReachable"] = Verdict(
            False,
            "PodsUnreachable",
            f"The operator cannot read {len(silent)} of {counted(len(readings), 'pod')}, so "
            f"status.models may be incomplete. Pod {pod}: {silent[pod].cause}",
        )
    elif readings:
        message = f"The operator has read {counted(len(readings), 'pod')}."
        verdicts["PodsReachable"] = Verdict(True, "PodsRead", message)
    if failures := failed_newest(readings):
        more = f" It is one of {len(failures)} such models." if len(failures) > 1 else ""
        verdicts["VersionsCurrent"] = Verdict(False, "VersionFailed", failures[0] + more)
    elif len(silent) < len(readings):
        message = "No model's newest version has failed to load."
        verdicts["VersionsCurrent"] = Verdict(True, "NoVersionFailed", message)
    return verdicts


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
