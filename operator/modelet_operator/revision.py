"""A revision as the planner sees it."""

from dataclasses import dataclass, replace
from typing import Self

from modelet_operator.kube.kinds import Manifest
from modelet_operator.pods.state import ReadyPod
from modelet_operator.problem import EVICTED, Problem
from modelet_operator.rollout.record import Record


@dataclass(frozen=True, kw_only=True)
class Revision:
    """A revision as it was observed or, in a plan, with the record and replicas it should have."""

    id: str
    record: Record
    # False if its Deployment does not exist.
    deployed: bool = True
    # False until that Deployment's controller has acted on its last change.
    settled: bool = True
    replicas: int = 0
    # Pods that are not stopping, and those of them that are ready.
    pods: int = 0
    ready: int = 0
    # Of those pods too: the ones that have a node, and the unready ones that have no problem.
    scheduled: int = 0
    starting: int = 0
    # Pods that are stopping, and still hold their room.
    draining: int = 0
    # What the furthest of the starting ones is doing, in words.
    activity: str | None = None
    # Pods that could not get the pinned bytes.
    unpinned: int = 0
    # That of its pods, if it has any.
    priority: int | None = None
    # The ready pods that the Deployment's controller vouches for, at its present size. Just after
    # a change, a pod that looks ready may be about to be deleted.
    confirmed: int = 0
    ready_pods: tuple[ReadyPod, ...] = ()
    problem: Problem | None = None
    # In a plan: why it is kept from starting.
    lacks: Problem | None = None

    @property
    def origin(self) -> str:
        """The spec's revision. It is another only for one that follows a lost pin."""
        return self.record.origin or self.id

    def recording(self, **fields: object) -> Self:
        return replace(self, record=self.record.changed(**fields))

    @property
    def stuck(self) -> bool:
        """No pod is ready or on its way. Evictions can go on for ever, with a new pod each time."""
        if self.ready or not self.problem:
            return False
        return not self.starting or self.problem.reason == EVICTED

    @property
    def failure(self) -> Problem | None:
        return self.problem if self.stuck and self.problem and self.problem.fatal else None


@dataclass(frozen=True)
class Wanted:
    id: str
    template: Manifest
    # Something is missing that its pods would wait for on a node, holding their GPUs.
    lacks: Problem | None = None
    # As in its record.
    origin: str | None = None
    epoch: int = 0
