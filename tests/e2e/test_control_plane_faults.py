"""The operator, the activator and the API server fail or are replaced, under steady load."""

import pytest

from tests.e2e.harness.iris import EXAMPLE, RETRAINED, calls, under_load
from tests.support.node import Node
from tests.support.waiting import eventually

pytestmark = pytest.mark.alone


def sizes(namespace):
    """Of the old revision and the new one."""
    deployments = sorted(
        namespace.deployments(), key=lambda each: each["metadata"]["creationTimestamp"]
    )
    return [each["spec"]["replicas"] for each in deployments]


def test_a_rollout_goes_on_though_the_operator_is_killed_and_the_api_server_restarts(
    installation, namespace
):
    def reach(step):
        eventually(lambda: sizes(namespace) == step, 180, interval=0.2)

    namespace.upload("models", {"old.onnx": EXAMPLE.onnx, "new.onnx": RETRAINED.onnx})
    old = namespace.serve("iris", model={"uri": "configmap://models/old.onnx"}, replicas=3)
    revisions = {old: EXAMPLE}

    with under_load(namespace, revisions):
        namespace.apply_service("iris", model={"uri": "configmap://models/new.onnx"}, replicas=3)
        reach([3, 1])
        installation.kill_operator()
        reach([2, 2])
        # Only the throwaway node's is ours to kill. The operator must take the next step unaided.
        if isinstance(installation.cluster, Node):
            installation.cluster.restart_api_server()
        for step in ([1, 3], [0, 3]):
            reach(step)
            installation.kill_operator()
        new = namespace.wait_until_ready("iris")
        revisions[new] = RETRAINED
        namespace.wait_until_only("iris", new)

    assert new != old


def test_held_requests_outlive_their_activator_and_an_awake_service_needs_nothing_of_ours(
    installation, namespace
):
    namespace.upload("models", {"old.onnx": EXAMPLE.onnx})
    autoscaling = {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 2}
    model = {"uri": "configmap://models/old.onnx"}
    revision = namespace.serve("iris", model=model, autoscaling=autoscaling)

    def asleep_and_unable_to_start():
        namespace.wait_until_asleep("iris")
        namespace.kubectl("delete", "configmap/models")

    with under_load(namespace, {revision: EXAMPLE}, once=asleep_and_unable_to_start):
        eventually(lambda: namespace.pods("iris"))
        installation.replace_activator()
        namespace.upload("models", {"old.onnx": EXAMPLE.onnx})
        namespace.wait_until_awake("iris")
        with installation.down():
            for call in calls():
                EXAMPLE.assert_gave(namespace.caller.send(*call))
