"""HTTP/1.1 on the wire, as all sorts of clients speak it."""

import json
import socket
from contextlib import contextmanager
from http.client import HTTPResponse

import numpy as np
import pytest

from tests.support.models import SLOW, constant, write_model
from tests.support.server import metric, serving
from tests.support.waiting import eventually

PREDICT = "/v1/models/m:predict"
CHUNKED = "Transfer-Encoding: chunked"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("connections")
    write_model(folder / "models", constant(1), "m/1/model.onnx")
    write_model(folder / "models", SLOW, "slow/1/model.onnx")
    with serving(folder / "server.log", folder / "models") as running:
        yield running


class Caller:
    def __init__(self, connection):
        self.socket = connection
        self.send = connection.sendall
        self._stream = connection.makefile("rb")

    def makefile(self, _):
        """For HTTPResponse, which would close the stream after one reply."""
        return self

    def __getattr__(self, name):
        return (lambda: None) if name == "close" else getattr(self._stream, name)

    def reply(self, method="POST"):
        reply = HTTPResponse(self, method=method)
        reply.begin()
        reply.body = reply.read()
        return reply

    def answer(self):
        reply = self.reply()
        assert reply.status == 200, reply.body
        (values,) = json.loads(reply.body).values()
        return values

    def is_closed(self):
        return self._stream.read(1) == b""


@contextmanager
def connected(server):
    with socket.create_connection(("127.0.0.1", server.client.base_url.port), 60) as connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        caller = Caller(connection)
        with caller._stream:
            yield caller


@pytest.fixture
def caller(server):
    with connected(server) as one:
        yield one


def head(*headers, path=PREDICT, method="POST", version="1.1"):
    return "\r\n".join([f"{method} {path} HTTP/{version}", "Host: m", *headers, "", ""]).encode()


def post(document, *headers, **start):
    body = document if isinstance(document, bytes) else json.dumps(document).encode()
    return head(f"Content-Length: {len(body)}", *headers, **start) + body


def adding(number, *headers, **start):
    return post({"instances": [number]}, *headers, **start)


def raw(x):
    return post(x.tobytes(), "Inference-Header-Content-Length: 0", path="/v2/models/m/infer")


def looping(steps):
    return post({"inputs": {"x": [0], "steps": steps}}, path="/v1/models/slow:predict")


def test_a_request_that_comes_byte_by_byte_holds_up_nobody(server, caller):
    for byte in adding(1):
        assert server.client.post(PREDICT, json={"instances": [5]}).json() == {"predictions": [6]}
        caller.send(bytes([byte]))
    assert caller.answer() == [2]


def test_a_chunked_body_is_joined_and_its_trailers_reach_no_request(caller):
    chunks = b'5;note=a\r\n{"ins\r\nd\r\ntances": [1]}\r\n0\r\nContent-Encoding: gzip\r\n\r\n'
    caller.send(head("Transfer-Encoding: chunked") + chunks + adding(2))
    assert [caller.answer(), caller.answer()] == [[2], [3]]


def test_pipelined_requests_are_answered_in_order_whatever_each_takes(caller):
    caller.send(looping(200_000) + post(b"{") + b"".join(map(adding, range(300))))
    assert caller.answer() == [0]
    assert caller.reply().status == 400
    assert [caller.answer() for _ in range(300)] == [[number + 1] for number in range(300)]


@pytest.mark.parametrize("count", [2**14, 2**15 + 1, 2**18, 2**23 + 3])
def test_large_bodies_end_where_they_say_on_connections_that_take_turns(server, caller, count):
    tensors = [np.arange(count, dtype=np.float32) + shift for shift in (0, 0.5)]
    first, second = (raw(x) + adding(1) for x in tensors)
    with connected(server) as other:
        for half in (slice(count), slice(count, None)):
            caller.send(first[half])
            other.send(second[half])
        for each, x in zip((caller, other), tensors, strict=True):
            assert each.reply().body.endswith((x + 1).tobytes())
            assert each.answer() == [2]


def test_a_caller_that_expects_to_be_asked_is_asked_after_its_earlier_replies(caller):
    start, _, body = adding(1, "Expect: 100-continue").partition(b"\r\n\r\n")
    caller.send(looping(200_000) + start + b"\r\n\r\n")
    assert caller.answer() == [0]
    assert caller.readline() + caller.readline() == b"HTTP/1.1 100 Continue\r\n\r\n"
    caller.send(body)
    assert caller.answer() == [2]


