"""Which operator acts: the one that holds the Lease.

Each process times the Lease on its own clock, so clocks need not agree. The holder starts no write
in the last third of its term, and both it and the API server give up each write by the end of it.
A holder that cannot reach the API server only pauses, and goes on if no other has held it since.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from http import HTTPStatus

from modelet.errors import ModeletError
from modelet_operator.kube.api import API_FAILURES, Api, ApiError
from modelet_operator.kube.kinds import Key, Kind, Manifest

logger = logging.getLogger(__name__)

LEASE = Kind("coordination.k8s.io/v1", "Lease", "leases")

_STANDBY_POLL_SECONDS = 0.5
_RENEWALS_PER_TERM = 8


class Lease:
    def __init__(self, api: Api, key: Key, *, identity: str, seconds: int) -> None:
        self._api = api
        self._key = key
        self._identity = identity
        self._seconds = seconds
        # The last record that we read of another holder, and when that one's term ends.
        self._seen: Manifest = {}
        self._others_term_ends = -math.inf
        self._read_at = -math.inf
        self._our_term_ends = -math.inf
        self._resigned = False
        self._writes = 0
        self._no_writes = asyncio.Event()
        self._no_writes.set()

    @property
    def held(self) -> bool:
        return not self._resigned and self._seconds_to_renew() > 0

    async def acquire(self) -> None:
        """Waits for as long as another operator holds it."""
        while True:
            try:
                began, lease = await self._read()
                if self._is_free(lease) and await self._claim(lease, began) and self.held:
                    logger.info("Holding the Lease %s as %s.", self._key, self._identity)
                    return
            except API_FAILURES as error:
                self._tolerate(error)
            await asyncio.sleep(_STANDBY_POLL_SECONDS)

    async def keep(self, on_resume: Callable[[], None]) -> None:
        """Renews it until cancelled. Raises ModeletError once another may have held it.

        `on_resume` is called after a time in which writes were refused their permits.
        """
        while True:
            await asyncio.sleep(self._seconds / _RENEWALS_PER_TERM)
            try:
                async with asyncio.timeout(self._seconds * 2 / 3):
                    await self._renew(on_resume)
            except API_FAILURES as error:
                logger.warning("Cannot renew the Lease %s: %r.", self._key, error)

    async def release(self) -> None:
        """Lets the writes under way end, and then hands over with no wait for the term's end."""
        held, self._resigned = self.held, True
        if not held:
            return
        with suppress(*API_FAILURES):  # It then runs out by itself.
            async with asyncio.timeout(self._our_term_ends - time.monotonic()):
                await self._no_writes.wait()
                while (lease := await self._api.get(LEASE, self._key)) and self._is_ours(lease):
                    await self._write(lease, lease["spec"] | {"holderIdentity": None})

    @asynccontextmanager
    async def permit(self) -> AsyncIterator[float]:
        """For one write. It gives the seconds that are left of our term."""
        if self._resigned:
            await asyncio.Event().wait()  # The process is on its way out, and cancels this.
        if not self.held:
            # It must not wait for the renewal, as it was decided on what is old by then.
            raise ApiError(HTTPStatus.SERVICE_UNAVAILABLE, "The Lease has not been renewed.")
        self._writes += 1
        self._no_writes.clear()
        try:
            yield self._our_term_ends - time.monotonic()
        finally:
            self._writes -= 1
            if not self._writes:
                self._no_writes.set()

    def _seconds_to_renew(self) -> float:
        return self._our_term_ends - self._seconds / 3 - time.monotonic()

    async def _renew(self, on_resume: Callable[[], None]) -> None:
        began, lease = await self._read()
        # What we remember is stale once another has acted, so only a new process may go on.
        if not (self._is_ours(lease) if lease else self.held):
            self._our_term_ends = -math.inf
            holder = lease["spec"].get("holderIdentity") if lease else None
            raise ModeletError(f"Lost the Lease {self._key} to {holder or 'another operator'}.")
        paused_at = self._our_term_ends - self._seconds / 3
        if await self._claim(lease, began) and time.monotonic() >= paused_at:
            logger.info("Renewed the Lease %s after a pause.", self._key)
            on_resume()

    async def _read(self) -> tuple[float, Manifest | None]:
        """With the time at which we asked, from which a term of ours counts."""
        return time.monotonic(), await self._api.get(LEASE, self._key)

    async def _claim(self, lease: Manifest | None, began: float) -> bool:
        """Takes the Lease or renews it, unless another gets in first."""
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = lease["spec"] if lease else {}
        if not (lease and self._is_ours(lease)):
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec |= {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": self._seconds,
            "renewTime": now,
        }
        if not await self._write(lease, spec):
            return False
        self._seen, self._others_term_ends = {}, -math.inf
        self._our_term_ends = began + self._seconds
        return True

    def _is_free(self, lease: Manifest | None) -> bool:
        # While we could not read it, its holder may not have been able to renew it.
        was_cut_off = time.monotonic() - self._read_at > self._seconds / 3
        self._read_at = time.monotonic()
        # If someone deletes it, its holder does not know yet, so that one's term still counts.
        if lease:
            spec = lease["spec"]
            if not (holder := spec.get("holderIdentity")) or holder == self._identity:
                return True
            if holder != self._seen.get("holderIdentity"):
                logger.info("%s holds the Lease %s. Standing by.", holder, self._key)
            if spec != self._seen or was_cut_off:
                term = spec.get("leaseDurationSeconds", self._seconds)
                self._seen, self._others_term_ends = dict(spec), time.monotonic() + term
        return time.monotonic() >= self._others_term_ends

    def _is_ours(self, lease: Manifest) -> bool:
        return bool(lease["spec"].get("holderIdentity") == self._identity)

    async def _write(self, lease: Manifest | None, spec: Manifest) -> bool:
        try:
            if lease:
                await self._api.replace(LEASE, lease | {"spec": spec})
            else:
                await self._api.create(LEASE, LEASE.manifest(self._key._asdict(), spec=spec))
        except ApiError as error:
            if error.status == HTTPStatus.CONFLICT:
                return False
            raise
        return True

    def _tolerate(self, error: Exception) -> None:
        """A standby that can never take over must not pass for one."""
        lasting = (HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND)
        # An API server that has just started may refuse what it allowed before.
        if isinstance(error, ApiError) and error.status in lasting and not self._seen:
            raise ModeletError(
                f"Cannot use the Lease {self._key}: {error}. The operator needs that namespace, "
                "and the role that the chart installs in it."
            ) from error
        logger.warning("Cannot read the Lease %s: %r.", self._key, error)
