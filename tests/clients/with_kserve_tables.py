import json
import os

import numpy as np
import pandas as pd
import pytest
from kserve import InferenceGRPCClient, InferenceRESTClient, InferInput, InferRequest, RESTConfig
from kserve.protocol.infer_type import RequestedOutput
from kserve.utils.numpy_codec import from_np_dtype

pytestmark = pytest.mark.anyio

URL = f"http://{os.environ['MODELET_HTTP']}"
FRAME = pd.DataFrame(json.loads(os.environ["FRAME"]))
SPECIES = json.loads(os.environ["SPECIES"])
EACH_WAY = pytest.mark.parametrize("binary", [False, True], ids=["plain", "binary"])


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture(params=["rest", "grpc"])
async def infer(request):
    if request.param == "grpc":
        async with InferenceGRPCClient(os.environ["MODELET_GRPC"]) as client:
            yield client.infer
    else:
        async with InferenceRESTClient(RESTConfig(protocol="v2")) as client:
            yield lambda asked: client.infer(URL, asked, asked.model_name)


def tensor(name, values, binary):
    given = InferInput(name, list(values.shape), from_np_dtype(values.dtype))
    given.set_data_from_numpy(values, binary_data=binary)
    return given


@EACH_WAY
async def test_a_frame_goes_as_a_tensor_for_each_column(infer, binary):
    # The client would write a missing text as "None", which is a category like any other.
    frame = FRAME.dropna(subset=["sex"]).astype({"body_mass_g": int, "bill length": "float32"})
    inputs = [tensor(name, frame[name].to_numpy(), binary) for name in frame]
    outputs = [RequestedOutput("predict"), RequestedOutput("predict_proba")]
    parameters = {"content_type": "pd"}

    reply = await infer(
        InferRequest("pipeline", inputs, parameters=parameters, request_outputs=outputs)
    )

    labels, scores = (each.as_numpy() for each in reply.outputs)
    assert labels.astype(str).ravel().tolist() == [SPECIES[row] for row in frame.index]
    assert scores.shape == (len(frame), 3)


@EACH_WAY
@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
async def test_one_tensor_has_any_name_and_type(infer, binary, dtype):
    rows = [[39, 18, 181, 3750], [46, 13, 211, 4500]]
    request = InferRequest("xgboost", [tensor("input-0", np.array(rows, dtype), binary)])

    reply = await infer(request)

    assert reply.outputs[0].as_numpy().tolist() == [[0], [2]]


async def test_version_1_takes_a_frame():
    body = {"instances": json.loads(FRAME.to_json(orient="records"))}
    async with InferenceRESTClient(RESTConfig(protocol="v1")) as client:
        assert await client.infer(URL, body, "pipeline") == {"predictions": SPECIES}
