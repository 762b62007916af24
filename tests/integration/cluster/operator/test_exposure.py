"""The real operator keeps Ingresses and routes. The test plays their controller."""

import pytest
import yaml

from modelet.activator.slices import read_slice
from modelet_operator.manifests.ingress import TRAEFIK
from modelet_operator.manifests.names import grpc_name, own_name
from tests.support import gateway_api
from tests.support.expose_resources import EDGE, GRPC_HOST, HOST, exposed
from tests.support.gateway_api import a_gateway, a_listener, route_status
from tests.support.operator import pod_states
from tests.support.operator.api import path_of
from tests.support.operator.helm import flags_in, render
from tests.support.resources import a_service
from tests.support.waiting import eventually

OWN, GRPC = own_name("iris"), grpc_name("iris")
ROUTES = ("httproutes", "grpcroutes")
BY_INGRESS = {"grpc": True, "ingress": {"className": "edge", "tlsSecretName": "tls"}}
BY_GATEWAY = {"grpcHost": GRPC_HOST, "gateway": EDGE}
TO_ZERO = {"minReplicas": 0, "maxReplicas": 1}


@pytest.fixture
def add_class(api):
    def add(name="edge", *, is_default=False):
        default = {"ingressclass.kubernetes.io/is-default-class": str(is_default).lower()}
        metadata = {"name": name, "annotations": default}
        api.create(
            path_of("ingressclasses"), {"metadata": metadata, "spec": {"controller": TRAEFIK}}
        )

    yield add
    api.delete(path_of("ingressclasses"))


@pytest.fixture
def gateway(cluster, namespace):
    gateway_api.install(cluster)
    add_gateway(namespace)


def add_gateway(namespace):
    listeners = a_listener("web", "HTTP", 80), a_listener(port=8443)
    namespace.api.create(
        namespace.path("gateways"), a_gateway(*listeners, namespace=namespace.name)
    )


def answer(namespace, *plurals, **refusals):
    address = {"loadBalancer": {"ingress": [{"hostname": "edge.invalid"}]}}
    for plural in plurals:
        for each in namespace.list(plural):
            status = route_status(each, **refusals) if plural in ROUTES else address
            path = namespace.path(plural, each["metadata"]["name"])
            namespace.api.patch(f"{path}/status", {"status": status})


def accept(namespace, *plurals):
    """Returns the URLs."""
    namespace.wait_for("Exposed", "True", meanwhile=lambda: answer(namespace, *plurals))
    return namespace.status()["url"], namespace.status().get("grpcUrl")


def children(namespace):
    return {plural: namespace.names(plural) for plural in ("ingresses", "services", *ROUTES)}


def with_spec(document, **spec):
    return document | {"spec": document["spec"] | spec}


def test_a_missing_gateway_api_is_a_condition_that_clears_and_returns_with_no_restart(
    cluster, namespace, operator
):
    gateway_api.uninstall(cluster)
    process, inside = operator.process, f"http://iris.{namespace.name}.svc"

    namespace.serve(exposed(**BY_GATEWAY))

    assert "HTTPRoute" in namespace.wait_for("Exposed", "False", "GatewayApiMissing")
    assert (namespace.status()["url"], namespace.condition("Stalled")["status"]) == (
        inside,
        "False",
    )
    eventually(lambda: "GatewayApiMissing" in namespace.events())

    gateway_api.install(cluster, "gateways", "httproutes")
    eventually(lambda: "no GRPCRoute" in namespace.condition("Exposed")["message"])
    gateway_api.install(cluster)
    namespace.wait_for("Exposed", "False", "GatewayNotFound")
    add_gateway(namespace)
    namespace.wait_for("Exposed", "False", "AwaitingController")
    assert accept(namespace, *ROUTES) == (f"https://{HOST}:8443", f"https://{GRPC_HOST}:8443")
    assert namespace.status()["internalUrl"] == inside
    assert "AwaitingController" not in namespace.events()

    gateway_api.uninstall(cluster)
    namespace.wait_for("Exposed", "False", "GatewayApiMissing")
    assert (namespace.status()["url"], namespace.status().get("grpcUrl")) == (inside, None)
    assert namespace.condition("Ready")["status"] == "True"
    assert (operator.process, process.poll()) == (process, None)


