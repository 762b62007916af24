"""What `modelet-operator render` makes of `expose`."""

import pytest
from grpc_health.v1 import health
from grpc_reflection.v1alpha import reflection

from modelet.activator.probe_responder import ROUTE_TABLE
from modelet.spec import InferenceService
from modelet.spec.activator_api import MANAGER, MANAGER_LABEL, SERVICE_LABEL, Activation
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.activator_slice import (
    addresses_in,
    addresses_of,
    build_activator_slice,
)
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.ingress import build_grpc_slice
from modelet_operator.manifests.names import grpc_name
from modelet_operator.render import render
from tests.support.expose_resources import ACCEPTED, EDGE, GRPC_HOST, HOST, exposed

DEFAULTS = PodDefaults(
    cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="tabular:1"
)
OURS = sorted({path.split("/")[1] for path in ROUTE_TABLE.grpc_methods})
SERVED = (*OURS, health.SERVICE_NAME, reflection.SERVICE_NAME)
HTTP, GRPC = 8080, 8081


def rendered(document, **spec):
    document = document | {"spec": document["spec"] | spec}
    return render(InferenceService.parse(document), "ml", DEFAULTS)


def of_kind(objects, kind):
    return [each for each in objects if each["kind"] == kind]


def ways_in(objects):
    """Each host and path prefix, and the port of the pod that it leads to."""
    (deployment,) = of_kind(objects, "Deployment")
    pod = deployment["spec"]["template"]
    named = {each["name"]: each["containerPort"] for each in pod["spec"]["containers"][0]["ports"]}
    targets = {
        (service["metadata"]["name"], port["port"]): named[port["targetPort"]]
        for service in of_kind(objects, "Service")
        if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        for port in service["spec"]["ports"]
    }
    ways = {}
    for ingress in of_kind(objects, "Ingress"):
        for rule in ingress["spec"]["rules"]:
            for path in rule["http"]["paths"]:
                to = path["backend"]["service"]
                ways[rule["host"], path["path"]] = targets[to["name"], to["port"]["number"]]
    for route in (*of_kind(objects, "HTTPRoute"), *of_kind(objects, "GRPCRoute")):
        (host,) = route["spec"]["hostnames"]
        for rule in route["spec"]["rules"]:
            (to,) = rule["backendRefs"]
            for prefix in [each["path"]["value"] for each in rule.get("matches", ())] or ["/"]:
                ways[host, prefix] = targets[to["name"], to["port"]]
    return ways


def port_for(objects, host, path):
    ways = ways_in(objects)
    fitting = (way for way in ways if way[0] == host and path.startswith(way[1]))
    return ways[max(fitting, key=lambda way: len(way[1]))]


@pytest.mark.parametrize("document", ACCEPTED.values(), ids=ACCEPTED)
def test_no_way_in_leads_to_the_admin_port(document):
    assert {HTTP} <= set(ways_in(rendered(document)).values()) <= {HTTP, GRPC}


@pytest.mark.parametrize("way", [{"ingress": {}, "grpc": True}, {"gateway": EDGE}])
def test_on_one_host_each_grpc_service_is_told_from_http_whatever_the_service_is_like(way):
    objects = rendered(exposed(**way), service={"name": "flowers", "httpPort": 81, "grpcPort": 82})

    assert {port_for(objects, HOST, f"/{name}/Method") for name in SERVED} == {GRPC}
    assert {port_for(objects, HOST, path) for path in ("/", "/v2/models/iris/infer")} == {HTTP}
    assert not of_kind(objects, "GRPCRoute")


@pytest.mark.parametrize(
    ("way", "kinds"),
    [
        ({"ingress": {}}, ["Ingress", "Service", "Ingress"]),
        ({"gateway": EDGE}, ["HTTPRoute", "GRPCRoute"]),
    ],
)
def test_a_host_for_grpc_gets_all_of_it_and_nothing_else(way, kinds):
    objects = rendered(exposed(grpcHost=GRPC_HOST, **way))

    assert ways_in(objects) == {(HOST, "/"): HTTP, (GRPC_HOST, "/"): GRPC}
    assert [each["kind"] for each in objects[3:]] == kinds


@pytest.mark.parametrize("way", [{"ingress": {}}, {"gateway": EDGE, "grpc": False}])
def test_without_grpc_nothing_leads_to_its_port(way):
    objects = rendered(exposed(**way))

    assert (ways_in(objects), len(objects)) == ({(HOST, "/"): HTTP}, 4)


