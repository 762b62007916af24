"""Each way to send the rows `x`. All give the rows that came back, and the version named.

tests.support.wire hides the version, and imports TensorFlow.
"""

import io

import numpy as np
import orjson

from modelet.protos import message
from tests.soak.caller import VERSION
from tests.soak.judge import require
from tests.soak.model import LABELS, NAME

PREDICT = f"/v1/models/{NAME}:predict"
CLASSIFY = f"/v1/models/{NAME}:classify"
INFER = f"/v2/models/{NAME}/infer"
SERVING = f"/v1/serving/{NAME}"
TFDEPLOY = f"/models/{NAME}/serving_default/predict/"
GRPC_PREDICT = "/tensorflow.serving.PredictionService/Predict"
GRPC_CLASSIFY = "/tensorflow.serving.PredictionService/Classify"
GRPC_INFER = "/inference.GRPCInferenceService/ModelInfer"
BINARY = {"Content-Type": "application/octet-stream"}

_HEADER_LENGTH = "Inference-Header-Content-Length"


def as_json(document):
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY)


def as_npy(x):
    stream = io.BytesIO()
    np.save(stream, x)
    return stream.getvalue()


def described(x):
    return {"name": "x", "datatype": "FP32", "shape": x.shape}


def binary_request(x):
    """Open Inference's body and headers."""
    inputs = [{**described(x), "parameters": {"binary_data_size": x.nbytes}}]
    head = as_json({"inputs": inputs, "parameters": {"binary_data_output": True}})
    return head + x.tobytes(), {_HEADER_LENGTH: str(len(head))}


def predict_request(x, name=NAME):
    shape = {"dim": [{"size": size} for size in x.shape]}
    tensor = {"dtype": "DT_FLOAT", "tensor_shape": shape, "tensor_content": x.tobytes()}
    build = message("tensorflow.serving.PredictRequest")
    return build(model_spec={"name": name}, inputs={"x": tensor}).SerializeToString()


def infer_request(x):
    build = message("inference.ModelInferRequest")
    request = build(model_name=NAME, inputs=[described(x)], raw_input_contents=[x.tobytes()])
    return request.SerializeToString()


def _post_json(caller, path, document, compress):
    content, headers = caller.http(path, as_json(document), compress=compress)
    return orjson.loads(content), headers[VERSION]


def _agreed(in_body, version):
    require(str(in_body) == version, f"The body names version {in_body}, the header {version}.")
    return version


def _scores(results):
    """From a list of (label, score) for each example."""
    for classes in results:
        require([label for label, _ in classes] == LABELS, f"The labels are wrong: {classes}")
    return [[score for _, score in classes] for classes in results]


def tensorflow_rows(caller, x, compress):
    reply, version = _post_json(caller, PREDICT, {"instances": x}, compress)
    return reply["predictions"], version


def tensorflow_columns(caller, x, compress):
    reply, version = _post_json(caller, PREDICT, {"inputs": {"x": x}}, compress)
    return reply["outputs"], version


def tensorflow_grpc(caller, x, compress):
    content, version = caller.grpc(GRPC_PREDICT, predict_request(x), compress=compress)
    reply = message("tensorflow.serving.PredictResponse").FromString(content)
    y = reply.outputs["y"]
    rows = np.array(y.float_val).reshape([each.size for each in y.tensor_shape.dim])
    return rows, _agreed(reply.model_spec.version.value, version)


def classify_rest(caller, x, compress):
    request = {"signature_name": "classes", "examples": [{"x": row} for row in x]}
    reply, version = _post_json(caller, CLASSIFY, request, compress)
    return _scores(reply["results"]), version


def classify_grpc(caller, x, compress):
    examples = [
        {"features": {"feature": {"x": {"float_list": {"value": row}}}}} for row in x.tolist()
    ]
    request = message("tensorflow.serving.ClassificationRequest")(
        model_spec={"name": NAME, "signature_name": "classes"},
        input={"example_list": {"examples": examples}},
    )
    content, version = caller.grpc(GRPC_CLASSIFY, request.SerializeToString(), compress=compress)
    reply = message("tensorflow.serving.ClassificationResponse").FromString(content)
    results = [[(c.label, c.score) for c in each.classes] for each in reply.result.classifications]
    return _scores(results), _agreed(reply.model_spec.version.value, version)


def open_inference_json(caller, x, compress):
    request = {"inputs": [{**described(x), "data": x.ravel()}]}
    reply, version = _post_json(caller, INFER, request, compress)
    (y,) = reply["outputs"]
    return np.reshape(y["data"], y["shape"]), _agreed(reply["model_version"], version)


def open_inference_binary(caller, x, compress):
    content, headers = caller.http(INFER, *binary_request(x), compress=compress)
    split = int(headers[_HEADER_LENGTH])
    reply = orjson.loads(content[:split])
    (y,) = reply["outputs"]
    rows = np.frombuffer(content[split:], np.float32).reshape(y["shape"])
    return rows, _agreed(reply["model_version"], headers[VERSION])


def open_inference_grpc(caller, x, compress):
    return infer_reply(*caller.grpc(GRPC_INFER, infer_request(x), compress=compress))


def infer_reply(content, version):
    reply = message("inference.ModelInferResponse").FromString(content)
    (y,), (raw,) = reply.outputs, reply.raw_output_contents
    return np.frombuffer(raw, np.float32).reshape(y.shape), _agreed(reply.model_version, version)


def deeplearning4j_json(caller, x, compress):
    reply, version = _post_json(caller, SERVING, {"inputs": [x]}, compress)
    (y,) = reply["outputs"]
    return y, version


def deeplearning4j_npy(caller, x, compress):
    content, headers = caller.http(SERVING, as_npy(x), BINARY, compress=compress)
    return np.load(io.BytesIO(content)), headers[VERSION]


def tfdeploy(caller, x, compress):
    reply, version = _post_json(caller, TFDEPLOY, {"instances": x}, compress)
    return [each["y"] for each in reply["predictions"]], version


EVERY_WAY = (
    tensorflow_rows,
    tensorflow_columns,
    tensorflow_grpc,
    classify_rest,
    classify_grpc,
    open_inference_json,
    open_inference_binary,
    open_inference_grpc,
    deeplearning4j_json,
    deeplearning4j_npy,
    tfdeploy,
)
