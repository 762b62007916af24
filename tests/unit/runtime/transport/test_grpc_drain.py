import asyncio
import socket
import time

import grpc

from modelet.protocols.registry import rpc_services
from modelet.server.rpc_calls import RpcCalls
from modelet.server.telemetry.metrics import Metrics
from modelet.serving.catalog import Catalog
from modelet.spec.tensorflow import TensorflowServing
from modelet.transport.grpc import server as grpc_server


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_stopping_pod_moves_its_busy_callers_to_another_and_cancels_no_call(monkeypatch):
    monkeypatch.setattr(grpc_server, "_AGE_WITH_JITTER", 60)
    addresses, routed = [], [0]

    async def start(revision):
        catalog, services = Catalog(), rpc_services(TensorflowServing(), reload_config=None)
        calls = RpcCalls(catalog, Metrics(catalog, None), revision)
        server = grpc_server.RpcServer(services, calls, connection_seconds=1)
        addresses.append(free_address())
        await server.start(addresses[-1], None)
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
        await new.abort()
        front.close()

    asyncio.run(run())


def test_a_stopping_pod_that_was_held_up_does_not_take_that_for_quiet(monkeypatch):
    monkeypatch.setattr(grpc_server, "_QUIET", 0.2)

    async def run():
        catalog, services = Catalog(), rpc_services(TensorflowServing(), reload_config=None)
        calls, address = RpcCalls(catalog, Metrics(catalog, None), None), free_address()
        server = grpc_server.RpcServer(services, calls, connection_seconds=3600)
        await server.start(address, None)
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
