"""Whatever keeps a model from serving is in the status, in plain words."""

import pytest

from tests.support.operator import pod_states
from tests.support.resources import a_service
from tests.support.waiting import eventually

CORRUPT = pod_states.load_failed("ModelLoadFailed", "iris.onnx is not an ONNX model.")


def test_a_model_that_cannot_load_is_never_ready(namespace):
    revision = namespace.apply(a_service())

    namespace.report_next(revision, CORRUPT)

    assert "iris.onnx is not an ONNX model." in namespace.wait_for(
        "Ready", "False", "ModelLoadFailed"
    )
    assert namespace.condition("Available")["status"] == "False"
    assert "servingRevision" not in namespace.status()


def test_ready_is_lost_when_a_replacement_pod_cannot_load_and_comes_back_with_it(namespace):
    revision = namespace.serve(a_service())
    (pod,) = namespace.pods()

    namespace.api.delete(namespace.path("pods", pod["metadata"]["name"]))
    namespace.wait_for("Ready", "False", "NoReadyPods")
    namespace.report_next(revision, pod_states.fetch_failed("ModelNotFound", "It is gone."))

    assert namespace.wait_for("Ready", "False", "ModelNotFound") == "It is gone."
    assert namespace.condition("Available")["status"] == "False"
    assert namespace.sizes() == {revision: 1}
    namespace.roll_out(revision)
    assert "Unavailable" in namespace.events()


def test_an_image_that_cannot_be_pulled_is_named(namespace):
    revision = namespace.apply(a_service(runtime={"image": "localhost/missing:1"}))

    namespace.report_next(revision, pod_states.cannot_start("ErrImagePull", "manifest unknown"))

    message = namespace.wait_for("Stalled", "True", "ImagePullFailed")
    assert "localhost/missing:1 cannot be pulled: manifest unknown." in message


def test_a_missing_config_map_is_named_until_it_is_created(namespace):
    revision = namespace.apply(a_service(uri="configmap://iris-model/model.onnx"))

    assert "'iris-model' does not exist" in namespace.wait_for(
        "Stalled", "True", "ConfigMapNotFound"
    )

    assert namespace.sizes() == {revision: 0}

    namespace.kubectl("create", "configmap", "iris-model")
    namespace.wait_for("Stalled", "False", "RollingOut")
    assert namespace.sizes() == {revision: 1}


def test_a_missing_ca_bundle_and_then_a_missing_secret_are_named(namespace):
    storage = {"secretName": "s3-login", "caBundle": {"configMapName": "corp-ca"}}
    revision = namespace.apply(a_service(uri="s3://models/iris", storage=storage))
    assert "'corp-ca' does not exist" in namespace.wait_for("Stalled", "True", "ConfigMapNotFound")

    namespace.kubectl("create", "configmap", "corp-ca")
    waiting = pod_states.cannot_start("CreateContainerConfigError", 'secret "s3-login" not found')
    namespace.report_next(revision, waiting)

    assert "'s3-login' does not exist" in namespace.wait_for("Stalled", "True", "SecretNotFound")


def test_a_missing_claim_is_named(namespace):
    namespace.apply(a_service(uri="pvc://models/iris.onnx"))

    assert "'models' does not exist" in namespace.wait_for("Stalled", "True", "ClaimNotFound")


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        (
            {"pod": {"tolerations": [{"operater": "Exists"}]}},
            "spec.pod.tolerations[0].operater: unkn",
        ),
        ({"pod": {"env": [{"name": "A", "valeu": "1"}]}}, 'spec.pod.env[name="A"].valeu: unknown'),
        ({"pod": {"env": [{"name": "A", "value": 1}]}}, "value: expected string, got 1."),
        (
            {"pod": {"volumeMounts": [{"name": "x", "mountPath": "/x"}]}},
            'spec.pod.volumeMounts[0].name: Not found: "x".',
        ),
        ({"pod": {"labels": {"team": "not valid"}}}, 'spec.pod.labels: Invalid value: "not valid"'),
        ({"resources": {"requests": {"cpu": 2}, "limits": {"cpu": 1}}}, "spec.resources.requests"),
    ],
    ids=["toleration", "env", "number in env", "mount", "label", "request above limit"],
)
def test_a_mistake_that_only_the_deployment_reveals_is_told_in_the_users_terms(
    namespace, spec, words
):
    namespace.apply(a_service(**spec))

    message = namespace.wait_for("Stalled", "True", "InvalidSpec")

    assert message.count(words) == 1
    assert "spec.template" not in message
    assert namespace.names("deployments") | namespace.names("configmaps") == set()


def test_a_typo_in_pod_leaves_the_old_revision_serving_and_scalable(namespace):
    old = namespace.serve(a_service())

    namespace.apply(a_service(replicas=2, pod={"securityContext": {"runAsUsr": 1000}}))

    assert f"Revision {old} goes on serving" in namespace.wait_for("Stalled", "True", "InvalidSpec")
    assert namespace.sizes() == {old: 2}


def test_a_pod_that_the_cluster_does_not_admit_says_why(namespace):
    namespace.apply(a_service(pod={"securityContext": {"runAsNonRoot": False}}))

    assert 'violates PodSecurity "restricted' in namespace.wait_for(
        "Stalled", "True", "PodRejected"
    )


def test_a_full_quota_is_named(namespace):
    namespace.kubectl("create", "quota", "no-pods", "--hard=pods=0")
    eventually(lambda: namespace.api.get(namespace.path("resourcequotas", "no-pods"))["status"])

    namespace.apply(a_service())

    assert "no-pods" in namespace.wait_for("Stalled", "True", "QuotaExceeded")
