"""gRPC's own rules, between a stock client and a server that does as each test says."""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection_pb2

from modelet.budget import BUDGET
from modelet.limits import LIMITS
from modelet.transport.grpc.call import StatusCode
from modelet.transport.grpc.server import GrpcServer
from tests.support.raw_grpc import RawGrpc

PATH = "/test.Service/Method"


async def echo(call):
    await call.read_body()
    return bytes(call.body)


@asynccontextmanager
async def serving(respond=echo, options=(), **settings):
    listener = socket.create_server(("127.0.0.1", 0))
    server = GrpcServer([PATH], respond, **settings)
    server.address = f"127.0.0.1:{listener.getsockname()[1]}"
    await server.start(listener)
    async with asyncio.timeout(60), grpc.aio.insecure_channel(server.address, options) as channel:
        yield server, channel
    await server.stop(0)


@pytest.fixture(autouse=True)
def _nothing_is_printed(capfd):
    yield
    assert capfd.readouterr().err == ""


@pytest.mark.parametrize("compression", list(grpc.Compression))
def test_messages_of_any_size_come_back_whole(compression):
    async def run():
        async with serving() as (_, channel):
            for size in (0, 1, 2**10 + 1, 3 * 2**20):
                sent = (b"0123456" * size)[:size]
                assert await channel.unary_unary(PATH)(sent, compression=compression) == sent

    asyncio.run(run())


def test_an_error_keeps_its_text_and_metadata_and_a_retry_policy_applies():
    text, calls = "100% of 'é' failed,\nso\x00 wait", []
    # With a backoff of 1 ms, grpcio's client may hang, whatever the server.
    retry = {"maxAttempts": 2, "initialBackoff": "0.05s", "maxBackoff": "1s"}
    retry |= {"backoffMultiplier": 1, "retryableStatusCodes": ["UNAVAILABLE"]}
    policy = json.dumps({"methodConfig": [{"name": [{}], "retryPolicy": retry}]})

    async def refuse(call):
        calls.append(call)
        call.add_header(b"echo-bin", call.headers[b"sent-bin"])
        call.reply_status, call.reply_details = StatusCode.UNAVAILABLE, text + " " * 5000
        return b""

    async def run():
        async with serving(refuse, [("grpc.service_config", policy)]) as (_, channel):
            call = channel.unary_unary(PATH)(b"", metadata=[("sent-bin", b"\0\xff")])
            assert (await call.code(), await call.details()) == (grpc.StatusCode.UNAVAILABLE, text)
            assert (await call.trailing_metadata())["echo-bin"] == b"\0\xff"

    asyncio.run(run())
    assert len(calls) == 2


def test_a_fault_of_ours_is_logged_and_its_text_stays_here(caplog):
    async def fail(call):
        raise KeyError("a secret")

    async def run():
        async with serving(fail) as (_, channel):
            call = channel.unary_unary(PATH)(b"")
            return await call.code(), "a secret" in await call.details()

    assert asyncio.run(run()) == (grpc.StatusCode.INTERNAL, False)
    assert "a secret" in caplog.text


def test_a_deadline_ends_the_work_of_a_caller_that_stays():
    left = []

    async def wait(call):
        left.append(call.stream.time_remaining())
        await asyncio.Future()

    async def run():
        async with serving(wait) as (server, _):
            with await asyncio.to_thread(RawGrpc, server.address) as caller:
                late, bad = (caller.call(PATH, b"", timeout=each) for each in ("50m", "soon"))
                await asyncio.to_thread(caller.read_until, lambda: caller.refused == {late, bad})

    asyncio.run(run())
    assert len(left) == 1
    assert left[0] < 0.051


def test_many_cancelled_calls_end_their_work_and_cost_no_other_its_connection():
    async def run():
        started, ended, finish = asyncio.Queue(), asyncio.Queue(), asyncio.Event()

        async def wait(call):
            started.put_nowait(None)
            try:
                await finish.wait()
            finally:
                ended.put_nowait(None)
            return b"done"

        async with serving(wait) as (_, channel):
            patient = channel.unary_unary(PATH)(b"")
            await started.get()
            for _ in range(220):
                call = channel.unary_unary(PATH)(b"")
                await started.get()
                call.cancel()
                await ended.get()
            finish.set()
            assert await patient == b"done"

    asyncio.run(run())


def test_a_watch_outlasts_its_connections_age_and_ends_with_the_server():
    async def run():
        async with serving(connection_seconds=0.3) as (server, channel):
            watch = health_pb2_grpc.HealthStub(channel).Watch(health_pb2.HealthCheckRequest())
            assert (await watch.read()).status == health_pb2.HealthCheckResponse.SERVING
            if channel.get_state() is grpc.ChannelConnectivity.READY:
                await channel.wait_for_state_change(grpc.ChannelConnectivity.READY)
            stopping = asyncio.create_task(server.drain(delay=0, grace=60))
            assert (await watch.read()).status == health_pb2.HealthCheckResponse.NOT_SERVING
            assert await watch.details() == "The server is stopping."
            await stopping

    asyncio.run(run())


