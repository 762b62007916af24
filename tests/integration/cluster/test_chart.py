"""What the chart renders, and what a real API server makes of it."""

import json
import tomllib
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from tests.support.chart import MONITORED, images, objects, template
from tests.support.commands import run
from tests.support.control_plane import ControlPlane
from tests.support.paths import CHART, ROOT
from tests.support.tools import tool
from tests.support.waiting import eventually

VERSION = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
DIGEST = "sha256:" + "9f" * 32
CRD = "crd/inferenceservices.serving.modelet.dev"

EVERY_VALUE = {
    "global": {"imageRegistry": "mirror.example.com", "imagePullSecrets": ["one", {"name": "2"}]},
    "imagePullPolicy": "Always",
    "watchNamespaces": ["default", "system"],
    "defaults": {"pod": {"serviceAccountName": "models"}, "storage": {"secretName": "store"}},
    "operator": {
        "replicas": 2,
        "image": {"repository": "ml/operator", "tag": "1", "digest": DIGEST},
        "resources": {"requests": {"cpu": 1, "memory": "1Gi"}, "limits": {"memory": "1Gi"}},
        "nodeSelector": {"pool": "system"},
        "tolerations": [{"key": "dedicated", "operator": "Exists"}],
        "affinity": {
            "podAntiAffinity": {
                "requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]
            }
        },
        "priorityClassName": "system-cluster-critical",
    },
    "activator": {
        "replicas": 2,
        "maxHeldRequests": 2_000_000,
        "maxHeldMiB": 8,
        "maxTotalMiB": 16,
        "nodeSelector": {"pool": "edge"},
        "priorityClassName": "system-cluster-critical",
    },
    "networkPolicy": {
        "enabled": True,
        "callers": [{"ipBlock": {"cidr": "192.0.2.0/24", "except": ["192.0.2.0/28"]}}],
        "scrapers": [{"namespaceSelector": {}, "podSelector": {"matchLabels": {"app": "metrics"}}}],
        "modelEgress": [],
        "apiServerEgress": [{"ports": [{"protocol": "TCP", "port": 443, "endPort": 6443}]}],
    },
    "metrics": {"dashboard": {"enabled": True, "annotations": {"grafana_folder": "ML"}}},
    "runtime": {"gpuRuntimeClassName": "nvidia"},
}


def render(values, part="operator"):
    """That part's objects, by kind."""
    return {e["kind"]: e for e in objects(values) if e["metadata"]["name"] == f"modelet-{part}"}


def operator_pod(values):
    return render(values)["Deployment"]["spec"]["template"]["spec"]


def test_the_chart_has_the_version_of_the_project():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())

    assert (chart["version"], chart["appVersion"]) == (VERSION, VERSION)


def test_helm_finds_nothing_to_warn_of():
    assert "0 chart(s) failed" in run(tool("helm"), "lint", "--strict", CHART).stdout


def test_a_bare_install_pulls_nothing_from_a_public_registry():
    names = ("operator", "runtime", "runtime-cuda", "runtime-tensorflow", "runtime-tabular")

    assert images({}) == [f"localhost/modelet/{name}:{VERSION}" for name in names]


def test_values_that_are_reused_from_a_release_without_the_tabular_image_still_name_one():
    assert images({"runtime": {"images": {"tabular": None}}}) == images({})


def test_a_mirror_is_one_setting():
    names = ("operator", "runtime", "runtime-cuda", "runtime-tensorflow", "runtime-tabular")

    found = images({"global": {"imageRegistry": "mirror.example.com/ml"}})

    assert found == [f"mirror.example.com/ml/modelet/{name}:{VERSION}" for name in names]


