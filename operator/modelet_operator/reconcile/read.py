"""Observes a service's revisions, with what only further reads can add to their problems."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from modelet_operator.gpu.inventory import GpuCensus
from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import CONFIG_MAP, DEPLOYMENT, Manifest
from modelet_operator.manifests.names import Key, is_canary
from modelet_operator.pods.state import is_live
from modelet_operator.problem import Problem
from modelet_operator.reconcile.children import Children
from modelet_operator.reconcile.validate import Request, missing_config_maps
from modelet_operator.revision import Revision
from modelet_operator.rollout.diagnosis import UNSCHEDULABLE
from modelet_operator.rollout.revisions import observe_revisions, read_records


class Observed(NamedTuple):
    stable: list[Revision]
    canary: list[Revision]
    unreadable: Problem | None


@dataclass(frozen=True)
class Observer:
    api: Api
    census: GpuCensus

    async def observe(
        self, key: Key, children: Children, pods: list[Manifest], request: Request, *, now: float
    ) -> Observed:
        records, unreadable = read_records(children.of(CONFIG_MAP).values())
        deployments = children.of(DEPLOYMENT).values()
        pending = [pod for pod in pods if is_live(pod) and pod["status"]["phase"] == "Pending"]
        missing = await missing_config_maps(self.api, key.namespace, pending)
        canaries = {name for name, record in records.items() if is_canary(record.template)}
        stable, canary = (
            observe_revisions(
                {name: each for name, each in records.items() if (name in canaries) == side},
                [each for each in deployments if is_canary(each) == side],
                pods,
                missing_config_maps=missing,
                now=now,
            )
            for side in (False, True)
        )
        stable = [await self._explain_gpus(each, request) for each in stable]
        return Observed(stable, canary, unreadable)

    async def _explain_gpus(self, revision: Revision, request: Request) -> Revision:
        problem, gpu = revision.problem, request.service and request.service.spec.gpu
        is_wanted = request.wanted and request.wanted.id == revision.origin
        if not (gpu and is_wanted and problem and problem.reason == UNSCHEDULABLE):
            return revision
        message = f"{await self.census.compare(gpu)} {problem.message}"
        return replace(revision, problem=replace(problem, message=message))
