"""The client against our own server, and against one that does with each call as it is told."""

import asyncio
import gc
import socket
import weakref
from collections import Counter
from contextlib import asynccontextmanager
from types import SimpleNamespace

import ngh2
import pytest
import trustme

from modelet.transport.certificate import Certificate
from modelet.transport.grpc.call import StatusCode
from modelet.transport.grpc.channel import Channel
from modelet.transport.grpc.exchanges import Broken, NotRun
from modelet.transport.grpc.server import GrpcServer
from tests.support.mounted_secrets import mount, tls_secret
from tests.support.waiting import eventually

pytestmark = pytest.mark.anyio

PATH = "/inference.GRPCInferenceService/ModelInfer"
HEAD = [(b":status", b"200"), (b"content-type", b"application/grpc")]


@pytest.fixture(params=[True, False], ids=["uvloop", "asyncio"])
def anyio_backend(request):
    return "asyncio", {"use_uvloop": request.param}


@pytest.fixture(autouse=True)
def nothing_fails_unseen(caplog):
    yield
    assert [each.message for each in caplog.get_records("call") if each.name == "asyncio"] == []


async def until(check):
    await asyncio.to_thread(eventually, check, interval=0.005)


def channel_to(listener, tls=None, *, connect_seconds=30, idle_seconds=600):
    address = listener.getsockname()
    return Channel(*address, tls, connect_seconds=connect_seconds, idle_seconds=idle_seconds)


def call(channel, body=b"hi", seconds=None):
    return asyncio.create_task(channel.call(PATH, body, (), seconds))


@asynccontextmanager
async def ours(server_tls=None, client_tls=None):
    """It echoes, and holds what begins with 'hold' until it is released."""
    peer = SimpleNamespace(ran=Counter(), release=asyncio.Event())

    async def respond(call):
        await call.read_body()
        peer.ran[bytes(call.body)] += 1
        if call.body[:4] == b"hold":
            await peer.release.wait()
        return bytes(call.body)

    server, listener = (
        GrpcServer([PATH], respond),
        socket.create_server(("127.0.0.1", 0)),
    )
    peer.channel, peer.connections = channel_to(listener, client_tls), server._connections
    await server.start(listener, server_tls)
    try:
        yield peer
    finally:
        peer.channel.close()
        await server.stop(0)


def answer(http2, stream, pieces=(b"\0\0\0\0\2ok",)):
    http2.send_response(stream, HEAD)
    for piece in pieces:
        http2.send_data(stream, piece)
        yield
    http2.send_trailers(stream, [(b"grpc-status", b"0")])


def refuse(http2, stream):
    yield http2.reset_stream(stream, ngh2.ErrorCode.REFUSED_STREAM)


def leave_out(http2, stream):
    yield http2.send_goaway(last_stream_id=0)


def reset(http2, stream):
    yield http2.reset_stream(stream, ngh2.ErrorCode.INTERNAL_ERROR)


def hang_up(http2, stream):
    yield http2.terminate_connection(last_stream_id=stream)


def ignore(http2, stream):
    yield


@asynccontextmanager
async def scripted(*acts, **settings):
    """Each request gets the next of the `acts`, which yields where a frame is to end."""
    peer = SimpleNamespace(left=list(acts), open=0, resets=0)

    async def serve(reader, writer):
        peer.open += 1
        http2 = ngh2.Connection(ngh2.Role.SERVER)
        http2.initiate_connection()
        while http2.want_read and (data := await reader.read(2**16)):
            http2.receive_data(data)
            for event in http2.events():
                peer.resets += isinstance(event, ngh2.StreamReset)
                if isinstance(event, ngh2.RequestReceived):
                    for _ in peer.left.pop(0)(http2, event.stream_id):
                        writer.write(http2.data_to_send())
            writer.write(http2.data_to_send())
        writer.close()
        peer.open -= 1

    async with await asyncio.start_server(serve, "127.0.0.1", 0) as server:
        peer.channel = channel_to(server.sockets[0], **settings)
        yield peer
        peer.channel.close()
        await until(lambda: not peer.open)


async def test_a_call_that_the_server_did_not_take_goes_again_but_not_for_ever():
    async with scripted(refuse, leave_out, answer, refuse, refuse, refuse, answer) as peer:
        assert (await call(peer.channel)).body == b"ok"
        with pytest.raises(NotRun):
            await call(peer.channel)
        assert peer.left == [answer]


