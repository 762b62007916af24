"""Runs in MLServer's or KServe's environment, and has that server answer its own clients' requests.

Their applications are called in this process, as KServe's would listen on every address.
"""

import asyncio
import json
import sys
from pathlib import Path

import httpx
import numpy as np
import pandas as pd

PEER, MODELS, RESULT, MODELET_HTTP, MODELET_GRPC = sys.argv[1:]
# Three of the Palmer Penguins, with some values taken out, and an island that is not in the data.
FRAME = pd.DataFrame(
    {
        "island": ["Torgersen", "Biscoe", "Anvers"],
        "bill length": [39.1, 46.1, np.nan],
        "bill_depth_mm": [18.7, 13.2, 17.9],
        "flipper_length_mm": [181, 211, 192],
        "body_mass_g": np.float32([3750, 4500, 3500]),
        "sex": ["male", "female", "female"],
    }
).astype({"island": object, "sex": object})  # MLServer's codec does not know pandas 3's strings.
NUMBERS = FRAME.drop(columns=["island", "sex"]).rename(columns={"bill length": "bill_length"})
WITH_GAPS, PLAIN = NUMBERS.to_numpy(np.float64), NUMBERS.fillna(0).to_numpy(np.float64) / 100


def model_file(name):
    return next(Path(MODELS, name, "1").iterdir())


async def ask(app, cases):
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://peer") as own:
        for title, path, body in cases:
            text = json.dumps(body)
            reply = await own.post(path, content=text, headers={"content-type": "application/json"})
            assert reply.status_code == 200, (title, reply.text)
            answer = {k: v for k, v in reply.json().items() if k in ("predictions", "outputs")}
            yield {"title": f"{PEER}: {title}", "path": path, "request": text, "answer": answer}


async def mlserver():
    from mlserver import MLServer, ModelSettings, Settings
    from mlserver.codecs import NumpyRequestCodec, PandasCodec
    from mlserver.types import RequestOutput

    server = MLServer(Settings(parallel_workers=0, metrics_endpoint=None, debug=False))
    runtimes = {
        **dict.fromkeys(("pipeline", "linear"), "mlserver_sklearn.SKLearnModel"),
        **dict.fromkeys(("xgboost", "regressor"), "mlserver_xgboost.XGBoostModel"),
        "lightgbm": "mlserver_lightgbm.LightGBMModel",
    }
    for name, runtime in runtimes.items():
        uri = {"uri": str(model_file(name))}
        await server._model_registry.load(
            ModelSettings(name=name, implementation=runtime, parameters=uri)
        )

    def encoded(given, outputs, use_bytes):
        codec = PandasCodec if isinstance(given, pd.DataFrame) else NumpyRequestCodec
        request = codec.encode_request(given, use_bytes=use_bytes)
        request.outputs = [RequestOutput(name=name) for name in outputs] or None
        return request

    both = ("predict_proba", "predict")
    cases = [
        ("a frame", "pipeline", FRAME, ()),
        ("a frame, for two methods", "pipeline", FRAME, both),
        ("a frame in another order", "pipeline", FRAME.iloc[:, ::-1].assign(id=1), both[:1]),
        ("a frame for a model with no names", "linear", NUMBERS.fillna(0) / 100, both),
        *((f"an array of {t}", "linear", PLAIN.astype(t), both) for t in ("f4", "f8", "i8")),
        ("XGBoost's classes", "xgboost", WITH_GAPS, both),
        ("XGBoost's values", "regressor", NUMBERS, ()),
        ("LightGBM by position", "lightgbm", WITH_GAPS.astype("f4"), ()),
        ("LightGBM by name", "lightgbm", NUMBERS, ()),
    ]
    bodies = [
        (title, f"/v2/models/{model}/infer", json.loads(encoded(*rest, False).model_dump_json()))
        for title, model, *rest in cases
    ]
    answers = [each async for each in ask(server._rest_server._app, bodies)]
    for (_, model, given, outputs), recorded in zip(cases, answers, strict=True):
        check_mlserver_clients(model, encoded(given, outputs, True), recorded)
    return answers


