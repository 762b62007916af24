"""Revisions as the planner observes them."""

from modelet_operator.problem import Problem
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import Revision

NO_ROOM = Problem("Unschedulable", "Full.", needs_room=True)
FROZEN = {"image": "frozen"}


def revision(name, ready, of, *, promotion=0, rolled_out=False, template=FROZEN, **fields):
    record = Record(template=template, promotion=promotion, rolled_out=rolled_out)
    counts = {"replicas": of, "pods": of, "scheduled": of, "ready": ready, "confirmed": ready}
    return Revision(id=name, record=record, **counts | fields)
