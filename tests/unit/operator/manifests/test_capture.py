import json

import pytest

from modelet.spec import InferenceService, InvalidSpec, pod_api
from modelet.spec.revision import revision_of
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.access import refuse_python_beside_credentials
from modelet_operator.manifests.defaults import PodDefaults, SpecDefaults
from modelet_operator.manifests.network_policy import PolicySettings, build_network_policy
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.manifests.settings import SETTINGS_ANNOTATION
from tests.support.resources import a_service
from tests.support.scaling_resources import a_canary

IMAGES = {"cpu_image": "a", "cuda_image": "b", "tensorflow_image": "c", "tabular_image": "d"}
PYTHON = {"adapter": {"output": {"python": {"entrypoint": "adapter:write"}}}}
IDENTITY = {"serviceAccountName": "writer"}
EKS = "eks.amazonaws.com/skip-containers"


def service(capture, *, uri="pvc://models/iris", **spec):
    return InferenceService.parse(a_service(uri=uri, capture=capture and {"uri": capture}, **spec))


def template(service, **defaults):
    defaults = PodDefaults(**IMAGES, spec=SpecDefaults.parse(defaults))
    return build_pod_template(service, "r", defaults)


def claims(pod, container):
    """Each mount of one: the claim, the folder in it, where, and whether it can be written."""
    volumes = {each["name"]: each.get("persistentVolumeClaim") for each in pod["volumes"]}
    return {
        (
            claim["claimName"],
            each.get("subPath", ""),
            each["mountPath"],
            not (each.get("readOnly") or claim.get("readOnly")),
        )
        for each in container["volumeMounts"]
        if (claim := volumes[each["name"]])
    }


def test_a_capture_is_a_revision_of_its_own_and_reaches_a_canary_too():
    wanted = service("s3://logs/iris", canary=a_canary())

    pod, plain = template(wanted.as_canary()), template(service(None))

    settings = json.loads(pod["metadata"]["annotations"][SETTINGS_ANNOTATION])
    assert pod_api.PodSettings.parse(settings).capture == wanted.spec.capture
    assert "capture" not in json.dumps(plain)
    assert revision_of(wanted) != revision_of(service(None))
    graces = [each["spec"]["terminationGracePeriodSeconds"] for each in (pod, plain)]
    assert graces[0] - graces[1] == pod_api.CAPTURE_FLUSH_SECONDS


def test_only_the_server_can_write_to_the_claim():
    pod = template(service("pvc://logs/iris"))["spec"]

    model = ("models", "", "/mnt/modelet/pvc/models", False)
    assert claims(pod, pod["initContainers"][0]) == {model}
    assert claims(pod, pod["containers"][0]) == {model, ("logs", "", "/mnt/modelet-capture", True)}
    assert pod["securityContext"]["fsGroup"] == 65532


def test_a_claim_that_also_has_the_model_is_one_volume_and_the_model_stays_read_only():
    own = {"securityContext": {"fsGroup": 7}}
    pod = template(service("pvc://models/logs/", pod=own))["spec"]

    assert sum("persistentVolumeClaim" in each for each in pod["volumes"]) == 1
    assert claims(pod, pod["containers"][0]) == {
        ("models", "", "/mnt/modelet/pvc/models", False),
        ("models", "logs", "/mnt/modelet-capture/logs", True),
    }
    assert pod["securityContext"]["fsGroup"] == 7


def test_a_claim_that_is_among_the_users_volumes_is_not_added_again():
    def pod(**claim):
        volumes = [{"name": "own", "persistentVolumeClaim": {"claimName": "logs", **claim}}]
        return template(service("pvc://logs/iris", uri="s3://b/m", pod={"volumes": volumes}))[
            "spec"
        ]

    assert [each["name"] for each in pod()["volumes"] if "persistentVolumeClaim" in each] == ["own"]
    assert claims(pod(), pod()["containers"][0]) == {("logs", "", "/mnt/modelet-capture", True)}
    with pytest.raises(InvalidSpec, match="has the capture's claim 'logs' as read-only"):
        pod(readOnly=True)


def test_the_server_gets_the_secret_only_as_private_variables():
    storage = {"secretName": "login", "caBundle": {"configMapName": "roots"}}
    wanted = service("s3://logs/iris", model=PYTHON, runtime={"packages": ["spacy"]})

    pod = template(wanted, storage=storage)["spec"]

    (server,) = pod["containers"]
    assert server["envFrom"] == [{"prefix": "MODELET_PRIVATE_", "secretRef": {"name": "login"}}]
    keys = {
        e["name"]: e["valueFrom"]["secretKeyRef"]["key"] for e in server["env"] if "AWS" in str(e)
    }
    assert keys == pod_api.REGION_VARIABLES  # Or the region of EKS's webhook would win.
    mounted = {each["name"] for each in server["volumeMounts"]}
    assert not any("secret" in each for each in pod["volumes"] if each["name"] in mounted)
    assert "modelet-ca" in mounted
    assert sum(each["name"] == "modelet-ca" for each in pod["volumes"]) == 1


def test_a_server_that_polls_has_the_secret_already():
    polled = {"uri": "s3://b/m", "model": {"versions": {"pollSeconds": 60}}}
    pod = template(service("s3://logs/iris", **polled, storage={"secretName": "login"}))["spec"]

    assert pod["containers"][0]["envFrom"] == [{"secretRef": {"name": "login"}}]


def test_a_workload_identity_reaches_the_server_only_where_no_python_could_use_it():
    def metadata(capture="s3://logs/iris", pod=IDENTITY, **spec):
        wanted = service(capture, uri="s3://b/m", pod=pod, **spec)
        refuse_python_beside_credentials(wanted.spec)
        return template(wanted)["metadata"]

    assert EKS not in metadata()["annotations"]
    assert metadata("az://logs/iris")["labels"]["azure.workload.identity/use"] == "true"
    assert metadata(model=PYTHON, storage={"secretName": "a"})["annotations"][EKS] == "server"
    assert not metadata(model=PYTHON, pod=IDENTITY | {"annotations": {EKS: ""}})["annotations"][EKS]
    for code in ({"model": PYTHON}, {"runtime": {"packages": ["spacy"]}}):
        with pytest.raises(InvalidSpec, match=r"could use the workload identity.*secretName"):
            metadata(**code)


def test_pods_may_reach_the_bucket_while_any_revision_captures_there():
    def may_connect(spec, *templates):
        settings = PolicySettings.parse({"callers": [], "readers": [], "egress": [{}]})
        policy = build_network_policy(Key("ml", "iris"), settings, spec, templates)
        return {} in policy["spec"].get("egress", [])

    capturing = service("s3://logs/iris")
    assert may_connect(capturing.spec)
    assert may_connect(service(None).spec, template(capturing))
    assert not may_connect(service("pvc://logs/iris").spec)
