import asyncio
import socket

import grpc
import pytest

from tests.support.raw_grpc import RawGrpc
from tests.support.transports import start_grpc

IS_LIVE = "/inference.GRPCInferenceService/ServerLive"
ANY_STREAM = 2**31 - 1


def test_a_stopping_pod_moves_its_busy_callers_to_another_and_cancels_no_call():
    addresses, routed = [], [0]

    async def start(revision):
        server, address = await start_grpc(revision=revision, connection_seconds=60)
        addresses.append(address)
        return server

    async def service(reader, writer):
        """Like a Service, it picks a pod for each connection."""
        pod = await asyncio.open_connection(*addresses[routed[0]].split(":"))

        async def copy(source, target):
            while data := await source.read(2**16):
                target.write(data)
            target.close()

        await asyncio.gather(copy(reader, pod[1]), copy(pod[0], writer), return_exceptions=True)

    async def run():
        old, new = await start("old"), await start("new")
        front = await asyncio.start_server(service, "127.0.0.1", 0)
        async with grpc.aio.insecure_channel(
            f"127.0.0.1:{front.sockets[0].getsockname()[1]}"
        ) as channel:
            is_live = channel.unary_unary(IS_LIVE)

            async def revision():
                call = is_live(b"")
                await call
                return (await call.initial_metadata())["modelet-revision"]

            async def keep_calling():
                while not stopping.done():
                    await revision()

            assert await revision() == "old"
            routed[0] = 1
            stopping = asyncio.create_task(old.drain(delay=0.01, grace=5))
            await asyncio.gather(*(keep_calling() for _ in range(16)))
            assert await revision() == "new"
        await new.stop(0)
        front.close()

    asyncio.run(run())


def call_after_goaway(caller):
    """As does a caller that has been held up, and has yet to read it."""
    caller.read_until(lambda: caller.goaways)
    stream = caller.call(IS_LIVE, b"")
    caller.read_until(lambda: stream in caller.refused)
    return stream in caller.answered, caller.goaways


def test_an_old_connection_is_asked_to_make_way_and_refuses_no_call():
    async def run():
        server, address = await start_grpc(connection_seconds=0.01)
        with await asyncio.to_thread(RawGrpc, address) as caller:
            assert await asyncio.to_thread(call_after_goaway, caller) == (True, [ANY_STREAM])
        await server.stop(0)

    asyncio.run(run())


def test_an_old_connection_is_closed_if_its_caller_leaves_that_to_the_server(monkeypatch):
    monkeypatch.setattr("modelet.transport.grpc.connection._LEAVING_SECONDS", 0.01)

    async def run():
        server, address = await start_grpc()
        caller = await asyncio.to_thread(RawGrpc, address)
        stream = caller.call(IS_LIVE, b"")
        await asyncio.to_thread(caller.read_until, lambda: caller.answered)
        (connection,) = server._connections.current
        connection.retire()  # As its age would.
        with caller, pytest.raises(ConnectionResetError):
            await asyncio.to_thread(caller.read_until, lambda: False)
        await server.stop(0)
        assert caller.goaways == [ANY_STREAM, stream]

    asyncio.run(run())


def test_a_stopping_pod_answers_a_caller_that_was_held_up():
    async def run():
        server, address = await start_grpc(connection_seconds=3600)
        with await asyncio.to_thread(RawGrpc, address) as caller:
            stopping = asyncio.create_task(server.drain(delay=1e-9, grace=5))
            assert await asyncio.to_thread(call_after_goaway, caller) == (True, [ANY_STREAM])
            assert not stopping.done()
        await asyncio.wait_for(stopping, 60)

    asyncio.run(run())


def test_a_caller_that_never_leaves_is_told_which_calls_were_taken():
    async def run():
        server, address = await start_grpc()
        with await asyncio.to_thread(RawGrpc, address) as caller:
            stream = caller.call(IS_LIVE, b"")
            await asyncio.to_thread(caller.read_until, lambda: caller.answered)
            stopping = asyncio.create_task(server.stop(60))
            await asyncio.to_thread(caller.read_until, lambda: len(caller.goaways) > 1)
        await stopping
        assert caller.goaways == [ANY_STREAM, stream]

    asyncio.run(run())


def test_a_connection_that_says_nothing_does_not_hold_up_the_end():
    async def run():
        server, address = await start_grpc(connection_seconds=0.01)
        with socket.create_connection(address.split(":")):
            (await asyncio.to_thread(RawGrpc, address)).__exit__()  # So the first is accepted.
            await asyncio.wait_for(server.stop(3600), 60)

    asyncio.run(run())
