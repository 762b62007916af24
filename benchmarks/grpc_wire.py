"""One ModelInfer request, made and read with Triton's own messages."""

import struct

import grpc
import numpy as np
from tritonclient.grpc import service_pb2

from benchmarks.errors import VoidRun
from benchmarks.wire import GRPC_PORT, HOST, TIMEOUT_SECONDS, Unanswered, compare
from benchmarks.workloads import Tensor

_PREFIX = struct.Struct(">?I")  # Whether a message is compressed, and its length.


class GrpcCall:
    path = "/inference.GRPCInferenceService/ModelInfer"

    def __init__(self, x: Tensor, *, datatype: str, expected: Tensor) -> None:
        self._expected = expected
        self._message = service_pb2.ModelInferRequest(
            model_name="m",
            inputs=[{"name": "x", "datatype": datatype, "shape": x.shape}],
            raw_input_contents=[x.tobytes()],
        ).SerializeToString()
        self.body: bytes = _PREFIX.pack(False, len(self._message)) + self._message

    def check(self) -> int:
        options = [("grpc.enable_http_proxy", 0)]
        try:
            with grpc.insecure_channel(f"{HOST}:{GRPC_PORT}", options) as channel:
                infer: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary(self.path)
                # Some servers open this port after the HTTP one.
                message = infer(self._message, timeout=TIMEOUT_SECONDS, wait_for_ready=True)
        except grpc.RpcError as error:
            raise Unanswered(f"ModelInfer failed: {error}") from error
        compare(_read_output(message), self._expected)
        return _PREFIX.size + len(message)


def _read_output(message: bytes) -> Tensor:
    reply = service_pb2.ModelInferResponse.FromString(message)
    try:
        [y] = reply.outputs
        if reply.raw_output_contents:
            return np.frombuffer(reply.raw_output_contents[0], np.float32).reshape(tuple(y.shape))
        return np.array(y.contents.fp32_contents, np.float32).reshape(tuple(y.shape))
    except ValueError as error:
        raise VoidRun(f"A reply with no tensor in it: {message[:300]!r}") from error
