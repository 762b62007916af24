"""A revision as the planner sees it, summed up from a ConfigMap, a Deployment and pods. Pure."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from typing import Self

from modelet.spec.group import REVISION_LABEL
from modelet_operator.kube.kinds import Manifest
from modelet_operator.pods.state import ReadyPod, activity_of, as_ready_pod, is_live, is_ready
from modelet_operator.problem import EVICTED, Problem
from modelet_operator.rollout.diagnosis import diagnose, seconds
from modelet_operator.rollout.record import Record, UnreadableRecord

_SCHEDULER_BACKOFF_SECONDS = 15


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
    # The ready pods that the Deployment counts as available, at its present size. Just after
    # a change, a pod that looks ready may be about to be deleted.
    confirmed: int = 0
    ready_pods: tuple[ReadyPod, ...] = ()
    problem: Problem | None = None
    # In a plan: why it is kept from starting.
    blocked_by: Problem | None = None

    @property
    def origin(self) -> str:
        """The spec's revision. It is another only for one that follows a lost pin."""
        return self.record.origin or self.id

    def with_record(self, **fields: object) -> Self:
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
class DesiredRevision:
    id: str
    template: Manifest
    # Something is missing that its pods would wait for on a node, holding their GPUs.
    blocked_by: Problem | None = None
    # As in its record.
    origin: str | None = None
    epoch: int = 0


def read_records(config_maps: Iterable[Manifest]) -> tuple[dict[str, Record], Problem | None]:
    """The records by revision, and the trouble with any that cannot be read."""
    records, problem = {}, None
    for revision, config_map in _by_revision(config_maps).items():
        try:
            records[revision] = Record.decode(config_map.get("data", {}))
        except UnreadableRecord as error:
            problem = Problem(
                "UnreadableRevision",
                f"Nothing is changed, as this operator cannot read the ConfigMap "
                f"{config_map['metadata']['name']!r}: {error}. Go back to the newer operator that "
                "wrote it, or delete it to have it rebuilt from its Deployment.",
            )
    return records, problem


def observe_revisions(
    records: dict[str, Record],
    deployments: Iterable[Manifest],
    pods: list[Manifest],
    *,
    missing_config_maps: Collection[str],
    now: float,
) -> list[Revision]:
    deployed = _by_revision(deployments)
    latest = max([0, *(record.promotion for record in records.values())])
    # The room that a revision waits for may be ours still, or only just have been given up.
    stopped = any(
        record.promotion == latest > 0
        and name in deployed
        and not deployed[name]["spec"]["replicas"]
        for name, record in records.items()
    )
    handing_over = stopped or any(_is_draining(pod, now=now) for pod in pods)
    revisions = []
    for name in sorted(records.keys() | deployed.keys()):
        if name not in deployed:
            revisions.append(Revision(id=name, record=records[name], deployed=False))
            continue
        deployment = deployed[name]
        record = records.get(name) or Record(template=deployment["spec"]["template"])
        own = [pod for pod in pods if pod["metadata"]["labels"].get(REVISION_LABEL) == name]
        stepping_up = record.promotion > 1 and not record.rolled_out
        excused = records and (stepping_up or handing_over or record.replaces)
        diagnosis = diagnose(
            deployment,
            own,
            missing_config_maps=missing_config_maps,
            excused_since=now - _handover_seconds(records.values()) if excused else None,
            now=now,
        )
        revision = Revision(
            id=name,
            record=record,
            problem=diagnosis.problem,
            starting=diagnosis.starting,
            activity=activity_of(own),
            unpinned=diagnosis.unpinned,
            scheduled=sum(is_live(pod) and "nodeName" in pod["spec"] for pod in own),
            draining=sum(_is_draining(pod, now=now) for pod in own),
            priority=max((pod["spec"].get("priority", 0) for pod in own), default=None),
        )
        revision = _count_pods(revision, deployment, own)
        if name not in records and revision.ready:
            # Someone deleted the record of a revision that takes traffic.
            latest += 1
            revision = replace(revision, record=record.changed(promotion=latest))
        revisions.append(revision)
    return revisions


def _count_pods(revision: Revision, deployment: Manifest, pods: list[Manifest]) -> Revision:
    ready = [pod for pod in pods if is_ready(pod)]
    replicas, status = deployment["spec"]["replicas"], deployment.get("status", {})
    caught_up = (
        status.get("observedGeneration") == deployment["metadata"]["generation"]
        and "deletionTimestamp" not in deployment["metadata"]
    )
    available = status.get("availableReplicas", 0)
    return replace(
        revision,
        settled=caught_up,
        replicas=replicas,
        pods=sum(map(is_live, pods)),
        ready=len(ready),
        confirmed=min(len(ready), replicas, available) if caught_up else 0,
        ready_pods=tuple(sorted(map(as_ready_pod, ready), key=lambda pod: pod.name)),
    )


def _is_draining(pod: Manifest, *, now: float) -> bool:
    """Stopping, and not overdue, as a pod on a lost node is for ever."""
    deadline = pod["metadata"].get("deletionTimestamp")
    return bool(deadline) and now < seconds(deadline) + _SCHEDULER_BACKOFF_SECONDS


def _handover_seconds(records: Iterable[Record]) -> int:
    """How long a new pod may have to wait for the GPU or the room of the one it replaces."""
    grace = max(record.template["spec"]["terminationGracePeriodSeconds"] for record in records)
    return int(grace) + _SCHEDULER_BACKOFF_SECONDS


def _by_revision(children: Iterable[Manifest]) -> dict[str, Manifest]:
    return {
        revision: child
        for child in children
        if (revision := child["metadata"]["labels"].get(REVISION_LABEL))
    }
