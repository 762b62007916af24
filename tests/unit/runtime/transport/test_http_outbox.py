import asyncio
import socket
from contextlib import ExitStack

import pytest
import uvloop
from uvicorn.server import ServerState

from modelet.transport.http.connection import Connection
from modelet.transport.http.outbox import Outbox

GET = b"GET / HTTP/1.1\r\n\r\n"


def last_callers_replies(meanwhile):
    """Two callers are answered in one turn, which `meanwhile` ends, with the second one's reply
    held. Gives the status lines that it then gets, until its connection ends."""

    async def run(stack):
        loop, state, outbox = asyncio.get_running_loop(), ServerState(), Outbox()
        state.default_headers = [(b"date", b"today")]
        waiting, ends = asyncio.Queue(), []

        async def respond(call):
            if call.method == "GET":
                waiting.put_nowait(answer := loop.create_future())
                await answer
            return b"{}"

        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        answers = []
        for _ in range(2):
            caller = stack.enter_context(socket.create_connection(listener.getsockname()))
            _, connection = await loop.connect_accepted_socket(
                lambda: Connection(lambda _: respond, server_state=state, outbox=outbox),
                listener.accept()[0],
            )
            caller.sendall(GET)
            caller.setblocking(False)
            ends.append((caller, connection))
            answers.append(await waiting.get())
        for answer in answers:
            answer.set_result(None)
        await asyncio.sleep(0)
        assert [bool(connection._held) for _, connection in ends] == [False, True]
        meanwhile(caller, connection)
        heard = b""
        while piece := await loop.sock_recv(caller, 4096):
            heard += piece
        return [each[:3] for each in heard.split(b"HTTP/1.1 ")[1:]]

    with ExitStack() as stack:
        return uvloop.run(asyncio.wait_for(run(stack), 30))


@pytest.mark.parametrize(
    "end",
    [
        lambda caller, connection: caller.shutdown(socket.SHUT_WR),
        lambda caller, connection: connection.shutdown(),
    ],
)
def test_a_held_reply_is_sent_before_its_connection_is_closed(end):
    assert last_callers_replies(end) == [b"200"]


def test_nothing_overtakes_a_held_reply():
    def send_ahead(caller, connection):
        head = b"POST / HTTP/1.1\r\nExpect: 100-continue\r\nConnection: close\r\nContent-Length: 1"
        connection.get_buffer(0)[: len(head) + 4] = head + b"\r\n\r\n"
        connection.buffer_updated(len(head) + 4)
        caller.sendall(b"x")

    assert last_callers_replies(send_ahead) == [b"200", b"100", b"200"]


def test_a_turns_first_reply_waits_for_the_others_unless_the_last_was_alone():
    async def run():
        loop, outbox, held, sent = asyncio.get_running_loop(), Outbox(), [], []
        for replies in (1, 3, 3, 1, 1):
            held.append([outbox.holds(lambda: sent.append(1), loop) for _ in range(replies)])
            await asyncio.sleep(0)
            assert len(sent) == sum(map(sum, held))
        return held

    assert asyncio.run(run()) == [[False], [False, True, True], [True] * 3, [True], [False]]
