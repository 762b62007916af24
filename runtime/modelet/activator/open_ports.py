"""Opens and closes services' ports as the table changes, and reports their demand."""

import asyncio
import logging
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from modelet.activator.budget import Budget, HoldLimits
from modelet.activator.held_requests import Hold
from modelet.activator.ports import Ports
from modelet.activator.service import Service
from modelet.activator.slices import ActivatorSlice, Owner, Slice, Table, Target
from modelet.errors import listed
from modelet.spec.activator_api import DEMAND_WAIT_SECONDS, Demand, ServiceDemand

logger = logging.getLogger(__name__)


class OpenPorts:
    def __init__(self, host: str, limits: HoldLimits, tasks: asyncio.TaskGroup) -> None:
        self.open: dict[Owner, Ports] = {}
        self.budget = Budget(limits.total_bytes)
        self._host = host
        self._limits = limits
        self._tasks = tasks
        self._disputes: dict[int, list[Owner]] = {}
        self._is_retiring = False
        self._process = secrets.token_hex(8)
        self._changes = 0
        self._news = asyncio.Event()

    @property
    def is_busy(self) -> bool:
        tickets = (each for ports in self.open.values() for each in ports.service.hold.tickets)
        return any(each.is_use or each.is_with_pod for each in tickets)

    def apply(self, table: Table) -> None:
        for port, owners in table.disputes.items():
            if owners != self._disputes.get(port):
                logger.error(
                    "Port %d is claimed by %s, so none of them can be woken. Delete their "
                    "EndpointSlices that name it, and the operator makes them anew.",
                    *(port, listed(map(str, owners))),
                )
        self._disputes = table.disputes
        for owner, ports in list(self.open.items()):
            target = table.targets.get(owner)
            if target and (target.port, target.activation.tls) == (ports.port, ports.is_tls):
                ports.service.update(target)
            else:
                self._close(owner)
        for owner in table.targets.keys() - self.open.keys():
            self._open(owner, table.targets[owner])

    def retire(self) -> None:
        self._is_retiring = True
        for ports in self.open.values():
            ports.retire()

    async def demand(self, after: str | None) -> Demand:
        if after == self._cursor:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._news.wait(), DEMAND_WAIT_SECONDS)
        services = {
            str(owner): ServiceDemand(
                port=ports.port,
                held=ports.service.hold.count,
                idle_seconds=ports.service.hold.idle_seconds,
            )
            for owner, ports in self.open.items()
            if ports.is_listening
        }
        return Demand(cursor=self._cursor, services=services)

    @property
    def _cursor(self) -> str:
        return f"{self._process}-{self._changes}"

    def _announce(self) -> None:
        self._changes += 1
        self._news.set()
        self._news = asyncio.Event()

    def _open(self, owner: Owner, target: Target) -> None:
        logger.info("Opening ports %d and %d for %s.", target.port, target.port + 1, owner)
        service = Service(owner, target, Hold(self._limits, self.budget, self._announce))
        self.open[owner] = ports = Ports(service, self._host, self._announce)
        if self._is_retiring:
            ports.retire()
        self._tasks.create_task(ports.serve())

    def _close(self, owner: Owner) -> None:
        logger.info("Closing the ports of %s.", owner)
        self.open.pop(owner).close()
        self._announce()


class CloseDelay:
    """Keeps a service's ports open for a moment after its slice has gone.

    Nodes go on sending there until they learn of that, and the connections have to move to the
    pods.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._present: list[ActivatorSlice] = []
        self._departed: dict[Owner, tuple[ActivatorSlice, float]] = {}

    @property
    def next_end(self) -> float | None:
        return min((end for _, end in self._departed.values()), default=None)

    def lingering(self, slices: Sequence[Slice], *, now: float) -> list[ActivatorSlice]:
        """Those that have lately left `slices`. Any claim to their ports comes first."""
        before, self._present = self._present, [e for e in slices if isinstance(e, ActivatorSlice)]
        owners = {each.owner for each in self._present}
        claimed = {port for each in self._present for port in each.ports}
        for each in before:
            if each.owner not in owners:
                self._departed[each.owner] = replace(each, has_endpoints=False), now + self._seconds
        self._departed = {
            owner: (gone, end)
            for owner, (gone, end) in self._departed.items()
            if end > now and owner not in owners and claimed.isdisjoint(gone.ports)
        }
        return [gone for gone, _ in self._departed.values()]
