"""Load takes a service from one replica to its maximum and back."""

import pytest

from tests.e2e.harness.caller import EXEC_INTERVAL
from tests.e2e.harness.iris import EXAMPLE
from tests.e2e.harness.namespace import POD_START_SECONDS
from tests.support.waiting import eventually

# A model that keeps each caller waiting, at no cost in CPU, and says which pod it is in.
ADAPTER = b"""
import socket
import time

import numpy as np

from modelet.adapters import Adapter


class Slow(Adapter):
    def to_tensors(self, request, context):
        time.sleep(0.2)
        return [np.float32([[5.1, 3.5, 1.4, 0.2]])]

    def from_tensors(self, outputs, context):
        return {"pod": socket.gethostname()}
"""
MODEL = {"uri": "configmap://models", "adapter": {"python": {"entrypoint": "adapter:Slow"}}}


@pytest.mark.long
def test_load_takes_it_to_its_maximum_and_back_and_new_pods_get_old_connections(namespace):
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx, "adapter.py": ADAPTER})
    autoscaling = {"maxReplicas": 3, "targetConcurrency": 1, "scaleDownSeconds": 10}
    revision = namespace.serve("slow", model=MODEL, autoscaling=autoscaling)
    assert namespace.status("slow")["replicas"] == 1
    url, reached = "http://slow/v1/serving", set()

    def pods_reached():
        """A node routes to a pod some time after it has turned ready."""
        reached.add(namespace.caller.send(url, {}).json()["pod"])
        return reached

    with namespace.caller.load(url, {}) as outcomes:
        pods = namespace.wait_for_ready_pods("slow", revision, 3)
        assert "to 3. " in namespace.status("slow")["autoscaling"]["message"]
        assert namespace.condition("slow", "Ready")["status"] == "True"
        eventually(lambda: pods_reached() >= set(pods), POD_START_SECONDS, interval=EXEC_INTERVAL)
        # Each series outlasts a connection. Without a new one, it would stay on one pod for ever.
        eventually(lambda: len(namespace.caller.series(url, {}, 70)) > 1, POD_START_SECONDS)

    assert [each for each in outcomes if each.reply.status != 200] == []
    answered = {each.reply.json()["pod"] for each in outcomes}
    assert answered == set(pods), (len(answered), namespace.events("slow"))
    eventually(lambda: len(namespace.pods("slow")) == 1, POD_START_SECONDS, interval=0.5)
    reasons = [reason for reason, _ in namespace.events("slow") if reason.startswith("Scaled")]
    assert (reasons[0], reasons[-1]) == ("ScaledUp", "ScaledDown")
    assert reasons == sorted(reasons, reverse=True)
    assert "would have done for 10 s" in namespace.status("slow")["autoscaling"]["message"]
