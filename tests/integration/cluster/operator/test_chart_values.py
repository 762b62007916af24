"""The operator with the arguments and rights that the chart gives it for some values."""

import json

import yaml

from modelet.spec import InferenceService
from modelet.spec.revision import revision_of
from tests.support.operator.api import path_of
from tests.support.operator.helm import flags_in, render
from tests.support.resources import a_service, several
from tests.support.waiting import eventually

DEFAULTS = {
    "pod": {
        "labels": {"team": "ml", "tier": "default"},
        "env": [{"name": "PROXY", "value": "$(POD_NAME)"}, {"name": "LEVEL", "value": "info"}],
    },
    "resources": {"requests": {"cpu": "100m"}, "limits": {"memory": "1Gi"}},
    "storage": {"secretName": "store"},
}


def test_defaults_reach_pods_under_the_services_own_settings_and_outside_the_revision(
    cluster, namespace, new_operator
):
    (flag,) = flags_in(render(cluster, "modelet", {"defaults": DEFAULTS}), "--defaults")
    assert "$(" not in flag  # The kubelet would expand it.
    operator, _ = new_operator()
    operator.start(flag)
    own = {"labels": {"tier": "own"}, "env": [{"name": "LEVEL", "value": "debug"}]}
    document = a_service(uri="s3://models/iris", pod=own)

    revision = namespace.apply(document)

    assert revision == revision_of(InferenceService.parse(document))
    (pod,) = eventually(namespace.pods)
    assert {"team": "ml", "tier": "own"}.items() <= pod["metadata"]["labels"].items()
    (fetch,), (server,) = pod["spec"]["initContainers"], pod["spec"]["containers"]
    env = [(each["name"], each.get("value")) for each in server["env"]]
    assert env[:2] == [("LEVEL", "debug"), ("PROXY", "$(POD_NAME)")]
    assert server["resources"]["limits"] == {"memory": "1Gi"}
    assert fetch["envFrom"] == [{"secretRef": {"name": "store"}}]


def test_python_beside_a_polling_models_credentials_is_refused_only_in_a_new_revision(
    namespace, new_operator
):
    polling = {"name": "a", "uri": "s3://models/a", "versions": {"pollSeconds": 60}}
    python = {
        "name": "b",
        "uri": "s3://models/b",
        "adapter": {"python": {"entrypoint": "adapter:B"}},
    }
    operator, _ = new_operator()
    operator.start()
    old = namespace.serve(several(polling, python))
    operator.stop()
    operator.start("--defaults=" + json.dumps({"storage": {"secretName": "store"}}))

    namespace.scale(2)
    namespace.wait_for_sizes({old: 2})
    namespace.wait_for("Ready", "True", meanwhile=lambda: namespace.run_pods(old))

    namespace.patch({"spec": {"pod": {"labels": {"a": "change"}}}})
    assert "Move 'b' to a service" in namespace.wait_for("Stalled", "True", "InvalidSpec")
    assert namespace.sizes() == {old: 2}


def test_a_slip_in_the_defaults_that_only_the_api_server_can_see_stops_the_operator(new_operator):
    operator, _ = new_operator()

    operator.launch("--defaults=" + json.dumps({"pod": {"tolerations": [{"kye": "gpu"}]}}))

    assert operator.process.wait(60) == 1
    (line,) = operator.log.read_text().splitlines()
    assert line.startswith("Error: The defaults cannot be used.")
    assert "defaults.pod.tolerations[0].kye: unknown field" in line


def test_with_watch_namespaces_it_serves_only_those_and_needs_no_right_beyond_them(
    cluster, namespace, new_operator
):
    objects = render(cluster, "confined", {"watchNamespaces": [namespace.name, "kube-public"]})
    rights = [each for each in objects if each["kind"] in ("ServiceAccount", "Role", "RoleBinding")]
    for_cluster = [each for each in objects if each["kind"].startswith("ClusterRole")]
    # These two are the tenants', and nothing binds them.
    assert [(each["kind"], each["metadata"]["name"]) for each in for_cluster] == [
        ("ClusterRole", f"confined-modelet-{role}") for role in ("view", "edit")
    ]
    cluster.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(rights))
    operator, proxy = new_operator(cluster.kubeconfig_for("system", "confined-modelet-operator"))
    operator.start(*flags_in(objects, "--namespace", "--lease-name"))

    try:
        for elsewhere in ("default", "kube-public"):
            namespace.api.create(path_of("inferenceservices", elsewhere), a_service(replicas=0))
        namespace.apply(a_service(gpu={"resourceName": "example.com/none"}))

        message = namespace.wait_for("Stalled", "True", "Unschedulable")
        assert "1 x example.com/none" in message
        assert "cannot see the nodes" in message
        eventually(lambda: namespace.api.get(path_of("services", "kube-public", "iris")))
        ignored = namespace.api.get(path_of("inferenceservices", "default", "iris"))
        assert ignored["status"] == {"observedGeneration": -1}
        assert not [call for call in proxy.calls if call.plural in ("nodes", "namespaces")]
        assert "forbidden" not in operator.log.read_text()
    finally:
        for elsewhere in ("default", "kube-public"):
            namespace.api.delete(path_of("inferenceservices", elsewhere))
