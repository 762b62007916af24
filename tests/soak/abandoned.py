"""Callers that leave. Any harm shows in the others' answers, or in what the server holds on to."""

import random
import socket
import struct
import time
from contextlib import suppress

import grpc

from tests.soak import inference
from tests.soak.caller import TIMEOUT


def _request(x):
    body = inference.as_npy(x)
    head = f"POST {inference.SERVING} HTTP/1.1\r\nHost: soak\r\nContent-Length: {len(body)}\r\n\r\n"
    return head.encode(), body


def _linger():
    """So that the end finds a request at any stage: unread, queued, running or answered."""
    time.sleep(random.choice((0, 0.003)) * random.random())


def _send_and_leave(caller, data):
    with caller.new_socket() as connection:
        if random.random() < 0.5:  # A reset, in place of an orderly close.
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        connection.sendall(data)
        _linger()


def _start_call(channel, x):
    send = channel.unary_unary(inference.GRPC_INFER)
    call = send.future(inference.infer_request(x), timeout=TIMEOUT)
    _linger()
    return call


def mid_head(caller, x):
    head, _ = _request(x)
    _send_and_leave(caller, head[: random.randrange(1, len(head))])


def mid_body(caller, x):
    head, body = _request(x)
    _send_and_leave(caller, head + body[: random.randrange(len(body))])


def before_the_reply(caller, x):
    _send_and_leave(caller, b"".join(_request(x)))


def grpc_cancelled(caller, x):
    call = _start_call(caller.channel, x)
    call.cancel()
    with suppress(grpc.FutureCancelledError):
        call.result()  # If it had ended already, then not with an error.


def grpc_channel_closed(caller, x):
    with caller.new_channel() as channel:
        # A new channel connects on its first call.
        channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=TIMEOUT)
        call = _start_call(channel, x)
    call.exception()  # Waits for its end.


EVERY_WAY = (mid_head, mid_body, before_the_reply, grpc_cancelled, grpc_channel_closed)
