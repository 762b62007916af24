"""A namespace's roles, quota and LimitRange, and labels for what it costs."""

import json

from tests.support.expose_resources import EDGE, exposed
from tests.support.operator.api import path_of
from tests.support.resources import a_service
from tests.support.waiting import eventually

GROUP = "serving.modelet.dev"
BUILT_IN = {"cpu": "50m", "memory": "256Mi"}
CHILDREN = ("deployments", "configmaps", "services", "poddisruptionbudgets", "ingresses", "pods")


def bind(namespace, role):
    """To a user of the role's name."""
    namespace.kubectl("create", "rolebinding", role, f"--clusterrole={role}", f"--user={role}")


def may(namespace, user, verb, subresource="", *, where=None):
    attributes = {"group": GROUP, "resource": "inferenceservices", "subresource": subresource}
    attributes |= {"verb": verb, "namespace": where or namespace.name}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
    return namespace.api.create(reviews, review)["status"]["allowed"]


def add(namespace, plural, **spec):
    namespace.api.create(namespace.path(plural), {"metadata": {"name": "tenant"}, "spec": spec})


def add_quota(namespace, hard):
    add(namespace, "resourcequotas", hard=hard)
    eventually(lambda: namespace.api.get(namespace.path("resourcequotas", "tenant"))["status"])


def requests_of(pod):
    containers = [*pod["spec"]["initContainers"], *pod["spec"]["containers"]]
    return [each["resources"].get("requests") for each in containers]


def test_view_edit_and_admin_work_in_their_namespace_and_none_writes_the_status(namespace):
    asked = [(verb, "") for verb in ("list", "create", "patch", "delete")]
    asked += [("patch", "scale"), ("patch", "status")]
    for role in ("view", "edit", "admin"):
        bind(namespace, role)
    eventually(lambda: may(namespace, "admin", "list") and may(namespace, "admin", "create"))

    def rights(role):
        return [may(namespace, role, *each) for each in asked]

    assert rights("view") == [True, False, False, False, False, False]
    assert rights("edit") == rights("admin") == [True, True, True, True, True, False]
    assert not may(namespace, "admin", "list", where="default")


def test_an_editor_gets_no_route_that_it_could_not_create_itself(namespace):
    def apply(document, *flags):
        command = ("apply", "--as=edit", "--filename=-", *flags)
        return namespace.kubectl(*command, stdin=json.dumps(document), check=False).stderr

    def grant(name, group, resources, verb):
        rule = {"apiGroups": [group], "resources": resources, "verbs": [verb]}
        role = {"metadata": {"name": name}, "rules": [rule]}
        namespace.api.create(path_of("roles", namespace.name), role)
        namespace.kubectl("create", "rolebinding", name, f"--role={name}", "--user=edit")

    bind(namespace, "edit")
    routed = exposed(gateway=EDGE)
    if int(namespace.api.get("/version")["minor"]) < 30:  # No admission policies, as the docs say.
        eventually(lambda: apply(routed, "--dry-run=server") == "")
        return
    eventually(lambda: "may not create HTTPRoutes" in apply(routed, "--dry-run=server"))
    assert apply(exposed(ingress={}), "--dry-run=server") == ""

    namespace.apply(routed)
    assert apply(routed | {"spec": routed["spec"] | {"replicas": 2}}) == ""
    moved = exposed(gateway=EDGE, host="other.example.com")
    assert "may not create HTTPRoutes" in apply(moved)

    grant("routes", "gateway.networking.k8s.io", ["httproutes"], "create")
    eventually(lambda: apply(moved) == "")
    apart = exposed(gateway=EDGE, grpcHost="grpc.example.com")
    assert "may not create HTTPRoutes" in apply(apart)

    for name, group, resources, verb in (
        ("grpc", "gateway.networking.k8s.io", ["grpcroutes"], "create"),
        ("expose", GROUP, ["inferenceservices"], "expose"),
        ("pipeline", GROUP, ["*"], "*"),
    ):
        grant(name, group, resources, verb)
        eventually(lambda: apply(apart, "--dry-run=server") == "")
        namespace.kubectl("delete", "rolebinding", name)
        eventually(lambda: "may not create" in apply(apart, "--dry-run=server"))


def test_a_quota_admits_a_service_that_sets_nothing_and_its_refusals_name_the_field(namespace):
    add_quota(namespace, {"requests.cpu": "1", "requests.memory": "1Gi"})

    namespace.serve(a_service(runtime={"packages": ["scipy"]}))
    assert list(map(requests_of, namespace.pods())) == [[BUILT_IN] * 2]

    namespace.apply(a_service(resources={"limits": {"cpu": 2}}))
    message = namespace.wait_for("Stalled", "True", "QuotaExceeded")
    assert "requested: requests.cpu=2" in message
    assert "Ask for less in spec.resources" in message

    namespace.apply(a_service(pod={"sidecars": [{"name": "proxy", "image": "proxy"}]}))
    eventually(lambda: "requests.cpu for: proxy" in namespace.condition("Stalled")["message"])
    assert "Set that in spec.resources, or for" in namespace.condition("Stalled")["message"]


def test_a_limit_range_and_a_limit_count_before_the_built_in_requests(namespace):
    add(namespace, "limitranges", limits=[{"type": "Container", "min": {"cpu": "200m"}}])

    namespace.serve(a_service())
    assert requests_of(namespace.pods()[0]) == [BUILT_IN | {"cpu": "200m"}] * 2

    small = namespace.serve(a_service(resources={"limits": {"memory": "100Mi"}}))
    assert requests_of(namespace.pods(small)[0]) == [{"cpu": "200m", "memory": "100Mi"}] * 2

    namespace.apply(a_service(resources={"requests": {"cpu": "100m"}}))
    assert "Set that in spec.resources" in namespace.wait_for("Stalled", "True", "PodRejected")


def test_labels_reach_every_child_and_pod_and_leave_again_with_no_restart(namespace):
    def labelled(**labels):
        fields = {"replicas": 2, "service": {"labels": {"tier": "front"}}, "labels": labels}
        fields["pod"] = {"labels": {"tier": "back"}}
        return a_service(**exposed(ingress={})["spec"] | fields)

    def values(key):
        return {
            plural: {each["metadata"]["labels"].get(key) for each in namespace.list(plural)}
            for plural in CHILDREN
        }

    revision = namespace.serve(labelled())
    pods, sets = namespace.names("pods"), namespace.names("replicasets")

    for team in ("risk", "fraud", None):
        labels = {"team": team, "tier": "all"} if team else {}
        assert namespace.apply(labelled(**labels)) == revision
        eventually(lambda team=team: values("team") == {each: {team} for each in CHILDREN})
        tiers = values("tier")
        assert (tiers["services"], tiers["pods"]) == ({"front"}, {"back"})
    assert (namespace.names("pods"), namespace.names("replicasets")) == (pods, sets)

    namespace.apply(labelled(team="risk"))
    namespace.scale(3)
    eventually(lambda: len(namespace.list("pods", "team=risk")) == 3)
