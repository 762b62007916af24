"""SavedModels that halve and add, called with TensorFlow Serving's own messages."""

import base64
from dataclasses import dataclass

from tests.e2e.harness.caller import Reply

X = [[1.0], [2.0], [5.0]]


@dataclass(frozen=True)
class HalfPlus:
    offset: float

    @property
    def expected(self):
        return [[x / 2 + self.offset] for (x,) in X]

    def export(self, folder):
        from tests.support import savedmodels

        savedmodels.half_plus_two(folder, offset=self.offset)

    def save_keras(self, file):
        from tests.support.tensorflow_files import keras

        x = keras.Input((1,), name="x")
        keras.Model(x, keras.layers.Rescaling(0.5, self.offset, name="y")(x)).save(file)

    def assert_gave(self, reply: Reply):
        tf, messages = _client()
        response = messages.PredictResponse.FromString(base64.b64decode(reply.json()))
        assert tf.make_ndarray(response.outputs["y"]).tolist() == self.expected


def grpc_predict(address: str, model: str) -> tuple[str, str]:
    """The URL and the body for a `Caller`."""
    tf, messages = _client()
    inputs = {"x": tf.make_tensor_proto(X)}
    request = messages.PredictRequest(model_spec={"name": model}, inputs=inputs)
    url = f"grpc://{address}/tensorflow.serving.PredictionService/Predict"
    return url, base64.b64encode(request.SerializeToString()).decode()


def _client():
    """Imported late, so that only the worker which runs these tests pays for TensorFlow."""
    import tensorflow as tf
    from tensorflow_serving.apis import predict_pb2

    return tf, predict_pb2