def test_each_change_of_way_prunes_the_other_and_restarts_no_pod(namespace, gateway, add_class):
    add_class()
    none = {"ingresses": set(), "services": {"iris"}, "httproutes": set(), "grpcroutes": set()}
    revision = namespace.serve(exposed(**BY_INGRESS))
    pods = namespace.names("pods")

    assert accept(namespace, "ingresses") == (f"https://{HOST}", f"https://{HOST}:443")
    assert children(namespace) == none | {"ingresses": {OWN, GRPC}, "services": {"iris", GRPC}}
    for document, expected in (
        (exposed(**BY_GATEWAY), {"httproutes": {OWN}, "grpcroutes": {OWN}}),
        (exposed(gateway=EDGE), {"httproutes": {OWN}}),
        (exposed(ingress={}), {"ingresses": {OWN}}),
        (a_service(), {}),
    ):
        assert namespace.apply(document) == revision
        eventually(lambda expected=expected: children(namespace) == none | expected)

    status = namespace.status()
    assert (status["url"], status.get("grpcUrl")) == (status["internalUrl"], None)
    assert "Exposed" not in [each["type"] for each in status["conditions"]]
    assert namespace.names("pods") == pods


def test_a_path_is_routed_at_once_and_exposed_when_every_pod_knows_it(namespace, gateway):
    old = namespace.serve(a_service())

    new = namespace.apply(exposed(gateway=EDGE, path="/iris"))

    waiting = namespace.wait_for(
        "Exposed", "False", "AwaitingRollout", meanwhile=lambda: answer(namespace, "httproutes")
    )
    assert f"Revision {old} still answers" in waiting
    (route,) = namespace.list("httproutes")
    assert [each["matches"] for each in route["spec"]["rules"]] == [
        [{"path": {"type": "PathPrefix", "value": "/iris"}}]
    ]
    namespace.roll_out(new)
    namespace.finish_stopping()
    assert accept(namespace, "httproutes") == (f"https://{HOST}:8443/iris", None)


def test_the_way_in_has_tls_when_the_pods_have_and_not_before(namespace, add_class):
    def protocols():
        children = (*namespace.list("ingresses"), *namespace.list("services"))
        notes = (note for each in children for note in each["metadata"]["annotations"].items())
        return sorted(value for name, value in notes if name.endswith(("protocol", "scheme")))

    add_class()
    plain = with_spec(exposed(grpc=True, ingress={"className": "edge"}), autoscaling=TO_ZERO)
    namespace.serve(plain)

    secured = namespace.apply(with_spec(plain, tls={"secretName": "pair"}))
    assert "Calls are not being encrypted yet" in namespace.wait_for("Ready", "False")
    assert protocols() == ["GRPC", "h2c"]

    namespace.roll_out(secured)
    assert accept(namespace, "ingresses") == (f"https://{HOST}", f"https://{HOST}:443")
    assert "must trust the pods' certificate" in namespace.condition("Exposed")["message"]
    assert protocols() == ["GRPCS", "HTTPS", "https", "https"]
    assert namespace.status()["internalUrl"] == f"https://iris.{namespace.name}.svc"
    ports = namespace.api.get(namespace.path("services", "iris"))["spec"]["ports"]
    assert {each["port"]: each["targetPort"] for each in ports} == {
        80: "http",
        443: "http",
        8081: "grpc",
    }
    to_activator = namespace.api.get(namespace.path("endpointslices", OWN))
    assert {each["name"] for each in to_activator["ports"]} == {each["name"] for each in ports}
    assert read_slice(to_activator).activation.tls


def test_refused_auth_is_told_of_and_the_open_pods_are_not_exposed(namespace, add_class):
    add_class()
    old, auth = namespace.serve(a_service()), {"bearerTokens": {"secretName": "tokens"}}
    open_to_all = f"Callers are not being checked yet: revision {old} answers anyone."

    closed = with_spec(exposed(**BY_INGRESS), auth=auth)
    refused = namespace.apply(closed)
    assert namespace.wait_for("Ready", "False", "RollingOut").startswith(open_to_all)
    namespace.report_next(refused, pod_states.load_failed("SecretInvalid", "There is no token."))

    message = namespace.wait_for("Ready", "False", "SecretInvalid")
    assert message.startswith(open_to_all)
    assert "There is no token." in message
    assert namespace.wait_for("Exposed", "False", "AwaitingRollout").startswith(open_to_all)
    assert namespace.names("ingresses") == set()

    mended = namespace.apply(with_spec(closed, auth={"bearerTokens": {"secretName": "mended"}}))
    namespace.report_next(mended, pod_states.ready())
    eventually(lambda: not namespace.pods(old) and namespace.status()["readyReplicas"] == 1)
    assert namespace.wait_for("Ready", "False").startswith(open_to_all)  # Its pod is draining.
    namespace.roll_out(mended)
    assert "Callers" not in namespace.condition("Ready")["message"]
    assert accept(namespace, "ingresses")[0] == f"https://{HOST}"


