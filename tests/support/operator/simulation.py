"""A cluster in miniature, for the planner: Deployments, a scheduler with few GPUs, and a store."""

import random
from dataclasses import dataclass, field

from modelet.spec.pod_api import Pin
from modelet.spec.rollout import Rollout
from modelet_operator.pods.state import ReadyPod
from modelet_operator.problem import Problem
from modelet_operator.rollout.plan import plan_rollout
from modelet_operator.rollout.record import Record
from modelet_operator.rollout.revisions import DesiredRevision, Revision
from tests.support.operator.revisions import NO_ROOM

TICK_SECONDS = 5
# As long as `observe_revisions` excuses a wait for the room of a pod that is stopping.
EXCUSED_SECONDS = 55


@dataclass(eq=False)
class Pod:
    revision: str
    created: int
    has_node: bool = False
    fetched: str | None = None
    failure: str | None = None
    ready_ticks: int = 0

    @property
    def rank(self):
        """A ReplicaSet deletes the lowest first."""
        return self.has_node, self.ready_ticks, -self.created


@dataclass
class World:
    """A model's bytes are a word: its first letter is its contract, and "!" makes it fail."""

    chance: random.Random
    store: dict[str, str]
    rollout: Rollout
    gpus: int
    spec: str | None = None
    replicas: int = 1
    on_demand: bool = False
    now: int = 0
    records: dict[str, Record] = field(default_factory=dict)
    sizes: dict[str, int] = field(default_factory=dict)
    unsettled: set[str] = field(default_factory=set)
    pods: list[Pod] = field(default_factory=list)
    draining: list[Pod] = field(default_factory=list)

    def ready(self, revision=None):
        return [e for e in self.pods if e.ready_ticks and revision in (None, e.revision)]

    def plan(self):
        wanted = self.spec and DesiredRevision(self.spec, {"revision": self.spec})
        observed = [self._observe(name) for name in self.records]
        return plan_rollout(
            observed,
            wanted,
            replicas=self.replicas,
            now=self.now,
            rollout=self.rollout,
            on_demand=self.on_demand,
        )

    def write(self, plan, *, killed=False):
        """In the operator's order. One that is killed gets only so far."""
        writes = [(kind, e) for e in plan.revisions.values() for kind in ("record", "size")]
        writes += [(kind, name) for name in plan.discarded for kind in ("undeploy", "forget")]
        for kind, what in writes[: self.chance.randrange(len(writes) + 1) if killed else None]:
            if kind == "record" and self.records.get(what.id) != what.record:
                self.records[what.id] = Record.decode(what.record.encode())
            elif kind == "size" and self.sizes.get(what.id) != what.replicas:
                self.sizes[what.id] = what.replicas
                self.unsettled.add(what.id)
            elif kind == "undeploy":
                self.sizes.pop(what, None)
            elif kind == "forget":
                self.records.pop(what, None)

    def tick(self, *, speed=1.0):
        self.now += TICK_SECONDS
        self.draining = [pod for pod in self.draining if self.chance.random() > speed]
        for name in self.records:
            if self.chance.random() <= speed:
                self._resize(name)
        for pod in self.pods:
            if self.chance.random() <= speed:
                self._advance(pod)

    def evict(self):
        if self.pods:
            self._stop(self.chance.choice(self.pods))

    def _stop(self, pod):
        self.pods.remove(pod)
        self.draining += [pod] * pod.has_node

    def _resize(self, name):
        self.unsettled.discard(name)
        own = sorted((pod for pod in self.pods if pod.revision == name), key=lambda pod: pod.rank)
        missing = self.sizes.get(name, 0) - len(own)
        self.pods += [Pod(name, self.now) for _ in range(missing)]
        for pod in own[: max(0, -missing)]:
            self._stop(pod)

    def _advance(self, pod):
        record = self.records[pod.revision]
        if not pod.has_node:
            taken = sum(each.has_node for each in self.pods) + len(self.draining)
            pod.has_node = taken < self.gpus
        elif pod.fetched is None:
            pod.fetched = self.store[record.origin or pod.revision]
            if record.pin and record.pin.digest != pod.fetched:
                pod.failure = "PinLost"
            elif "!" in pod.fetched:
                pod.failure = "CheckFailed"
            elif record.keep and record.keep.contract != pod.fetched[0]:
                pod.failure = "ContractBroken"
        elif not pod.failure:
            pod.ready_ticks += 1

    def _observe(self, name):
        record = self.records[name]
        if name not in self.sizes:
            return Revision(id=name, record=record, deployed=False)
        own, ready = [pod for pod in self.pods if pod.revision == name], self.ready(name)
        problems = [self._problem(pod, record) for pod in own if not pod.ready_ticks]
        settled = name not in self.unsettled
        steady = sum(pod.ready_ticks > 1 for pod in ready)
        return Revision(
            id=name,
            record=record,
            settled=settled,
            replicas=self.sizes[name],
            pods=len(own),
            ready=len(ready),
            scheduled=sum(pod.has_node for pod in own),
            starting=problems.count(None),
            unpinned=sum(pod.failure == "PinLost" for pod in own),
            draining=sum(pod.revision == name for pod in self.draining),
            confirmed=min(steady, self.sizes[name]) if settled else 0,
            ready_pods=tuple(
                ReadyPod("pod", None, (), Pin(digest=pod.fetched), pod.fetched[0]) for pod in ready
            ),
            problem=max(filter(None, problems), key=lambda each: each.fatal, default=None),
        )

    def _problem(self, pod, record):
        if pod.failure:
            return Problem(pod.failure, "It failed.", fatal=True)
        is_full = sum(each.has_node for each in self.pods) + len(self.draining) >= self.gpus
        stepping_up = record.promotion > 1 and not record.rolled_out
        is_young = self.now - pod.created < EXCUSED_SECONDS
        is_excused = is_young and (self.draining or stepping_up or record.replaces)
        return NO_ROOM if is_full and not pod.has_node and not is_excused else None
