"""The memory that all services' requests share."""

from collections.abc import Callable
from dataclasses import dataclass, field

from modelet.activator import refusals
from modelet.activator.refusals import Rejected

# What a request takes beside its own bytes, so that many small ones are bounded too.
OVERHEAD_BYTES = 16 * 1024


@dataclass(frozen=True)
class HoldLimits:
    held_requests: int
    held_bytes: int
    """This and `held_requests` are for each service, and only while it has no ready pod."""
    total_bytes: int


@dataclass(eq=False)
class Account:
    """One service's part."""

    used: int = 0
    claims: dict["Claim", None] = field(default_factory=dict)
    """Oldest first."""


@dataclass(eq=False, slots=True)
class Claim:
    account: Account
    evict: Callable[[Rejected], None] | None
    """Makes the holder let go of its bytes. None while it cannot."""
    size: int = 0


class Budget:
    """When it is spent, the service that has most makes way for one that has less."""

    def __init__(self, total_bytes: int) -> None:
        self.used = 0
        self._total = total_bytes
        self._accounts: set[Account] = set()

    def require_room(self, claim: Claim, size: int) -> None:
        """Raises if the claim could not grow to `size` now. It changes nothing."""
        self._victims(claim, size)

    def resize(self, claim: Claim, size: int) -> None:
        for victim in self._victims(claim, size):
            evict = victim.evict
            self.release(victim)
            if evict:
                evict(refusals.no_memory(self._total))
        self.record(claim, size)

    def record(self, claim: Claim, size: int) -> None:
        """For bytes that it is too late to refuse."""
        account, more = claim.account, size + OVERHEAD_BYTES - claim.size
        self._accounts.add(account)
        account.claims[claim] = None
        claim.size += more
        account.used += more
        self.used += more

    def release(self, claim: Claim) -> None:
        account = claim.account
        account.claims.pop(claim, None)
        account.used -= claim.size
        self.used -= claim.size
        claim.size = 0
        if not account.claims:
            self._accounts.discard(account)

    def _victims(self, claim: Claim, size: int) -> list[Claim]:
        more = size + OVERHEAD_BYTES - claim.size
        lacking = self.used + more - self._total
        victims: list[Claim] = []
        if lacking <= 0 or more <= 0:
            return victims
        own = claim.account.used + more
        for account in sorted(self._accounts, key=lambda each: each.used, reverse=True):
            left = account.used
            for other in reversed(account.claims):
                if left <= own:
                    break
                if other.evict:
                    victims.append(other)
                    left -= other.size
                    lacking -= other.size
                    if lacking <= 0:
                        return victims
        raise refusals.no_memory(self._total)
