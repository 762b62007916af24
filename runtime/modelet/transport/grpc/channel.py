"""A connection to another gRPC server, for unary calls whose messages stay bytes."""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

import grpc

from modelet.transport.certificate import KeyPair
from modelet.transport.grpc.call import GrpcReply, Metadata, StatusCode

_OPTIONS = {
    # The server that took the call has already held it to its limit.
    "grpc.max_send_message_length": -1,
    "grpc.enable_http_proxy": 0,
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 500,
    # Or a new channel would inherit an old one's failure to reach the same address.
    "grpc.use_local_subchannel_pool": 1,
    "grpc.enable_channelz": 0,
}
_NOTICE_SECONDS = 0.2
_READY, _FAILED = grpc.ChannelConnectivity.READY, grpc.ChannelConnectivity.TRANSIENT_FAILURE


class TrustedRoots(NamedTuple):
    """Authorities, as PEM, of which one must have signed the server's certificate."""

    pem: bytes

    def grpc_channel(self, address: str, options: list[tuple[str, int]]) -> grpc.aio.Channel:
        return grpc.aio.secure_channel(address, grpc.ssl_channel_credentials(self.pem), options)


class Channel:
    def __init__(
        self,
        address: str,
        pair: KeyPair | TrustedRoots | None,
        *,
        connect_seconds: int,
        idle_seconds: int,
        max_reply_bytes: int | None = None,
    ) -> None:
        """With a KeyPair, the server must have the same certificate. It may raise SSLError."""
        options = _OPTIONS | {
            "grpc.min_reconnect_backoff_ms": connect_seconds * 1000,  # In fact the time to connect.
            "grpc.client_idle_timeout_ms": idle_seconds * 1000,
            "grpc.max_receive_message_length": max_reply_bytes or -1,
        }
        connect = pair.grpc_channel if pair else grpc.aio.insecure_channel
        self._channel = connect(address, list(options.items()))

    @property
    def has_failed(self) -> bool:
        return self._channel.get_state() is _FAILED

    async def connect(self) -> bool:
        """A call would connect by itself, but its failure would not tell whether it was sent."""
        while (state := self._channel.get_state(try_to_connect=True)) not in (_READY, _FAILED):
            await self._channel.wait_for_state_change(state)
        return state is _READY

    async def stays_connected(self) -> bool:
        """A call may learn that its connection has broken before the channel does."""
        with suppress(TimeoutError):
            await asyncio.wait_for(self._channel.wait_for_state_change(_READY), _NOTICE_SECONDS)
        return self._channel.get_state() is _READY

    async def call(
        self, path: str, body: bytes, metadata: Metadata, seconds: float | None
    ) -> GrpcReply:
        stub: Any = self._channel.unary_unary(path)
        call = stub(body, metadata=metadata, timeout=seconds)
        try:
            code, details, reply = StatusCode.OK, "", await call
        except grpc.aio.AioRpcError as error:
            code, details, reply = StatusCode[error.code().name], error.details() or "", b""
        initial, trailing = await call.initial_metadata(), await call.trailing_metadata()
        return GrpcReply(code, details, reply, tuple(initial or ()), tuple(trailing or ()))

    async def close(self) -> None:
        await self._channel.close()
