"""The operator, the activator and the API server fail or are replaced, under steady load."""

import pytest

from tests.e2e.harness.iris import EXAMPLE, RETRAINED, calls, under_load
from tests.support.node import Node
from tests.support.waiting import eventually

pytestmark = pytest.mark.alone


@pytest.fixture
def old(namespace):
    namespace.upload("models", {"old.onnx": EXAMPLE.onnx, "new.onnx": RETRAINED.onnx})
    return namespace.serve("iris", model={"uri": "configmap://models/old.onnx"}, replicas=2)


def change(namespace):
    namespace.apply_service("iris", model={"uri": "configmap://models/new.onnx"}, replicas=2)


def sizes(namespace):
    """Of the old revision and the new one."""
    deployments = sorted(
        namespace.get("deployments")["items"],
        key=lambda each: each["metadata"]["creationTimestamp"],
    )
    return [each["spec"]["replicas"] for each in deployments]


def test_a_rollout_goes_on_though_the_operator_is_killed_at_each_step(installation, namespace, old):
    revisions = {old: EXAMPLE}

    with under_load(namespace, revisions):
        change(namespace)
        for step in ([2, 1], [1, 2], [0, 2]):
            eventually(lambda step=step: sizes(namespace) == step, 180, interval=0.2)
            installation.kill_operator()
        new = namespace.wait_until_ready("iris")
        revisions[new] = RETRAINED
        namespace.wait_until_only("iris", new)

    assert new != old


def test_a_rollout_goes_on_though_the_api_server_restarts(installation, namespace, old):
    if not isinstance(installation.cluster, Node):
        pytest.skip("Only the throwaway node's API server is ours to kill.")
    revisions = {old: EXAMPLE}

    with under_load(namespace, revisions):
        change(namespace)
        eventually(lambda: sizes(namespace) == [2, 1], interval=0.2)
        installation.cluster.restart_api_server()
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
