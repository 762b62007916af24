"""Tells the owner of a pod that no node fits which GPUs there are."""

import asyncio
import time

from modelet.spec.gpu import Gpu
from modelet_operator.api import Api
from modelet_operator.gpu.inventory import describe_nodes, describe_request
from modelet_operator.kinds import NODE

_FRESH_SECONDS = 30


class GpuCensus:
    """Nodes are many and busy, so they are listed on demand and never watched."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = asyncio.Lock()
        self._descriptions: dict[str, tuple[float, str]] = {}

    async def compare(self, gpu: Gpu) -> str:
        async with self._lock:
            expiry, supply = self._descriptions.get(gpu.resource_name, (0.0, ""))
            if time.monotonic() >= expiry:
                supply = describe_nodes(await self._api.list(NODE), gpu.resource_name)
                self._descriptions[gpu.resource_name] = time.monotonic() + _FRESH_SECONDS, supply
        return f"Each pod asks for {describe_request(gpu)}. The cluster has {supply}."
