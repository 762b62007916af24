import asyncio
import time

import grpc

from modelet.transport.grpc import server as grpc_server
from tests.support.transports import start_grpc


def test_a_stopping_pod_moves_its_busy_callers_to_another_and_cancels_no_call(monkeypatch):
    monkeypatch.setattr(grpc_server, "_AGE_WITH_JITTER", 60)
    addresses, routed = [], [0]

    async def start(revision):
        server, address = await start_grpc(revision=revision, connection_seconds=1)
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
            is_live = channel.unary_unary("/inference.GRPCInferenceService/ServerLive")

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


def test_a_stopping_pod_that_was_held_up_does_not_take_that_for_quiet(monkeypatch):
    monkeypatch.setattr(grpc_server, "_QUIET", 0.2)

    async def run():
        server, address = await start_grpc(connection_seconds=3600)
        with grpc.insecure_channel(address) as channel:
            is_live = channel.unary_unary("/inference.GRPCInferenceService/ServerLive")
            await asyncio.to_thread(is_live, b"")
            stopping = asyncio.create_task(server.drain(delay=1e-9, grace=5))
            await asyncio.sleep(0.01)
            waiting = [is_live.future(b"", timeout=30) for _ in range(8)]
            time.sleep(2 * grpc_server._QUIET)  # noqa: ASYNC251 - This is the hold-up.
            codes = await asyncio.to_thread(lambda: {each.code() for each in waiting})
        await stopping
        return codes

    assert asyncio.run(run()) == {grpc.StatusCode.OK}
