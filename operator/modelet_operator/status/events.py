"""Events for `kubectl describe`, from the difference between two statuses. Pure."""

import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from modelet.errors import PinLost
from modelet.spec.status import Condition, Status
from modelet_operator.kube.kinds import EVENT, Manifest
from modelet_operator.manifests.settings import shown_uris_in
from modelet_operator.pods.report import FAILED
from modelet_operator.problem import counted
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.state import WAKE_FAILED
from modelet_operator.status.conditions.availability import AWAITING_ACTIVATOR
from modelet_operator.status.conditions.canary import CANARY_PULLED
from modelet_operator.status.models import describe_failure
from modelet_operator.status.timestamps import timestamp

# A volume that goes bad fails a version of every model at once.
_MAX_VERSION_EVENTS = 5
# The autoscaler's own Events tell of a change among these.
_AWAKE_OR_ASLEEP = {"Serving", "ScaledToZero", "Waking"}


class Transition(NamedTuple):
    type: Literal["Normal", "Warning"]
    reason: str
    message: str


def transitions(before: Status, after: Status) -> Iterator[Transition]:
    """A new count or wording is not one, and neither is a retry that fails the same way."""
    new_revision = after.wanted_revision not in (None, before.wanted_revision)

    def changed(kind: str) -> Condition | None:
        old, new = before.condition(kind), after.condition(kind)
        same = old and new and (old.status, old.reason) == (new.status, new.reason)
        return None if same and not (new_revision and kind == "Stalled") else new

    is_unedited = all(
        getattr(before, field) == getattr(after, field)
        for field in ("observed_generation", "observed_refresh")
    )
    is_overwritten = new_revision and is_unedited and before.wanted_revision
    if is_overwritten:
        yield Transition(
            "Warning",
            PinLost.reason,
            f"The model of revision {before.wanted_revision} was replaced in its store, so the new "
            f"bytes are tried as revision {after.wanted_revision}.",
        )
    elif new_revision:
        yield Transition("Normal", "NewRevision", f"Revision {after.wanted_revision} is wanted.")
    if after.serving_revision not in (None, before.serving_revision):
        yield Transition("Normal", "Promoted", f"Revision {after.serving_revision} takes traffic.")
    rescaled = after.autoscaling if after.autoscaling != before.autoscaling else None
    # While no pod starts, each request makes two of these.
    if (
        rescaled
        and before.autoscaling
        and WAKE_FAILED not in (rescaled.reason, before.autoscaling.reason)
    ):
        yield Transition("Normal", rescaled.reason, rescaled.message)
    ready, was_ready = changed("Ready"), before.condition("Ready")
    is_sleep = ready and was_ready and {ready.reason, was_ready.reason} <= _AWAKE_OR_ASLEEP
    if ready and ready.status == "True" and not is_sleep:
        yield Transition("Normal", ready.reason, ready.message)
    canary = after.canary and after.canary.serving_revision
    if canary and canary != (before.canary and before.canary.serving_revision):
        yield Transition("Normal", "CanaryStarted", f"Canary revision {canary} takes its share.")
    pulled = after.canary and after.canary.pulled
    if pulled and pulled != (before.canary and before.canary.pulled):
        yield Transition("Warning", CANARY_PULLED, pulled.message)

    stalled, scaled, available = changed("Stalled"), changed("Scaled"), changed("Available")
    if stalled and stalled.status == "True" and stalled.reason != CANARY_PULLED:
        yield Transition("Warning", stalled.reason, stalled.message)
    elif scaled and scaled.status == "False" and scaled.reason != "Starting" and not is_overwritten:
        yield Transition("Warning", scaled.reason, scaled.message)
    was_available = (old := before.condition("Available")) and old.status == "True"
    if was_available and available and available.status != "True" and available.reason != "Stopped":
        yield Transition("Warning", "Unavailable", available.message)

    for condition in filter(None, map(changed, ("PodsReachable", "Wakeable"))):
        if condition.status == "False" and condition.reason != AWAITING_ACTIVATOR:
            yield Transition("Warning", condition.reason, condition.message)
    for condition in filter(None, map(changed, ("CpuFallback", "ReportCutOff"))):
        yield Transition("Warning", condition.reason, condition.message)
    if overwritten := changed("ModelOverwritten"):
        is_told = is_overwritten or (scaled and scaled.reason == PinLost.reason)
        if not (is_told and overwritten.reason == PinLost.reason):
            yield Transition("Warning", overwritten.reason, overwritten.message)
    exposed = changed("Exposed")
    # Every change waits a moment for its controller, or for its pods.
    if exposed and exposed.status == "False" and not exposed.reason.startswith("Awaiting"):
        yield Transition("Warning", exposed.reason, exposed.message)
    known = _failed_versions(before)
    fresh = (message for which, message in _failed_versions(after).items() if which not in known)
    for message in islice(fresh, _MAX_VERSION_EVENTS):
        yield Transition("Warning", "VersionFailed", message)


def naming_models(
    transition: Transition, status: Status, revisions: Iterable[Revision]
) -> Transition:
    """A revision's name means nothing to its reader, and an Event outlasts the spec."""
    templates = {each.id: each.record.template for each in revisions}
    named = set[str]()

    def name(found: re.Match[str]) -> str:
        if found[0] not in templates or found[0] in named:
            return found[0]
        named.add(found[0])
        return f"{found[0]} ({_models_in(templates[found[0]])})"

    message = re.sub(r"(?<=evision )[0-9a-f]{8}\b", name, transition.message)
    stalled = status.condition("Stalled")
    is_stall = stalled and (stalled.status, stalled.reason) == ("True", transition.reason)
    subject = (not is_stall and status.serving_revision) or status.wanted_revision
    # A pulled canary is gone from `revisions`, so its message names its model already.
    if not named and subject in templates and transition.reason != CANARY_PULLED:
        message += f" Revision {subject} has {_models_in(templates[subject])}."
    return transition._replace(message=message)


def _models_in(template: Manifest) -> str:
    first, *others = shown_uris_in(template)
    return f"{first} and {counted(len(others), 'other model')}" if others else first


def _failed_versions(status: Status) -> dict[tuple[str, str, int], str]:
    return {
        (model.revision, model.name, version.version): describe_failure(model.name, version)
        for model in status.models
        for version in model.versions or ()
        if version.state == FAILED
    }


def build_event(resource: Manifest, transition: Transition, *, now: float) -> Manifest:
    metadata = resource["metadata"]
    return EVENT.manifest(
        {"generateName": f"{metadata['name']}-", "namespace": metadata["namespace"]},
        involvedObject={
            "apiVersion": resource["apiVersion"],
            "kind": resource["kind"],
            **{field: metadata[field] for field in ("namespace", "name", "uid")},
        },
        source={"component": "modelet-operator"},
        firstTimestamp=timestamp(now),
        lastTimestamp=timestamp(now),
        count=1,
        **transition._asdict(),
    )
