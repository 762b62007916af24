"""One service's requests, from their first byte to their reply, and the limits on them."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from time import monotonic

from modelet.activator import refusals
from modelet.activator.budget import Account, Budget, Claim, HoldLimits
from modelet.activator.refusals import Rejected


class Hold:
    def __init__(self, limits: HoldLimits, budget: Budget, on_demand: Callable[[], None]) -> None:
        """`on_demand` is called when requests begin to wait for a service that has no pod."""
        self.limits = limits
        self.budget = budget
        self.account = Account()
        self.tickets: set[Ticket] = set()
        self.count = self.size = 0
        """Of the requests that are use, and are not with a pod."""
        self.is_closed = False
        self._on_demand = on_demand
        self._has_pods = self._is_starved = False
        self._unanswered = 0
        self._last_use: float | None = None

    @property
    def idle_seconds(self) -> float | None:
        if self._unanswered:
            return 0.0
        return None if self._last_use is None else monotonic() - self._last_use

    def enter(self, *, is_use: bool, seconds: float) -> "Ticket":
        """Always succeeds, so that even a request that finds no room wakes the service."""
        ticket = Ticket(self, is_use=is_use, seconds=seconds)
        self.tickets.add(ticket)
        self._unanswered += is_use
        self.tally(ticket, 1, 0)
        return ticket

    def leave(self, ticket: "Ticket") -> None:
        if ticket in self.tickets:
            self.tickets.remove(ticket)
            self.tally(ticket, -1, -ticket.size)
            if ticket.is_use:
                self._unanswered -= 1
                self._last_use = monotonic()

    def tally(self, ticket: "Ticket", count: int, size: int) -> None:
        if ticket.is_use and not ticket.is_with_pod:
            self.count += count
            self.size += size
            self.note_pods(self._has_pods)

    def note_pods(self, has_pods: bool) -> None:
        was_starved, self._has_pods = self._is_starved, has_pods
        self._is_starved = self.count > 0 and not has_pods
        if self._is_starved and not was_starved:
            self._on_demand()

    def require_room(self, ticket: "Ticket", size: int) -> None:
        if ticket.is_use and not self._has_pods:
            if self.count > self.limits.held_requests:
                raise refusals.too_many(self.limits.held_requests)
            if self.size - ticket.size + size > self.limits.held_bytes:
                raise refusals.too_many_bytes(self.limits.held_bytes)

    def close(self) -> None:
        self.is_closed = True
        self.refuse(refusals.closed)

    def refuse(self, refusal: Callable[[], Rejected]) -> None:
        """All but the requests that are with a pod."""
        for ticket in list(self.tickets):
            if evict := ticket.claim.evict:
                evict(refusal())


class Ticket:
    """A request's place. As a context manager, it gives the place up at the end."""

    def __init__(self, hold: Hold, *, is_use: bool, seconds: float) -> None:
        self.is_use = is_use
        self.is_with_pod = False
        self.size = 0
        self.seconds = seconds
        self.arrived = monotonic()
        self.claim = Claim(hold.account, self._evict)
        self.on_eviction: Callable[[Rejected], None] | None = None
        self._hold = hold
        self._refusal: Rejected | None = None

    @property
    def seconds_left(self) -> float:
        return self.arrived + self.seconds - monotonic()

    def __enter__(self) -> "Ticket":
        return self

    def __exit__(self, *_: object) -> None:
        self.leave()

    def leave(self) -> None:
        self._hold.leave(self)
        self._hold.budget.release(self.claim)
        self.claim.evict = self.on_eviction = None

    def require_kept(self) -> None:
        if self._refusal:
            raise self._refusal
        if self._hold.is_closed:
            raise refusals.closed()

    def expect(self, size: int) -> None:
        """Raises if there is no room for this size now. It reserves none, as any can be claimed."""
        self.require_kept()
        self._hold.require_room(self, size)
        self._hold.budget.require_room(self.claim, size)

    def resize(self, size: int) -> None:
        self.expect(size)
        self._hold.budget.resize(self.claim, size)
        self._hold.tally(self, 0, size - self.size)
        self.size = size

    def go_to_pod(self) -> None:
        self.claim.evict = None
        self._hold.tally(self, -1, -self.size)
        self.is_with_pod = True

    def come_back(self) -> None:
        self.claim.evict, self.is_with_pod = self._evict, False
        self._hold.tally(self, 1, self.size)

    @asynccontextmanager
    async def waiting(self, seconds: float) -> AsyncIterator[None]:
        """The block ends quietly after `seconds`, and raises at once if the request is evicted."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds) as limit:
                self.on_eviction = lambda _: hasten(limit, 0)
                try:
                    yield
                finally:
                    self.on_eviction = None
        self.require_kept()

    def _evict(self, refusal: Rejected) -> None:
        self._refusal, tell = refusal, self.on_eviction
        self.leave()
        if tell:
            tell(refusal)


def hasten(limit: asyncio.Timeout, seconds: float) -> None:
    """Make it expire within `seconds`."""
    when, earlier = asyncio.get_running_loop().time() + seconds, limit.when()
    if not limit.expired() and (earlier is None or when < earlier):
        limit.reschedule(when)
