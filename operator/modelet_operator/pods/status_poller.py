"""Reads `/status` from pods in the background, so that no reconcile waits for one."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import aiohttp

from modelet_operator.kube.kinds import Key
from modelet_operator.kube.workqueue import WorkQueue
from modelet_operator.pods import admin_port
from modelet_operator.pods.admin_port import Unreachable
from modelet_operator.pods.report import Readings, Report, read_report, with_failures_kept
from modelet_operator.pods.state import ReadyPod

MAX_PODS = 32

_CONCURRENT_READS = 16


class _Target(NamedTuple):
    pod: str
    address: str
    revision: str


@dataclass
class _Polled:
    targets: list[_Target] = field(default_factory=list)
    readings: dict[_Target, Report | Unreachable] = field(default_factory=dict)
    missed: set[_Target] = field(default_factory=set)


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

    def follow(self, key: Key, revision: str, pods: Sequence[ReadyPod]) -> Readings | None:
        """Read that revision's ready pods from now on.

        Returns what is known of them already, or None if none has been tried yet.
        """
        targets = [_Target(e.name, e.address, revision) for e in pods if e.address][:MAX_PODS]
        if not targets:
            self.forget(key)
            return {}
        polled = self._polled.setdefault(key, _Polled())
        if targets != polled.targets:
            polled.targets = targets
            self.queue.add(key)
        known = polled.readings
        return {target.pod: known[target] for target in targets if target in known} or None

    def forget(self, key: Key) -> None:
        self._polled.pop(key, None)

    async def _read_pods(self, key: Key) -> float | None:
        if (polled := self._polled.get(key)) is None:
            return None
        targets = polled.targets
        found = await asyncio.gather(*map(self._read, targets))
        readings = dict(zip(targets, found, strict=True))
        missed = {target for target in targets if isinstance(readings[target], Unreachable)}
        for target, reading in readings.items():
            if isinstance(earlier := polled.readings.get(target), dict):
                if not isinstance(reading, Unreachable):
                    readings[target] = with_failures_kept(reading, earlier)
                elif target not in polled.missed:
                    readings[target] = earlier  # A busy pod may miss one.
        changed = readings != polled.readings
        polled.readings, polled.missed = readings, missed
        if changed:
            self._on_change(key)
        return self._interval

    async def _read(self, target: _Target) -> Report | Unreachable:
        async with self._slots:
            body = await admin_port.read(self._session, target.address, "/status")
        return body if isinstance(body, Unreachable) else read_report(body, target.revision)
