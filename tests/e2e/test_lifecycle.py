import pytest

from tests.e2e.harness.installation import CRD, NAMESPACE
from tests.e2e.harness.iris import EXAMPLE, REQUEST, SLEEPY, predict_url, under_load
from tests.support.checkout import copy_of_checkout
from tests.support.paths import IRIS
from tests.support.waiting import eventually

KINDS = "configmaps,deployments,endpointslices,poddisruptionbudgets,pods,replicasets,services"
READ_MARK = "import modelet; print(getattr(modelet, 'MARK', 'original'))"


def everything_in(namespace):
    return set(namespace.kubectl("get", KINDS, "--output=name").stdout.split())


def test_deleting_a_service_removes_all_that_was_made_for_it(namespace):
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx})
    eventually(lambda: namespace.get("configmap/kube-root-ca.crt"))
    before = everything_in(namespace)
    namespace.serve("iris", model={"uri": "configmap://models/model.onnx"})
    assert everything_in(namespace) > before

    namespace.kubectl("delete", "msvc/iris")

    def restored():
        assert everything_in(namespace) == before
        return True

    eventually(restored, 120, interval=0.5)


@pytest.mark.alone
def test_installing_a_changed_checkout_replaces_the_operator_and_restarts_no_model(
    installation, namespace, tmp_path
):
    namespace.kubectl("apply", "--kustomize", IRIS)
    old = namespace.wait_until_ready("iris")
    (pod,) = namespace.pods("iris")
    assert installation.python(READ_MARK) == "original"
    checkout = copy_of_checkout(tmp_path)
    with (checkout / "runtime/modelet/__init__.py").open("a") as source:
        source.write("MARK = 'changed'\n")

    crd = checkout / "charts/modelet/templates/crd.yaml"
    crd.write_text(crd.read_text().replace("How many pods serve", "MARK pods serve"))

    with under_load(namespace, {old: EXAMPLE}):
        installation.install(checkout)
        # The new operator has dealt with the service once it says this.
        namespace.wait_for_reason("iris", "UpToDate", "False", "OlderImage")

    assert installation.python(READ_MARK) == "changed"
    assert "MARK pods serve" in namespace.kubectl("get", CRD, "--output=json").stdout
    assert namespace.wait_until_ready("iris") == old
    assert [each["metadata"]["uid"] for each in namespace.pods("iris")] == [pod["metadata"]["uid"]]

    namespace.kubectl("annotate", "msvc/iris", "serving.modelet.dev/refresh=1")

    eventually(lambda: namespace.status("iris")["wantedRevision"] != old)
    namespace.wait_until_only("iris", namespace.wait_until_ready("iris"))
    (pod,) = namespace.pods("iris")
    mark = namespace.kubectl("exec", pod["metadata"]["name"], "--", "python", "-c", READ_MARK)
    assert mark.stdout == "changed\n"
    assert namespace.condition("iris", "UpToDate")["status"] == "True"


@pytest.mark.alone
def test_models_outlive_an_uninstall_and_their_namespace_can_still_be_deleted(
    installation, namespace
):
    namespace.kubectl("apply", "--kustomize", IRIS)
    namespace.wait_until_ready("iris")
    namespace.upload("models", {"model.onnx": EXAMPLE.onnx})
    namespace.serve("sleeper", model={"uri": "configmap://models/model.onnx"}, autoscaling=SLEEPY)
    caller = namespace.caller
    namespace.wait_until_asleep("sleeper")

    installation.uninstall()

    EXAMPLE.assert_gave(caller.send(predict_url("sleeper"), REQUEST))
    assert namespace.condition("sleeper", "Wakeable")["reason"] == "Uninstalled"
    assert not namespace.is_routed_to_activator("sleeper")
    lease = installation.cluster.kubectl("get", "leases", "-n", NAMESPACE, "--output=yaml").stdout
    assert "renewTime" in lease
    assert "holderIdentity" not in lease
    EXAMPLE.assert_gave(caller.first_reply(predict_url("iris"), REQUEST))
    assert namespace.get("msvc/iris")
    namespace.kubectl("delete", "namespace", namespace.name, "--timeout=120s")