def test_an_http_10_caller_is_never_asked_for_its_body(server, caller):
    request = adding(1, "Expect: 100-continue", version="1.0")
    caller.send(request[:-1])
    assert server.client.get("/healthz").status_code == 200  # So the head has been read.
    caller.send(request[-1:])
    assert caller.readline() == b"HTTP/1.1 200 OK\r\n"


def test_an_encoding_needs_no_body(caller):
    caller.send(head("Content-Encoding: gzip", method="GET", path="/v2/health/ready"))
    assert caller.reply().status == 200


def test_head_gets_a_length_and_no_body(caller):
    caller.send(head(method="HEAD", path="/healthz") + adding(1))
    assert int(caller.reply("HEAD").headers["content-length"]) > 0
    assert caller.answer() == [2]


@pytest.mark.parametrize(
    "request_",
    [
        adding(1, version="1.0"),
        adding(1, "Connection: close") + adding(2),
        adding(1, "Connection: close", "Connection: upgrade", "Upgrade: h2c"),
    ],
)
def test_a_connection_closes_when_the_caller_wants_it_to(caller, request_):
    caller.send(request_)
    assert caller.answer() == [2]
    assert caller.is_closed()


def test_an_http_10_caller_is_told_that_its_connection_stays_open(caller):
    caller.send(adding(1, "Connection: Keep-Alive", version="1.0") + adding(2))
    assert caller.reply().headers["connection"] == "keep-alive"
    assert caller.answer() == [3]


def test_an_offer_of_http_2_is_declined_and_the_body_is_still_read(caller):
    offer = ("Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c", "HTTP2-Settings: AAMAAABk")
    caller.send(adding(1, *offer) + adding(2, *offer))
    assert [caller.answer(), caller.answer()] == [[2], [3]]


@pytest.mark.parametrize(
    "sent",
    [
        b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n",
        b"\x16\x03\x01\x02\x00\x01",
        adding(1, "Content-Length: 3"),
        adding(1, "Transfer-Encoding: chunked"),
        head("Transfer-Encoding: chunked") + b"zz\r\n",
        head(CHUNKED, "Origin: http://m", method="OPTIONS") + b"zz\r\n",
    ],
    ids=["HTTP/2", "TLS", "two lengths", "a length and chunks", "a bad chunk", "a preflight"],
)
def test_what_is_not_http_is_refused_after_the_requests_before_it(caller, sent):
    caller.send(adding(1) + sent + adding(2))
    assert caller.answer() == [2]
    refusal = caller.reply()
    assert (refusal.status, b"not a valid HTTP/1.1 request" in refusal.body) == (400, True)
    assert caller.is_closed()


@pytest.mark.parametrize(
    "headers",
    [
        ["Transfer-Encoding: gzip, chunked"],
        ["Transfer-Encoding: gzip", CHUNKED],
        [CHUNKED, "Content-Encoding: gzip", "Content-Encoding: identity"],
        [CHUNKED, "Content-Encoding: bzip2"],
        ["Inference-Header-Content-Length: 2", CHUNKED],
    ],
)
def test_bytes_that_may_not_be_the_tensor_are_never_run_as_one(caller, headers):
    def sending(*headers):
        start = head(*headers, "Inference-Header-Content-Length: 0", path="/v2/models/m/infer")
        caller.send(start + b"4\r\nabcd\r\n0\r\n\r\n")
        return caller.reply().status

    assert [sending(*headers), sending(CHUNKED)] == [400, 200]


def test_a_caller_that_reads_only_after_sending_still_gets_its_413(caller):
    caller.send(head(f"Content-Length: {2**40}") + bytes(2**25))
    assert caller.reply().status == 413


def test_a_caller_that_does_not_read_is_not_read_from_and_loses_nothing(server, caller):
    x = np.arange(2**16, dtype=np.float32)
    request = raw(x)
    limit, sent = 2000 * len(request), 0
    caller.socket.settimeout(1)
    with pytest.raises(TimeoutError):
        while sent < limit:
            sent += caller.socket.send(request[sent % len(request) :])
    caller.socket.settimeout(60)
    assert server.client.get("/healthz").status_code == 200
    for _ in range(sent // len(request)):
        assert caller.reply().body.endswith((x + 1).tobytes())


def test_a_caller_that_hangs_up_stops_its_run(server):
    def runs():
        return metric(server.client, "modelet_batch_rows_count", model="slow")

    before = runs()
    with connected(server) as leaving:
        leaving.send(adding(1) + looping(2**62))
        assert leaving.answer() == [2]
        assert runs() == before
    eventually(lambda: runs() == before + 1, timeout=20)  # The model's own timeout is 30 s.
