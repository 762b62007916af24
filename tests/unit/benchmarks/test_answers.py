"""A server is measured only if it gives the in-process answer."""

import json
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from threading import Thread

import numpy as np
import pytest

from benchmarks.errors import VoidRun
from benchmarks.wire import HOST, Format, Unanswered, http_call

EXPECTED = np.array([[0.25, -1.5]], np.float32)


def check_against(reply, *, status=200):
    body = json.dumps(reply).encode()

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(body)

    call = http_call(Format.JSON, np.ones((1, 4)), datatype="FP32", expected=EXPECTED)
    with HTTPServer((HOST, 0), Handler) as server:
        Thread(target=server.handle_request, daemon=True).start()
        replace(call, port=server.server_port).check()


def outputs(*data, shape=(1, 2)):
    return {"outputs": [{"name": "y", "shape": shape, "data": data}]}


@pytest.mark.parametrize("reply", [outputs(0.25, -1.500001), {"predictions": [[0.25, -1.5]]}])
def test_the_right_answer_passes_in_either_protocol(reply):
    check_against(reply)


@pytest.mark.parametrize(
    "reply",
    [
        outputs(0.25, -1.51),
        outputs(0.25, None),
        outputs(0.25, -1.5, shape=[2]),
        outputs(0.25),
        {"error": "Under a 200"},
    ],
)
def test_a_wrong_answer_voids_the_run_and_is_not_waited_out(reply):
    with pytest.raises(VoidRun) as raised:
        check_against(reply)

    assert not isinstance(raised.value, Unanswered)


def test_an_error_is_no_answer_whatever_its_body():
    with pytest.raises(Unanswered, match="503"):
        check_against(outputs(0.25, -1.5), status=503)
