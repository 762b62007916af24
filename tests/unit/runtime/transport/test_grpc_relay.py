"""What passes from h2corn to a caller."""

import asyncio
import socket
from itertools import pairwise, product
from types import SimpleNamespace

import uvloop

from modelet.transport.grpc.relay import Frames, Relay, Relays


def frame(kind, flags, size):
    return size.to_bytes(3) + bytes([kind, flags, 0, 0, 0, 1]) + b"\x01" * size


GOAWAY = bytes.fromhex("000008 07 00 00000000 7fffffff 00000000")
# Settings, a header block in two frames, data, and trailers.
PARTS = [frame(4, 0, 6), frame(1, 0, 2) + frame(9, 4, 3), frame(0, 0, 11), frame(1, 5, 0)]
WHOLE = b"".join(PARTS)
ALLOWED = [b"".join([*PARTS[:at], GOAWAY, *PARTS[at:]]) for at in range(1, len(PARTS) + 1)]


def test_the_goaway_is_sent_once_and_parts_no_frame_and_no_header_block():
    for asked_at, size in product(range(len(WHOLE) + 1), range(1, len(WHOLE) + 1)):
        frames, sent = Frames(), b""
        for start, end in pairwise(sorted({*range(0, len(WHOLE), size), asked_at, len(WHOLE)})):
            if start == asked_at:
                frames.owes_goaway = True
                sent += frames.follow(b"")
            sent += frames.follow(WHOLE[start:end])
        if asked_at == len(WHOLE):
            frames.owes_goaway = True
            sent += frames.follow(b"")

        assert sent in ALLOWED, (asked_at, size)


def test_the_last_replies_arrive_though_the_caller_writes_as_h2corn_closes():
    async def run():
        loop = asyncio.get_running_loop()
        (h2corn, inner), (caller, outer) = socket.socketpair(), socket.socketpair()
        relay = Relay(Relays(1), SimpleNamespace(connect=lambda: inner), None)
        for each in (h2corn, inner, caller):
            each.setblocking(False)
        await loop.connect_accepted_socket(lambda: relay, outer)
        with caller, h2corn:
            assert (await loop.sock_recv(h2corn, 1000)).startswith(b"PROXY ")
            h2corn.send(WHOLE)
            h2corn.close()
            relay.data_received(b"a ping")
            received = await loop.sock_recv(caller, 1000)
        relay.abort()
        return received

    assert uvloop.run(run()) == WHOLE
