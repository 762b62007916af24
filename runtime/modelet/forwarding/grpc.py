"""Sends a unary gRPC call on to a pod as it came, and brings back the reply as it was given."""

import math
import re
from collections.abc import Callable, Collection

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
from modelet.transport.grpc.call import Metadata, StatusCode
from modelet.transport.grpc.channel import RESERVED, Channel, GrpcReply
from modelet.transport.grpc.exchanges import Broken, CallFailed, Headers
from modelet.transport.listeners import authority

_IDENTITY = pod_api.ROUTE_HEADER.encode()
_COPY = pod_api.COPY_HEADER.encode()
_PER_HOP = RESERVED | {_IDENTITY, _COPY, b"user-agent"}
_USERS_KEY = re.compile(rb"(?!grpc-)[0-9a-z_.-]+")
_TEXT = re.compile(rb"[ -~]*")
_BASE64 = re.compile(rb"(?:X{4})*(?:XX(?:==)?|XXX=?)?".replace(b"X", b"[A-Za-z0-9+/]"))


class GrpcForwarder:
    """Belongs to one event loop."""

    def __init__(
        self, key_pair: Callable[[], KeyPair] | None = None, *, copies: Copies | None = None
    ) -> None:
        self._tls = (lambda: key_pair().grpc_client) if key_pair else None
        self._mark = [(_COPY, b"true")] if copies else []
        self._max_reply_bytes = copies.max_reply_bytes if copies else math.inf
        self._channels: dict[tuple[str, int], Channel] = {}

    async def forward(
        self,
        host: str,
        port: int,
        identity: str,
        method: str,
        body: bytes | memoryview,
        metadata: Headers,
        timeout: float | None,  # noqa: ASYNC109 - The pod is told of it.
        *,
        busy_code: StatusCode | None = None,
    ) -> GrpcReply:
        """`method` is as in `/package.Service/Method`, and `timeout` what the caller has left.

        Raises NotAnswered, which is Busy for a reply with `busy_code`. Cancelling cancels the call,
        so the pod drops the work.
        """
        channel = self._channels.get((host, port)) or self._add_channel(host, port)
        echo = (_IDENTITY, identity.encode())
        sent = [*_end_to_end(metadata), *self._mark, echo]
        try:
            reply = await channel.call(method, body, sent, timeout)
        except CallFailed as error:
            kind, cause = HungUp if isinstance(error, Broken) else NotAnswered, str(error)
        else:
            # Only the trailers show that the pod itself ended the call.
            if echo in reply.trailing:
                if reply.code is busy_code:
                    raise Busy(f"The queue at {authority(host, port)} is full.")
                reply.initial = _without(echo, reply.initial)
                reply.trailing = _without(echo, reply.trailing)
                return reply
            if reply.code is StatusCode.DEADLINE_EXCEEDED and timeout is not None:
                return GrpcReply(reply.code, reply.details)  # It is too late to ask elsewhere.
            kind, cause = NotAnswered, reply.details or reply.code
        raise kind(f"No pod of {identity} answered at {authority(host, port)}: {cause}")

    def keep_only(self, addresses: Collection[str]) -> None:
        """Let go of the channels to all other hosts, each once its calls have ended."""
        for address in [each for each in self._channels if each[0] not in addresses]:
            self._channels.pop(address).close()

    def close(self) -> None:
        self.keep_only(())

    def _add_channel(self, host: str, port: int) -> Channel:
        self._channels[host, port] = channel = Channel(
            host,
            port,
            self._tls,
            connect_seconds=CONNECT_SECONDS,
            idle_seconds=IDLE_SECONDS,
            max_reply_bytes=self._max_reply_bytes,
        )
        return channel


def _end_to_end(metadata: Headers) -> Headers:
    """A pod may repeat a value in its reply, where HTTP/2 forbids a space at either end."""
    return [
        (key, value.strip())
        for key, value in metadata
        if key not in _PER_HOP and _can_be_sent(key, value)
    ]


def _can_be_sent(key: bytes, value: bytes) -> bool:
    """HTTP/2 lets in metadata that gRPC's rules forbid, and for which a pod may fail the call."""
    form = _BASE64 if key.endswith(b"-bin") else _TEXT
    return bool(_USERS_KEY.fullmatch(key) and form.fullmatch(value))


def _without(echo: tuple[bytes, bytes], metadata: Metadata) -> Metadata:
    return tuple([each for each in metadata if each != echo])
