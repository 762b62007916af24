"""Users' code runs beside a store's credentials only if its model polls that store."""

import json

import pytest

from modelet.spec import InferenceService, InvalidSpec
from modelet_operator.manifests.access import refuse_python_beside_credentials
from modelet_operator.manifests.defaults import PodDefaults, SpecDefaults
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.render import render
from tests.support.resources import a_service, several

IMAGES = {
    "cpu_image": "cpu:1",
    "cuda_image": "cuda:1",
    "tensorflow_image": "tf:1",
    "tabular_image": "tabular:1",
}
DEFAULTS = PodDefaults(**IMAGES)
LOGIN = {"storage": {"secretName": "login"}}
POLLED = {"versions": {"pollSeconds": 60}}
PYTHON = {"adapter": {"output": {"python": {"entrypoint": "adapter:write"}}}}
S3 = {"uri": "s3://b/m"}
EKS, AKS = "eks.amazonaws.com/skip-containers", "azure.workload.identity/skip-containers"


def service(*models, **spec):
    named = ({"name": f"m{index}", **model} for index, model in enumerate(models))
    return InferenceService.parse(several(*named, **spec))


def secrets(service):
    """Those that reach the init container and the server, as variables or as files."""
    pod = build_pod_template(service, "r", DEFAULTS)["spec"]
    volumes = {each["name"]: each.get("secret", {}).get("secretName") for each in pod["volumes"]}
    return [
        {each["secretRef"]["name"] for each in container.get("envFrom", [])}
        | {volumes[each["name"]] for each in container["volumeMounts"]} - {None}
        for container in (*pod["initContainers"], *pod["containers"])
    ]


def skipped(service):
    annotations = build_pod_template(service, "r", DEFAULTS)["metadata"]["annotations"]
    return {name: annotations[name] for name in (EKS, AKS) if name in annotations}


@pytest.mark.parametrize(
    "models",
    [
        [S3],
        [S3 | PYTHON],
        [S3 | {"versions": {"latest": 2}}],
        [S3 | {"digest": f"sha256:{'0' * 64}"}],
        [{"uri": "gs://b/m"}, {"uri": "az://b/m"}, {"uri": "hf://a/b"}],
        [S3, {"uri": "pvc://models/m"} | POLLED],
    ],
)
def test_a_server_that_polls_no_bucket_gets_no_secret(models):
    assert secrets(service(*models, **LOGIN)) == [{"login"}, set()]


def test_a_server_that_polls_gets_the_stores_secret_but_no_registrys():
    pulls = {"imagePullSecrets": [{"name": "pull"}]}
    both = service(S3 | POLLED | PYTHON, {"uri": "oci://host.io/m"}, pod=pulls, **LOGIN)

    assert secrets(both) == [{"login", "pull"}, {"login"}]


@pytest.mark.parametrize("canary_polls", [True, False])
def test_a_canary_and_its_stable_model_are_each_judged_alone(canary_polls):
    own, other = (POLLED, {}) if canary_polls else ({}, POLLED)
    canary = {"percent": 10, "model": {"uri": "s3://b/next"} | own | PYTHON}
    stable = InferenceService.parse(a_service(**S3, model=other, canary=canary, **LOGIN))

    for pods, polls in ((stable.as_canary(), canary_polls), (stable, not canary_polls)):
        assert secrets(pods)[1] == ({"login"} if polls else set())
        assert skipped(pods) == ({} if polls else {EKS: "server"})


@pytest.mark.parametrize(
    ("models", "annotations"),
    [
        ([S3], {EKS: "server"}),
        ([{"uri": "az://b/m"}], {AKS: "server"}),
        ([S3, S3 | POLLED], {}),
        ([S3 | POLLED, {"uri": "az://b/m"}], {AKS: "server"}),
        ([{"uri": "pvc://models/m"} | PYTHON], {}),
    ],
)
def test_a_clouds_webhook_skips_the_server_if_only_the_fetch_needs_its_identity(
    models, annotations
):
    assert skipped(service(*models)) == annotations


