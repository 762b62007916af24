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


def a_store_in_the_pod(image):
    """An init container fills a volume, and a sidecar serves that at port 7000."""
    own = {"image": image, "volumeMounts": [{"name": "store", "mountPath": "/store"}]}
    mounts = [*own["volumeMounts"], {"name": "models", "mountPath": "/models"}]
    fill = {"name": "fill", "command": ["cp", "/models/model.onnx", "/store"]}
    serve = "trap exit TERM; python -m http.server 7000 --directory /store & wait"
    store = {"name": "store", "command": ["sh", "-c", serve]}
    probe = {"tcpSocket": {"port": 7000}, "periodSeconds": 1, "failureThreshold": 120}
    return {
        "volumes": [
            {"name": "store", "emptyDir": {}},
            {"name": "models", "configMap": {"name": "models"}},
        ],
        "initContainers": [own | fill | {"volumeMounts": mounts}],
        "sidecars": [own | store | {"startupProbe": probe}],
    }


def test_scaling_pods_with_a_sidecar_up_and_down_under_load_fails_no_request(
    namespace, installation
):
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx})
    pod = a_store_in_the_pod(installation.image("cpu"))
    revision = namespace.serve("iris", model={"uri": "http://127.0.0.1:7000/model.onnx"}, pod=pod)
    assert namespace.reported_models("iris")[0]["digest"].startswith("sha256:")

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