@pytest.mark.parametrize("act", [reset, hang_up])
async def test_a_call_that_may_have_run_never_goes_again(act):
    async with scripted(act, answer) as peer:
        with pytest.raises(Broken):
            await call(peer.channel)
        assert peer.left == [answer]
        assert (await call(peer.channel)).body == b"ok"


async def test_a_failed_call_is_freed_with_no_garbage_collection():
    class Body(bytearray):
        pass

    async with scripted(reset) as peer:
        kept = weakref.ref(body := Body(b"hi"))
        gc.disable()
        try:
            await peer.channel.call(PATH, body, (), None)
        except Broken:
            del body
        finally:
            is_freed = kept() is None
            gc.enable()
        assert is_freed


async def test_a_reply_must_be_one_plain_message_however_it_is_cut():
    def with_(*pieces):
        return lambda http2, stream: answer(http2, stream, pieces)

    bad = [with_(), with_(b"\0\0\0\0\3ok"), with_(b"\1\0\0\0\2ok"), with_(b"\0" * 10)]
    async with scripted(with_(b"\0\0", b"\0", b"\0\2o", b"k"), *bad) as peer:
        assert (await call(peer.channel)).body == b"ok"
        for _ in bad:
            with pytest.raises(Broken, match="not one uncompressed message"):
                await call(peer.channel)


async def test_a_proxys_own_reply_is_a_status_and_ends_the_upload():
    def unavailable(http2, stream):
        http2.send_response(stream, [(b":status", b"503")])
        yield http2.send_data(stream, b"No healthy upstream", end_stream=True)

    async with scripted(unavailable) as peer:
        reply = await call(peer.channel, bytes(2**22))
        assert (reply.code, "503" in reply.details) == (StatusCode.UNAVAILABLE, True)
        await until(lambda: peer.resets)


async def test_the_deadline_holds_if_the_server_ignores_it():
    async with scripted(answer, ignore) as peer:
        assert (await call(peer.channel, seconds=0)).code is StatusCode.DEADLINE_EXCEEDED
        assert len(peer.left) == 2
        await call(peer.channel)
        assert (await call(peer.channel, seconds=0.2)).code is StatusCode.DEADLINE_EXCEEDED


async def test_a_connection_is_closed_when_idle_but_not_under_a_call():
    async with scripted(ignore, idle_seconds=0.1) as peer:
        assert (await call(peer.channel, seconds=0.4)).code is StatusCode.DEADLINE_EXCEEDED
        await until(lambda: not peer.open)


async def test_nothing_is_sent_to_a_frozen_server():
    with socket.create_server(("127.0.0.1", 0)) as frozen, pytest.raises(NotRun, match="too long"):
        await call(channel_to(frozen, connect_seconds=0.05))


async def test_each_call_runs_once_while_connections_age_and_old_ones_are_closed():
    async with ours() as peer:
        retired = []

        async def keep_calling(caller):
            for count in range(1, 31):
                body = b"%d %d" % (caller, count)
                assert (await call(peer.channel, body)).body == body
                if caller == 0 and count % 10 == 0:
                    retired.extend(peer.connections.current)
                    retired[-1].retire()

        await asyncio.gather(*map(keep_calling, range(20)))
        assert peer.ran.total() == len(peer.ran) == 600
        assert len(set(retired)) == 3
        await until(lambda: set(retired).isdisjoint(list(peer.connections.open)))


async def test_a_crowd_is_not_held_back_and_its_leaving_costs_no_other_call():
    async with ours() as peer:
        staying = call(peer.channel, b"hold on")
        crowd = [call(peer.channel, b"hold") for _ in range(300)]
        await until(lambda: peer.ran.total() == 301)
        for each in crowd:
            each.cancel()
        assert (await call(peer.channel)).body == b"hi"
        peer.release.set()
        assert (await staying).body == b"hold on"
        await until(lambda: len(peer.connections.open) <= 2)  # One had only cancelled calls.


async def test_only_a_server_with_the_newest_pinned_certificate_is_called(tmp_path):
    authority, certificates = trustme.CA(), []
    for folder in (tmp_path / "ours", tmp_path / "other"):
        mount(folder, tls_secret(authority, "m.invalid"))
        certificates.append(Certificate(folder / "tls.crt", folder / "tls.key", source="it"))

    async with ours(
        certificates[0].grpc_context(), lambda: certificates[-1].pair.grpc_client
    ) as peer:
        with pytest.raises(NotRun, match="CERTIFICATE_VERIFY_FAILED"):
            await call(peer.channel)
        certificates.pop()
        assert (await call(peer.channel)).body == b"hi"
