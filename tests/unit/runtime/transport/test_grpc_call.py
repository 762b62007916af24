"""How a gRPC call reads its message."""

import asyncio

import pytest

from modelet.errors import InvalidRequest, TooLarge, TooSlow
from modelet.limits import LIMITS
from modelet.transport.grpc.call import GrpcCall
from modelet.transport.grpc.stream import Stream


def silent_call():
    call = GrpcCall("/s/m")
    call.stream = Stream("")
    return call


def test_one_that_never_comes_is_refused_in_time_and_its_task_can_still_reply(monkeypatch):
    monkeypatch.setattr(LIMITS, "transfer_seconds", 0.01)

    async def run():
        with pytest.raises(TooSlow):
            await silent_call().read_body()
        return asyncio.current_task().cancelling()

    assert asyncio.run(run()) == 0


def test_a_caller_that_leaves_is_not_taken_for_a_slow_one():
    async def run():
        reading = asyncio.create_task(silent_call().read_body())
        await asyncio.sleep(0)
        reading.cancel()
        await asyncio.wait([reading])
        return reading.cancelled()

    assert asyncio.run(run())


def read(*pieces, encoding=b"identity"):
    call = GrpcCall("/s/m", [(b"grpc-encoding", encoding)])
    call.stream = Stream("")

    async def run():
        reading = asyncio.create_task(call.read_body())
        for piece in (*pieces, b""):
            call.stream.feed(piece, not piece)
            await asyncio.sleep(0)
        await reading

    asyncio.run(run())
    return call.body


@pytest.mark.parametrize("cut", range(1, 10))
def test_a_message_is_the_same_wherever_it_is_cut(cut):
    sent = b"\0\0\0\0\x04four\0\0\0\0\x04more"

    assert read(sent[:cut], sent[cut:]) == b"four"


@pytest.mark.parametrize(
    ("sent", "error", "text"),
    [
        (b"", InvalidRequest, "no request message"),
        (b"\0\0", InvalidRequest, "in the middle"),
        (b"\0\0\0\0\x04fou", InvalidRequest, "in the middle"),
        (b'{"a": 1}', InvalidRequest, "does not begin as"),
        (b"\1\0\0\0\x01x", InvalidRequest, "grpc-encoding"),
        (b"\0\xff\xff\xff\xff", TooLarge, "maxBodyMiB"),
    ],
)
def test_what_is_no_message_is_refused(sent, error, text):
    with pytest.raises(error, match=text):
        read(sent)


def test_only_so_many_messages_are_kept_ahead_of_the_one_that_is_answered():
    stream, kept = Stream(""), []
    message = b"\0\0\0\x03\xe8" + bytes(1000)

    async def run():
        stream.feed(message, False)
        kept.append(await stream.read(int))
        for count in range(100):
            stream.feed(message, count == 99)
        while True:
            kept.append(await stream.read(int))

    with pytest.raises(TooLarge, match="sent ahead"):
        asyncio.run(run())
    assert 5 < len(kept) < 20
    assert set(kept) == {bytes(1000)}