def check_mlserver_clients(model, request, recorded):
    """Its codecs get the same from Modelet, over HTTP and over gRPC."""
    import grpc
    from mlserver.codecs import NumpyCodec
    from mlserver.codecs.utils import decode_request_input
    from mlserver.grpc.converters import ModelInferRequestConverter, ModelInferResponseConverter
    from mlserver.grpc.dataplane_pb2_grpc import GRPCInferenceServiceStub
    from mlserver.types import InferenceResponse, ResponseOutput

    reply = httpx.post(f"http://{MODELET_HTTP}{recorded['path']}", content=recorded["request"])
    replies = [InferenceResponse.model_validate_json(reply.text)]
    for each in request.inputs:  # Its converter cannot write the nulls that its codecs make.
        each.data = [np.nan if value is None else value for value in each.data.root]
    with grpc.insecure_channel(MODELET_GRPC) as channel:
        for use_raw in (False, True):
            message = ModelInferRequestConverter.from_types(
                request.model_copy(deep=True), model_name=model, use_raw=use_raw
            )
            answer = GRPCInferenceServiceStub(channel).ModelInfer(message)
            replies.append(ModelInferResponseConverter.to_types(answer))
    for each in replies:
        for ours, theirs in zip(each.outputs, recorded["answer"]["outputs"], strict=True):
            expected = NumpyCodec.decode_output(ResponseOutput(**theirs))
            decoded = np.reshape(decode_request_input(ours), expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(decoded, expected, rtol=1e-6)
            else:
                np.testing.assert_array_equal(decoded, expected)


async def kserve():
    from fastapi import FastAPI
    from kserve import ModelRepository
    from kserve.protocol.dataplane import DataPlane
    from kserve.protocol.rest.v1_endpoints import register_v1_endpoints
    from lgbserver.model import LightGBMModel
    from sklearnserver.model import SKLearnModel
    from xgbserver.model import XGBoostModel

    repository, app = ModelRepository(), FastAPI()
    for kind, name, *threads in (
        (SKLearnModel, "pipeline"),
        (SKLearnModel, "linear"),
        (XGBoostModel, "xgboost", 1),
        (XGBoostModel, "regressor", 1),
        (LightGBMModel, "lightgbm", 1),
    ):
        model = kind(name, str(model_file(name).parent), *threads)
        model.load()
        repository.update(model)
    register_v1_endpoints(app, DataPlane(repository), None)
    whole, numbers = FRAME.fillna(40), NUMBERS.fillna(40)
    cases = [
        ("rows", "linear", {"instances": PLAIN.tolist()}),
        ("rows in inputs", "linear", {"inputs": PLAIN.tolist()}),
        ("a frame of lists", "pipeline", {"instances": [whole.to_dict("list")]}),
        ("a frame of records", "pipeline", {"instances": [whole.to_dict("records")]}),
        ("XGBoost's probabilities", "xgboost", {"instances": numbers.to_numpy().tolist()}),
        ("XGBoost's values", "regressor", {"instances": [numbers.to_dict("list")]}),
        ("LightGBM by position", "lightgbm", {"instances": numbers.to_numpy().tolist()}),
        ("LightGBM's frames", "lightgbm", {"inputs": [numbers.to_dict(), numbers[:1].to_dict()]}),
        ("a missing value", "lightgbm", {"inputs": [json.loads(NUMBERS.to_json())]}),
    ]
    bodies = [(title, f"/v1/models/{model}:predict", body) for title, model, body in cases]
    return [each async for each in ask(app, bodies)]


answers = asyncio.run({"MLServer": mlserver, "KServe": kserve}[PEER]())
Path(RESULT).write_text(json.dumps(answers))