def test_a_route_follows_the_gateways_listeners_and_reports_a_refusal(namespace, gateway):
    namespace.apply(exposed(gateway=EDGE))
    assert accept(namespace, "httproutes")[0] == f"https://{HOST}:8443"

    def listen(*listeners):
        namespace.api.patch(namespace.path("gateways", "edge"), {"spec": {"listeners": listeners}})

    listen(a_listener("web", "HTTP", 80))
    namespace.wait_for("Exposed", "False", "AwaitingController")
    assert accept(namespace, "httproutes")[0] == f"http://{HOST}"
    answer(namespace, "httproutes", Accepted="NotAllowedByListeners")
    assert "NotAllowedByListeners" in namespace.wait_for("Exposed", "False", "RouteNotAccepted")
    listen(a_listener(hostname="other.example.com"))
    namespace.wait_for("Exposed", "False", "NoListener")


def test_an_ingress_takes_a_default_class_that_comes_later_and_stays_with_it(namespace, add_class):
    namespace.apply(exposed(ingress={}))
    namespace.wait_for("Exposed", "False", "IngressClassNotFound")

    add_class(is_default=True)
    namespace.wait_for("Exposed", "False", "AwaitingController")
    add_class("newer", is_default=True)
    namespace.apply(exposed(ingress={}, grpc=True))

    assert accept(namespace, "ingresses") == (f"http://{HOST}", f"http://{HOST}:80")
    assert [each["spec"]["ingressClassName"] for each in namespace.list("ingresses")] == [
        "edge"
    ] * 2


def test_someone_elses_ingress_is_neither_taken_nor_deleted(namespace, add_class):
    add_class()
    backend = {"service": {"name": "theirs", "port": {"number": 80}}}
    theirs = {"metadata": {"name": OWN}, "spec": {"defaultBackend": backend}}
    theirs = namespace.api.create(namespace.path("ingresses"), theirs)

    namespace.serve(exposed(**BY_INGRESS))

    assert OWN in namespace.wait_for("Exposed", "False", "NameConflict")
    assert namespace.status()["url"] == namespace.status()["internalUrl"]
    namespace.apply(a_service())
    assert namespace.names("ingresses") == set()
    assert namespace.api.get(namespace.path("ingresses", OWN)) == theirs

    namespace.apply(exposed(**BY_INGRESS))
    namespace.api.delete(namespace.path("ingresses", OWN))
    assert accept(namespace, "ingresses")[0] == f"https://{HOST}"


@pytest.mark.parametrize(("name", "reason"), [("iris", "NoService"), (GRPC, "NameConflict")])
def test_someone_elses_service_is_never_exposed(namespace, name, reason):
    theirs = {"metadata": {"name": name}, "spec": {"ports": [{"port": 80}]}}
    namespace.api.create(namespace.path("services"), theirs)

    namespace.apply(exposed(**BY_INGRESS))

    namespace.wait_for("Exposed", "False", reason)
    assert namespace.names("ingresses") == ({OWN} if name == GRPC else set())


def test_the_ingresses_follow_a_renamed_service_and_outlast_a_refused_spec(namespace):
    def backends():
        paths = (each["spec"]["rules"][0]["http"]["paths"] for each in namespace.list("ingresses"))
        services = (each[0]["backend"]["service"] for each in paths)
        return {each["name"]: each["port"]["number"] for each in services}

    namespace.serve(exposed(**BY_INGRESS))
    moved = {"name": "flowers", "httpPort": 81, "grpcPort": 82}
    namespace.apply(with_spec(exposed(**BY_INGRESS), service=moved))
    assert (backends(), namespace.names("services")) == (
        {"flowers": 81, GRPC: 82},
        {"flowers", GRPC},
    )

    namespace.apply(with_spec(exposed(**BY_INGRESS), pod={"labels": {"a": "not valid"}}))
    namespace.wait_for("Stalled", "True", "InvalidSpec")
    assert backends() == {"flowers": 81, GRPC: 82}


