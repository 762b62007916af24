"""Good and bad changes, under steady load on new, kept-alive and gRPC connections."""

import json
import os

import onnx
import pytest

from modelet.spec.group import REVISION_LABEL
from modelet_operator.pods.state import as_ready_pod
from modelet_operator.reconcile.relay import build_relay
from modelet_operator.rollout.revisions import read_records
from tests.e2e.harness.iris import EXAMPLE, RETRAINED, SWAPPED, a_model, under_load
from tests.support.waiting import eventually

ROLLOUTS = int(os.environ.get("ROLLOUTS", "3"))


def with_renamed_output():
    model = onnx.load_from_string(EXAMPLE.onnx)
    (node,) = (each for each in model.graph.node if "output_label" in each.output)
    node.output[0] = model.graph.output[0].name = "species"
    return model.SerializeToString()


def relayed_contract(namespace):
    """The node enforces no NetworkPolicy, so this adds the container that the operator would."""
    (pod,) = namespace.pods("iris")
    path = f"/api/v1/namespaces/{namespace.name}/pods/{pod['metadata']['name']}"
    pod["spec"]["ephemeralContainers"] = [build_relay(pod)]
    del pod["metadata"]["resourceVersion"]
    namespace.kubectl("replace", f"--raw={path}/ephemeralcontainers", "-f-", stdin=json.dumps(pod))
    return eventually(lambda: as_ready_pod(*namespace.pods("iris")).contract, 120, interval=0.5)


def test_good_rollouts_one_after_another_fail_no_request(namespace):
    models = [(EXAMPLE, RETRAINED)[number % 2] for number in range(ROLLOUTS + 1)]
    namespace.upload("models", {f"{n}.onnx": each.onnx for n, each in enumerate(models)})
    revisions = {namespace.serve("iris", model=a_model("0.onnx")): models[0]}

    with under_load(namespace, revisions):
        for number, model in enumerate(models[1:], 1):
            revisions[namespace.serve("iris", model=a_model(f"{number}.onnx"))] = model
        namespace.wait_until_only("iris", list(revisions)[-1])
        relayed = relayed_contract(namespace)

    records, _ = read_records(namespace.get("configmaps", f"--selector={REVISION_LABEL}")["items"])
    assert relayed == records[list(revisions)[-1]].contract
    assert len(revisions) == ROLLOUTS + 1
    eventually(lambda: len(namespace.deployments()) == 2)


@pytest.mark.long
def test_bad_changes_take_no_request_while_the_good_one_is_scaled_and_loses_a_pod(namespace):
    files = {
        "good.onnx": EXAMPLE.onnx,
        "corrupt.onnx": EXAMPLE.onnx[:300],
        "wrong.onnx": SWAPPED.onnx,
        "breaking.onnx": with_renamed_output(),
    }
    refusals = {
        "corrupt.onnx": ("ModelLoadFailed", ["corrupt.onnx"]),
        "wrong.onnx": ("CheckFailed", ["'a-setosa'", 'expected "setosa"', 'got "virginica"']),
        "missing.onnx": ("ModelNotFound", ["missing.onnx"]),
        "breaking.onnx": ("ContractBroken", ["the output 'output_label' is gone"]),
    }
    namespace.upload("models", files)
    good = namespace.serve("iris", model=a_model("good.onnx"))

    with under_load(namespace, {good: EXAMPLE}):
        for key, (reason, words) in refusals.items():
            namespace.apply_service("iris", model=a_model(key))
            namespace.wait_until_stalled("iris", reason)
            described = " ".join(namespace.kubectl("describe", "msvc/iris").stdout.split())
            assert [each for each in words if each not in described] == []
            assert "Traceback" not in described

            namespace.kubectl("scale", "msvc/iris", "--replicas=2")
            doomed, _ = namespace.wait_for_ready_pods("iris", good, 2)
            namespace.kubectl("delete", f"pod/{doomed}", "--wait=false")
            namespace.wait_for_ready_pods("iris", good, 2)
            assert namespace.condition("iris", "Ready")["status"] == "False"
            namespace.kubectl("scale", "msvc/iris", "--replicas=1")

    broken = namespace.status("iris")["wantedRevision"]
    assert f'acceptBreakingRevision: "{broken}"' in described
    accepted = {"acceptBreakingRevision": broken}
    assert namespace.serve("iris", model=a_model("breaking.onnx"), rollout=accepted) == broken
    assert namespace.serve("iris", model=a_model("good.onnx")) == good


def test_an_overwritten_model_never_shares_a_revision_and_causes_no_outage(namespace):
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx})
    revisions = {namespace.serve("iris", model=a_model("model.onnx")): EXAMPLE}

    with under_load(namespace, revisions):
        namespace.upload("models", {"model.onnx": RETRAINED.onnx})
        namespace.kubectl("scale", "msvc/iris", "--replicas=2")
        eventually(
            lambda: namespace.status("iris")["wantedRevision"] not in revisions, 180, interval=0.5
        )
        new = namespace.wait_until_ready("iris")
        revisions[new] = RETRAINED
        namespace.wait_until_only("iris", new)

    assert "Warning PinLost" in " ".join(namespace.kubectl("describe", "msvc/iris").stdout.split())
    assert [each["digest"] for each in namespace.reported_models("iris")] == [RETRAINED.digest]
