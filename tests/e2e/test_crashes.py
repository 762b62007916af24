import json
import platform
import re

import pytest

from tests.e2e.harness.caller import Caller
from tests.support.models import parse

NEGATE = "(int64[N, M] x) => (int64[N, M] y) <int64 minus_one = {-1}> { y = Div(x, minus_one) }"
PREDICT = "http://localhost:8080/v1/models/negate:predict"
# It runs in the model's pod, as an argument could not hold the tensor.
SEND_A_LARGE_TENSOR = """
import io, json, os, shutil, urllib.request
import numpy as np

x, body = np.arange(9_000_000).reshape(1, -1), io.BytesIO()
np.save(body, x)
reply = urllib.request.urlopen("http://localhost:8080/v1/serving", body.getvalue(), 60).read()
print(json.dumps({
    "is right": np.array_equal(np.load(io.BytesIO(reply)), -x),
    "is larger than /dev/shm": x.nbytes > shutil.disk_usage("/dev/shm").total,
    "root is read-only": bool(os.statvfs("/").f_flag & os.ST_RDONLY),
}))
"""


@pytest.mark.skipif(platform.machine() != "x86_64", reason="Others do not trap on the division.")
def test_a_crash_restarts_no_pod_and_a_tensor_larger_than_shared_memory_passes(namespace):
    namespace.upload("models", {"model.onnx": parse(NEGATE).SerializeToString()})
    namespace.serve("negate", model={"uri": "configmap://models/model.onnx"})
    (name,) = [pod["metadata"]["name"] for pod in namespace.pods("negate")]
    caller = Caller(namespace.cluster, namespace.name, name)

    crashed = caller.send(PREDICT, {"instances": [[-(2**63)]]})

    assert (crashed.status, "crashed with signal 8" in crashed.text) == (500, True), crashed
    assert caller.send(PREDICT, {"instances": [[7]]}).json() == {"predictions": [[-7]]}
    # The request crashed a second process, where it ran alone, before it got the blame.
    metrics = caller.send("http://localhost:9090/metrics").text
    assert re.findall(r'worker_restarts_total\S*reason="crashed"\S* (\S+)', metrics) == ["2.0"]
    printed = namespace.kubectl("exec", name, "--", "python", "-c", SEND_A_LARGE_TENSOR).stdout
    assert all(json.loads(printed).values()), printed
    (container,) = namespace.get(f"pod/{name}")["status"]["containerStatuses"]
    assert (container["ready"], container["restartCount"]) == (True, 0)
