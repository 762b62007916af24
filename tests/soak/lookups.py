"""Requests that run no model. Those for metadata give the version that the reply describes."""

import re

import orjson

from modelet.protos import message
from tests.soak.judge import require
from tests.soak.model import NAME, WIDTH


def _get(caller, path):
    return orjson.loads(caller.http(path)[0])


def tensorflow_metadata(caller):
    reply = _get(caller, f"/v1/models/{NAME}/metadata")
    names = set(reply["metadata"]["signature_def"]["signature_def"])
    require(names == {"serving_default", "classes"}, f"The signatures are {names}.")
    return reply["model_spec"]["version"]


def open_inference_metadata(caller):
    reply = _get(caller, f"/v2/models/{NAME}")
    expected = [{"name": "x", "datatype": "FP32", "shape": [-1, WIDTH]}]
    require(reply["inputs"] == expected, f"The inputs are {reply['inputs']}.")
    (version,) = reply["versions"]
    return version


def grpc_metadata(caller):
    request = message("inference.ModelMetadataRequest")(name=NAME).SerializeToString()
    content, _ = caller.grpc("/inference.GRPCInferenceService/ModelMetadata", request)
    (version,) = message("inference.ModelMetadataResponse").FromString(content).versions
    return version


METADATA = (tensorflow_metadata, open_inference_metadata, grpc_metadata)


def has_failed(caller, version):
    statuses = _get(caller, f"/v1/models/{NAME}")["model_version_status"]
    return any(
        int(each["version"]) == version and each["status"]["error_code"] != "OK"
        for each in statuses
    )


def scrape(caller):
    """Gives whether any requests have shared a batch."""
    text, _ = caller.http("/metrics")
    require(b"\nmodelet_queue_size{" in text, "No version has a queue.")
    requests, batches = (
        sum(map(float, re.findall(rb"\nmodelet_batch_requests_%b\S+ (\S+)" % part, text)))
        for part in (b"sum", b"count")
    )
    return requests > batches