def test_the_users_own_list_of_skipped_containers_is_kept_and_an_empty_one_skips_none():
    def with_own(value):
        pod = {"annotations": {EKS: value, AKS: value}}
        return skipped(service(S3, {"uri": "az://b/m"}, pod=pod))

    assert with_own("proxy") == {EKS: "proxy,server", AKS: "proxy;server"}
    assert with_own("") == {EKS: "", AKS: ""}


@pytest.mark.parametrize(("model", "ours"), [(S3, ",server"), (S3 | POLLED, "")])
def test_the_users_containers_get_nothing_that_opens_the_store_unless_asked(model, ours):
    pod = {"initContainers": [{"name": "setup"}], "sidecars": [{"name": "proxy"}]}
    made = service(model, pod=pod, **LOGIN)

    *users, _ = build_pod_template(made, "r", DEFAULTS)["spec"]["initContainers"]

    assert [each.keys() & {"env", "envFrom", "volumeMounts"} for each in users] == [set(), set()]
    assert skipped(made) == {EKS: f"setup,proxy{ours}"}
    asked = service(model, pod=pod | {"annotations": {EKS: "setup"}})
    assert skipped(asked) == {EKS: f"setup{ours}"}


@pytest.mark.parametrize("login", [LOGIN, {"pod": {"serviceAccountName": "reader"}}])
@pytest.mark.parametrize("python", [S3, {"uri": "pvc://models/m"} | POLLED])
def test_python_is_refused_beside_another_model_that_polls_with_credentials(login, python):
    models = (S3 | POLLED, python | PYTHON)
    from_the_chart = PodDefaults(**IMAGES, spec=SpecDefaults.from_json(json.dumps(login)))

    for mixed, defaults in (
        (service(*models, **login), DEFAULTS),
        (service(*models), from_the_chart),
    ):
        with pytest.raises(InvalidSpec, match=r"models\[1\].adapter.*for 'm0'. Move 'm1' to"):
            render(mixed, "ml", defaults)


@pytest.mark.parametrize(
    ("models", "login"),
    [
        ([S3 | POLLED, S3 | PYTHON], {}),
        ([S3 | POLLED, S3 | POLLED | PYTHON], LOGIN),
        ([S3 | POLLED | PYTHON, S3], LOGIN),
        ([S3, S3 | PYTHON], LOGIN),
    ],
)
def test_other_mixes_are_admitted(models, login):
    assert render(service(*models, **login), "ml", DEFAULTS)


@pytest.mark.parametrize(
    "made",
    [
        service(S3 | {"allowPickle": True}, **LOGIN),
        service(S3, runtime={"packages": ["catboost"]}, **LOGIN),
    ],
    ids=["a pickle", "packages"],
)
def test_a_model_that_runs_code_gets_no_credentials(made):
    assert secrets(made) == [{"login"}, set()]
    assert skipped(made) == {EKS: "server"}


def test_only_the_container_that_installs_is_told_of_the_package_index():
    names = ["UV_DEFAULT_INDEX", "UV_INDEX_CORP_PASSWORD", "PIP_INDEX_URL", "OTHER"]
    env = [{"name": name, "value": "x"} for name in names]
    bundle = {"caBundle": {"configMapName": "ca"}}
    made = service({}, runtime={"packages": ["a"]}, pod={"env": env}, storage=bundle)

    pod = build_pod_template(made, "r", DEFAULTS)["spec"]

    given = [[e["name"] for e in each["env"]] for each in pod["initContainers"] + pod["containers"]]
    assert given == [[*names, "MODELET_CONTRACT_SOURCE", "MODELET_CA_BUNDLE"], ["OTHER"]]


def test_a_pickle_is_refused_beside_the_credentials_that_another_model_polls_with():
    with pytest.raises(InvalidSpec, match=r"models\[1\].allowPickle"):
        refuse_python_beside_credentials(service(S3 | POLLED, {"allowPickle": True}, **LOGIN).spec)
