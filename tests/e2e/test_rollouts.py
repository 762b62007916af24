from tests.e2e.harness.caller import assert_all_answered
from tests.e2e.harness.iris import EXAMPLE, REQUEST, RETRAINED, predict_url
from tests.e2e.harness.namespace import POD_START_SECONDS
from tests.support.waiting import eventually

URL = predict_url("iris")


def a_model(key):
    return {"uri": f"configmap://models/{key}"}


def wait_for_replicas(namespace, count):
    def settled():
        assert len(namespace.pods("iris")) == namespace.status("iris")["readyReplicas"] == count
        return True

    eventually(settled, POD_START_SECONDS, interval=0.5)


def test_changing_the_model_under_load_fails_no_request(namespace):
    namespace.upload("models", {"old.onnx": EXAMPLE.onnx, "new.onnx": RETRAINED.onnx})
    old = namespace.serve("iris", model=a_model("old.onnx"))

    with namespace.caller.load(URL, REQUEST) as outcomes:
        new = namespace.serve("iris", model=a_model("new.onnx"))
        namespace.wait_until_only("iris", new)

    assert new != old
    assert_all_answered(outcomes, {old: EXAMPLE, new: RETRAINED})


def test_a_broken_model_takes_no_request_and_describe_says_why(namespace):
    namespace.upload("models", {"good.onnx": EXAMPLE.onnx, "broken.onnx": EXAMPLE.onnx[:300]})
    good = namespace.serve("iris", model=a_model("good.onnx"))

    with namespace.caller.load(URL, REQUEST) as outcomes:
        namespace.apply_service("iris", model=a_model("broken.onnx"))
        cause = namespace.wait_until_stalled("iris", "ModelLoadFailed")["message"]

    assert_all_answered(outcomes, {good: EXAMPLE})
    assert "broken.onnx" in cause
    assert "Traceback" not in cause
    assert " ".join(cause.split()) in " ".join(namespace.kubectl("describe", "msvc").stdout.split())
    assert namespace.condition("iris", "Ready")["status"] == "False"
    assert namespace.condition("iris", "Available")["status"] == "True"

    assert namespace.serve("iris", model=a_model("good.onnx")) == good


def test_scaling_up_and_down_under_load_fails_no_request(namespace):
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx})
    revision = namespace.serve("iris", model=a_model("model.onnx"))

    with namespace.caller.load(URL, REQUEST) as outcomes:
        for count in (2, 1):
            namespace.kubectl("scale", "msvc/iris", f"--replicas={count}")
            wait_for_replicas(namespace, count)

    assert_all_answered(outcomes, {revision: EXAMPLE})


def test_a_replaced_file_is_served_only_after_a_refresh(namespace):
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx})
    old = namespace.serve("iris", model=a_model("model.onnx"))
    namespace.upload("models", {"model.onnx": RETRAINED.onnx})
    EXAMPLE.assert_gave(namespace.caller.first_reply(URL, REQUEST))

    namespace.kubectl("annotate", "msvc/iris", "serving.modelet.dev/refresh=1")

    eventually(lambda: namespace.status("iris")["wantedRevision"] != old)
    namespace.wait_until_only("iris", namespace.wait_until_ready("iris"))
    RETRAINED.assert_gave(namespace.caller.send(URL, REQUEST))
