"""Which routes the slices ask for, and where each one's pods are."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from modelet.activator.slices import Owner, Pod, PodSlice, RouteSlice, Slice
from modelet.spec.activator_api import Route


@dataclass(frozen=True, slots=True)
class Target:
    port: int
    """For HTTP. The next is for gRPC."""
    route: Route
    is_wanted: bool
    """Whether the Service still sends new connections to the activator."""
    pods: tuple[Pod, ...]


@dataclass(frozen=True)
class Table:
    targets: dict[Owner, Target]
    disputes: dict[int, list[Owner]]
    """Ports that several services claim. None of these has a target."""


def table_of(slices: Iterable[Slice]) -> Table:
    pods: dict[tuple[Owner, str], set[Pod]] = defaultdict(set)
    claims: dict[int, set[Owner]] = defaultdict(set)
    routes: dict[Owner, list[RouteSlice]] = defaultdict(list)
    for each in slices:
        if isinstance(each, PodSlice):
            pods[each.owner, each.service].update(each.pods)
        else:
            routes[each.owner].append(each)
            for port in each.ports:
                claims[port].add(each.owner)

    disputes = {port: sorted(owners) for port, owners in claims.items() if len(owners) > 1}
    targets = {}
    for owner, own in routes.items():
        # A service has two for a moment if one is being replaced.
        newest = max(own, key=lambda each: (each.created, each.ports, each.service))
        if newest.route and disputes.keys().isdisjoint(newest.ports):
            is_wanted = any(each.has_endpoints for each in own)
            ready = tuple(sorted(pods.get((owner, newest.service), ())))
            targets[owner] = Target(newest.ports[0], newest.route, is_wanted, ready)
    return Table(targets, disputes)
