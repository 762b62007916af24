"""A shape is only a claim. A real server with little memory to spare refuses a huge one."""

import io
import json
import resource
import sys
from pathlib import Path

import grpc
import numpy as np
import pytest

from tests.fuzz.models import ECHOES, write_service
from tests.fuzz.served import GRPC_PATHS, request_type
from tests.support.server import serving

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="It caps another process's memory.")

# Less than any of the shapes would take, and than the largest body.
SPARE_BYTES = 128 * 2**20
# Within the memory budget as float32, beyond it, beyond any memory, and wrapping to 0 and 4.
UNDER_THE_LIMIT = [2**13, 3 * 2**11]
BEYOND_THE_LIMIT = [[2**15, 2**15], [2**40, 1], [2**32, 2**32], [2**62 + 1, 4], [2**62, 0]]
TENSORFLOW_TYPES = {"float32": "DT_FLOAT", "str": "DT_STRING"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    with serving(folder / "log", write_service(folder), "--grpc-port", "0") as server:
        for way in WAYS:  # Threads start, and take their stacks, with the first requests.
            assert way(server, "float32", [1, 1]) is None
        cap = private_bytes(server) + SPARE_BYTES
        resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (cap, cap))
        yield server


def private_bytes(server):
    """Touched or not. Unlike the address space, it leaves out what allocators only reserve."""
    status = Path(f"/proc/{server.process.pid}/status").read_text()
    return int(status.partition("VmData:")[2].split()[0]) * 1024


# Each way sends one value under the shape, and gives the refusal, or None for an answer.


def post(server, path, **request):
    reply = server.client.post(path, **request)
    assert reply.status_code in (200, 400), reply.text
    return None if reply.is_success else reply.json()["error"]


def call(server, method, **fields):
    path = GRPC_PATHS[method]
    with grpc.insecure_channel(server.grpc_address) as channel:
        try:
            channel.unary_unary(path)(
                request_type(method)(**fields).SerializeToString(), timeout=60
            )
        except grpc.RpcError as error:
            assert error.code().name in ("INVALID_ARGUMENT", "RESOURCE_EXHAUSTED"), error.details()
            return error.details()
    return None


def announced(model, shape):
    return {"name": "x", "datatype": ECHOES[model][2], "shape": shape}


def value(model):
    return "a" if model == "str" else 1


def open_inference_json(server, model, shape):
    inputs = [{**announced(model, shape), "data": [value(model)]}]
    return post(server, f"/v2/models/{model}/infer", json={"inputs": inputs})


def open_inference_binary(server, model, shape, size=4):
    inputs = [{**announced(model, shape), "parameters": {"binary_data_size": size}}]
    header = json.dumps({"inputs": inputs}).encode()
    length = {"Inference-Header-Content-Length": str(len(header))}
    return post(server, f"/v2/models/{model}/infer", content=header + bytes(4), headers=length)


def open_inference_binary_with_a_size_to_match(server, model, shape):
    return open_inference_binary(server, model, shape, size=4 * shape[0] * shape[1])


def open_inference_raw(server, model, shape):
    fields = {"inputs": [announced(model, shape)], "raw_input_contents": [bytes(4)]}
    return call(server, "ModelInfer", model_name=model, **fields)


def open_inference_typed(server, model, shape):
    contents = {"bytes_contents": [b"a"]} if model == "str" else {"fp32_contents": [1]}
    inputs = [{**announced(model, shape), "contents": contents}]
    return call(server, "ModelInfer", model_name=model, inputs=inputs)


def jtensor(server, model, shape):
    sample = [{"data": [value(model)], "shape": [shape[0] * shape[1]]}]
    return post(server, f"/v1/serving/{model}", json={"samples": [sample]})


def npy(server, model, shape):
    stream, kind = io.BytesIO(), "<U1" if model == "str" else "<f4"
    header = {"descr": kind, "fortran_order": False, "shape": tuple(shape)}
    np.lib.format.write_array_header_1_0(stream, header)
    return post(server, f"/v1/serving/{model}", content=stream.getvalue() + bytes(4))


def tensor_proto(server, model, shape, **values):
    dimensions = {"dim": [{"size": size} for size in shape]}
    inputs = {"x": {"dtype": TENSORFLOW_TYPES[model], "tensor_shape": dimensions, **values}}
    return call(server, "Predict", model_spec={"name": model}, inputs=inputs)


def tensor_content(server, model, shape):
    return tensor_proto(server, model, shape, tensor_content=b"\3abc")


WAYS = (
    open_inference_json,
    open_inference_binary,
    open_inference_binary_with_a_size_to_match,
    open_inference_raw,
    open_inference_typed,
    jtensor,
    npy,
    tensor_content,
)


@pytest.mark.parametrize("model", TENSORFLOW_TYPES)
@pytest.mark.parametrize("way", WAYS)
def test_a_huge_shape_with_one_value_is_refused(server, way, model):
    for shape in (UNDER_THE_LIMIT, *BEYOND_THE_LIMIT):
        assert way(server, model, shape), shape
    assert way(server, model, [1, 1]) is None


@pytest.mark.parametrize("model", TENSORFLOW_TYPES)
def test_tensorflows_repeated_value_fills_no_shape_beyond_the_limit(server, model):
    for shape in BEYOND_THE_LIMIT:
        assert tensor_proto(server, model, shape), shape
    assert tensor_proto(server, model, [2, 2]) is None


def test_empty_strings_count_for_more_than_their_pointers(server):
    assert "256 MiB" in tensor_proto(server, "str", [2**12, 2**13])


def test_the_cap_would_show_such_an_allocation(server):
    with pytest.raises(AssertionError, match="failed unexpectedly"):
        tensor_proto(server, "float32", UNDER_THE_LIMIT)
    assert "MemoryError" in server.log.read_text()
