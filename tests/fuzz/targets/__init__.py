from tests.fuzz.targets import (
    bigdl,
    binary_tensors,
    deeplearning4j,
    http_reader,
    json_bodies,
    npy,
    packed_json,
    protobuf,
    routes,
    samediff,
)

TARGETS = {
    "tensorflow-json": json_bodies.TENSORFLOW,
    "other-json": json_bodies.OTHERS,
    "packed-json": packed_json.TARGET,
    "binary-tensors": binary_tensors.TARGET,
    "npy": npy.TARGET,
    "tensorflow-grpc": protobuf.TENSORFLOW,
    "open-inference-grpc": protobuf.OPEN_INFERENCE,
    "http-reader": http_reader.TARGET,
    "routes": routes.TARGET,
    "deeplearning4j": deeplearning4j.TARGET,
    "samediff": samediff.TARGET,
    "bigdl": bigdl.MODEL,
    "bigdl-weights": bigdl.WEIGHTS,
}
