"""Sends a unary gRPC call on to a pod as it came, and brings back the reply as it was given."""

import asyncio
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from ssl import SSLError
from typing import Any

from modelet.forwarding import (
    CONNECT_SECONDS,
    IDLE_SECONDS,
    Busy,
    Copies,
    HungUp,
    NotAnswered,
)
from modelet.spec import pod_api
from modelet.transport.certificate import KeyPair
from modelet.transport.grpc.call import GrpcReply, Metadata, StatusCode
from modelet.transport.grpc.channel import Channel
from modelet.transport.listeners import authority

_PER_HOP = (pod_api.ROUTE_HEADER, pod_api.COPY_HEADER, "user-agent")
_USERS_KEY = re.compile(r"(?!grpc-)[0-9a-z_.-]+")


@dataclass(slots=True)
class _Link:
    channel: Channel
    calls: int = 0


class GrpcForwarder:
    """Belongs to one event loop."""

    def __init__(
        self, key_pair: Callable[[], KeyPair] | None = None, *, copies: Copies | None = None
    ) -> None:
        self._key_pair = key_pair
        self._mark: Metadata = ((pod_api.COPY_HEADER, "true"),) if copies else ()
        self._max_reply_bytes = copies.max_reply_bytes if copies else None
        self._links: dict[tuple[str, int], _Link] = {}
        self._closing: set[asyncio.Task[None]] = set()

    async def forward(
        self,
        host: str,
        port: int,
        identity: str,
        method: str,
        body: bytes,
        metadata: Iterable[Any],
        timeout: float | None,  # noqa: ASYNC109 - The pod is told of it.
        *,
        busy_code: StatusCode | None = None,
    ) -> GrpcReply:
        """`method` is as in `/package.Service/Method`, and `timeout` what the caller has left.

        Raises NotAnswered, which is Busy for a reply with `busy_code`. Cancelling cancels the call,
        so the pod drops the work.
        """
        address, echo = (host, port), (pod_api.ROUTE_HEADER, identity)
        link = self._link_to(address)
        link.calls += 1
        try:
            if not await link.channel.connect():
                raise NotAnswered(f"Cannot connect to {authority(host, port)}.")
            sent = (*_end_to_end(metadata), *self._mark, echo)
            reply = await link.channel.call(method, body, sent, timeout)
            is_connected = echo in reply.trailing or await link.channel.stays_connected()
        finally:
            link.calls -= 1
            if self._links.get(address) is not link:
                self._close_if_unused(link)
        # Only the trailers show that the pod itself ended the call.
        if echo in reply.trailing:
            if reply.code is busy_code:
                raise Busy(f"The queue at {authority(host, port)} is full.")
            initial, trailing = _end_to_end(reply.initial), _end_to_end(reply.trailing)
            return GrpcReply(reply.code, reply.details, reply.body, initial, trailing)
        if reply.code is StatusCode.DEADLINE_EXCEEDED and timeout is not None:
            return GrpcReply(reply.code, reply.details)  # It is too late to ask elsewhere.
        cause = reply.details or reply.code
        raise (NotAnswered if is_connected else HungUp)(
            f"No pod of {identity} answered at {authority(host, port)}: {cause}"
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
        if link and link.channel.has_failed:
            self._close_if_unused(self._links.pop(address))
        if address not in self._links:
            try:
                channel = Channel(
                    authority(*address),
                    self._key_pair() if self._key_pair else None,
                    connect_seconds=CONNECT_SECONDS,
                    idle_seconds=IDLE_SECONDS,
                    max_reply_bytes=self._max_reply_bytes,
                )
            except SSLError as error:
                raise NotAnswered(f"This pod's certificate cannot be trusted: {error}") from error
            self._links[address] = _Link(channel)
        return self._links[address]

    def _close_if_unused(self, link: _Link) -> None:
        if not link.calls:
            self._closing.add(task := asyncio.create_task(link.channel.close()))
            task.add_done_callback(self._closing.discard)


def _end_to_end(metadata: Iterable[Any]) -> Metadata:
    return tuple(
        (key, value) for key, value in metadata if key not in _PER_HOP and _can_be_sent(key, value)
    )


def _can_be_sent(key: str, value: str | bytes) -> bool:
    """gRPC takes in metadata that its own rules forbid, but fails a call that sends any."""
    is_legal = isinstance(value, bytes) or (value.isascii() and value.isprintable())
    return is_legal and bool(_USERS_KEY.fullmatch(key))
