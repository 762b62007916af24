"""Keeps a caller whose requests crash worker processes from starving the others.

Each crash pauses everyone for a restart, and a request shows what it is only by running. So inputs
that have crashed a model are refused unrun, and an address that keeps finding new ones must wait.
"""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass
from time import monotonic

from modelet.errors import WorkerCrashed, WorkerLost
from modelet.tensors import Tensor, size_of

_REMEMBERED_SECONDS = 60
# A caller's turn costs at most two restarts, so this leaves the others over half of the time.
_RESTARTS_TO_WAIT = 5
_MAX_HASHED_BYTES = 2**24


@dataclass(frozen=True)
class _Offence:
    at: float
    waits_until: float


class Offenders:
    """The callers that have crashed a worker lately. Belongs to the event loop."""

    def __init__(self) -> None:
        self.recent: dict[str, _Offence] = {}
        """While it is empty, nothing else here needs to be called."""
        self._others_seen_at = -math.inf

    def note_crash(self, caller: str, crash: WorkerCrashed | WorkerLost) -> None:
        """One crash may be an accident, and many callers may share an address."""
        if caller:
            now, is_repeat = monotonic(), caller in self.recent
            wait = _RESTARTS_TO_WAIT * crash.restart_seconds * is_repeat
            self.recent[caller] = _Offence(now, now + wait)

    def note_request(self, caller: str) -> None:
        now = monotonic()
        for each in [each for each, its in self.recent.items() if now > _forgotten_at(its)]:
            del self.recent[each]
        if caller and caller not in self.recent:
            self._others_seen_at = now

    def seconds_to_wait(self, caller: str) -> float:
        if not self.must_share(caller):
            return 0
        return max(0, self.recent[caller].waits_until - monotonic())

    def must_share(self, caller: str) -> bool:
        """Whether the caller keeps crashing workers, and others have wanted answers lately."""
        offence = self.recent.get(caller)
        is_repeat = offence is not None and offence.waits_until > offence.at
        return is_repeat and monotonic() < self._others_seen_at + _REMEMBERED_SECONDS


def _forgotten_at(offence: _Offence) -> float:
    return offence.waits_until + _REMEMBERED_SECONDS


# A server has one, as its models share their processes.
OFFENDERS = Offenders()


class CrashingInputs:
    """The inputs that have crashed one runner lately, which clients often send again."""

    def __init__(self) -> None:
        self.recent: dict[bytes, tuple[float, str]] = {}

    def note(self, tensors: Sequence[Tensor], crash: WorkerCrashed) -> None:
        if crash.would_repeat and (digest := _digest(tensors)):
            self.recent[digest] = (monotonic() + _REMEMBERED_SECONDS, str(crash))

    def refuse_repeat(self, tensors: Sequence[Tensor]) -> None:
        now = monotonic()
        while self.recent and self.recent[oldest := next(iter(self.recent))][0] < now:
            del self.recent[oldest]
        if self.recent and (known := self.recent.get(_digest(tensors))):
            raise WorkerCrashed(f"These inputs were not run, as they were just tried. {known[1]}")


def _digest(tensors: Sequence[Tensor]) -> bytes:
    """Empty for inputs so large that hashing each request would hold up the others."""
    if size_of(tensors) > _MAX_HASHED_BYTES:
        return b""
    digest = hashlib.blake2b(repr([each.shape for each in tensors]).encode())
    for each in tensors:
        digest.update(repr(each.tolist()).encode() if each.dtype.hasobject else each.tobytes())
    return digest.digest()
