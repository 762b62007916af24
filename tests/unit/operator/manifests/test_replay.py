import pytest

from modelet.spec import InferenceService, InvalidSpec, pod_api
from modelet_operator.manifests.access import refuse_python_beside_credentials
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.manifests.settings import uris_in
from tests.support.resources import a_service

DEFAULTS = PodDefaults(cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="d")
PYTHON = {"adapter": {"output": {"python": {"entrypoint": "adapter:write"}}}}
POLLED = {"versions": {"pollSeconds": 5}}
IDENTITY = {"serviceAccountName": "reader"}
EKS = "eks.amazonaws.com/skip-containers"


def service(uri, model=None, **spec):
    model = {"replay": {"uri": uri}, **(model or {})}
    return InferenceService.parse(a_service(uri="pvc://models/iris", model=model, **spec))


def template(*arguments, **spec):
    return build_pod_template(service(*arguments, **spec), "r", DEFAULTS)


def test_only_a_server_that_polls_gets_the_buckets_secret_and_keeps_it_from_users_code():
    def logins(model):
        pod = template("s3://logs", PYTHON | model, storage={"secretName": "s"})["spec"]
        return [each.get("envFrom") for each in (*pod["initContainers"], *pod["containers"])]

    secret = {"secretRef": {"name": "s"}}
    assert logins({}) == [[secret], None]
    assert logins(POLLED) == [[secret], [{"prefix": pod_api.PRIVATE_PREFIX, **secret}]]


def test_a_workload_identity_never_reaches_a_server_that_runs_users_code():
    def skipped(model):
        return template("s3://logs", model, pod=IDENTITY)["metadata"]["annotations"].get(EKS)

    assert (skipped({}), skipped(POLLED)) == ("server", None)
    refuse_python_beside_credentials(service("s3://logs", PYTHON, pod=IDENTITY).spec)
    with pytest.raises(InvalidSpec, match=r"spec.model.replay.uri: the service's Python"):
        refuse_python_beside_credentials(service("s3://logs", PYTHON | POLLED, pod=IDENTITY).spec)


def test_the_claim_of_the_records_is_one_volume_and_is_read_only_for_replay():
    pod = template("pvc://logs/iris", capture={"uri": "pvc://logs/iris"})["spec"]
    claims = {
        e["name"]: e["persistentVolumeClaim"]
        for e in pod["volumes"]
        if "persistentVolumeClaim" in e
    }
    (name,) = (name for name, claim in claims.items() if claim["claimName"] == "logs")
    mounts = (each for each in pod["containers"][0]["volumeMounts"] if each["name"] == name)
    assert {each["mountPath"]: each.get("readOnly") for each in mounts} == {
        "/mnt/modelet/pvc/logs": True,
        str(pod_api.CAPTURE_FOLDER): None,
    }


def test_the_bucket_counts_for_the_network_policy_and_a_plain_path_is_refused():
    assert "s3://logs" in uris_in(template("s3://logs"))
    assert "s3://logs" in service("s3://logs").spec.uris
    with pytest.raises(InvalidSpec, match=r"spec.model.replay.uri: must be s3://"):
        template("logs")
