"""Decides which versions must replay the newest records, and refuses those that disagree.

Once a version serves, the newest records are its own, and would refuse the one before it. So what
has served is remembered, and is never tried again.
"""

import asyncio
import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from weakref import WeakSet

from modelet.errors import RecordsUnreadable, ReplayFailed, listed
from modelet.gate import PodFiles
from modelet.gate.replay.records import answered_by_stable, newest_of
from modelet.gate.replay.run import (
    Tally,
    is_inference,
    names_version,
    replay_here,
    require_no_state,
)
from modelet.gate.replay.staging import is_staged, staged_records
from modelet.loading.versions.manager import ModelManager
from modelet.protocols.captures import CapturedRequest
from modelet.protocols.registry import route_table
from modelet.protocols.routes import ProtocolSettings
from modelet.serving.catalog import Catalog, Entry
from modelet.serving.model import ServedModel
from modelet.serving.pipeline import ServedPipeline
from modelet.spec.pod_api import RevisionConfig
from modelet.spec.replay import Replay, Verdict, Verdicts, agreement_in_words, merge_verdicts
from modelet.spec.tensorflow import TensorflowServing

logger = logging.getLogger(__name__)

_SHOWN_IDS = 3


class ReplayGate:
    """Used by the manager's thread alone."""

    def __init__(
        self, manager: ModelManager, settings: TensorflowServing, pod: PodFiles | None
    ) -> None:
        self._manager = manager
        self._catalog, self._pod = manager.catalog, pod
        self._table = route_table(ProtocolSettings(settings))
        self._is_pinned = bool(pod and pod.is_pinned)
        self._is_admitted = False
        self._served: Verdicts = _read_verdicts(pod.own_verdicts) if pod else {}
        self._on_trial = WeakSet[ServedModel]()
        manager.before_serving.append(self._judge)
        manager.repeat(self._remember, every=1)

    def admit(self) -> None:
        """Once all are loaded. A version that is not polled is the revision's own, so no older one
        may stand in for it: later pods, which replay nothing, would serve the refused one."""
        for model in self._catalog.defaults() if not self._is_pinned else ():
            for status in () if _is_polled(model) else self._catalog.statuses(model.name):
                for kind in (ReplayFailed, RecordsUnreadable):
                    if status.reason == kind.reason:
                        raise kind(status.message)
        self._is_admitted = True
        self._remember()

    def _remember(self) -> None:
        """What is in the catalog now takes traffic."""
        if not (self._is_admitted and self._on_trial):
            return
        for model in [*self._catalog.versions(), *self._catalog.pipelines()]:
            if model in self._on_trial and (verdict := self._catalog.verdicts.get(model)):
                self._served = merge_verdicts(self._served, {model.name: [verdict]})
            self._on_trial.discard(model)
        if self._pod:
            own = RevisionConfig(replay=merge_verdicts(self._served))
            self._pod.own_verdicts.write_text(own.model_dump_json(by_alias=True))

    def _judge(self, model: ServedModel) -> None:
        if not any(each.source.spec.replay for each in _models_in(model)):
            return
        self._remember()
        if self._pod:
            self._served = merge_verdicts(_read_verdicts(self._pod.config), self._served)
        served = self._served.get(model.name, ())
        if known := next((each for each in served if each.digest == model.digest), None):
            self._catalog.verdicts[model] = known
        elif isinstance(model, ServedPipeline):
            tried = {e.source.spec.replay: e for e in _models_in(model) if e in self._on_trial}
            for step in tried.values():
                self._try(model, asked_by=step)
        elif self._is_pinned and not _is_polled(model):
            if served and model.version > served[-1].version and not self._is_spare(model):
                raise ReplayFailed(
                    "This revision's first pod could not load it, so it was never replayed. "
                    "Refresh the service to try it."
                )
        elif self._is_spare(model):
            if not (served or self._is_pinned):
                self._try(model, asked_by=model, only_named=True)
        elif not self._goes_back(model):
            self._try(model, asked_by=model)

    def _is_spare(self, model: ServedModel) -> bool:
        """Whether it is loaded beside the default version, for the callers who name it."""
        policy, version = model.source.policy, model.version
        if policy.specific:
            return version != policy.default({version})
        higher = {e.version for e in self._on_trial if e.name == model.name and e.version > version}
        is_first_start = model.name not in self._served
        return bool(is_first_start and higher and version in policy.choose({version, *higher}))

    def _goes_back(self, model: ServedModel) -> bool:
        """Whether it is older than all that have served. One whose files have changed is new."""
        served, entry = self._served.get(model.name), self._catalog.entries.get(model.name)
        is_reloaded = entry and model.version in entry.loaded
        return bool(served and model.version < served[0].version and not is_reloaded)

    def _try(self, model: ServedModel, *, asked_by: ServedModel, only_named: bool = False) -> None:
        spec = asked_by.source.spec
        assert spec.replay
        require_no_state(model.name, model.has_state)
        if self._pod and is_staged(spec):
            records = staged_records(self._pod.records, spec.replay.uri, model.name)
        else:
            uri, count = spec.replay.uri, spec.replay.requests
            records = newest_of(uri, [model.name], count, beside=self._manager.names)
        newest = islice(records, spec.replay.requests)
        tally = asyncio.run(self._run(model.for_self_test(), newest, spec.replay, only_named))
        agrees = tally.reaches(spec.replay.min_agreement)
        if not (agrees or (self._is_behind(asked_by) and self._has_answered(model, spec.replay))):
            raise ReplayFailed(_refusal(model, tally, spec.replay))
        self._on_trial.add(model)
        if agrees and not only_named:
            figures = {"requests": tally.requests, "agreed": tally.agreed}
            verdict = Verdict(version=model.version, digest=model.digest, **figures)
            self._catalog.verdicts[model] = verdict
            logger.info("%s", verdict.in_words(model.name))

    def _is_behind(self, model: ServedModel) -> bool:
        """Whether other pods may have passed it unknown to us, as when the operator cannot read
        them. One that is newer than what serves here meets the same records as it does there."""
        serving = self._catalog.get(model.name)
        is_new = self._is_admitted and serving and model.version >= serving.version
        return self._is_pinned and not is_new

    def _has_answered(self, model: ServedModel, replay: Replay) -> bool:
        """Whether the records show that these bytes have served in this revision."""
        assert self._pod
        own = (self._pod.revision, model.name, model.digest)
        return any((e.revision, e.model, e.digest) == own for e in answered_by_stable(replay.uri))

    async def _run(
        self,
        model: ServedModel,
        records: Iterable[CapturedRequest],
        replay: Replay,
        only_named: bool,
    ) -> Tally:
        """One at a time, so that a serving pod keeps most of its cores."""
        tally, table, labels = Tally(), self._table, model.source.policy.labels
        catalog = Catalog(Entry(model.name, {model.version: model}, model.version, labels))
        for record in (each for each in records if is_inference(each, table)):
            if only_named and not await names_version(record, table):
                continue
            if outcome := await replay_here(record, table, catalog, replay.tolerance):
                tally.add(outcome)
        return tally


