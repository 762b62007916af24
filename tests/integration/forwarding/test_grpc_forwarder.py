"""The forwarder against a peer that answers as its request says."""

import asyncio
import random
from contextlib import asynccontextmanager
from types import SimpleNamespace

import grpc
import pytest

from modelet.forwarding import Copies, HungUp, NotAnswered
from modelet.forwarding.grpc import GrpcForwarder
from modelet.transport.grpc.call import StatusCode
from modelet.transport.grpc.channel import GrpcReply
from tests.support.pods import free_ports

pytestmark = pytest.mark.anyio

ECHO = ("modelet-route", "a/b")
DETAILS = "Zoë is 100% sure.\nSee %20."


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(autouse=True)
async def _no_blame_for_earlier_loops():
    """grpc.aio has one queue for the process, and any loop may get a closed one's last events."""
    loop = asyncio.get_running_loop()
    report = loop.get_exception_handler()

    def handle(loop, context):
        is_grpcio_s = "PollerCompletionQueue._handle_events" in context["message"]
        if not (is_grpcio_s and str(context.get("exception")) == "Event loop is closed"):
            report(loop, context)

    loop.set_exception_handler(handle)


@pytest.fixture
async def forward():
    forwarder, port = GrpcForwarder(), free_ports()["GRPC_PORT"]

    def forward(body, metadata=(), seconds=None):
        return forwarder.forward("127.0.0.1", port, "a/b", "/s/m", body, metadata, seconds)

    forward.port, forward.forwarder = port, forwarder
    yield forward
    forwarder.close()


@asynccontextmanager
async def listening(port, echo=(ECHO,)):
    peer = SimpleNamespace(is_holding=asyncio.Event(), release=asyncio.Event())
    peer.has_ended = asyncio.Event()

    async def handle(body, context):
        peer.heard = [each for each in context.invocation_metadata() if each[0] != "user-agent"]
        peer.seconds = context.time_remaining()
        if body == b"refuse":
            await context.abort(grpc.StatusCode.UNAVAILABLE, "Full.", (*echo, ("last", "2")))
        if body == b"fail":
            await context.abort(grpc.StatusCode.INTERNAL, DETAILS, (*echo, ("k-bin", b"\xff")))
        await context.send_initial_metadata((*echo, ("first", "1")))
        if body == b"hold":
            peer.is_holding.set()
            context.add_done_callback(lambda _: peer.has_ended.set())
            await peer.release.wait()
        context.set_trailing_metadata((*echo, ("last", "2")))
        return body

    methods = {"m": grpc.unary_unary_rpc_method_handler(handle)}
    peer.server = grpc.aio.server(handlers=[grpc.method_handlers_generic_handler("s", methods)])
    peer.server.add_insecure_port(f"127.0.0.1:{port}")
    await peer.server.start()
    try:
        yield peer
    finally:
        await peer.server.stop(0)


async def test_replies_statuses_and_metadata_cross_and_no_proxy_is_used(forward, monkeypatch):
    for name in ("no_proxy", "no_grpc_proxy"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{free_ports()['HTTP_PORT']}")
    sent, last = [(b"authorization", b"Bearer t"), (b"k-bin", b"/w")], ((b"last", b"2"),)
    async with listening(forward.port) as peer:
        reply = await forward(b"hi", [*sent, (b"modelet-route", b"c/d")])
        assert reply == GrpcReply(StatusCode.OK, "", b"hi", ((b"first", b"1"),), last)
        assert peer.heard == [("authorization", "Bearer t"), ("k-bin", b"\xff"), ECHO]
        refusal = GrpcReply(StatusCode.UNAVAILABLE, "Full.", trailing=last)
        assert await forward(b"refuse") == refusal
        failure = GrpcReply(StatusCode.INTERNAL, DETAILS, trailing=((b"k-bin", b"/w"),))
        assert await forward(b"fail") == failure


@pytest.mark.parametrize("size", [0, 3 * 2**20])
async def test_an_empty_message_and_one_beyond_every_window_cross_whole(forward, size):
    body = random.randbytes(size)
    async with listening(forward.port):
        assert (await forward(memoryview(body))).body == body


async def test_the_pod_learns_of_the_deadline_and_of_a_caller_that_has_left(forward):
    async with listening(forward.port) as peer:
        for seconds in (600, 10**6):
            await forward(b"hi", seconds=seconds)
            assert peer.seconds == pytest.approx(seconds, rel=0.1)
        held = asyncio.create_task(forward(b"hold"))
        await peer.is_holding.wait()
        assert peer.seconds is None
        held.cancel()
        await asyncio.wait_for(peer.has_ended.wait(), 30)


@pytest.mark.parametrize("echo", [(), (("modelet-route", "a/c"),)])
async def test_another_identitys_reply_is_no_answer(forward, echo):
    async with listening(forward.port, echo):
        for body in (b"hi", b"refuse"):
            with pytest.raises(NotAnswered) as raised:
                await forward(body)
            assert raised.type is NotAnswered


async def test_a_pod_that_dies_is_no_answer_and_its_successor_is_reached_at_once(forward):
    async with listening(forward.port) as peer:
        held = asyncio.create_task(forward(b"hold"))
        await peer.is_holding.wait()
    for call, kind in ((held, HungUp), (forward(b"hi"), NotAnswered)):
        with pytest.raises(NotAnswered) as raised:
            await call
        assert raised.type is kind
    async with listening(forward.port):
        assert (await forward(b"hi")).body == b"hi"


async def test_a_call_outlasts_its_address_but_not_its_deadline(forward):
    async with listening(forward.port) as peer:
        held = asyncio.create_task(forward(b"hold"))
        await peer.is_holding.wait()
        forward.forwarder.keep_only(())
        assert (await forward(b"hold", seconds=0.05)).code is StatusCode.DEADLINE_EXCEEDED
        peer.release.set()
        assert (await held).body == b"hold"


@pytest.mark.parametrize(
    "odd",
    [(b"x", "Zoë".encode()), (b"x", b"a\tb"), (b"x!", b"a"), (b"x-bin", b"aaaaa")],
)
async def test_metadata_that_only_other_clients_can_send_costs_no_call(forward, odd):
    async with listening(forward.port) as peer:
        assert (await forward(b"hi", [odd, (b"plain", b" 1 ")])).body == b"hi"
        assert peer.heard == [("plain", "1"), ECHO]


async def test_only_copies_are_marked_as_such_and_their_replies_are_bounded(forward):
    mark, copier = ("modelet-copy", "true"), GrpcForwarder(copies=Copies(max_reply_bytes=2))
    async with listening(forward.port) as peer:
        await forward(b"hi", [(b"modelet-copy", b"true")])
        assert peer.heard == [ECHO]
        reply = await copier.forward("127.0.0.1", forward.port, "a/b", "/s/m", b"hi", (), None)
        assert (reply.body, peer.heard) == (b"hi", [mark, ECHO])
        with pytest.raises(NotAnswered, match="too long"):
            await copier.forward("127.0.0.1", forward.port, "a/b", "/s/m", b"hi!", (), None)
        copier.close()
