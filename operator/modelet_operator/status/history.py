"""`status.history`: an entry for each time that a revision took over, the latest first. Pure."""

from collections.abc import Mapping, Sequence
from itertools import zip_longest

from modelet.errors import PinLost
from modelet.spec import InferenceService
from modelet.spec.status import MAX_HISTORY_MODELS, HistoryEntry, HistoryModel, Status
from modelet_operator.manifests.settings import model_names_in, shown_uris_in
from modelet_operator.problem import Problem
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.revisions import Revision
from modelet_operator.status.timestamps import timestamp

REPLACED = "Replaced"
REVERTED = "Reverted"

_MAX_MESSAGE = 512


def history_of(
    previous: Status,
    plan: Plan,
    observed: Sequence[Revision],
    service: InferenceService | None,
    *,
    now: float,
) -> list[HistoryEntry]:
    """`service` is None when the spec cannot be read. Nothing is dropped then."""
    limit = service.spec.rollout.history_limit if service else None
    revisions = {**{each.id: each for each in observed}, **plan.revisions}
    history, serving = previous.history, plan.serving
    if not history and (first := revisions.get(previous.serving_revision or "")):
        history = [_entry(first, None, since=None)]  # It served before any history was kept.
    if not serving or (history and history[0].revision == serving.id):
        return history[:limit]
    if not history:
        return [_entry(serving, None, since=timestamp(now))]
    ended = revisions.get(history[0].revision)
    cause = _why_it_ended(ended, serving, history)
    end = {
        "until": timestamp(now),
        "end_reason": cause.reason,
        "end_message": cause.message[:_MAX_MESSAGE],
    }
    latest = _entry(serving, ended, since=timestamp(now))
    return [latest, history[0].model_copy(update=end), *history[1:]][:limit]


def _entry(revision: Revision, before: Revision | None, *, since: str | None) -> HistoryEntry:
    template = revision.record.template
    names, pod = model_names_in(template), next(iter(revision.ready_pods), None)
    digests = pod.digests[: len(names)] if pod else ()
    models = [
        HistoryModel(name=name, uri=uri, digest=digest)
        for name, uri, digest in zip_longest(names, shown_uris_in(template), digests)
    ]
    if before:
        earlier = shown_uris_in(before.record.template)
        models.sort(key=lambda each: each.uri in earlier)
    return HistoryEntry(
        revision=revision.id,
        since=since,
        models=models[:MAX_HISTORY_MODELS],
        omittedModels=len(models[MAX_HISTORY_MODELS:]) or None,
    )


def _why_it_ended(
    ended: Revision | None, successor: Revision, history: Sequence[HistoryEntry]
) -> Problem:
    failure = ended and ended.record.promotion <= 0 and (ended.record.refusal or ended.problem)
    if failure:
        message = f"It failed during its rollout, so {successor.id} took over. {failure.message}"
        return Problem(failure.reason, message)
    if ended and ended.origin == successor.origin:
        message = f"Its files were replaced in their store, and {successor.id} has the new ones."
        return Problem(PinLost.reason, message)
    if any(each.revision == successor.id for each in history):
        return Problem(REVERTED, f"The spec went back to {successor.id}.")
    changes = _changes(ended.record.source, successor.record.source) if ended else None
    return Problem(REPLACED, f"Revision {successor.id} changed {changes or 'the spec'}.")


def _changes(old: Mapping[str, object], new: Mapping[str, object]) -> str | None:
    parts = sorted(part for part in {*old, *new} if old.get(part) != new.get(part))
    words = ("the refresh annotation" if part == "refresh" else f"spec.{part}" for part in parts)
    return ", ".join(words) if old and new else None
