"""What a request or a connection held is freed when it ends, with no garbage collector.

The collector counts objects and not bytes, so it would let many large bodies pile up.
"""

import asyncio
import gc
import tracemalloc
import weakref
from random import Random

import grpc
import pytest
import uvloop

from modelet.errors import InvalidRequest
from modelet.protocols.open_inference import grpc as open_inference
from modelet.transport.http.call import HttpCall
from tests.fuzz.served import Served, request_type
from tests.fuzz.targets import TARGETS
from tests.support.transports import calling, start_grpc
from tests.support.waiting import eventually

MIB = 2**20
INFER = request_type("ModelInfer")


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    return Served(tmp_path_factory.mktemp("models"))


@pytest.fixture(autouse=True)
def no_collector(served):
    gc.collect()
    gc.disable()
    yield
    gc.enable()


def alive(*kinds):
    return [each for each in gc.get_objects() if type(each) in kinds]


@pytest.mark.parametrize("name", TARGETS)
def test_no_request_outlives_its_reply(served, name):
    target, random, before = TARGETS[name], Random(1), len(alive(HttpCall))
    accepted = set()
    for route, body in target.seeds:
        changed = target.reshape and target.reshape(random, route, body)
        for each in (body, body[: len(body) // 2], b"\xff" + body, changed or b""):
            accepted.add(bool(target.check(served, route, each)))

    assert accepted == {True, False}
    assert len(alive(HttpCall)) == before


def test_bodies_that_are_not_json_do_not_pile_up(served):
    tracemalloc.start()
    statuses = {served.post("/v1/models/table:predict", b"{" + b" " * MIB)[0] for _ in range(8)}
    kept, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()

    assert statuses == {400}
    assert kept < MIB


async def refuse(catalog, call):
    raise InvalidRequest("No.")


async def never(catalog, call):
    await asyncio.Future()


@pytest.mark.parametrize("answer", [refuse, never])
def test_a_failed_grpc_call_keeps_no_message(answer, monkeypatch):
    async def run():
        began = asyncio.Event()

        async def begin(*arguments):
            began.set()
            await answer(*arguments)

        monkeypatch.setattr(open_inference, "_infer", begin)
        server, address = await start_grpc()
        async with grpc.aio.insecure_channel(address) as channel:
            body = INFER(model_name="unwanted").SerializeToString()
            call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")(body)
            await began.wait()
            if answer is never:
                call.cancel()
            assert await call.code() is not grpc.StatusCode.OK
            await asyncio.to_thread(
                eventually, lambda: all(each.model_name != "unwanted" for each in alive(INFER)), 10
            )
        await server.stop(0)

    uvloop.run(run())


@pytest.mark.parametrize(
    "sent",
    [
        b"",
        b"GET / HTTP/1.1\r\nunfinished: head",
        b"POST / HTTP/1.1\r\ncontent-length: 9\r\n\r\nhalf",
        b"GET / HTTP/1.1\r\n\r\n",
        b"GET / HTTP/1.1\r\nconnection: close\r\n\r\n",
        b"GET /never HTTP/1.1\r\n\r\n",
        b"not HTTP\r\n\r\n",
    ],
)
def test_a_closed_connection_is_freed(sent):
    async def respond(call):
        return await asyncio.Future() if call.path == "/never" else b""

    async def run():
        async with calling(respond, sent) as (_, connections):
            parts = [weakref.ref(part) for each in connections for part in (each, each._requests)]
        assert len(parts) == 2
        await asyncio.to_thread(eventually, lambda: all(each() is None for each in parts), 10)

    uvloop.run(run())
