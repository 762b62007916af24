"""A service that sleeps, is woken at the worst moments, and is changed in its sleep."""

import pytest

from tests.e2e.harness.iris import EXAMPLE, RETRAINED, SLEEPY, SWAPPED, a_model, calls, under_load
from tests.e2e.harness.namespace import POD_START_SECONDS
from tests.support.waiting import eventually

PROBES = ("healthz", "readyz", "v2/health/ready", "v2/models/iris/ready", "v1/models/iris")


@pytest.fixture
def revision(namespace):
    files = {"good.onnx": EXAMPLE.onnx, "wrong.onnx": SWAPPED.onnx, "next.onnx": RETRAINED.onnx}
    namespace.upload("models", files)
    return namespace.serve("iris", model=a_model("good.onnx"), autoscaling=SLEEPY)


@pytest.mark.long
def test_no_request_is_lost_in_five_cycles_whenever_it_arrives(namespace, revision):
    def when(happened):
        return lambda: eventually(happened, POD_START_SECONDS)

    def is_at_zero():
        return namespace.status("iris")["autoscaling"]["replicas"] == 0

    def is_stopping():
        return all("deletionTimestamp" in pod["metadata"] for pod in namespace.pods("iris"))

    def cycle(moment):
        with under_load(namespace, {revision: EXAMPLE}, once=moment):
            namespace.wait_until_awake("iris")

    cycle(lambda: namespace.wait_until_asleep("iris"))
    # This one may be in time to call the sleep off, so it is not counted on.
    cycle(when(lambda: namespace.is_routed_to_activator("iris")))
    for has_happened in (is_at_zero, is_stopping, is_at_zero, lambda: not namespace.pods("iris")):
        before = namespace.wakes("iris")
        with under_load(namespace, {revision: EXAMPLE}, once=when(has_happened)):
            eventually(lambda before=before: namespace.wakes("iris") > before, interval=0.5)
            namespace.wait_until_awake("iris")

    assert namespace.wakes("iris") >= 5
    assert "Unavailable" not in dict(namespace.events("iris"))


@pytest.mark.long
def test_probes_let_it_sleep_and_a_change_at_zero_passes_the_gate(namespace, revision):
    caller = namespace.caller
    with caller.load("http://iris/v2/models/iris/ready", None, on="probing") as probes:
        namespace.wait_until_asleep("iris")
        caller.give("probing")
        assert [caller.send(f"http://iris/{path}").status for path in PROBES] == [200] * 5
        assert caller.send("http://iris/metrics").status == 404
        assert namespace.wakes("iris") == 0

        namespace.apply_service("iris", model=a_model("wrong.onnx"), autoscaling=SLEEPY)
        namespace.wait_until_stalled("iris", "CheckFailed")
        assert namespace.condition("iris", "Available")["reason"] == "ScaledToZero"
        assert namespace.wakes("iris") == 0
        with under_load(namespace, {revision: EXAMPLE}, once=lambda: None):
            namespace.wait_until_awake("iris")
        namespace.wait_for_reason("iris", "Available", "True", "ScaledToZero")
    assert {each.reply.status for each in probes} == {200}

    new = namespace.serve("iris", model=a_model("next.onnx"), autoscaling=SLEEPY)
    namespace.wait_until_asleep("iris")
    assert (new != revision, namespace.wakes("iris")) == (True, 1)
    assert caller.send("http://iris/v1/models/iris").json()["model_version_status"]
    assert namespace.wakes("iris") == 1

    namespace.upload("models", {"next.onnx": b"Not a model."})
    refusal = caller.send(*calls()[0], wakes=True)
    assert (refusal.status, "ModelLoadFailed" in refusal.text) == (503, True)
    assert "next.onnx" not in refusal.text
    namespace.wait_for_reason("iris", "Available", "False", "ModelLoadFailed")
    namespace.upload("models", {"next.onnx": RETRAINED.onnx})
    RETRAINED.assert_gave(caller.send(*calls()[0], wakes=True))
    new = namespace.wait_until_ready("iris")
    namespace.wait_until_asleep("iris")

    namespace.apply_service("iris", model=a_model("next.onnx"))
    with under_load(namespace, {new: RETRAINED}, once=lambda: None):
        namespace.wait_until_awake("iris")
    RETRAINED.assert_gave(caller.send(*calls()[0]))
