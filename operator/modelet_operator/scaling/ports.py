"""Gives each service that may sleep a pair of the activator's ports, for as long as it exists.

The port is all that tells the activator whom a request is for, and a node may go on using an old
address for a while. So a port is given out again only when no unused one is left, and an hour after
it was found free. The ledger is in our own namespace, where no service's owner can edit it.
"""

import asyncio
from collections.abc import Collection, Mapping

from modelet.spec.activator_api import ACTIVATOR_PORTS
from modelet_operator.kube.api import Api
from modelet_operator.kube.cache import Cache
from modelet_operator.kube.kinds import CONFIG_MAP, ENDPOINT_SLICE, Key, Manifest
from modelet_operator.manifests.activator_slice import port_in

QUARANTINE_SECONDS = 3600

# By port: the UID of its InferenceService, or "free" and the Unix time since when.
Ledger = dict[str, str]
_FREE = "free "


def with_port_for(uid: str, ledger: Ledger, *, living: Collection[str], now: float) -> Ledger:
    """Pure. It has no entry for `uid` if all ports are taken."""
    ledger = {
        port: holder if holder in living or holder.startswith(_FREE) else f"{_FREE}{int(now)}"
        for port, holder in ledger.items()
    }
    if uid in ledger.values():
        return ledger
    unused = (str(port) for port in ACTIVATOR_PORTS if str(port) not in ledger)
    freed = sorted(
        (int(holder.removeprefix(_FREE)), port)
        for port, holder in ledger.items()
        if holder.startswith(_FREE)
    )
    rested = (port for since, port in freed if now - since >= QUARANTINE_SECONDS)
    port = next(unused, None) or next(rested, None)
    return ledger | {port: uid} if port else ledger


class Ports:
    """Only the Lease's holder uses it, so what it last read or wrote is current."""

    def __init__(self, api: Api, cache: Cache, ledger: Key) -> None:
        self._api = api
        self._cache = cache
        self._key = ledger
        self._by_uid: dict[str, int] = {}
        self._lock = asyncio.Lock()

    async def of(self, uid: str, *, now: float) -> int | None:
        """The HTTP port of that service's pair. None if all are taken."""
        if uid not in self._by_uid:
            async with self._lock:
                if uid not in self._by_uid:
                    await self._allocate(uid, now=now)
        return self._by_uid.get(uid)

    async def _allocate(self, uid: str, *, now: float) -> None:
        stored = await self._api.get(CONFIG_MAP, self._key)
        known = stored.get("data", {}) if stored else {}
        living = {uid, *(entry.uid for entry in self._cache.resources())}
        ledger = with_port_for(uid, self._in_use(known) | known, living=living, now=now)
        if not stored:
            await self._api.create(
                CONFIG_MAP, CONFIG_MAP.manifest(self._key._asdict(), data=ledger)
            )
        elif ledger != known:
            await self._api.replace(CONFIG_MAP, stored | {"data": ledger})
        self._by_uid = {holder: int(port) for port, holder in ledger.items() if holder in living}

    def _in_use(self, known: Mapping[str, str]) -> Ledger:
        """Where the ledger was lost, the slices still say who has which."""
        holders = set(known.values())
        slices = (entry.parsed() for entry in self._cache.of_kind(ENDPOINT_SLICE))
        return {
            str(port): owner
            for each in slices
            if (port := port_in(each)) and (owner := _owner_of(each)) and owner not in holders
        }


def _owner_of(child: Manifest) -> str | None:
    return next((each["uid"] for each in child["metadata"].get("ownerReferences", ())), None)
