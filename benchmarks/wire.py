"""One request in each format, and the check of its answer."""

import json
from contextlib import closing
from dataclasses import dataclass, field
from enum import Enum, auto
from http.client import HTTPConnection, HTTPException
from typing import Protocol

import numpy as np

from benchmarks.errors import VoidRun
from benchmarks.workloads import Tensor

# Fixed ports are free, as a run has a network namespace to itself.
HOST, HTTP_PORT, GRPC_PORT = "127.0.0.1", 8000, 8001
TIMEOUT_SECONDS = 30

INFER = "/v2/models/m/infer"
JSON_HEADERS = {"Content-Type": "application/json"}
_BYTES = {"Content-Type": "application/octet-stream"}


class Format(Enum):
    JSON = auto()
    PREDICT = auto()
    BINARY = auto()
    BARE = auto()
    GRPC = auto()


class Unanswered(VoidRun):
    """No reply, or an error: what a server gives while it is starting."""


class Call(Protocol):
    def check(self) -> int:
        """Sends the request once, and gives the size of the reply if it is right."""


@dataclass(frozen=True)
class HttpCall:
    path: str
    headers: dict[str, str]
    body: bytes = field(repr=False)
    expected: Tensor
    port: int = HTTP_PORT

    def check(self) -> int:
        body = post(self.port, self.path, self.body, self.headers)
        compare(_read_output(body), self.expected)
        return len(body)


def post(port: int, path: str, body: bytes, headers: dict[str, str]) -> bytes:
    try:
        with closing(HTTPConnection(HOST, port, timeout=TIMEOUT_SECONDS)) as connection:
            connection.request("POST", path, body, headers)
            reply = connection.getresponse()
            answer = reply.read()
    except (OSError, HTTPException) as error:
        raise Unanswered(f"{path} gave no reply: {error!r}") from error
    if reply.status != 200:
        raise Unanswered(f"{path} answered {reply.status}: {answer[:300]!r}")
    return answer


def http_call(form: Format, x: Tensor, *, datatype: str, expected: Tensor) -> HttpCall:
    """Every format asks for its answer in JSON."""
    if form is Format.PREDICT:
        return HttpCall("/v1/models/m:predict", JSON_HEADERS, _json(instances=x.tolist()), expected)
    if form is Format.BARE:
        return HttpCall(INFER, _BYTES, x.tobytes(), expected)
    tensor = {"name": "x", "datatype": datatype, "shape": x.shape}
    if form is Format.BINARY:
        head = _json(inputs=[{**tensor, "parameters": {"binary_data_size": x.nbytes}}])
        headers = {**_BYTES, "Inference-Header-Content-Length": str(len(head))}
        return HttpCall(INFER, headers, head + x.tobytes(), expected)
    return HttpCall(
        INFER, JSON_HEADERS, _json(inputs=[{**tensor, "data": x.ravel().tolist()}]), expected
    )


def compare(y: Tensor, expected: Tensor) -> None:
    if y.shape != expected.shape or not np.allclose(y, expected, rtol=1e-4, atol=1e-5):
        raise VoidRun(
            f"A wrong answer: shape {y.shape}, starting {y.ravel()[:4]}. "
            f"In process it has shape {expected.shape}, starting {expected.ravel()[:4]}."
        )


def _json(**fields: object) -> bytes:
    return json.dumps(fields, separators=(",", ":")).encode()


def _read_output(body: bytes) -> Tensor:
    try:
        reply = json.loads(body)
        if "predictions" in reply:
            return np.array(reply["predictions"], np.float32)
        [y] = reply["outputs"]
        return np.array(y["data"], np.float32).reshape(y["shape"])
    except (KeyError, TypeError, ValueError) as error:
        raise VoidRun(f"A reply with no tensor in it: {body[:300]!r}") from error
