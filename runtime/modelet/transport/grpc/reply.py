"""The reply to a gRPC call, as ASGI's messages."""

from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from urllib.parse import quote

from modelet.transport.grpc.call import GrpcCall, Metadata, StatusCode
from modelet.transport.grpc.stream import ENCODINGS, PREFIX

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]

# Errors travel in trailers, which clients refuse beyond 8 KiB once percent-encoded.
_MAX_ERROR_BYTES = 1024
_UNESCAPED = bytes(range(0x20, 0x7F)).replace(b"%", b"")
_NUMBERS = {code: b"%d" % number for number, code in enumerate(StatusCode)}
_CONTENT_TYPE = b"content-type", b"application/grpc"
_ACCEPTED = b"grpc-accept-encoding", b",".join((b"identity", *ENCODINGS))
# Another server's reply has these too.
_OWN = {
    *(b"content-type", b"content-length", b"grpc-status", b"grpc-message"),
    *(b"grpc-encoding", b"grpc-accept-encoding"),
}


@lru_cache(maxsize=16)
def head_and_tail(headers: Metadata, trailers: Metadata) -> tuple[Message, Message]:
    """Of a call that succeeds. Most have the same ones as the call before."""
    fields = [_CONTENT_TYPE, *_custom(headers)]
    head = {"type": "http.response.start", "status": 200, "headers": fields, "trailers": True}
    return head, tail(StatusCode.OK, "", trailers)


def tail(code: StatusCode, details: str, trailers: Metadata) -> Message:
    return {"type": "http.response.trailers", "headers": _status(code, details, trailers)}


def data(content: bytes, *, is_last: bool) -> Message:
    return {"type": "http.response.body", "body": content, "more_body": not is_last}


async def send_message(send: Send, message: bytes) -> None:
    """Unlike a short one, it is not copied."""
    await send(data(PREFIX.pack(0, len(message)), is_last=False))
    await send(data(message, is_last=False))


async def send_status(send: Send, call: GrpcCall) -> None:
    """With no message. No headers go ahead of it, or a client's retry policy would not apply."""
    status = _status(call.reply_status, call.reply_details, call.reply_trailers)
    fields = [_CONTENT_TYPE, _ACCEPTED, *status]
    await send({"type": "http.response.start", "status": 200, "headers": fields})
    await send(data(b"", is_last=True))


def _status(code: StatusCode, details: str, trailers: Metadata) -> list[tuple[bytes, bytes]]:
    fields = [(b"grpc-status", _NUMBERS[code]), *_custom(trailers)]
    short = details.encode(errors="replace")[:_MAX_ERROR_BYTES].decode(errors="ignore")
    if text := quote(short, _UNESCAPED).strip():  # No value may begin or end with a space.
        fields.append((b"grpc-message", text.encode()))
    return fields


def _custom(metadata: Metadata) -> list[tuple[bytes, bytes]]:
    return [field for field in metadata if field[0] not in _OWN]
