"""Reads `/status` from pods in the background, so that no reconcile waits for one."""

import asyncio
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp

from modelet.spec.replay import Verdicts, merge_verdicts
from modelet_operator.kube.kinds import Key
from modelet_operator.kube.workqueue import WorkQueue
from modelet_operator.pods import admin_port
from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.pods.report import (
    Readings,
    Report,
    read_contract,
    read_report,
    read_verdicts,
    with_failures_kept,
)
from modelet_operator.pods.state import ReadyPod

MAX_PODS = 32
# How long a pod has to give its contract, by way of a relay if need be.
CONTRACT_SECONDS = 30

_CONCURRENT_READS = 16


class _Target(NamedTuple):
    pod: str
    address: str
    revision: str
    has_contract: bool


@dataclass
class _Polled:
    targets: list[_Target] = field(default_factory=list)
    readings: dict[_Target, Report | Unreachable] = field(default_factory=dict)
    missed: set[_Target] = field(default_factory=set)
    verdicts: dict[str, Verdicts] = field(default_factory=dict)
    contracts: dict[str, str | None] = field(default_factory=dict)
    silent_since: dict[str, float] = field(default_factory=dict)


class _Answer(NamedTuple):
    reading: Report | Unreachable
    verdicts: Verdicts
    contract: str | None = None


class StatusPoller:
    def __init__(
        self, session: aiohttp.ClientSession, *, on_change: Callable[[Key], None], interval: float
    ) -> None:
        self._session = session
        self._on_change = on_change
        self._interval = interval
        self._polled: dict[Key, _Polled] = {}
        self.queue = WorkQueue(self._read_pods)
        self._slots = asyncio.Semaphore(_CONCURRENT_READS)

    def follow(
        self,
        key: Key,
        revision: str,
        pods: Sequence[ReadyPod],
        *,
        others: Iterable[tuple[str, Sequence[ReadyPod]]] = (),
    ) -> Readings | None:
        """Read that revision's ready pods from now on, and `others` for verdicts and contracts.

        Returns what is known of them already, or None if none has been tried yet.
        """
        own = _targets(revision, pods)
        targets = [*own, *(e for each in others if each[0] != revision for e in _targets(*each))]
        if not targets and key not in self._polled:
            return {}
        polled = self._polled.setdefault(key, _Polled())
        if targets != polled.targets:
            polled.targets = targets
            self.queue.add(key)
        known = polled.readings
        readings = {target.pod: known[target] for target in own if target in known}
        return None if own and not readings else readings

    def verdicts(self, key: Key) -> Mapping[str, Verdicts]:
        """By revision, what its pods last said of replay."""
        return self._polled[key].verdicts if key in self._polled else {}

    def contracts(self, key: Key) -> Mapping[str, str | None]:
        """By the name of the pod. None for one that gave none in `CONTRACT_SECONDS`."""
        return self._polled[key].contracts if key in self._polled else {}

    def silent(self, key: Key) -> Collection[str]:
        """The pods that have a contract, and did not give it when they were asked."""
        return self._polled[key].silent_since if key in self._polled else ()

    def forget(self, key: Key) -> None:
        self._polled.pop(key, None)

    async def _read_pods(self, key: Key) -> float | None:
        if (polled := self._polled.get(key)) is None:
            return None
        if not (targets := polled.targets):
            # Its verdicts stay, as a sleeping service's pod may go before it has answered.
            polled.readings = {}
            return None
        found = await asyncio.gather(*map(self._read, targets))
        readings, verdicts = {}, dict[str, Verdicts]()
        contracts, silent_since, now = dict[str, str | None](), {}, time.monotonic()
        for target, (reading, own, contract) in zip(targets, found, strict=True):
            if known := contract or polled.contracts.get(target.pod):
                contracts[target.pod] = known
            elif target.has_contract:
                since = silent_since[target.pod] = polled.silent_since.get(target.pod, now)
                if now - since >= CONTRACT_SECONDS:
                    contracts[target.pod] = None
            readings[target] = reading
            verdicts[target.revision] = merge_verdicts(verdicts.get(target.revision, {}), own)
        missed = {target for target in targets if isinstance(readings[target], Unreachable)}
        for target, reading in readings.items():
            if isinstance(earlier := polled.readings.get(target), dict):
                if not isinstance(reading, Unreachable):
                    readings[target] = with_failures_kept(reading, earlier)
                elif target not in polled.missed:
                    readings[target] = earlier  # A busy pod may miss one.
        changed = (readings, verdicts, contracts) != (
            polled.readings,
            polled.verdicts,
            polled.contracts,
        )
        polled.readings, polled.missed, polled.verdicts = readings, missed, verdicts
        polled.contracts, polled.silent_since = contracts, silent_since
        if changed:
            self._on_change(key)
        return self._interval

    async def _read(self, target: _Target) -> _Answer:
        async with self._slots:
            body = await admin_port.read(self._session, target.address, "/status")
        if isinstance(body, Unreachable):
            return _Answer(body, {})
        if isinstance(report := read_report(body, target.revision), Unreachable):
            return _Answer(report, {})
        return _Answer(report, read_verdicts(body), read_contract(body))


def _targets(revision: str, pods: Sequence[ReadyPod]) -> list[_Target]:
    every = [_Target(e.name, e.address, revision, e.contract_in_status) for e in pods if e.address]
    return every[:MAX_PODS]
