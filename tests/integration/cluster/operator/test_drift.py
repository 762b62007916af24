"""What someone does to a child by hand is undone."""

from tests.support.resources import a_service
from tests.support.waiting import eventually

POD = "/spec/template/spec"
SERVER = f"{POD}/containers/0"
RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"


def settle(namespace):
    """Returns once the operator has acted on all that has happened so far."""
    annotations = {"example.com/seen": str(namespace.resource()["metadata"]["generation"])}
    namespace.patch({"spec": {"service": {"annotations": annotations}}})
    eventually(namespace.status)


def test_an_edited_deployment_is_put_back_and_then_left_alone(namespace, operator):
    env = [{"name": "A", "value": "1"}, {"name": "EMPTY", "value": ""}]
    document = a_service(replicas=0, pod={"env": env}, resources={"limits": {"cpu": "0.5"}})
    path = namespace.path("deployments", f"iris-{namespace.apply(document)}")
    before = namespace.api.get(path)["spec"]
    from_field = {"name": "A", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}

    for edit in (
        {"op": "replace", "path": f"{SERVER}/image", "value": "other"},
        {"op": "replace", "path": f"{SERVER}/resources/limits/cpu", "value": "2"},
        {"op": "replace", "path": f"{SERVER}/env/0", "value": from_field},
        {"op": "add", "path": f"{SERVER}/args", "value": ["--debug"]},
        {"op": "add", "path": f"{POD}/containers/-", "value": {"name": "extra", "image": "extra"}},
        {"op": "add", "path": f"{POD}/nodeSelector", "value": {"pool": "none"}},
        {"op": "add", "path": "/spec/paused", "value": True},
        {"op": "remove", "path": f"{SERVER}/readinessProbe"},
        {"op": "remove", "path": f"{SERVER}/env/1"},
        {"op": "remove", "path": f"{POD}/initContainers"},
        {"op": "remove", "path": "/spec/template/metadata/labels/serving.modelet.dev~1traffic"},
    ):
        assert namespace.api.patch(path, [edit], style="json")["spec"] != before
        eventually(lambda: namespace.api.get(path)["spec"] == before)

    settle(namespace)
    written = operator.metric("api_requests_total", method="PATCH", resource="deployments")
    settle(namespace)
    assert operator.metric("api_requests_total", method="PATCH", resource="deployments") == written


def test_a_rollout_restart_stands_through_scaling_and_through_the_undoing_of_an_edit(
    namespace, operator
):
    name = f"iris-{namespace.apply(a_service())}"
    path = namespace.path("deployments", name)
    written = operator.metric("api_requests_total", method="PATCH", resource="deployments")

    namespace.kubectl("rollout", "restart", f"deployment/{name}")
    restarted = namespace.api.get(path)
    assert RESTARTED_AT in restarted["spec"]["template"]["metadata"]["annotations"]
    settle(namespace)
    assert namespace.api.get(path)["spec"] == restarted["spec"]
    assert operator.metric("api_requests_total", method="PATCH", resource="deployments") == written

    namespace.scale(2)
    eventually(lambda: namespace.api.get(path)["spec"]["replicas"] == 2)
    namespace.kubectl("set", "image", f"deployment/{name}", "server=other")
    eventually(lambda: namespace.api.get(path)["spec"]["template"] == restarted["spec"]["template"])


def test_a_child_that_is_deleted_or_loses_its_label_is_put_back(namespace):
    namespace.serve(a_service())

    for plural in ("services", "configmaps", "deployments"):
        (child,) = namespace.list(plural)
        name, uid = child["metadata"]["name"], child["metadata"]["uid"]
        path = namespace.path(plural, name)

        namespace.api.patch(path, {"metadata": {"labels": {"serving.modelet.dev/name": None}}})
        assert eventually(lambda plural=plural: namespace.list(plural))[0]["metadata"]["uid"] == uid

        namespace.api.delete(path)
        assert eventually(lambda path=path: namespace.api.get(path))["metadata"]["uid"] != uid


def test_a_first_revision_that_the_api_server_refuses_is_not_kept(namespace):
    namespace.apply(a_service(pod={"env": [{"nme": "A"}]}))

    assert "spec.pod.env" in namespace.wait_for("Stalled", "True", "InvalidSpec")
    assert not namespace.names("configmaps") | namespace.names("deployments")