@pytest.mark.parametrize(
    ("ingress", "tls"),
    [
        ({}, None),
        ({"tls": True}, [{"hosts": [HOST, GRPC_HOST]}]),
        ({"tlsSecretName": "tls"}, [{"hosts": [HOST, GRPC_HOST], "secretName": "tls"}]),
    ],
)
def test_both_ingresses_have_the_class_and_the_certificate(ingress, tls):
    objects = rendered(exposed(grpcHost=GRPC_HOST, ingress=ingress | {"className": "edge"}))

    specs = [each["spec"] for each in of_kind(objects, "Ingress")]
    assert [(spec["ingressClassName"], spec.get("tls")) for spec in specs] == [("edge", tls)] * 2


def test_only_what_carries_grpc_is_marked_for_http2_and_the_users_marks_win():
    protocol = "nginx.ingress.kubernetes.io/backend-protocol"
    own = {"grpcAnnotations": {protocol: "GRPCS"}}

    plain, changed = (
        [each["metadata"].get("annotations") for each in rendered(document)[2:]]
        for document in (
            exposed(grpc=True, annotations={"a": "b"}, ingress=ingress) for ingress in ({}, own)
        )
    )

    h2c = {"traefik.ingress.kubernetes.io/service.serversscheme": "h2c"}
    assert plain == [None, {"a": "b"}, h2c, {"a": "b", protocol: "GRPC"}]
    assert changed == [None, {"a": "b"}, h2c | {protocol: "GRPCS"}, {"a": "b", protocol: "GRPCS"}]


@pytest.mark.parametrize(
    ("gateway", "parent"),
    [
        (EDGE, EDGE | {"namespace": "ml"}),
        (EDGE | {"namespace": "infra", "sectionName": "tls"},) * 2,
    ],
)
def test_both_routes_name_the_gateway_and_carry_the_annotations(gateway, parent):
    routes = rendered(exposed(gateway=gateway, grpcHost=GRPC_HOST, annotations={"a": "b"}))[3:]

    assert [each["spec"]["parentRefs"] for each in routes] == [[parent]] * 2
    assert [each["metadata"]["annotations"] for each in routes] == [{"a": "b"}] * 2


def test_grpcs_service_follows_the_others_to_the_activator_without_claiming_its_port():
    key, route = Key("ml", "iris"), Activation(timeout_seconds=1, revision="0", models={})
    service = {"metadata": {"name": "iris"}, "spec": {"ipFamilies": ["IPv4"]}}
    asleep, awake = (
        build_grpc_slice(
            key, build_activator_slice(key, service, route, port=10_000, addresses=each)
        )
        for each in ({"192.0.2.1": {}}, {})
    )

    assert [(each["name"], each["port"]) for each in asleep["ports"]] == [("grpc", 10_001)]
    assert [each["addresses"] for each in asleep["endpoints"]] == [["192.0.2.1"]]
    assert asleep["metadata"]["labels"][SERVICE_LABEL] == grpc_name("iris")
    assert asleep["metadata"]["labels"][MANAGER_LABEL] != MANAGER
    assert "endpoints" not in awake


def test_a_clouds_load_balancer_finds_the_activators_pod_and_node_in_both_slices():
    """As AWS's endpoint_resolver.go and Google's neg/syncers/utils.go look them up."""
    key, route = Key("ml", "iris"), Activation(timeout_seconds=1, revision="0", models={})
    service = {"metadata": {"name": "iris"}, "spec": {"ipFamilies": ["IPv6"]}}
    pod = {
        "metadata": {"namespace": "system", "name": "activator-1", "uid": "u"},
        "spec": {"nodeName": "one"},
        "status": {"podIPs": [{"ip": "192.0.2.1"}, {"ip": "2001:db8::1"}]},
    }

    first = build_activator_slice(key, service, route, port=10_000, addresses=addresses_of(pod))

    for each in (first, build_grpc_slice(key, first)):
        (endpoint,) = each["endpoints"]
        assert endpoint["targetRef"] == {"kind": "Pod", **pod["metadata"]}
        assert (endpoint["addresses"], endpoint["nodeName"]) == (["2001:db8::1"], "one")
    # An operator that has not heard from the activators yet keeps what it finds.
    kept = build_activator_slice(key, service, route, port=10_000, addresses=addresses_in(first))
    assert kept == first
