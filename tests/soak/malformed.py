"""Requests that must be refused as the caller's fault."""

import gzip

import grpc
import orjson

from tests.soak import inference
from tests.soak.inference import as_json
from tests.soak.judge import Fault, require
from tests.soak.model import TABLE_SIZE


def _refused(caller, path, body, headers=None, *, status=400):
    content, _ = caller.http(path, body, headers, expect=status)
    require(orjson.loads(content)["error"], "The refusal gives no cause.")


def _refused_on_grpc(caller, method, request, code="INVALID_ARGUMENT"):
    try:
        caller.grpc(method, request)
    except grpc.RpcError as error:
        require(error.code().name == code, f"Got {error.code().name} for {code}: {error.details()}")
    else:
        raise Fault("It was answered.")


def _unknown_name(x):
    """Never the same twice, so whatever the server keeps for each name grows."""
    return f"absent-{x[0, 0]:.0f}-{x[0, 1]:.0f}"


def cut_json(caller, x):
    _refused(caller, inference.PREDICT, as_json({"instances": x})[:-3])


def text_for_a_number(caller, x):
    rows = x.tolist()
    rows[-1][-1] = "1.5"
    _refused(caller, inference.SERVING, as_json({"inputs": [rows]}))


def narrow_rows(caller, x):
    _refused(caller, inference.TFDEPLOY, as_json({"instances": x[:, 1:].tolist()}))


def unknown_feature(caller, x):
    request = {"signature_name": "classes", "examples": [{_unknown_name(x): x[0]}]}
    _refused(caller, inference.CLASSIFY, as_json(request))


def short_tensor(caller, x):
    body, headers = inference.binary_request(x)
    _refused(caller, inference.INFER, body[:-4], headers)


def short_npy(caller, x):
    _refused(caller, inference.SERVING, inference.as_npy(x)[:-4], inference.BINARY)


def cut_gzip(caller, x):
    body = gzip.compress(as_json({"instances": x}), compresslevel=1)
    _refused(caller, inference.PREDICT, body[: len(body) // 2], {"Content-Encoding": "gzip"})


def unknown_model(caller, x):
    path = f"/v1/models/{_unknown_name(x)}:predict"
    _refused(caller, path, as_json({"instances": x}), status=404)


def fails_in_the_model(caller, x):
    """It takes down any batch that it joins, whose other requests must still be answered."""
    x[-1, -1] = TABLE_SIZE
    _refused(caller, inference.INFER, *inference.binary_request(x))


def not_http(caller, x):
    with caller.new_socket() as connection, connection.makefile("rb") as reply:
        connection.sendall(b"\0" + x[0].tobytes())
        line = reply.readline()
    require(line.startswith(b"HTTP/1.1 400 "), f"The reply starts with {line}.")


def grpc_cut_message(caller, x):
    _refused_on_grpc(caller, inference.GRPC_INFER, inference.infer_request(x)[:-4])


def grpc_narrow_rows(caller, x):
    _refused_on_grpc(caller, inference.GRPC_INFER, inference.infer_request(x[:, 1:]))


def grpc_unknown_model(caller, x):
    request = inference.predict_request(x, _unknown_name(x))
    _refused_on_grpc(caller, inference.GRPC_PREDICT, request, "NOT_FOUND")


def grpc_fails_in_the_model(caller, x):
    x[-1, -1] = TABLE_SIZE
    _refused_on_grpc(caller, inference.GRPC_PREDICT, inference.predict_request(x))


EVERY_WAY = (
    cut_json,
    text_for_a_number,
    narrow_rows,
    unknown_feature,
    short_tensor,
    short_npy,
    cut_gzip,
    unknown_model,
    fails_in_the_model,
    not_http,
    grpc_cut_message,
    grpc_narrow_rows,
    grpc_unknown_model,
    grpc_fails_in_the_model,
)
