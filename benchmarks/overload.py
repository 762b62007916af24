"""Open-loop load: requests arrive on a schedule, however the server is doing."""

import asyncio
import gc
import random
import time
from collections import Counter, deque
from contextlib import suppress
from dataclasses import dataclass, field
from typing import cast

import httptools
import uvloop

from benchmarks.errors import VoidRun
from benchmarks.load import reply_rate
from benchmarks.machine import proportional_mib
from benchmarks.wire import HOST, TIMEOUT_SECONDS, HttpCall

_TIMES_PEAK = 10
_CONNECTIONS = 2048  # Twice the default queue, as each waiting request holds one.
_MOST_LOST = 0.05
_LARGEST_BATCH = 64
_PROBE_EVERY_SECONDS = 0.1
_PROBE_TIMEOUT_SECONDS = 1  # The kubelet's default.


@dataclass
class _Tally:
    sent: int = 0
    lost: int = 0
    answered_at: list[float] = field(default_factory=list)
    refusal_seconds: list[float] = field(default_factory=list)


@dataclass
class _Pool:
    # Used in turn, so that none is idle for long enough to be closed.
    idle: deque["_Connection"] = field(default_factory=deque)
    tally: _Tally = field(default_factory=_Tally)
    faults: Counter[str] = field(default_factory=Counter)
    is_full: asyncio.Event = field(default_factory=asyncio.Event)


class _Connection(asyncio.Protocol):
    def __init__(self, pool: _Pool) -> None:
        self._pool = pool
        self._parser = httptools.HttpResponseParser(self)
        self._sent_at: float | None = None
        self._has_retry_after = False

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._pool.idle.append(self)

    def connection_lost(self, error: Exception | None) -> None:
        if self._sent_at is None:
            self._pool.idle.remove(self)
        else:
            self._pool.faults["lost connections"] += 1

    def send(self, request: bytes) -> None:
        self._sent_at, self._has_retry_after = time.perf_counter(), False
        self._pool.tally.sent += 1
        self.transport.write(request)

    def data_received(self, data: bytes) -> None:
        self._parser.feed_data(data)

    def on_header(self, name: bytes, value: bytes) -> None:
        self._has_retry_after |= name.lower() == b"retry-after"

    def on_message_complete(self) -> None:
        assert self._sent_at is not None
        now, status = time.perf_counter(), self._parser.get_status_code()
        if status == 200:
            self._pool.tally.answered_at.append(now)
        elif status != 429:
            self._pool.faults[f"replies of {status}"] += 1
        elif self._has_retry_after:
            self._pool.tally.refusal_seconds.append(now - self._sent_at)
            self._pool.is_full.set()
        else:
            self._pool.faults["refusals without Retry-After"] += 1
        self._sent_at = None
        self._pool.idle.append(self)


def overload(call: HttpCall, *, peak: float, seconds: float, pid: int) -> dict[str, float]:
    """The figures of `seconds` with a full queue."""
    gc.freeze()  # A full collection here would be charged to the server as latency.
    return uvloop.run(_overload(call, peak, seconds, pid))


async def _overload(call: HttpCall, peak: float, seconds: float, pid: int) -> dict[str, float]:
    loop, pool = asyncio.get_running_loop(), _Pool()
    connections = [
        (await loop.create_connection(lambda: _Connection(pool), HOST, call.port))[1]
        for _ in range(_CONNECTIONS)
    ]
    arrivals = asyncio.create_task(_arrive(pool, _encode(call), peak * _TIMES_PEAK))
    try:
        with suppress(TimeoutError):
            await asyncio.wait_for(pool.is_full.wait(), TIMEOUT_SECONDS)
        steady = pool.tally = _Tally()
        probes = await _probe_for(seconds, call.port)
        pool.tally = _Tally()
        mib = await asyncio.to_thread(proportional_mib, pid)
        if pool.faults:
            raise VoidRun(f"Under overload: {dict(pool.faults)}.")
    finally:
        arrivals.cancel()
        for connection in connections:
            connection.transport.abort()
    if not steady.refusal_seconds:
        raise VoidRun("Under overload, no request was refused.")
    if steady.lost > _MOST_LOST * steady.sent:
        raise VoidRun(f"Under overload, {steady.lost} requests found no connection free.")
    return {
        "": reply_rate(steady.answered_at, burst=_LARGEST_BATCH),
        "-refusal-median": _percentile(steady.refusal_seconds, 50) * 1000,
        "-refusal-p99": _percentile(steady.refusal_seconds, 99) * 1000,
        "-mib": mib,
        "-slowest-probe": max(took for took, _ in probes) * 1000,
        "-failed-probes": sum(not passed for _, passed in probes),
    }


async def _arrive(pool: _Pool, request: bytes, rate: float) -> None:
    """Poisson arrivals. One that finds no free connection is lost."""
    gaps, due = random.Random(0), time.perf_counter()
    while True:
        while due <= time.perf_counter():
            due += gaps.expovariate(rate)
            if pool.idle:
                pool.idle.popleft().send(request)
            else:
                pool.tally.lost += 1
        await asyncio.sleep(0.001)


async def _probe_for(seconds: float, port: int) -> list[tuple[float, bool]]:
    """How long each probe took, and whether it passed."""
    probes, end = [], time.perf_counter() + seconds
    while (began := time.perf_counter()) < end:
        passed = await _probe(port)
        probes.append((time.perf_counter() - began, passed))
        await asyncio.sleep(_PROBE_EVERY_SECONDS)
    return probes


async def _probe(port: int) -> bool:
    """On a new connection, as the kubelet's is."""
    try:
        async with asyncio.timeout(_PROBE_TIMEOUT_SECONDS):
            reader, writer = await asyncio.open_connection(HOST, port)
            try:
                writer.write(f"GET /healthz HTTP/1.1\r\nHost: {HOST}\r\n\r\n".encode())
                return (await reader.readline()).startswith(b"HTTP/1.1 200")
            finally:
                writer.close()
    except OSError:
        return False


def _encode(call: HttpCall) -> bytes:
    headers = {"Host": HOST, "Content-Length": len(call.body), **call.headers}
    lines = [f"POST {call.path} HTTP/1.1", *(f"{name}: {text}" for name, text in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode() + call.body


def _percentile(values: list[float], percent: int) -> float:
    return sorted(values)[len(values) * percent // 100]
