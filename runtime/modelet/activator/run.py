"""Runs the activator until it is told to stop, and loses no request when it does."""

import asyncio
import logging
import signal
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from socket import socket
from urllib.parse import parse_qs

import httpx
import uvloop
from uvicorn.server import ServerState

from modelet.activator.budget import HoldLimits
from modelet.activator.connection import DatedConnection
from modelet.activator.http import failure
from modelet.activator.metrics import Metrics
from modelet.activator.open_ports import CloseDelay, OpenPorts
from modelet.activator.ports import wait_until
from modelet.activator.slices import Table, table_of
from modelet.activator.watch import SliceWatch, api_client
from modelet.budget import BUDGET
from modelet.errors import NotFound
from modelet.heap import trim_heap
from modelet.histograms import CONTENT_TYPE
from modelet.protocols.json.codec import dump
from modelet.spec.activator_api import DEMAND_PATH
from modelet.transport.http.call import HttpCall
from modelet.transport.listeners import address_of, allow_all_descriptors, bind, every_address

logger = logging.getLogger(__name__)

# How long a stopping activator or a deleted service goes on, while its callers move elsewhere.
DRAIN_SECONDS = 6
_TRIM_SECONDS = 10
_READY = "ready"


def run(
    namespaces: Sequence[str], *, host: str, admin_port: int, limits: HoldLimits, account: Path
) -> None:
    """With no `namespaces`, it serves all."""
    host = every_address() if host == "::" else host
    client = api_client(account)
    listener = bind(host, admin_port, "admin")
    allow_all_descriptors()
    BUDGET.resize(2**60)  # The activator has a budget of its own, for each service.

    async def serve() -> None:
        async with client, asyncio.TaskGroup() as tasks:
            ports = OpenPorts(host, limits, tasks)
            await _Activator(ports, client, namespaces).serve(listener, tasks=tasks)

    uvloop.run(serve())
    logger.info("Stopped.")


async def _trim_now_and_then() -> None:
    """glibc would keep what gRPC's threads had needed for a burst."""
    while True:
        await asyncio.sleep(_TRIM_SECONDS)
        trim_heap()


class _Admin:
    """The admin port: our own probes and metrics, and the demand for the operator."""

    def __init__(self, ports: OpenPorts, state: Callable[[], str]) -> None:
        """`state` gives _READY, or a word for why not."""
        self._ports = ports
        self._state = state
        self._metrics = Metrics(ports)

    async def respond(self, call: HttpCall) -> bytes:
        if call.read_error:
            return failure(call, call.read_error)
        path = call.path if call.method in ("GET", "HEAD") else None
        if path == "/healthz":
            return dump({"status": "alive"})
        if path == "/readyz":
            state = self._state()
            call.reply_status = 200 if state == _READY else 503
            return dump({"status": state})
        if path == "/metrics":
            call.reply_type = CONTENT_TYPE
            return self._metrics.scrape()
        if path == DEMAND_PATH:
            after = parse_qs(call.query.decode("latin-1")).get("after")
            demand = await self._ports.demand(after[0] if after else None)
            return demand.model_dump_json(by_alias=True).encode()
        known = f"GET /healthz, /readyz, /metrics and {DEMAND_PATH}"
        return failure(call, NotFound(f"The activator's admin port has only {known}."))


class _Activator:
    def __init__(
        self, ports: OpenPorts, client: httpx.AsyncClient, namespaces: Sequence[str]
    ) -> None:
        self._ports = ports
        self._changed = asyncio.Event()
        self._stopping = asyncio.Event()
        self._is_hurried = False
        self._is_ready = False
        scopes: Sequence[str | None] = sorted(set(namespaces)) or [None]
        self._watches = [SliceWatch(client, each, self._changed.set) for each in scopes]

    async def serve(self, listener: socket, *, tasks: asyncio.TaskGroup) -> None:
        loop = asyncio.get_running_loop()
        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, self._stop, number)
        admin = _Admin(self._ports, self._state)
        connection = partial(DatedConnection, lambda _: admin.respond, server_state=ServerState())
        logger.info("Demand and metrics are at http://%s", address_of(listener))
        server = await loop.create_server(connection, sock=listener)
        background = [tasks.create_task(watch.run()) for watch in self._watches]
        background += [tasks.create_task(self._follow()), tasks.create_task(_trim_now_and_then())]

        await self._stopping.wait()
        await self._drain()
        for task in background:
            task.cancel()
        self._ports.apply(Table({}, {}))
        server.close()

    async def _follow(self) -> None:
        watches, close_delay = self._watches, CloseDelay(DRAIN_SECONDS)
        while True:
            with suppress(TimeoutError):
                async with asyncio.timeout_at(close_delay.next_end):
                    await self._changed.wait()
            self._changed.clear()
            slices = [each for watch in watches for each in watch.slices.values()]
            slices += close_delay.lingering(slices, now=asyncio.get_running_loop().time())
            self._ports.apply(table_of(slices))
            # A namespace that was deleted took our role with it, and must not stop the others.
            is_settled = all(watch.has_listed or watch.is_forbidden for watch in watches)
            self._is_ready = is_settled and any(watch.has_listed for watch in watches)

    async def _drain(self) -> None:
        ports, loop = self._ports, asyncio.get_running_loop()
        ports.retire()
        end = loop.time() + DRAIN_SECONDS
        await wait_until(
            lambda: self._is_hurried or not ports.open or (loop.time() >= end and not ports.is_busy)
        )

    def _stop(self, number: int) -> None:
        self._is_hurried |= number == signal.SIGINT
        self._stopping.set()

    def _state(self) -> str:
        if self._stopping.is_set():
            return "draining"
        return _READY if self._is_ready else "starting"
