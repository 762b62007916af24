import os

import httpx
import numpy as np
import pytest
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput
from kserve.utils.numpy_codec import from_np_dtype

pytestmark = pytest.mark.anyio

URL = f"http://{os.environ['MODELET_HTTP']}"
TENSORS = {
    "onnx_float32": np.float32([[0.1, -2], [3e30, 4]]),
    "saved_float64": np.float64([0.1, 1e300]),
    "onnx_int8": np.int8([-128, 127]),
    "onnx_int64": np.int64([2**53 + 1]),
    "onnx_uint16": np.uint16([65535]),
    "saved_bool": np.array([True, False]),
}
EACH_WAY = pytest.mark.parametrize("binary", [False, True], ids=["plain", "binary"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
async def rest():
    async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
        yield client


@pytest.fixture
async def rpc():
    async with InferenceGRPCClient(os.environ["MODELET_GRPC"]) as client:
        yield client


def request(model, x, binary=False, **fields):
    given = InferInput("x", list(x.shape), from_np_dtype(x.dtype))
    given.set_data_from_numpy(x, binary_data=binary)
    return InferRequest(model, [given], request_id="r-1", **fields)


def assert_gives(reply, model, expected):
    assert (reply.id, reply.model_name) == ("r-1", model)
    np.testing.assert_array_equal(reply.outputs[0].as_numpy(), expected, strict=True)


async def test_health_over_rest(rest):
    assert await rest.is_server_live(URL) is True
    assert await rest.is_server_ready(URL) is True
    assert await rest.is_model_ready(URL, "half") is True
    assert await rest.is_model_ready(URL, "absent") is False


async def test_health_over_grpc(rpc):
    assert await rpc.is_server_live() and await rpc.is_server_ready()
    assert await rpc.is_model_ready("half") and not await rpc.is_model_ready("absent")


@EACH_WAY
@pytest.mark.parametrize("model", TENSORS)
async def test_tensors_come_back_over_rest(rest, model, binary):
    wanted = [RequestedOutput("y", parameters={"binary_data": binary})]
    asked = request(model, TENSORS[model], binary, request_outputs=wanted)
    assert_gives(await rest.infer(URL, asked, model), model, TENSORS[model])


@EACH_WAY
@pytest.mark.parametrize("model", TENSORS)
async def test_tensors_come_back_over_grpc(rpc, model, binary):
    assert_gives(await rpc.infer(request(model, TENSORS[model], binary)), model, TENSORS[model])


async def test_strings_come_back(rest, rpc):
    x = np.array(["é".encode(), b""], object)
    over_rest = await rest.infer(URL, request("onnx_string", x), "onnx_string")
    assert over_rest.outputs[0].data == ["é", ""]
    over_grpc = await rpc.infer(request("onnx_string", x))
    assert over_grpc.outputs[0].as_numpy().tolist() == x.tolist()


async def test_its_strict_parser_reads_values_that_are_not_finite(rest):
    x = np.float32([np.nan, np.inf, -np.inf, 1])
    reply = await rest.infer(URL, request("onnx_float32", x, binary=True), "onnx_float32")
    assert_gives(reply, "onnx_float32", x)


async def test_it_shows_the_cause_of_an_error(rest):
    with pytest.raises(httpx.HTTPStatusError, match="must have the datatype FP32"):
        await rest.infer(URL, request("half", np.int32([[1]])), "half")


@pytest.mark.parametrize("model", ["half", "saved_half"])
async def test_version_1_is_live_and_predicts(model):
    async with InferenceRESTClient(RESTConfig(protocol="v1")) as client:
        assert await client.is_server_live(URL) is True
        reply = await client.infer(URL, {"instances": [[1.0], [2.0]]}, model)
    assert reply == {"predictions": [[2.5], [3.0]]}