def _refusal(model: ServedModel, tally: Tally, replay: Replay) -> str:
    """It goes to the status, which needs no token, so it has nothing of an answer or an error."""
    differing = [request_id for _, request_id, _ in tally.differences]
    failing = [request_id for request_id, _ in tally.failures]
    examples = "".join(
        f" {count} {verb}, such as {listed(ids[:_SHOWN_IDS])}."
        for count, verb, ids in (
            (tally.requests - tally.agreed - tally.failed, "got another answer", differing),
            (tally.failed, "failed", failing),
        )
        if count
    )
    kind = "Pipeline" if isinstance(model, ServedPipeline) else "Model"
    return (
        f"{kind} {model.name!r} agrees on {agreement_in_words(tally.agreed, tally.requests)}, but "
        f"spec.model.replay.minAgreement is {replay.min_agreement:g}.{examples} `modelet replay` "
        "shows how. If the new answers are right, lower minAgreement."
    )


def _models_in(model: ServedModel) -> Iterator[ServedModel]:
    if isinstance(model, ServedPipeline):
        for step in model.steps:
            yield from _models_in(step.model)
    else:
        yield model


def _is_polled(model: ServedModel) -> bool:
    return bool(model.source.policy.poll_seconds)


def _read_verdicts(file: Path) -> Verdicts:
    with suppress(OSError):
        return (RevisionConfig.decode(file.read_bytes()) or RevisionConfig()).replay
    return {}
