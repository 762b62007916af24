"""Requests for a model 'm' that adds a number to x."""

import json
import struct
from http.client import HTTPResponse

from modelet.protos import message
from tests.support.pods import INFER, infer_request

PREDICT = "/v1/models/m:predict"


def predict(client, x=0, *, size=0, **options):
    """The reply. `size` pads the body."""
    return client.post(PREDICT, content=json.dumps({"instances": [x]}).ljust(size), **options)


def predicted(reply):
    assert reply.status_code == 200, reply.text
    return reply.json()["predictions"][0]


def infer(channel, x=0, *, size=0, timeout=60, **options):
    """A future. `size` pads the message."""
    request = infer_request(x, id="." * size)
    return channel.unary_unary(INFER).future(request, timeout=timeout, **options)


def inferred(future):
    reply = message("inference.ModelInferResponse").FromString(future.result())
    return struct.unpack("<f", reply.raw_output_contents[0])[0]


def head(*headers):
    return "\r\n".join([f"POST {PREDICT} HTTP/1.1", "host: m", *headers, "", ""]).encode()


def read_reply(connection):
    """The status and the parsed body."""
    with HTTPResponse(connection) as reply:
        reply.begin()
        return reply.status, json.loads(reply.read())


def is_reset(connection):
    try:
        connection.sendall(b"\r\n")
    except OSError:
        return True
    return False
