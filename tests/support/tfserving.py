"""Requests and stubs of the real TensorFlow Serving client."""

from contextlib import contextmanager

import grpc
import numpy as np
import pytest

import modelet.backends.savedmodel  # noqa: F401  Its settings must precede TensorFlow's import.

# isort: split
import tensorflow as tf
from tensorflow.core.framework.tensor_pb2 import TensorProto
from tensorflow_serving.apis import (
    classification_pb2,
    inference_pb2,
    model_service_pb2_grpc,
    predict_pb2,
    prediction_service_pb2_grpc,
    regression_pb2,
)


class Stubs(
    prediction_service_pb2_grpc.PredictionServiceStub, model_service_pb2_grpc.ModelServiceStub
):
    def __init__(self, channel):
        prediction_service_pb2_grpc.PredictionServiceStub.__init__(self, channel)
        model_service_pb2_grpc.ModelServiceStub.__init__(self, channel)
        self.channel = channel

    def predict(self, *arguments, **fields):
        reply = self.Predict(predict_request(*arguments, **fields))
        return {name: tf.make_ndarray(each).tolist() for name, each in reply.outputs.items()}


@contextmanager
def connected(server):
    with grpc.insecure_channel(server.grpc_address) as channel:
        yield Stubs(channel)


def assert_refused(method, request, code, *words):
    __tracebackhide__ = True
    with pytest.raises(grpc.RpcError) as raised:
        method(request)
    details = raised.value.details()
    assert raised.value.code().name == code, details
    assert all(word in details for word in words), details


def model_spec(target):
    """From 'model' or 'model:signature', or the fields of a ModelSpec."""
    if not isinstance(target, str):
        return target
    name, _, signature = target.partition(":")
    return {"name": name, "signature_name": signature}


def tensor_proto(dtype, shape, **fields):
    dimensions = {"dim": [{"size": size} for size in shape]}
    return TensorProto(dtype=dtype, tensor_shape=dimensions, **fields)


def predict_request(target, inputs=None, **fields):
    """Plain numbers are sent as float32."""
    protos = {
        name: value if type(value) is TensorProto else tf.make_tensor_proto(np.float32(value))
        for name, value in (inputs or {}).items()
    }
    return predict_pb2.PredictRequest(model_spec=model_spec(target), inputs=protos, **fields)


def example(features):
    kinds = {float: "float_list", int: "int64_list", bytes: "bytes_list"}
    lists = {name: each if type(each) is list else [each] for name, each in features.items()}
    feature = {
        name: {kinds[type(values[0])]: {"value": values}} if values else {}
        for name, values in lists.items()
    }
    return tf.train.Example(features={"feature": feature})


def example_input(examples, context=None):
    listed = {"examples": list(map(example, examples))}
    if context is None:
        return {"example_list": listed}
    return {"example_list_with_context": {**listed, "context": example(context)}}


def classify_request(target, examples, context=None):
    given = example_input(examples, context)
    return classification_pb2.ClassificationRequest(model_spec=model_spec(target), input=given)


def regress_request(target, examples, context=None):
    given = example_input(examples, context)
    return regression_pb2.RegressionRequest(model_spec=model_spec(target), input=given)


def multi_request(tasks, examples, context=None):
    """Each task is a target and a method such as 'classify'."""
    tasks = [
        {"model_spec": model_spec(target), "method_name": f"tensorflow/serving/{method}"}
        for target, method in tasks
    ]
    return inference_pb2.MultiInferenceRequest(tasks=tasks, input=example_input(examples, context))