@pytest.mark.parametrize(
    ("registry", "image", "reference"),
    [
        ("", {"repository": "a.example.com/rt", "tag": "2"}, "a.example.com/rt:2"),
        ("", {"repository": "host:5000/ml/rt", "tag": "2"}, "host:5000/ml/rt:2"),
        ("", {"repository": "localhost/rt", "tag": "2"}, "localhost/rt:2"),
        ("", {"repository": "rt.v2", "tag": "2"}, "localhost/rt.v2:2"),
        ("m.example/", {"repository": "a.example.com/ml/rt", "tag": "2"}, "m.example/ml/rt:2"),
        ("m:5000", {"tag": "2", "digest": DIGEST}, f"m:5000/modelet/runtime:2@{DIGEST}"),
    ],
)
def test_an_image_reference_is_made_from_its_parts(registry, image, reference):
    values = {"global": {"imageRegistry": registry}, "runtime": {"images": {"cpu": image}}}

    assert images(values)[1] == reference


def test_pull_settings_reach_both_the_operator_and_model_pods():
    pod = operator_pod(EVERY_VALUE)

    (container,) = pod["containers"]
    assert pod["imagePullSecrets"] == [{"name": "one"}, {"name": "2"}]
    assert container["imagePullPolicy"] == "Always"
    wanted = {"--image-pull-secret=one", "--image-pull-secret=2", "--image-pull-policy=Always"}
    assert wanted <= set(container["args"])


def test_gpu_pods_get_a_runtime_class_only_when_one_is_set():
    def flags(values):
        (container,) = operator_pod(values)["containers"]
        return [flag for flag in container["args"] if flag.startswith("--gpu-runtime-class")]

    assert flags({}) == []
    assert flags(EVERY_VALUE) == ["--gpu-runtime-class=nvidia"]


def test_the_operator_is_placed_and_sized_as_asked():
    pod, asked = operator_pod(EVERY_VALUE), EVERY_VALUE["operator"]

    for setting in ("nodeSelector", "tolerations", "affinity", "priorityClassName"):
        assert pod[setting] == asked[setting]
    assert pod["containers"][0]["resources"] == asked["resources"]


def test_a_lone_operator_is_replaced_and_several_roll_and_spread():
    alone, several = (render(values)["Deployment"]["spec"] for values in ({}, EVERY_VALUE))

    assert (alone["replicas"], alone["strategy"]) == (1, {"type": "Recreate"})
    assert (several["replicas"], several["strategy"]["rollingUpdate"]["maxUnavailable"]) == (2, 0)
    (spread,) = several["template"]["spec"]["topologySpreadConstraints"]
    assert spread["labelSelector"] == several["selector"]


def test_the_activator_gets_its_limits_and_may_only_read_slices():
    rendered = render(EVERY_VALUE, "activator")

    pod = rendered["Deployment"]["spec"]["template"]
    assert pod["spec"]["nodeSelector"] == {"pool": "edge"}
    limits = {"--max-held-requests=2000000", "--max-held-mib=8", "--max-total-mib=16"}
    assert {*limits, "--namespace=default"} <= set(pod["spec"]["containers"][0]["args"])
    (rule,) = rendered["Role"]["rules"]
    assert (rule["resources"], rule["verbs"]) == (["endpointslices"], ["list", "watch"])
    assert rendered["PodDisruptionBudget"]["spec"]["minAvailable"] == 1


def test_the_operator_looks_for_the_activator_only_if_there_is_one():
    def selectors(values):
        flags = (flag.partition("=") for flag in operator_pod(values)["containers"][0]["args"])
        return [value for name, _, value in flags if name == "--activator-selector"]

    labels = render({}, "activator")["Deployment"]["spec"]["selector"]["matchLabels"]
    assert selectors({}) == [",".join(map("=".join, labels.items()))]
    without = {"activator": {"enabled": False}}
    assert (selectors(without), render(without, "activator")) == ([], {})


