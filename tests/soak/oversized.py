"""Requests that ask for more memory than the server allows, in few bytes or in many."""

import gzip

from modelet.protos import message
from tests.soak import inference
from tests.soak.caller import refusal
from tests.soak.judge import require
from tests.soak.model import NAME, WIDTH

LIMITS = {"maxBodyMiB": 4, "maxQueueMiB": 128}

_TOO_LONG = LIMITS["maxBodyMiB"] * 2**20 + 1
_BOMB = gzip.compress(bytes(2**24)) * 16


def long_body(caller):
    head = f"POST {inference.SERVING} HTTP/1.1\r\nHost: soak\r\nContent-Length: {_TOO_LONG}\r\n\r\n"
    with caller.new_socket() as connection, connection.makefile("rb") as reply:
        connection.sendall(head.encode())
        line = reply.readline()
    require(line.startswith(b"HTTP/1.1 413 "), f"The reply starts with {line}.")


def gzip_bomb(caller):
    refusal(413, caller.http, inference.SERVING, _BOMB, {"Content-Encoding": "gzip"})


def grpc_long_message(caller):
    refusal(413, caller.grpc, inference.GRPC_INFER, bytes(_TOO_LONG))


def grpc_gzip_bomb(caller):
    refusal(413, caller.grpc, inference.GRPC_INFER, bytes(_TOO_LONG), compress=True)


def grpc_repeated_value(caller):
    """TensorFlow repeats a tensor's last value until its shape is full, here to 1 GiB."""
    shape = {"dim": [{"size": 2**28 // WIDTH}, {"size": WIDTH}]}
    x = {"dtype": "DT_FLOAT", "tensor_shape": shape, "float_val": [1]}
    build = message("tensorflow.serving.PredictRequest")
    request = build(model_spec={"name": NAME}, inputs={"x": x})
    refusal(413, caller.grpc, inference.GRPC_PREDICT, request.SerializeToString())


EVERY_WAY = (long_body, gzip_bomb, grpc_long_message, grpc_gzip_bomb, grpc_repeated_value)
