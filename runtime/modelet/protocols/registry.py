"""Every protocol that the server speaks."""

from collections.abc import Callable
from typing import Any

from modelet.protocols.http import HttpProtocol
from modelet.protocols.positional import POSITIONAL
from modelet.protocols.rpc import RpcService
from modelet.protocols.tensorflow.rest import TENSORFLOW_REST
from modelet.spec.tensorflow import TensorflowServing


def http_protocols(tensorflow: TensorflowServing) -> list[HttpProtocol]:
    """The first that claims a path answers it. TensorFlow Serving takes the rest of `/v1/`."""
    return [
        POSITIONAL,
        TENSORFLOW_REST,
    ]


def rpc_services(
    tensorflow: TensorflowServing, *, reload_config: Callable[[Any], None] | None
) -> list[RpcService]:
    return []
