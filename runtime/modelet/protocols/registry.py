"""Every protocol that the server speaks."""

from collections.abc import Callable
from typing import Any

from modelet.protocols.deeplearning4j.routes import DEEPLEARNING4J
from modelet.protocols.http import HttpProtocol
from modelet.protocols.open_inference.grpc import OPEN_INFERENCE_GRPC
from modelet.protocols.open_inference.routes import OPEN_INFERENCE_REST
from modelet.protocols.rpc import RpcService
from modelet.protocols.tensorflow.model_service import model_service
from modelet.protocols.tensorflow.prediction_service import prediction_service
from modelet.protocols.tensorflow.routes import tensorflow_rest
from modelet.protocols.tfdeploy.routes import TFDEPLOY
from modelet.spec.tensorflow import TensorflowServing


def http_protocols(tensorflow: TensorflowServing) -> list[HttpProtocol]:
    """The first that claims a path answers it. TensorFlow Serving takes the rest of `/v1/`."""
    return [
        OPEN_INFERENCE_REST,
        DEEPLEARNING4J,
        tensorflow_rest(tensorflow),
        TFDEPLOY,  # Last, as any path may name a signature.
    ]


def rpc_services(
    tensorflow: TensorflowServing, *, reload_config: Callable[[Any], None] | None
) -> list[RpcService]:
    return [
        prediction_service(tensorflow),
        model_service(reload_config),
        OPEN_INFERENCE_GRPC,
    ]