def test_a_failure_to_expose_holds_up_no_rollout_and_is_tried_again(
    namespace, add_class, new_operator
):
    add_class()
    operator, proxy = new_operator()
    proxy.refuse = lambda call: 500 if call.method == "PATCH" and "ingresses" in call.path else None
    operator.start()

    namespace.serve(exposed(**BY_INGRESS))

    namespace.wait_for("Exposed", "False", "ExposeFailed")
    proxy.refuse = lambda call: None
    assert accept(namespace, "ingresses")[0] == f"https://{HOST}"


@pytest.mark.parametrize(
    ("way", "plurals"),
    [(BY_INGRESS, ("ingresses",)), (BY_GATEWAY, ROUTES)],
    ids=["ingress", "routes"],
)
def test_edits_are_undone_and_then_nothing_is_written_or_read_even_by_a_new_operator(
    namespace, gateway, add_class, new_operator, way, plurals
):
    add_class()
    operator, _ = new_operator()
    operator.start()
    namespace.serve(with_spec(exposed(**way), autoscaling=TO_ZERO))
    accept(namespace, *plurals)
    path = namespace.path(plurals[0], OWN)
    spec = namespace.api.get(path)["spec"]
    namespace.api.delete(path)
    eventually(lambda: namespace.api.get(path)["spec"] == spec)
    namespace.api.patch(path, [{"op": "add", "path": "/spec/rules/-", "value": {}}], style="json")
    eventually(lambda: namespace.api.get(path)["spec"] == spec)
    accept(namespace, *plurals)
    operator.stop()

    restarted, proxy = new_operator()
    restarted.start("--resync-seconds=0.1")
    eventually(lambda: restarted.reconciles() >= 20)

    assert proxy.writes() == []
    assert not [call for call in proxy.calls if f"/namespaces/{namespace.name}/" in call.path]


def test_confined_to_namespaces_it_exposes_with_no_right_beyond_them(
    cluster, namespace, gateway, new_operator
):
    objects = render(cluster, "confined", {"watchNamespaces": [namespace.name]})
    rights = [each for each in objects if each["kind"] in ("ServiceAccount", "Role", "RoleBinding")]
    cluster.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(rights))
    operator, _ = new_operator(cluster.kubeconfig_for("system", "confined-modelet-operator"))
    operator.start(*flags_in(objects, "--namespace", "--lease-name"))

    namespace.apply(exposed(**BY_INGRESS))
    assert accept(namespace, "ingresses")[0] == f"https://{HOST}"
    namespace.apply(exposed(**BY_GATEWAY))
    assert accept(namespace, *ROUTES)[0] == f"https://{HOST}:8443"
    namespace.apply(exposed(gateway=EDGE | {"namespace": "unwatched"}))
    assert accept(namespace, *ROUTES)[0] == namespace.status()["internalUrl"]

    assert "does not watch the namespace unwatched" in namespace.condition("Exposed")["message"]
    assert "forbidden" not in operator.log.read_text()


def test_a_route_keeps_its_listener_while_gateways_cannot_be_listed(
    cluster, namespace, gateway, new_operator
):
    operator, _ = new_operator()
    operator.start()
    namespace.apply(exposed(gateway=EDGE))
    accept(namespace, "httproutes")
    operator.stop()
    objects = render(cluster, "blind", {"watchNamespaces": [namespace.name]})
    rights = [each for each in objects if each["kind"] in ("ServiceAccount", "Role", "RoleBinding")]
    for role in rights:
        if "rules" in role:
            role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["gateways"]]
    cluster.kubectl("apply", "--filename=-", stdin=yaml.safe_dump_all(rights))

    blind, _ = new_operator(cluster.kubeconfig_for("system", "blind-modelet-operator"))
    blind.start(*flags_in(objects, "--namespace", "--lease-name"))

    assert "cannot list gateways" in namespace.wait_for("Exposed", "False", "ExposeFailed")
    (route,) = namespace.list("httproutes")
    assert "sectionName" in route["spec"]["parentRefs"][0]
