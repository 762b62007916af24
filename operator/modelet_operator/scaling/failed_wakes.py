"""A service that may sleep, and whose pod cannot start. Pure.

It goes back to zero, and the requests that wait for it are refused. So the next request gets a new
pod, and waits out neither the kubelet's back-off nor our own.
"""

from collections.abc import Sequence

from modelet_operator.problem import Problem
from modelet_operator.rollout.candidates import without_back_off
from modelet_operator.rollout.revisions import Revision
from modelet_operator.scaling.state import Size


def wake_failure(revisions: Sequence[Revision]) -> Problem | None:
    """Why no pod will answer, if none is on its way and the rollout has nothing else to try."""
    tried = [each for each in revisions if (each.replicas or each.pods) and not each.record.lost]
    if not all(each.stuck for each in tried) or any(map(_has_a_successor, tried)):
        return None
    for each in sorted(tried, key=lambda each: -each.record.promotion):
        # Requests outlast one crash of a pod that has served. A candidate gets no second chance.
        if each.failure and not (each.failure.restarts and each.record.promotion):
            return each.failure
    return None


def _has_a_successor(revision: Revision) -> bool:
    """New bytes will be tried in its place, or its predecessor will take over again."""
    record = revision.record
    return bool(revision.unpinned) or (record.promotion > 1 and not record.rolled_out)


def without_back_offs(revisions: Sequence[Revision], size: Size) -> Sequence[Revision]:
    """Each wake tries a refused revision at once, where the serving one could not answer."""
    scale = size.result.scale
    if not (scale and scale.replicas and size.on_demand) or any(each.ready for each in revisions):
        return revisions
    serving = max(revisions, key=lambda each: each.record.promotion, default=None)
    if not (scale.failure or (serving and serving.record.lost)):
        return revisions
    return [without_back_off(each, refused_by=scale.since) for each in revisions]
