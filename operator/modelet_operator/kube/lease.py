"""Which operator acts: the one that holds the Lease.

Each process times the Lease on its own clock, so clocks need not agree. The holder starts no write
in the last third of its term, and tells the API server to give up each write by the end of it.
"""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator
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
                if await self._claim() and self.held:
                    logger.info("Holding the Lease %s as %s.", self._key, self._identity)
                    return
            except API_FAILURES as error:
                self._tolerate(error)
            await asyncio.sleep(_STANDBY_POLL_SECONDS)

    async def keep(self) -> None:
        """Renews it until cancelled. Raises ModeletError once it is lost."""
        try:
            while True:
                deadline = time.monotonic() + self._seconds_to_renew()
                async with asyncio.timeout(self._seconds_to_renew()):
                    await self._renew()
                if time.monotonic() >= deadline:
                    raise TimeoutError  # A write may have been refused its permit meanwhile.
        except TimeoutError:
            raise ModeletError(f"Lost the Lease {self._key}: could not renew it in time.") from None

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
        if not self.held:
            await asyncio.Event().wait()  # The process is on its way out, and cancels this.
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

    async def _renew(self) -> None:
        while True:
            await asyncio.sleep(self._seconds / _RENEWALS_PER_TERM)
            try:
                if await self._claim():
                    return
            except API_FAILURES as error:
                logger.warning("Cannot renew the Lease %s: %r.", self._key, error)
            if holder := self._seen.get("holderIdentity"):
                self._our_term_ends = -math.inf
                raise ModeletError(f"Lost the Lease {self._key} to {holder}.")

    async def _claim(self) -> bool:
        """Takes the Lease or renews it, unless another holds it or gets in first."""
        began = time.monotonic()
        lease = await self._api.get(LEASE, self._key)
        if not self._is_free(lease):
            return False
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
        # If someone deletes it, its holder does not know yet, so that one's term still counts.
        if lease:
            spec = lease["spec"]
            if not (holder := spec.get("holderIdentity")) or holder == self._identity:
                return True
            if holder != self._seen.get("holderIdentity"):
                logger.info("%s holds the Lease %s. Standing by.", holder, self._key)
            if spec != self._seen:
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
        if isinstance(error, ApiError) and error.status in lasting:
            raise ModeletError(
                f"Cannot use the Lease {self._key}: {error}. The operator needs that namespace, "
                "and the role that the chart installs in it."
            ) from error
        logger.warning("Cannot read the Lease %s: %r.", self._key, error)
