"""A canary from its start to its promotion, beside a stable pod that is never restarted."""

from collections import Counter

import pytest

from tests.e2e.harness.iris import EXAMPLE, RETRAINED, SWAPPED, a_model, calls, under_load

STABLE = a_model("stable.onnx")


def apply_canary(namespace, key, percent):
    canary = {"percent": percent, "model": {"uri": f"configmap://models/{key}"}}
    namespace.apply_service("iris", model=STABLE, canary=canary)


def serve_canary(namespace, percent):
    apply_canary(namespace, "next.onnx", percent)
    namespace.wait_until_ready("iris")
    namespace.wait_for_reason("iris", "CanaryServing", "True", "Serving")
    return namespace.status("iris")["canary"]["servingRevision"]


def answers(namespace, revisions, call, count):
    """How many each revision gave, on one connection."""
    tally = Counter()
    for reply, times in namespace.caller.series(*call, count).items():
        revisions[reply.revision].assert_gave(reply)
        tally[reply.revision] += times
    return tally


def pod_of(namespace, revision):
    (name,) = namespace.wait_for_ready_pods("iris", revision, 1)
    return namespace.get(f"pod/{name}")


@pytest.mark.long
def test_it_passes_the_gate_gets_its_share_may_die_and_is_promoted(namespace):
    files = {"stable.onnx": EXAMPLE.onnx, "wrong.onnx": SWAPPED.onnx, "next.onnx": RETRAINED.onnx}
    namespace.upload("models", files)
    stable = namespace.serve("iris", model=STABLE)
    revisions, pod = {stable: EXAMPLE}, pod_of(namespace, stable)["metadata"]["name"]

    with under_load(namespace, revisions):
        apply_canary(namespace, "wrong.onnx", 10)
        assert "The canary" in namespace.wait_until_stalled("iris", "CheckFailed")["message"]
        canary = serve_canary(namespace, 10)
        revisions[canary] = RETRAINED
        answers(namespace, revisions, calls()[0], 300)  # Long enough for each caller to meet it.

    for call in calls():
        tally = answers(namespace, revisions, call, 2000)
        print(call[0], tally)
        assert 160 <= tally[canary] <= 240
    url, body = calls()[0]
    pinned = url.replace(":predict", "/versions/1:predict"), body
    assert answers(namespace, revisions, pinned, 200) == {stable: 200}

    assert serve_canary(namespace, 50) == canary
    assert 160 <= answers(namespace, revisions, calls()[0], 400)[canary] <= 240
    with under_load(namespace, revisions):
        doomed = pod_of(namespace, canary)["metadata"]["name"]
        namespace.kubectl("delete", f"pod/{doomed}", "--force", "--grace-period=0")
        pod_of(namespace, canary)
        (container,) = namespace.get(f"pod/{pod}")["status"]["containerStatuses"]
        assert (container["ready"], container["restartCount"]) == (True, 0)

        promoted = namespace.serve("iris", model=a_model("next.onnx"))
        revisions[promoted] = RETRAINED
        namespace.wait_until_only("iris", promoted)

    assert "canary" not in namespace.status("iris")
    assert [each["metadata"]["name"] for each in namespace.get("services")["items"]] == ["iris"]
