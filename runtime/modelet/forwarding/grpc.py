"""Sends a unary gRPC call on to a pod as it came, and brings back the reply as it was given."""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from ssl import SSLError
from typing import Any

import grpc

from modelet.forwarding import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    Busy,
    HungUp,
    NotAnswered,
    Trust,
    authority,
)
from modelet.spec import pod_api

Metadata = tuple[tuple[str, str | bytes], ...]

_OPTIONS = {
    # The server that took the call has already held it to its limit, and a reply has none.
    "grpc.max_send_message_length": -1,
    "grpc.max_receive_message_length": -1,
    "grpc.enable_http_proxy": 0,
    "grpc.min_reconnect_backoff_ms": CONNECT_SECONDS * 1000,  # In fact the time to connect.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    "grpc.client_idle_timeout_ms": IDLE_SECONDS * 1000,
    # Or a new channel would inherit an old one's failure to reach the same address.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_channelz": 0,
}
_READY, _FAILED = grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.TRANSIENT_FAILURE
_PER_HOP = (pod_api.ROUTE_HEADER, "user-agent")
_USERS_KEY = re.compile(r"(?!grpc-)[0-9a-z_.-]+")


@dataclass(frozen=True, slots=True)
class GrpcReply:
    code: grpc.StatusCode
    details: str = ""
    body: bytes = b""
    initial: Metadata = ()
    trailing: Metadata = ()


@dataclass(slots=True)
class _Link:
    channel: grpc.aio.Channel
    calls: int = 0


class GrpcForwarder:
    """Belongs to one event loop."""

    def __init__(self, trust: Callable[[], Trust] | None = None) -> None:
        self._trust = trust
        self._links: dict[tuple[str, int], _Link] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def forward(
        self,
        host: str,
        port: int,
        route: str,
        method: str,
        body: bytes,
        metadata: Iterable[Any] | None,
        timeout: float | None,  # noqa: ASYNC109 - The pod is told of it.
        *,
        busy_code: grpc.StatusCode | None = None,
    ) -> GrpcReply:
        """`method` is as in `/package.Service/Method`, and `timeout` what the caller has left.

        Raises NotAnswered, which is Busy for a reply with `busy_code`. Cancelling cancels the call,
        so the pod drops the work.
        """
        address, echo = (host, port), (pod_api.ROUTE_HEADER, route)
        link = self._link_to(address)
        link.calls += 1
        try:
            if not await _connect(link.channel):
                raise NotAnswered(f"Cannot connect to {authority(host, port)}.")
            stub: Any = link.channel.unary_unary(method)
            call = stub(body, metadata=(*_end_to_end(metadata), echo), timeout=timeout)
            try:
                code, details, reply = grpc.StatusCode.OK, "", await call
            except grpc.aio.AioRpcError as error:
                code, details, reply = error.code(), error.details() or "", b""
            initial, trailing = await call.initial_metadata(), await call.trailing_metadata()
            is_connected = link.channel.get_state() is _READY
        finally:
            link.calls -= 1
            if self._links.get(address) is not link:
                self._close_if_unused(link)
        # Only the trailers show that the pod itself ended the call.
        if echo in tuple(trailing or ()):
            if code is busy_code:
                raise Busy(f"The queue at {authority(host, port)} is full.")
            return GrpcReply(code, details, reply, _end_to_end(initial), _end_to_end(trailing))
        if code is grpc.StatusCode.DEADLINE_EXCEEDED and timeout is not None:
            return GrpcReply(code, details)  # It is too late to ask elsewhere.
        raise (NotAnswered if is_connected else HungUp)(
            f"No pod of {route} answered at {authority(host, port)}: {details or code.name}"
        )

    def keep_only(self, addresses: Collection[str]) -> None:
        """Let go of the channels to all other hosts, each once its calls have ended."""
        for address in [each for each in self._links if each[0] not in addresses]:
            self._close_if_unused(self._links.pop(address))

    async def close(self) -> None:
        self.keep_only(())
        await asyncio.gather(*self._closing)

    def _link_to(self, address: tuple[str, int]) -> _Link:
        link = self._links.get(address)
        # It would refuse calls until its next attempt, though a pod may be there by now.
        if link and link.channel.get_state() is _FAILED:
            self._close_if_unused(self._links.pop(address))
        if address not in self._links:
            try:
                connect = self._trust().grpc_channel if self._trust else grpc.aio.insecure_channel
                channel = connect(authority(*address), list(_OPTIONS.items()))
            except SSLError as error:
                raise NotAnswered(f"This pod's certificate cannot be trusted: {error}") from error
            self._links[address] = _Link(channel)
        return self._links[address]

    def _close_if_unused(self, link: _Link) -> None:
        if not link.calls:
            self._closing.add(task := asyncio.create_task(link.channel.close()))
            task.add_done_callback(self._closing.discard)


async def _connect(channel: grpc.aio.Channel) -> bool:
    """A call would connect by itself, but its failure would not tell whether it had been sent."""
    while (state := channel.get_state(try_to_connect=True)) not in (_READY, _FAILED):
        await channel.wait_for_state_change(state)
    return state is _READY


async def relay(
    reply: GrpcReply, context: grpc.aio.ServicerContext[bytes, bytes], *, extra: Metadata = ()
) -> bytes:
    """What a handler is to return. For any status but OK, this aborts the call and so raises."""
    trailing = (*reply.trailing, *extra)
    if reply.code is not grpc.StatusCode.OK:
        # No headers go ahead of an error, or a client's retry policy would not apply.
        await context.abort(reply.code, reply.details, trailing)
    context.set_trailing_metadata(trailing)
    await context.send_initial_metadata((*reply.initial, *extra))
    return reply.body


def _end_to_end(metadata: Iterable[Any] | None) -> Metadata:
    return tuple(
        (key, value)
        for key, value in metadata or ()
        if key not in _PER_HOP and _can_be_sent(key, value)
    )


def _can_be_sent(key: str, value: str | bytes) -> bool:
    """gRPC takes in metadata that its own rules forbid, but fails a call that sends any."""
    is_legal = isinstance(value, bytes) or (value.isascii() and value.isprintable())
    return is_legal and bool(_USERS_KEY.fullmatch(key))