@pytest.mark.parametrize(
    ("values", "culprit"),
    [
        ({"replicas": 2}, "replicas"),
        ({"operator": {"nodeselector": {}}}, "nodeselector"),
        ({"operator": {"resources": {"limit": {}}}}, "limit"),
        ({"operator": {"image": {"repository": "modelet/operator:1"}}}, "repository"),
        ({"operator": {"image": {"digest": "9f2c"}}}, "digest"),
        # YAML would have turned 1.10 into 1.1.
        ({"operator": {"image": {"tag": 1.1}}}, "tag"),
        ({"runtime": {"images": {"rocm": {"repository": "rocm"}}}}, "rocm"),
        ({"global": {"imageRegistry": "https://mirror.example.com"}}, "imageRegistry"),
        # A container runtime would take this for an account on Docker Hub.
        ({"global": {"imageRegistry": "mirror"}}, "imageRegistry"),
        ({"operator": {"replicas": "two"}}, "replicas"),
        ({"watchNamespaces": "models"}, "watchNamespaces"),
        ({"watchNamespaces": ["team-*"]}, "watchNamespaces"),
        ({"defaults": {"gpu": {}}}, "gpu"),
        ({"defaults": {"pod": {"serviceAccount": "models"}}}, "serviceAccount"),
        ({"defaults": {"resources": {"limits": {"nvidia.com/gpu": 1}}}}, "nvidia.com/gpu"),
        ({"defaults": {"storage": {"caBundle": {"key": "ca.crt"}}}}, "configMapName"),
        ({"imagePullPolicy": "always"}, "imagePullPolicy"),
        ({"networkPolicy": {"enable": True}}, "enable"),
        # It would mean the pods of whichever namespace each policy is in.
        ({"networkPolicy": {"callers": [{"podSelector": {}}]}}, "namespaceSelector"),
        ({"networkPolicy": {"scrapers": [{"ipBlock": {"cidr": "192.0.2.1"}}]}}, "cidr"),
        # Kubernetes reads no peers as anywhere.
        ({"networkPolicy": {"modelEgress": [{"to": []}]}}, "modelEgress"),
        ({"networkPolicy": {"apiServerEgress": []}}, "apiServerEgress"),
        ({"metrics": {"podMonitor": True}}, "podMonitor"),
        ({"metrics": {"serviceMonitor": {"enabled": True}}}, "serviceMonitor"),
        ({"metrics": {"podMonitor": {"interval": "5m"}}}, "interval"),
        ({"metrics": {"dashboard": {"labels": {"grafana_dashboard": 1}}}}, "grafana_dashboard"),
    ],
)
def test_a_mistaken_value_is_refused_by_name(values, culprit):
    result = template(values, check=False)

    assert result.returncode != 0
    assert culprit in result.stderr


def test_the_tenants_roles_and_their_policy_can_be_left_out():
    def names(values):
        return {each["metadata"]["name"] for each in objects(values)}

    left_out = names({}) - names({"aggregateRoles": False})
    assert left_out - {"modelet-routes"} == {"modelet-view", "modelet-edit"}
    assert "modelet-routes" not in names({"aggregateRoles": False})
    assert names({"aggregateRoles": None}) == names({})  # As in values that are reused.


def test_there_is_no_network_policy_unless_asked_for():
    assert "NetworkPolicy" not in render({}) | render({}, "activator")
    assert "--network-policy" not in str(operator_pod({}))


def test_the_global_values_of_a_parent_chart_change_nothing():
    assert objects({"global": {"storageClass": "fast"}}) == objects({})


