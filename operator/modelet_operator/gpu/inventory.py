"""Tells the owner of a pod that no node fits which GPUs there are."""

import asyncio
import time
from dataclasses import replace

from modelet.spec.gpu import Gpu
from modelet_operator.gpu.description import describe_nodes, describe_request
from modelet_operator.kube.api import Api
from modelet_operator.kube.kinds import NODE
from modelet_operator.rollout.diagnosis import UNSCHEDULABLE
from modelet_operator.rollout.revisions import Revision

_FRESH_SECONDS = 30


class GpuInventory:
    """Nodes are many and busy, so they are listed on demand and never watched."""

    def __init__(self, api: Api, *, may_list_nodes: bool) -> None:
        self._api = api
        self._may_list_nodes = may_list_nodes
        self._lock = asyncio.Lock()
        self._descriptions: dict[str, tuple[float, str]] = {}

    async def explain(self, revision: Revision, gpu: Gpu) -> Revision:
        """If no node fits its pods, adds to the message what they ask for and what there is."""
        problem = revision.problem
        if not (problem and problem.reason == UNSCHEDULABLE):
            return revision
        message = f"{await self._compare(gpu)} {problem.message}"
        return replace(revision, problem=replace(problem, message=message))

    async def _compare(self, gpu: Gpu) -> str:
        demand = f"Each pod asks for {describe_request(gpu)}."
        if not self._may_list_nodes:
            return f"{demand} The operator is confined to namespaces, so it cannot see the nodes."
        async with self._lock:
            expiry, supply = self._descriptions.get(gpu.resource_name, (0.0, ""))
            if time.monotonic() >= expiry:
                supply = describe_nodes(await self._api.list(NODE), gpu.resource_name)
                self._descriptions[gpu.resource_name] = time.monotonic() + _FRESH_SECONDS, supply
        return f"{demand} The cluster has {supply}."
