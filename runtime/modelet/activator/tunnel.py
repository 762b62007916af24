"""Connections to a service whose pods speak TLS.

The activator has no key. It holds a connection at its first bytes until there is a pod, and then
passes bytes both ways. So a connection stands for a request, and a refusal can only be a hang-up.
"""

import asyncio
import logging
import socket
from collections.abc import Coroutine
from contextlib import ExitStack, suppress
from functools import cache, partial
from ssl import SSLContext

import httpx

from modelet.activator.held_requests import Ticket
from modelet.activator.refusals import Rejected
from modelet.activator.service import LEAVING_SECONDS, Service
from modelet.activator.slices import Pod
from modelet.forwarding import CONNECT_SECONDS, NotAnswered
from modelet.spec.pod_api import ROUTE_HEADER
from modelet.transport.listeners import authority

logger = logging.getLogger(__name__)

# A tunnel has at most one piece on its way in each direction.
_PIECE_BYTES = 32 * 1024
_TLS_HANDSHAKE = b"\x16"
_HELLO_SECONDS = 10
_ACCEPT_PAUSE_SECONDS = 0.1
# For a request to reach its pod, and for the reply to one that timed out to come back.
_TRAVEL_SECONDS = 5


async def accept_tunnels(
    listener: socket.socket,
    service: Service,
    *,
    is_grpc: bool,
    tunnels: asyncio.TaskGroup,
    retiring: asyncio.Event,
) -> None:
    """Until it is cancelled. Once `retiring` is set, idle connections are closed."""
    listener.setblocking(False)
    while True:
        try:
            caller, _ = await asyncio.get_running_loop().sock_accept(listener)
        except OSError:  # As when there is no descriptor left.
            await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)
        else:
            tunnels.create_task(_Tunnel(caller, service, is_grpc=is_grpc).run(retiring))


class _Tunnel:
    def __init__(self, caller: socket.socket, service: Service, *, is_grpc: bool) -> None:
        self._caller = caller
        self._service = service
        self._is_grpc = is_grpc
        self._loop = asyncio.get_running_loop()
        self._sockets = ExitStack()
        self._early = b""
        """What the caller has sent while it had no pod."""
        self._pod: socket.socket | None = None
        self._last_passed = 0.0

    async def run(self, retiring: asyncio.Event) -> None:
        with self._sockets, self._service.enter(is_use=False) as ticket:
            try:
                _without_delay(self._sockets.enter_context(self._caller))
                ticket.resize(2 * _PIECE_BYTES)
                async with ticket.waiting(_HELLO_SECONDS):
                    self._early = await self._loop.sock_recv(self._caller, _PIECE_BYTES)
                # A TCP probe or a plain request must not start a pod.
                if self._early.startswith(_TLS_HANDSHAKE):
                    await _until_one_ends(
                        self._from_caller(), self._from_pod(ticket), self._until_idle(retiring)
                    )
            except Rejected as refusal:
                self._service.refused[refusal.cause] += 1
            except OSError as error:
                logger.debug("A connection to %s was lost: %s", self._service.owner, error)
            except Exception:  # It must not end other services' connections.
                logger.exception("A connection to %s failed", self._service.owner)

    async def _until_idle(self, retiring: asyncio.Event) -> None:
        """A pod ends an old connection with its next reply, but keeps an idle one for many minutes.

        Unread, a slow request looks like none. So the silence must outlast the slowest.
        """
        await retiring.wait()
        slowest = self._service.target.activation.request_seconds or LEAVING_SECONDS
        while True:
            silence = self._loop.time() - self._last_passed if self._pod else 0
            if (left := slowest + _TRAVEL_SECONDS - silence) <= 0:
                return
            await asyncio.sleep(left)

    async def _pass_on(self, receiver: socket.socket, piece: bytes) -> None:
        await self._loop.sock_sendall(receiver, piece)
        self._last_passed = self._loop.time()

    async def _from_caller(self) -> None:
        """It reads while there is no pod too, or a caller that gave up would be held on."""
        while piece := await self._loop.sock_recv(self._caller, _PIECE_BYTES):
            if self._pod:
                await self._pass_on(self._pod, piece)
            elif len(self._early) + len(piece) > _PIECE_BYTES:
                return  # No handshake begins with so much.
            else:
                self._early += piece

    async def _from_pod(self, ticket: Ticket) -> None:
        service = self._service
        with service.enter(is_use=True) as held:
            pod, connection = await service.deliver(held, self._connect)
        ticket.require_kept()
        ticket.go_to_pod()
        with suppress(NotAnswered):
            await service.while_ready(pod, partial(self._relay, connection))

    async def _connect(self, pod: Pod) -> tuple[Pod, socket.socket]:
        await _require_identity(pod, self._service.name)
        address = pod.host, pod.grpc_port if self._is_grpc else pod.http_port
        with ExitStack() as attempt:
            try:
                family = socket.AF_INET6 if ":" in pod.host else socket.AF_INET
                connection = _without_delay(attempt.enter_context(socket.socket(family)))
                async with asyncio.timeout(CONNECT_SECONDS):
                    await self._loop.sock_connect(connection, address)
            except OSError as error:
                raise NotAnswered(f"Cannot connect to {authority(*address)}.") from error
            self._sockets.push(attempt.pop_all())
        return pod, connection

    async def _relay(self, connection: socket.socket, _: Pod) -> None:
        while self._early:
            piece, self._early = self._early, b""
            await self._pass_on(connection, piece)
        self._pod = connection
        while piece := await self._loop.sock_recv(connection, _PIECE_BYTES):
            await self._pass_on(self._caller, piece)


async def _require_identity(pod: Pod, identity: str) -> None:
    """Its address may have passed to another service's pod, and that may have the same certificate.

    We cannot add a header to the caller's request, so we send one of our own.
    """
    address = authority(pod.host, pod.http_port)
    try:
        async with httpx.AsyncClient(verify=_unverified(), trust_env=False) as client:
            reply = await client.get(
                f"https://{address}/healthz",
                headers={ROUTE_HEADER: identity},
                timeout=CONNECT_SECONDS,
            )
    except httpx.HTTPError as error:
        raise NotAnswered(f"{address} does not answer with TLS.") from error
    if reply.headers.get(ROUTE_HEADER) != identity:
        raise NotAnswered(f"{address} is not a pod of {identity}.")


@cache
def _unverified() -> SSLContext:
    """Nothing secret goes over it. The caller checks the certificate."""
    return httpx.create_ssl_context(verify=False, trust_env=False)


def _without_delay(connection: socket.socket) -> socket.socket:
    connection.setblocking(False)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return connection


async def _until_one_ends(*steps: Coroutine[None, None, None]) -> None:
    """Raises what that one raised."""
    tasks = [asyncio.create_task(step) for step in steps]
    try:
        (first, *_), _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    first.result()