def test_the_longest_release_name_still_gives_valid_names():
    for document in objects(MONITORED, release="a" * 53):
        assert len(document["metadata"]["name"]) <= 63


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Not the shared one: a cluster has room for one release, and these tests remove the CRD."""
    with ControlPlane.running(tmp_path_factory.mktemp("chart")) as plane:
        plane.create_restricted_namespace("system")
        yield plane


@pytest.fixture
def install(cluster):
    def install(values):
        command = ("upgrade", "--install", "modelet", CHART, "--namespace=system", "--values=-")
        cluster.helm(*command, stdin=json.dumps(values))

    yield install
    cluster.helm("uninstall", "modelet", "--namespace=system", "--ignore-not-found", "--no-hooks")
    cluster.kubectl("delete", CRD)
    cluster.kubectl("wait", "--for=delete", "pods", "--all", "--namespace=system")


@pytest.mark.parametrize("values", [{}, EVERY_VALUE], ids=["defaults", "every value"])
def test_our_pods_are_admitted_under_restricted_pod_security(cluster, install, values):
    refused = cluster.kubectl("run", "plain", "--image=plain", "--namespace=system", check=False)
    assert "violates PodSecurity" in refused.stderr

    install(values)

    def pods():
        return cluster.kubectl("get", "pods", "-n", "system", "-o", "name").stdout

    eventually(lambda: "pod/modelet-operator-" in pods() and "pod/modelet-activator-" in pods())


def test_a_standby_can_be_added_and_taken_away_again(cluster, install):
    for replicas in (1, 2, 1):
        install({"operator": {"replicas": replicas}})

        operator = ("deploy/modelet-operator", "--namespace=system")
        size = cluster.kubectl("get", *operator, "-ojsonpath={.spec.replicas}")
        assert size.stdout == str(replicas)


def end_the_next_hook(cluster, phase):
    """As the kubelet would. Its pod exists, so it has passed Pod Security."""

    def pods():
        pending = ("--selector=job-name", "--field-selector=status.phase=Pending")
        found = cluster.kubectl("get", "pods", "--namespace=system", *pending, "--output=json")
        return json.loads(found.stdout)["items"]

    (pod,) = eventually(pods)
    ended = ("--subresource=status", f"--patch={json.dumps({'status': {'phase': phase}})}")
    cluster.kubectl("patch", "pod", pod["metadata"]["name"], "--namespace=system", *ended)
    return pod["spec"]


def run_the_hooks_with_a_broken_operator(cluster):
    end_the_next_hook(cluster, "Succeeded")
    (container,) = end_the_next_hook(cluster, "Succeeded")["containers"]
    *shell, program, verb = container["command"]
    assert (program, verb) == ("modelet-operator", "run")
    assert "--uninstall-seconds=90" in container["args"]
    assert run(*shell, "false", *container["args"], check=False).returncode == 0


def test_an_uninstall_whose_image_cannot_be_pulled_soon_names_the_way_on(cluster, install):
    install({"operator": {"image": {"tag": "mistyped"}}})
    uninstall = ("uninstall", "modelet", "--namespace=system")

    with ThreadPoolExecutor() as threads:
        done = threads.submit(cluster.helm, *uninstall, check=False)
        pod = end_the_next_hook(cluster, "Failed")

    assert pod["containers"][0]["image"].endswith(":mistyped")
    assert pod["activeDeadlineSeconds"] == 30
    assert "if-this-fails-add-no-hooks" in done.result().stderr
    cluster.helm(*uninstall, "--no-hooks")
    install({})


def test_rendered_manifests_have_no_hook_that_would_run_as_they_are_applied():
    assert "Job" not in {each["kind"] for each in objects({})}


def test_services_survive_uninstalling_and_installing_again(cluster, install):
    install({})
    cluster.kubectl("wait", "--for=condition=Established", CRD)
    cluster.kubectl("apply", "--filename", ROOT / "examples/iris/service.yaml")
    before = cluster.kubectl("get", "msvc/iris", "--output=jsonpath={.metadata.uid}").stdout

    with ThreadPoolExecutor() as threads:
        done = threads.submit(cluster.helm, "uninstall", "modelet", "--namespace=system")
        run_the_hooks_with_a_broken_operator(cluster)
        done.result()
    assert not cluster.kubectl("get", "jobs", "--namespace=system", "--output=name").stdout
    install({})

    assert cluster.kubectl("get", "msvc/iris", "--output=jsonpath={.metadata.uid}").stdout == before


def test_a_second_release_is_refused_as_its_operator_would_fight_the_first(cluster, install):
    install({})

    second = cluster.helm("install", "second", CHART, check=False)

    assert second.returncode != 0
    assert "inferenceservices.serving.modelet.dev" in second.stderr
