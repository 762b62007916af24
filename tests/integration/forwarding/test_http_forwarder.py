"""The forwarder against a peer that gives scripted replies, including those no pod would."""

import asyncio
import copy
import re
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import pytest

from modelet.forwarding import Copies, HungUp, NotAnswered, http
from modelet.transport.http.reader import RequestReader
from tests.support.waiting import eventually

pytestmark = pytest.mark.anyio

HEAD = b"HTTP/1.1 200 OK\r\nModelet-Route: a/b\r\ncontent-length: 2\r\n\r\n"
GOOD = HEAD + b"hi"
HANG_UP = b"<hang up>"


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}


@dataclass
class Peer:
    replies: list
    forwarder: http.HttpForwarder = field(default_factory=http.HttpForwarder)
    port: int = 0
    heard: list = field(default_factory=list)
    opened: int = 0
    closed: int = 0

    async def serve(self, reader, writer):
        self.opened += 1
        try:
            while True:
                head = await reader.readuntil(b"\r\n\r\n")
                length = int(re.search(rb"content-length: (\d+)", head)[1])
                self.heard.append(head + await reader.readexactly(length))
                reply = self.replies.pop(0)
                writer.write(reply.removesuffix(HANG_UP))
                if reply.endswith(HANG_UP):
                    return
        except (asyncio.IncompleteReadError, ConnectionError):
            return
        finally:
            writer.close()
            self.closed += 1

    def forward(self, call=None):
        return self.forwarder.forward("127.0.0.1", self.port, "a/b", call or read())


@asynccontextmanager
async def replying(*replies):
    peer = Peer(list(replies))
    async with await asyncio.start_server(peer.serve, "127.0.0.1", 0) as server:
        peer.port = server.sockets[0].getsockname()[1]
        yield peer
        peer.forwarder.close()
        await until(lambda: peer.closed == peer.opened)


def read(request=b"POST /x HTTP/1.1\r\ncontent-length: 1\r\n\r\n?"):
    reader = RequestReader()
    reader.room[: len(request)] = request
    reader.filled(len(request))
    return reader.whole.pop()


def until(check):
    return asyncio.to_thread(eventually, check, interval=0.01)


async def test_only_what_belongs_to_one_hop_is_changed():
    call = read(
        b"PUT /a%2Fb//c?d=%20&&e HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer t\r\n"
        b"Content-Encoding: gzip\r\nConnection: close, X-Mine\r\nX-Mine: 1\r\n"
        b"Expect: 100-continue\r\nModelet-Route: c/d\r\nTransfer-Encoding: chunked\r\n\r\n"
        b"2\r\n\x1f\x8b\r\n0\r\n\r\n"
    )
    reply = (
        b"HTTP/1.1 429 Later\r\nmodelet-route: a/b\r\ndate: then\r\nContent-Type: x/y\r\n"
        b"Retry-After: 1\r\nconnection: close\r\ncontent-length: 2\r\n\r\nno"
    )
    async with replying(reply) as peer:
        assert await peer.forward(call) == b"no"
        await until(lambda: peer.closed)
    assert peer.heard == [
        b"PUT /a%2Fb//c?d=%20&&e HTTP/1.1\r\nhost: h\r\nauthorization: Bearer t\r\n"
        b"content-encoding: gzip\r\nmodelet-route: a/b\r\ncontent-length: 2\r\n\r\n\x1f\x8b"
    ]
    assert (call.reply_status, call.reply_type) == (429, b"x/y")
    assert call.reply_headers == b"retry-after: 1\r\n"


async def test_one_connection_serves_in_turn_and_head_keeps_its_length():
    async with replying(GOOD, HEAD, GOOD) as peer:
        assert await peer.forward() == b"hi"
        assert len(await peer.forward(read(b"HEAD / HTTP/1.1\r\n\r\n"))) == 2
        assert await peer.forward() == b"hi"
        assert peer.opened == 1


async def test_a_connection_that_went_stale_costs_no_request():
    async with replying(GOOD, HANG_UP, GOOD) as peer:
        assert [await peer.forward(), await peer.forward()] == [b"hi", b"hi"]
        assert peer.opened == 2


async def test_a_pod_that_dies_with_the_request_on_a_kept_connection_has_hung_up(monkeypatch):
    async def refuse(*_):
        raise NotAnswered("Cannot connect.")

    async with replying(GOOD, HANG_UP) as peer:
        await peer.forward()
        monkeypatch.setattr(http.HttpForwarder, "_connect", refuse)
        with pytest.raises(HungUp):
            await peer.forward()


async def test_a_reply_that_nobody_asked_for_is_not_given_to_the_next_caller():
    async with replying(GOOD + HEAD + b"??", GOOD) as peer:
        assert [await peer.forward(), await peer.forward()] == [b"hi", b"hi"]


@pytest.mark.parametrize(
    "reply",
    [
        HANG_UP,
        GOOD[:-1] + HANG_UP,
        b"SSH-2.0\r\n",
        GOOD.replace(b"a/b", b"a/c"),
        GOOD.replace(b"Modelet-Route", b"Other"),
    ],
    ids=["nothing", "cut short", "not HTTP", "another route", "no route"],
)
async def test_without_a_whole_reply_of_the_route_the_call_is_untouched(reply):
    call = read()
    before = copy.deepcopy(call)
    async with replying(reply) as peer:
        with pytest.raises(NotAnswered):
            await peer.forward(call)
    with pytest.raises(NotAnswered, match="Cannot connect"):
        await peer.forward(call)
    assert call == before


async def test_cancelling_hangs_up():
    async with replying(b"") as peer:
        forwarding = asyncio.create_task(peer.forward())
        await until(lambda: peer.heard)
        forwarding.cancel()
        await until(lambda: peer.closed)


async def test_connections_are_let_go_when_their_address_leaves_or_they_are_not_used(monkeypatch):
    async with replying(GOOD, GOOD, GOOD) as peer:
        await peer.forward()
        peer.forwarder.keep_only({"127.0.0.1"})
        await peer.forward()
        peer.forwarder.keep_only({"127.0.0.2"})
        await until(lambda: peer.closed == peer.opened == 1)

    monkeypatch.setattr(http, "IDLE_SECONDS", 0.05)
    async with replying(GOOD) as peer:
        await peer.forward()
        await until(lambda: peer.closed)


async def test_only_copies_are_marked_as_such_and_their_replies_are_bounded():
    marked = read(b"POST /x HTTP/1.1\r\nmodelet-copy: true\r\ncontent-length: 0\r\n\r\n")
    async with replying(GOOD, GOOD, GOOD.replace(b": 2", b": 3") + b"!") as peer:
        await peer.forward(marked)
        peer.forwarder.close()
        peer.forwarder = http.HttpForwarder(copies=Copies(max_reply_bytes=len(GOOD)))
        assert await peer.forward() == b"hi"
        with pytest.raises(NotAnswered, match="too long") as raised:
            await peer.forward()

    assert not isinstance(raised.value, HungUp)  # That would count against the canary.
    assert [b"modelet-copy" in each for each in peer.heard] == [False, True, True]
