import json
from dataclasses import replace

import pytest

from modelet.spec import InferenceService, InvalidSpec, pod_api
from modelet.spec.group import SETTINGS_ANNOTATION
from modelet.spec.uri import parse_uri
from modelet_operator.manifests.defaults import PodDefaults, SpecDefaults
from modelet_operator.manifests.names import revision_name
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.reconcile.api_errors import gated_fields
from tests.support.resources import MODEL_URI, a_service, requiring, several

SOURCE = pod_api.CONTRACT_SOURCE_VARIABLE
DEFAULTS = PodDefaults(
    cpu_image="cpu:1",
    cuda_image="cuda:1",
    tensorflow_image="tf:1",
    tabular_image="tabular:1",
    gpu_runtime_class="nvidia",
)


def template(defaults=DEFAULTS, **changes):
    return build_pod_template(InferenceService.parse(a_service(**changes)), "0123abcd", defaults)


def others_than_source(container):
    return [each for each in container["env"] if each["name"] != SOURCE]


def containers(pod):
    return [*pod["initContainers"], *pod["containers"]]


def volume_at(pod, container, folder):
    (mount,) = (each for each in container["volumeMounts"] if each["mountPath"] == str(folder))
    (volume,) = (each for each in pod["volumes"] if each["name"] == mount["name"])
    return volume | mount


@pytest.mark.parametrize(
    ("adapter", "policy"),
    [
        ({"output": {"python": {"entrypoint": "adapter:write"}}}, "File"),
        ({"output": {"classification": {}}}, "FallbackToLogsOnError"),
    ],
)
def test_the_log_of_a_python_adapter_stays_out_of_the_termination_message(adapter, policy):
    (server,) = template(model={"adapter": adapter})["spec"]["containers"]
    assert server["terminationMessagePolicy"] == policy


def test_both_containers_find_the_settings_and_no_default_is_frozen_into_them():
    built = template(gpu={"products": ["L4"]}, model={"inference": {"maxBatchSize": 8}})

    for container in containers(built["spec"]):
        volume = volume_at(built["spec"], container, pod_api.SETTINGS_FILE.parent)
        item, namespace = volume["downwardAPI"]["items"]
        assert namespace == {
            "path": pod_api.NAMESPACE_FILE.name,
            "fieldRef": {"fieldPath": "metadata.namespace"},
        }
        assert item["path"] == pod_api.SETTINGS_FILE.name
        annotation = item["fieldRef"]["fieldPath"].split("'")[1]
        assert json.loads(built["metadata"]["annotations"][annotation]) == {
            "format": 1,
            "name": "iris",
            "revision": "0123abcd",
            "models": [{"uri": MODEL_URI, "inference": {"maxBatchSize": 8}}],
            "gpu": {"count": 1, "allowCpuFallback": False},
        }


@pytest.mark.parametrize(
    ("uri", "source"),
    [
        ("pvc://models/a/b", {"persistentVolumeClaim": {"claimName": "models", "readOnly": True}}),
        ("configmap://models/m.onnx", {"configMap": {"name": "models"}}),
    ],
)
def test_the_models_volume_is_mounted_whole_and_read_only(uri, source):
    pod, folder = template(uri=uri)["spec"], pod_api.mount_point(parse_uri(uri))

    for container in containers(pod):
        assert volume_at(pod, container, folder) == source | {
            "name": "modelet-source-0",
            "mountPath": str(folder),
            "readOnly": True,
        }


def test_several_models_get_one_volume_for_each_claim_and_config_map():
    uris = ["pvc://a/x", "configmap://a/k", "pvc://a/y", MODEL_URI, "pvc://b.c"]
    document = several(*({"name": str(n), "uri": uri} for n, uri in enumerate(uris)))

    pod = build_pod_template(InferenceService.parse(document), "r", DEFAULTS)["spec"]

    assert sum(each["name"].startswith("modelet-source") for each in pod["volumes"]) == 3
    for container in containers(pod):
        a, config_map, b = (
            volume_at(pod, container, pod_api.mount_point(parse_uri(uris[n]))) for n in (2, 1, 4)
        )
        assert [each["persistentVolumeClaim"]["claimName"] for each in (a, b)] == ["a", "b.c"]
        assert config_map["configMap"] == {"name": "a"}


