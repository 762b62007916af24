"""One function for each way to send a tensor as 'x' and read 'y' back, as a client would."""

import io
import json
import math
import struct

import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

from modelet.protos import message

_WORDS = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


def _post(server, path, **body):
    reply = server.client.post(path, **body)
    assert reply.status_code == 200, reply.text
    return reply


def _strict(tensor):
    """Nested lists in which a non-finite float is a word."""
    values = tensor.astype(object)
    if tensor.dtype.kind == "f":
        odd = ~np.isfinite(tensor)
        values[odd] = [json.dumps(value) for value in tensor[odd].tolist()]
    return values.tolist()


def _from_json(nested, like):
    values = np.array(nested, object)
    if like.dtype.kind == "f":
        values = np.array([_WORDS.get(value, value) for value in values.flat]).reshape(values.shape)
    return values.astype(like.dtype)


def _raw(tensor):
    if tensor.dtype != object:
        return tensor.tobytes()
    return b"".join(struct.pack("<I", len(text.encode())) + text.encode() for text in tensor.flat)


def _from_raw(content, shape, like):
    if like.dtype != object:
        return np.frombuffer(content, like.dtype).reshape(shape)
    stream, texts = io.BytesIO(content), []
    while prefix := stream.read(4):
        texts.append(stream.read(*struct.unpack("<I", prefix)).decode())
    return np.array(texts, object).reshape(shape)


def _v2_input(tensor):
    bits = tensor.dtype.itemsize * 8
    names = {"O": "BYTES", "b": "BOOL", "f": f"FP{bits}", "i": f"INT{bits}", "u": f"UINT{bits}"}
    return {"name": "x", "datatype": names[tensor.dtype.kind], "shape": tensor.shape}


def _tensorflow_rest(server, model, tensor, key, reply_key):
    body = json.dumps({key: tensor.tolist()})
    reply = _post(server, f"/v1/models/{model}:predict", content=body)
    return _from_json(reply.json()[reply_key], tensor)


def tensorflow_rows(server, channel, model, tensor):
    return _tensorflow_rest(server, model, tensor, "instances", "predictions")


def tensorflow_columns(server, channel, model, tensor):
    return _tensorflow_rest(server, model, tensor, "inputs", "outputs")


def tensorflow_grpc(server, channel, model, tensor):
    request = predict_pb2.PredictRequest(
        model_spec={"name": model}, inputs={"x": tf.make_tensor_proto(tensor)}
    )
    reply = prediction_service_pb2_grpc.PredictionServiceStub(channel).Predict(request, timeout=60)
    result = tf.make_ndarray(reply.outputs["y"])
    if result.dtype != object:
        return result
    return np.array([text.decode() for text in result.flat], object).reshape(result.shape)


def open_inference_json(server, channel, model, tensor):
    body = {"inputs": [{**_v2_input(tensor), "data": _strict(tensor.ravel())}]}
    (output,) = _post(server, f"/v2/models/{model}/infer", json=body).json()["outputs"]
    return _from_json(output["data"], tensor).reshape(output["shape"])


def open_inference_binary(server, channel, model, tensor):
    raw = _raw(tensor)
    inputs = [{**_v2_input(tensor), "parameters": {"binary_data_size": len(raw)}}]
    header = json.dumps({"inputs": inputs, "parameters": {"binary_data_output": True}}).encode()
    length = "Inference-Header-Content-Length"
    path = f"/v2/models/{model}/infer"
    reply = _post(server, path, content=header + raw, headers={length: str(len(header))})
    split = int(reply.headers[length])
    (output,) = json.loads(reply.content[:split])["outputs"]
    return _from_raw(reply.content[split:], output["shape"], tensor)


def open_inference_grpc(server, channel, model, tensor):
    request = message("inference.ModelInferRequest")(
        model_name=model, inputs=[_v2_input(tensor)], raw_input_contents=[_raw(tensor)]
    )
    call = channel.unary_unary("/inference.GRPCInferenceService/ModelInfer")
    content = call(request.SerializeToString(), timeout=60)
    reply = message("inference.ModelInferResponse").FromString(content)
    return _from_raw(reply.raw_output_contents[0], reply.outputs[0].shape, tensor)


def positional_json(server, channel, model, tensor):
    reply = _post(server, f"/v1/serving/{model}", json={"inputs": [_strict(tensor)]})
    return _from_json(reply.json()["outputs"][0], tensor)


def positional_samples(server, channel, model, tensor):
    rows = tensor.reshape(len(tensor), -1)
    samples = [[{"data": _strict(row), "shape": tensor.shape[1:]}] for row in rows]
    reply = _post(server, f"/v1/serving/{model}", json={"samples": samples}).json()["samples"]
    return np.stack([_from_json(each["data"], tensor).reshape(each["shape"]) for (each,) in reply])


def positional_npy(server, channel, model, tensor):
    stream = io.BytesIO()
    np.save(stream, tensor.astype(str) if tensor.dtype == object else tensor)
    headers = {"Content-Type": "application/octet-stream"}
    reply = _post(server, f"/v1/serving/{model}", content=stream.getvalue(), headers=headers)
    result = np.load(io.BytesIO(reply.content))
    return result.astype(object) if result.dtype.kind == "U" else result


def tfdeploy(server, channel, model, tensor):
    body = {"instances": [{"x": row} for row in _strict(tensor)]}
    reply = _post(server, f"/models/{model}/serving_default/predict/", json=body)
    return _from_json([row["y"] for row in reply.json()["predictions"]], tensor)


EVERY_WAY = (
    tensorflow_rows,
    tensorflow_columns,
    tensorflow_grpc,
    open_inference_json,
    open_inference_binary,
    open_inference_grpc,
    positional_json,
    positional_samples,
    positional_npy,
    tfdeploy,
)
