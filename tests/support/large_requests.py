"""The costliest requests of about a given size that each protocol has for the iris example."""

import gzip
import io
import json
from dataclasses import dataclass, field

import numpy as np

from modelet.protos import message
from tests.support.paths import IRIS

IRIS_ARGUMENTS = (str(IRIS / "service.yaml"), "--model-uri", str(IRIS / "model.onnx"))
FEATURES = ("sepal_length", "sepal_width", "petal_length", "petal_width")
_TENSORFLOW = "/tensorflow.serving.PredictionService"
_CSV = {"content-type": "text/csv", "accept": "text/csv"}
_ROW = b"[5,3,1,0]"


@dataclass
class Request:
    path: str
    body: bytes
    headers: dict = field(default_factory=dict)
    is_grpc: bool = False
    is_valid: bool = True


def repeated(item, size):
    return b",".join([item] * max(1, size // (len(item) + 1)))


def over_http(size):
    """By name."""
    predict, classify, infer = (
        "/v1/models/iris:predict",
        "/v1/models/iris:classify",
        "/v2/models/iris/infer",
    )
    rows, count = repeated(_ROW, size), size // 16
    named = json.dumps(dict(zip(FEATURES, (5, 3, 1, 0), strict=True))).encode()
    tensor = np.ones((count, 4), np.float32)
    np.save(saved := io.BytesIO(), tensor.astype(np.float64))

    def announced(rows, **fields):
        return json.dumps({"name": "X", "datatype": "FP32", "shape": [rows, 4], **fields}).encode()

    flat = announced(size // 8, data="DATA").replace(
        b'"DATA"', b"[%b]" % repeated(b"1,1,1,1", size)
    )
    ranked = b'"outputs":[{"name":"output_probability","parameters":{"classification":3}}]'
    head = b'{"inputs":[%b],%%b}' % announced(count, parameters={"binary_data_size": 16 * count})

    def binary(rest, **headers):
        length = {"inference-header-content-length": str(len(head % rest))}
        return Request(infer, head % rest + tensor.tobytes(), length | headers)

    examples = b'{"signature_name":"species","context":%b,"examples":[%b]}'
    species = b'"parameters":{"signature_name":"species"}'
    table, header = (
        b'{"signature_name":"species","instances":%b}',
        json.dumps(FEATURES[::-1]).encode(),
    )
    by_name = (b'"%b":[%b]' % (name.encode(), repeated(b"1", size // 4)) for name in FEATURES)
    other_type = flat.replace(b"FP32", b"INT64")
    keys = b",".join(b'"%d":[]' % index for index in range(size // 12))
    return {
        "rows": Request(predict, b'{"instances":[%b]}' % rows),
        "columns": Request(predict, b'{"inputs":{"X":[%b]}}' % rows),
        "rows with keys": Request(
            predict, b'{"instances":[%b]}' % repeated(b'{"X":%b}' % _ROW, size)
        ),
        "records": Request(predict, table % b"[%b]" % repeated(named, size)),
        "a header and rows": Request(
            predict, table % b'{"columns":%b,"data":[%b]}' % (header, rows)
        ),
        "named columns": Request(predict, table % b"{%b}" % b",".join(by_name)),
        "a table of another type": Request(infer, b'{"inputs":[%b],%b}' % (other_type, species)),
        "examples": Request(classify, examples % (b"{}", repeated(named, size))),
        "a context": Request(classify, examples % (named, repeated(b"{}", size // 4))),
        "flat data": Request(infer, b'{"inputs":[%b]}' % flat, {"accept-encoding": "gzip"}),
        "binary": binary(b'"parameters":{"binary_data_output":true}'),
        "ranked": binary(ranked),
        "compressed": Request(
            predict, gzip.compress(b'{"instances":[%b]}' % rows, 1), {"content-encoding": "gzip"}
        ),
        "inputs": Request("/v1/serving", b'{"inputs":[[%b]]}' % rows),
        "samples": Request(
            "/v1/serving", b'{"samples":[%b]}' % repeated(b'[{"data":%b,"shape":[4]}]' % _ROW, size)
        ),
        "csv": Request("/v1/serving", b"a,b,c,d\n" + b"5,3,1,0\n" * (size // 8), _CSV),
        "a data frame": Request("/invocations", b'{"dataframe_split":{"data":[%b]}}' % rows),
        "npy": Request("/v1/serving", saved.getvalue()),
        "instances": Request(
            "/serving_default/predict/",
            b'{"instances":[%b]}' % repeated(_ROW, min(size, 10**6) // 4),
        ),
        "strings": Request(
            predict, b'{"instances":[%b]}' % repeated(b'"ab"', size), is_valid=False
        ),
        "one string": Request(
            predict, b'{"instances":"%b\xf0\x9f\x98\x80"}' % (b"a" * size), is_valid=False
        ),
        "keys": Request(predict, b"{%b}" % keys, is_valid=False),
        "empty lists": Request(
            predict, b'{"instances":[%b]}' % repeated(b"[]", size), is_valid=False
        ),
    }


def over_grpc(size):
    """By name."""
    count, spec = size // 16, {"name": "iris"}

    def call(method, is_valid=True, tail=b"", **fields):
        if method == "ModelInfer":
            path, kind = "/inference.GRPCInferenceService/ModelInfer", "inference.ModelInferRequest"
        else:
            name = "Classification" if method == "Classify" else method
            path, kind = f"{_TENSORFLOW}/{method}", f"tensorflow.serving.{name}Request"
        body = message(kind)(**fields).SerializeToString() + tail
        return Request(path, body, is_grpc=True, is_valid=is_valid)

    def predict(is_valid=True, **values):
        shape = {"dim": [{"size": count}, {"size": 4}]}
        given = {"X": {"dtype": "DT_FLOAT", "tensor_shape": shape, **values}}
        return call("Predict", is_valid, model_spec=spec, inputs=given)

    def classify(**given):
        return call("Classify", model_spec={**spec, "signature_name": "species"}, input=given)

    example = {"features": {"feature": {each: {"float_list": {"value": [1]}} for each in FEATURES}}}
    announced = {"name": "X", "datatype": "FP32", "shape": [count, 4]}
    one = message("tensorflow.Example")(**example)
    return {
        "content": predict(tensor_content=bytes(16 * count)),
        "filled": predict(float_val=[1]),
        "raw": call(
            "ModelInfer",
            model_name="iris",
            inputs=[announced],
            raw_input_contents=[bytes(16 * count)],
        ),
        "examples": classify(example_list={"examples": [one] * (size // 112)}),
        "a context": classify(
            example_list_with_context={"context": example, "examples": [{}] * (size // 64)}
        ),
        "whole numbers": predict(False, int64_val=[1] * size),
        "empty inputs": call(
            "ModelInfer", False, b"\x2a\x02\x22\x00" * (size // 4), model_name="iris"
        ),
    }