@pytest.mark.parametrize("version", ["v1", "v1alpha"])
def test_reflection_answers_under_both_names(version):
    async def run():
        async with serving() as (_, channel):
            path = f"/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo"
            asked = reflection_pb2.ServerReflectionRequest(list_services="").SerializeToString()
            return [each async for each in channel.stream_stream(path)(iter([asked] * 2))]

    assert [b"test.Service" in each for each in asyncio.run(run())] == [True, True]


def with_raw_caller(act, respond=echo):
    def connect(address):
        with RawGrpc(address) as caller:
            return act(caller)

    async def run():
        async with serving(respond) as (server, _):
            return await asyncio.to_thread(connect, server.address)

    return asyncio.run(run())


def test_no_number_of_cancellations_or_pings_ends_a_connection():
    def act(caller):
        for _ in range(3000):
            caller.cancel(caller.call(PATH, b"", length=1))
        for count in range(20):
            caller.ping()
            caller.read_until(lambda sent=count + 1: caller.pongs == sent)
        last = caller.call(PATH, b"")
        caller.read_until(lambda: last in caller.answered)
        return caller.goaways

    assert with_raw_caller(act) == []


def test_a_long_reply_takes_no_window_from_a_short_one():
    async def respond(call):
        return bytes(int(await echo(call)))

    def act(caller):
        long = caller.call(PATH, b"1000000")
        caller.make_room(long, 2**20)
        caller.read_until(lambda: long in caller.answered)
        short, refused = caller.call(PATH, b"10"), caller.call("/no/method", b"")
        caller.read_until(lambda: refused in caller.refused)  # So the short one is waiting too.
        caller.make_room(0, 15)
        caller.read_until(lambda: short in caller.refused)
        return short in caller.answered, long in caller.refused

    assert with_raw_caller(act, respond) == (True, False)


def test_a_status_that_follows_its_message_waits_for_window():
    async def respond(call):
        return bytes(int(await echo(call)))

    def act(caller):
        long = caller.call(PATH, b"65523")  # Which leaves just room for the check's message.
        caller.read_until(lambda: long in caller.refused)
        check = caller.call("/grpc.health.v1.Health/Check", b"")
        caller.read_until(lambda: check in caller.answered)
        later = caller.call("/no/method", b"")
        caller.read_until(lambda: later in caller.refused)
        caller.make_room(0, 1)
        caller.read_until(lambda: check in caller.refused)
        return check in caller.reset

    assert not with_raw_caller(act, respond)


def test_the_kernel_looks_for_callers_that_have_vanished():
    async def run():
        async with serving() as (server, channel):
            await channel.unary_unary(PATH)(b"")
            (connection,) = server._connections.open
            accepted = connection._transport.get_extra_info("socket")
            return accepted.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)

    assert asyncio.run(run())


def test_a_refused_caller_is_told_to_stop_sending_after_its_status():
    def act(caller):
        stream = caller.call(PATH, b"", length=2**31)
        caller.read_until(lambda: stream in caller.refused)
        is_reset_first = stream in caller.reset
        caller.read_until(lambda: stream in caller.reset)
        return is_reset_first

    assert not with_raw_caller(act)


def test_long_metadata_counts_towards_the_budget_and_what_http2_forbids_fails():
    async def weigh(call):
        return b"%d" % BUDGET.bytes

    async def run():
        async with serving(weigh) as (_, channel):
            send = channel.unary_unary(PATH)
            before = int(await send(b""))
            assert int(await send(b"", metadata=[("x", "x" * 50_000)])) > before + 50_000
            assert await send(b"", metadata=[("x", "x ")]).code() is grpc.StatusCode.INTERNAL
            assert int(await send(b"")) == before
            many = [("x", "x" * 50_000)] * 3
            assert await send(b"", metadata=many).code() is grpc.StatusCode.UNAVAILABLE

    asyncio.run(run())


PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n\0\0\0\4\0\0\0\0\0"


@pytest.mark.parametrize(
    ("sent", "end"),
    [
        (b"POST / HTTP/1.1\r\n\r\n" + bytes(2**20), b"only gRPC. HTTP has one of its own.\n"),
        (PREFACE + b"\xff" * 100, b"\0\0\0\6too large frame size"),  # A GOAWAY.
        (b"", b""),
    ],
    ids=["HTTP/1.1", "garbage", "silence"],
)
def test_a_connection_that_is_not_grpc_ends_cleanly(monkeypatch, sent, end):
    monkeypatch.setattr(LIMITS, "transfer_seconds", 60 if sent else 0.01)

    def send(address):
        with socket.create_connection(address.split(":"), timeout=30) as caller:
            caller.sendall(sent)
            return b"".join(iter(lambda: caller.recv(2**16), b""))

    async def run():
        async with serving() as (server, _):
            return await asyncio.to_thread(send, server.address)

    assert asyncio.run(run()).endswith(end)
