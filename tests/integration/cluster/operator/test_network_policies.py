"""The policies of the chart and of its operator, as an API server stores them, flow by flow."""

from itertools import product

import pytest
import yaml

from modelet.spec.activator_api import ACTIVATOR_PORTS
from modelet.spec.pod_api import ADMIN_PORT, GRPC_PORT, HTTP_PORT
from modelet_operator.manifests.names import is_canary
from tests.support.network_policies import End, allows, deny_all
from tests.support.operator.helm import flags_in, render
from tests.support.resources import a_service
from tests.support.scaling_resources import a_canary
from tests.support.waiting import eventually


def in_namespace(name):
    return {"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": name}}}


def only_to(address, port):
    return [{"to": [{"ipBlock": {"cidr": f"{address}/32"}}], "ports": [{"port": port}]}]


OTHERS = {
    "api": End(address="192.0.2.1"),
    "store": End(address="192.0.2.2"),
    "dns": End("kube-system"),
    "caller": End("web"),
    "scraper": End("monitoring"),
}
ENABLED = {"enabled": True}
NARROW = ENABLED | {
    "callers": [in_namespace("web")],
    "scrapers": [in_namespace("monitoring")],
    "apiServerEgress": only_to("192.0.2.1", 6443),
    "modelEgress": only_to("192.0.2.2", 443),
}

MODELS, SERVING = ("stable", "canary"), (HTTP_PORT, GRPC_PORT)
HELD, HEALTH_PORT = (ACTIVATOR_PORTS[0], ACTIVATOR_PORTS[-1] + 1), 8080
OURS = ("operator", "activator", *MODELS)
NEEDED = {
    *product(OURS, ["dns"], [53]),
    *product(("operator", "activator"), ["api"], [6443]),
    *product(("operator", "scraper"), ("activator", *MODELS), [ADMIN_PORT]),
    ("scraper", "operator", HEALTH_PORT),
    *product(("caller", "activator"), MODELS, SERVING),
    *product(["caller"], ["activator"], HELD),
    *product(MODELS, ["canary"], SERVING),
    *product(MODELS, ["store"], [443]),
}
PORTS = (22, 53, 443, 6443, *SERVING, ADMIN_PORT, *HELD, HELD[0] - 1, HELD[1] + 1)


@pytest.fixture
def release(cluster, namespace, new_operator):
    """Gives all policies, with ones that deny all else, and the pods that they are about."""

    def start(settings, **values):
        objects = render(cluster, "modelet", {"networkPolicy": settings, **values})
        operator, _ = new_operator()
        operator.start(*flags_in(objects, "--network-policy"))
        namespace.serve(a_service(uri="s3://models/iris"))
        namespace.apply(a_service(uri="s3://models/iris", canary=a_canary()))
        eventually(lambda: len(namespace.pods()) == 2)

        own = yaml.safe_dump_all(each for each in objects if each["kind"] == "NetworkPolicy")
        stored = cluster.kubectl("create", "--dry-run=server", "-f-", "-oyaml", stdin=own).stdout
        policies = [*yaml.safe_load_all(stored), *namespace.list("networkpolicies")]
        ends = {
            each["metadata"]["name"].removeprefix("modelet-"): End(
                "system", each["spec"]["template"]["metadata"]["labels"]
            )
            for each in objects
            if each["kind"] == "Deployment"
        }
        for pod in namespace.pods():
            ends[MODELS[is_canary(pod)]] = End(namespace.name, pod["metadata"]["labels"])
        return [*policies, deny_all("system"), deny_all(namespace.name)], ends | OTHERS

    return start


def flows(policies, ends):
    """Those over TCP that one of our pods has a part in."""
    return {
        (source, target, port)
        for source, target, port in product(ends, ends, PORTS)
        if {source, target} & set(OURS) and allows(policies, ends[source], ends[target], port)
    }


def test_with_no_more_settings_all_that_is_needed_gets_through_and_no_other_port_is_open(release):
    policies, ends = release(ENABLED)

    allowed = flows(policies, ends)

    assert NEEDED - allowed == set()
    assert {(target, port) for _, target, port in allowed if target in OURS} == {
        (target, port) for _, target, port in NEEDED if target in OURS
    }
    assert flows(policies[-2:], ends) == set()


@pytest.mark.parametrize("is_confined", [False, True], ids=["all namespaces", "watchNamespaces"])
def test_narrowed_they_allow_what_is_needed_and_nothing_else(release, namespace, is_confined):
    policies, ends = release(NARROW, watchNamespaces=[namespace.name] * is_confined)
    ends["neighbour"] = End(namespace.name, {"serving.modelet.dev/name": "other"})
    ends["impostor"] = End("elsewhere", ends["operator"].labels)

    # A resolver may be at any address.
    allowed = {
        flow for flow in flows(policies, ends) if flow[0] not in OURS or flow[2] != 53
    } | set(product(OURS, ["dns"], [53]))

    assert allowed == NEEDED
    for part, protocol in product(OURS, ("UDP", "TCP")):
        assert allows(policies, ends[part], ends["dns"], 53, protocol)


def test_without_an_activator_it_has_no_policy_and_none_names_it(cluster):
    objects = render(cluster, "modelet", {"networkPolicy": NARROW, "activator": {"enabled": False}})

    (policy,) = (each for each in objects if each["kind"] == "NetworkPolicy")
    assert "activator" not in str([policy, flags_in(objects, "--network-policy")])


def test_a_services_policy_is_mended_rests_and_goes_with_the_setting(
    cluster, namespace, new_operator
):
    flags = flags_in(render(cluster, "modelet", {"networkPolicy": NARROW}), "--network-policy")
    operator, proxy = new_operator()
    operator.start(*flags, "--resync-seconds=0.1")
    namespace.serve(a_service(uri="s3://models/iris"))
    pods, (policy,) = namespace.names("pods"), namespace.list("networkpolicies")
    path = namespace.path("networkpolicies", policy["metadata"]["name"])

    for edit in (
        {"op": "add", "path": "/spec/ingress/-", "value": {}},
        {"op": "remove", "path": "/spec/ingress/0/from"},
        {"op": "add", "path": "/spec/podSelector/matchLabels/a", "value": "b"},
    ):
        namespace.api.patch(path, [edit], style="json")
        eventually(lambda: namespace.api.get(path)["spec"] == policy["spec"])

    def rests():
        written, done = len(proxy.writes()), operator.reconciles()
        eventually(lambda: operator.reconciles() > done + 10)
        return len(proxy.writes()) == written

    eventually(rests, timeout=10)
    operator.stop()
    new_operator()[0].start()
    eventually(lambda: not namespace.list("networkpolicies"))
    assert namespace.names("pods") == pods
