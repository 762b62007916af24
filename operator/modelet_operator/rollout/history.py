"""Keeps the record of each revision that the history lists, so that a service can go back. Pure.

A retired revision has only its ConfigMap. The planner sees it again when the spec asks for it.
"""

from collections.abc import Sequence
from dataclasses import replace

from modelet.spec import InferenceService
from modelet.spec.revision import source_of
from modelet.spec.status import HistoryEntry
from modelet_operator.rollout.plan import Plan
from modelet_operator.rollout.record import RETIRED
from modelet_operator.rollout.revisions import DesiredRevision, Revision


def without_retired(
    observed: Sequence[Revision], history: Sequence[HistoryEntry], wanted: DesiredRevision | None
) -> list[Revision]:
    listed = {each.revision for each in history}
    return [
        each
        for each in observed
        if each.deployed
        or each.record.promotion > 0
        or each.id not in listed
        or (wanted and each.origin == wanted.id)
    ]


def with_source(plan: Plan, observed: Sequence[Revision], service: InferenceService | None) -> Plan:
    """Notes what a revision was made from as it is promoted, when its record is written anyway."""
    before = {each.id: each.record.promotion for each in observed}
    serving = plan.serving
    if not serving or serving.record.source or serving.record.promotion == before.get(serving.id):
        return plan
    if service and plan.current:
        source = source_of(service)
    else:  # It follows a lost pin, while the spec asks for another.
        sources = (each.record.source for each in observed if each.origin == serving.origin)
        source = next(filter(None, sources), {})
    noted = serving.with_record(source=source)
    return replace(plan, revisions={**plan.revisions, serving.id: noted})


def retire(plan: Plan, observed: Sequence[Revision], history: Sequence[HistoryEntry]) -> Plan:
    """Of the revisions that the plan has no place for, those that are listed keep their records."""
    listed = {each.revision for each in history}
    rest = [each for each in observed if each.id not in plan.revisions]
    retired = {
        each.id: each.record.changed(promotion=RETIRED if each.record.promotion else 0)
        for each in rest
        if each.id in listed
    }
    discarded = tuple(each.id for each in rest if each.id not in listed)
    return replace(plan, retired=retired, discarded=discarded)