def test_a_pod_is_given_the_models_in_order_and_time_for_the_slowest_to_answer():
    slow = {"name": "a", "inference": {"timeoutSeconds": 600}}
    document = several("z", slow, tensorflowServing={"tensorEncoding": "Content"})

    built = build_pod_template(InferenceService.parse(document), "r", DEFAULTS)

    text = built["metadata"]["annotations"]["serving.modelet.dev/settings"]
    settings = pod_api.PodSettings.parse(json.loads(text))
    assert [model.name for model in settings.models] == ["z", "a"]
    assert settings.tensorflow_serving.tensor_encoding == "Content"
    assert built["spec"]["terminationGracePeriodSeconds"] > 600


def test_a_pod_gets_no_token_no_service_links_and_no_writable_root():
    pod = template()["spec"]

    assert pod["automountServiceAccountToken"] is False
    assert pod["enableServiceLinks"] is False
    assert [each["securityContext"]["readOnlyRootFilesystem"] for each in containers(pod)] == [
        True,
        True,
    ]


def test_a_cpu_pod_has_nothing_of_the_gpu_setup():
    pod = template()["spec"]

    assert {container["image"] for container in containers(pod)} == {"cpu:1"}
    assert not pod.keys() & {"affinity", "tolerations", "runtimeClassName"}


def test_only_the_server_gets_the_gpus():
    pod = template(gpu={"count": 2}, resources={"limits": {"cpu": 4}})["spec"]

    fetch, server = containers(pod)
    built_in = {"requests": {"memory": "256Mi"}}
    assert fetch["resources"] == built_in | {"limits": {"cpu": 4}}
    assert server["resources"] == built_in | {"limits": {"cpu": 4, "nvidia.com/gpu": 2}}
    assert (server["image"], pod["runtimeClassName"]) == ("cuda:1", "nvidia")


def test_every_field_of_pod_reaches_the_template():
    as_given = {
        "nodeSelector": {"zone": "a"},
        "tolerations": [{"key": "spot", "operator": "Exists"}],
        "topologySpreadConstraints": [{"topologyKey": "zone"}],
        "serviceAccountName": "reader",
        "priorityClassName": "high",
        "runtimeClassName": "gvisor",
        "schedulerName": "gang",
        "resourceClaims": [{"name": "nic", "resourceClaimName": "nic"}],
        "terminationGracePeriodSeconds": 600,
        **requiring({"zone": "a"}),
    }
    mount = {"name": "scratch", "mountPath": "/tmp"}
    merged = {
        "labels": {"team": "vision"},
        "annotations": {"owner": "vision"},
        "env": [{"name": "A", "value": "1"}],
        "envFrom": [{"secretRef": {"name": "a"}}],
        "initContainers": [{"name": "setup", "securityContext": {"runAsUser": 5}}],
        "sidecars": [{"name": "proxy"}],
        "volumes": [{"name": "scratch", "emptyDir": {"medium": "Memory"}}],
        "volumeMounts": [mount],
        "securityContext": {"fsGroup": 2000},
        "imagePullSecrets": [{"name": "ours"}, {"name": "shared"}],
    }
    fields = InferenceService.model_json_schema()["$defs"]["Pod"]["properties"]
    assert (as_given | merged).keys() == fields.keys()
    defaults = replace(DEFAULTS, image_pull_secrets=("shared",), image_pull_policy="Never")

    built = template(defaults, pod=as_given | merged, runtime={"image": "ours:1"})

    pod = built["spec"]
    assert as_given.items() <= pod.items()
    assert (
        built["metadata"]["labels"]["team"] == built["metadata"]["annotations"]["owner"] == "vision"
    )
    assert pod["securityContext"].items() >= {"fsGroup": 2000, "runAsNonRoot": True}.items()
    assert pod["imagePullSecrets"] == [{"name": "ours"}, {"name": "shared"}]
    setup, proxy, *ours = containers(pod)
    assert ([setup], proxy["restartPolicy"]) == (merged["initContainers"], "Always")
    for container in ours:
        assert (container["image"], container["imagePullPolicy"]) == ("ours:1", "Never")
        assert (others_than_source(container), container["envFrom"]) == (
            merged["env"],
            merged["envFrom"],
        )
        assert volume_at(pod, container, "/tmp")["emptyDir"] == {"medium": "Memory"}


def test_the_init_container_is_told_that_the_contract_comes_from_the_server():
    (fetch,) = template()["spec"]["initContainers"]
    assert {"name": SOURCE, "value": "server"} in fetch["env"]


