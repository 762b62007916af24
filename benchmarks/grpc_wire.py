"""One ModelInfer request, made and read with Triton's own messages."""

import struct
from dataclasses import dataclass

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from benchmarks.errors import VoidRun
from benchmarks.wire import GRPC_PORT, HOST, TIMEOUT_SECONDS, Unanswered, compare
from benchmarks.workloads import Tensor

_PREFIX = struct.Struct(">?I")  # Whether a message is compressed, and its length.


@dataclass(frozen=True)
class GrpcCall:
    body: bytes
    expected: Tensor
    port: int = GRPC_PORT
    path = "/inference.GRPCInferenceService/ModelInfer"

    def check(self) -> int:
        options = [("grpc.enable_http_proxy", 0)]
        request = self.body[_PREFIX.size :]
        try:
            with grpc.insecure_channel(f"{HOST}:{self.port}", options) as channel:
                infer: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(self.path)
                # Some servers open this port after the HTTP one.
                message = infer(request, timeout=TIMEOUT_SECONDS, wait_for_ready=True)
        except grpc.RpcError as error:
            raise Unanswered(f"ModelInfer failed: {error}") from error
        compare(_read_output(message), self.expected)
        return _PREFIX.size + len(message)


def grpc_call(x: Tensor, *, datatype: str, expected: Tensor) -> GrpcCall:
    message = service_pb2.ModelInferRequest(
        model_name="m",
        inputs=[{"name": "x", "datatype": datatype, "shape": x.shape}],
        raw_input_contents=[x.tobytes()],
    ).SerializeToString()
    return GrpcCall(_PREFIX.pack(False, len(message)) + message, expected)


def _read_output(message: bytes) -> Tensor:
    reply = service_pb2.ModelInferResponse.FromString(message)
    try:
        [y] = reply.outputs
        if reply.raw_output_contents:
            return np.frombuffer(reply.raw_output_contents[0], np.float32).reshape(tuple(y.shape))
        return np.array(y.contents.fp32_contents, np.float32).reshape(tuple(y.shape))
    except ValueError as error:
        raise VoidRun(f"A reply with no tensor in it: {message[:300]!r}") from error
