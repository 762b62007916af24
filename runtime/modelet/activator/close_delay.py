"""Keeps a route open for a moment after its slice has gone.

Nodes go on sending to it until they learn of that, and its connections have to move to the pods.
"""

from collections.abc import Sequence
from dataclasses import replace

from modelet.activator.slices import Owner, RouteSlice, Slice


class CloseDelay:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._present: list[RouteSlice] = []
        self._departed: dict[Owner, tuple[RouteSlice, float]] = {}

    @property
    def next_end(self) -> float | None:
        return min((end for _, end in self._departed.values()), default=None)

    def lingering(self, slices: Sequence[Slice], *, now: float) -> list[RouteSlice]:
        """The routes that have lately left `slices`. Any claim to their ports comes first."""
        before, self._present = self._present, [e for e in slices if isinstance(e, RouteSlice)]
        owners = {each.owner for each in self._present}
        claimed = {port for each in self._present for port in each.ports}
        for each in before:
            if each.owner not in owners:
                self._departed[each.owner] = replace(each, has_endpoints=False), now + self._seconds
        self._departed = {
            owner: (route, end)
            for owner, (route, end) in self._departed.items()
            if end > now and owner not in owners and claimed.isdisjoint(route.ports)
        }
        return [route for route, _ in self._departed.values()]