def test_settings_too_large_for_a_pod_are_refused_with_a_way_out():
    labels = [f"label {number}" for number in range(10_000)]
    model = {"signatures": [{"name": "s", "method": "Classify", "classLabels": labels}]}

    with pytest.raises(InvalidSpec, match="classLabelsFile"):
        template(model=model)


def test_derived_names_are_stable_and_leave_room_for_a_pods_suffix():
    assert revision_name("iris", "0123abcd") == "iris-0123abcd"
    assert revision_name("a" * 27 + "." + "b" * 35, "0123abcd") == "a" * 27 + "-8d8b0b15-0123abcd"
    assert max(len(revision_name("a" * size, "0123abcd")) for size in range(1, 64)) == 63 - 17


class TestStores:
    def test_the_secret_and_the_bundle_go_where_the_runtime_looks(self):
        storage = {"secretName": "login", "caBundle": {"configMapName": "ca", "key": "roots.pem"}}
        polled = {"versions": {"pollSeconds": 60}}
        pod = template(uri="gs://models/iris", model=polled, storage=storage)["spec"]

        for container in containers(pod):
            assert container["envFrom"] == [{"secretRef": {"name": "login"}}]
            secret = volume_at(pod, container, pod_api.SECRETS_FOLDER / "000")["secret"]
            assert secret == {"secretName": "login", "optional": True}
            assert volume_at(pod, container, pod_api.CA_FOLDER)["configMap"] == {"name": "ca"}
            bundle = {"name": "MODELET_CA_BUNDLE", "value": f"{pod_api.CA_FOLDER}/roots.pem"}
            assert others_than_source(container) == [bundle]

    @pytest.mark.parametrize(
        ("uri", "mounted"), [("oci://host.io/iris", ["login", "pull"]), ("hf://a/b", ["login"])]
    )
    def test_the_pods_pull_secrets_also_log_in_to_a_models_registry(self, uri, mounted):
        pulls = {"imagePullSecrets": [{"name": "pull"}, {"name": "login"}]}
        pod = template(uri=uri, storage={"secretName": "login"}, pod=pulls)["spec"]

        secrets = [each["secret"]["secretName"] for each in pod["volumes"] if "secret" in each]
        assert secrets == mounted

    def test_azures_webhook_is_called_only_for_a_service_account_with_no_secret(self):
        def label(uri="az://models/iris", **changes):
            labels = template(uri=uri, **changes)["metadata"]["labels"]
            return labels.get("azure.workload.identity/use")

        account = {"serviceAccountName": "models"}
        assert label(pod=account) == "true"
        assert label() is None
        assert label("s3://models/iris", pod=account) is None
        assert label(pod=account, storage={"secretName": "login"}) is None


def test_only_the_server_gets_the_tokens_and_the_key_and_both_get_the_limits():
    access = {"auth": {"bearerTokens": {"secretName": "a"}}, "tls": {"secretName": "b"}}
    service = InferenceService.parse(a_service(**access, limits={"maxBodyMiB": 1}))

    built = build_pod_template(service, "r", DEFAULTS)

    folders = {str(pod_api.TOKENS_FOLDER), str(pod_api.TLS_FOLDER)}
    fetch, server = (
        {mount["mountPath"] for mount in built["spec"][kind][0]["volumeMounts"]} & folders
        for kind in ("initContainers", "containers")
    )
    assert (fetch, server) == (set(), folders)
    settings = json.loads(built["metadata"]["annotations"][SETTINGS_ANNOTATION])
    assert pod_api.PodSettings.parse(settings).limits.max_body_mib == 1


def test_a_table_format_picks_the_tabular_image():
    pod = template(model={"format": "LightGBM"})["spec"]

    assert {each["image"] for each in pod["initContainers"] + pod["containers"]} == {"tabular:1"}


def test_a_grace_period_of_the_charts_is_raised_to_what_the_model_needs():
    short = replace(
        DEFAULTS, spec=SpecDefaults.parse({"pod": {"terminationGracePeriodSeconds": 1}})
    )

    assert template(short) == template()


def test_a_cluster_that_drops_a_field_is_noticed():
    claims = [{"name": "nic", "resourceClaimName": "nic"}]
    sent = {
        "spec": {"template": template(pod={"resourceClaims": claims, "sidecars": [{"name": "a"}]})}
    }
    stored = {"spec": {"template": template(pod={"initContainers": [{"name": "a"}]})}}

    assert gated_fields(sent) - gated_fields(stored) == {"resourceClaims", "sidecars"}
