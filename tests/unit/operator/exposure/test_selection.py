"""The listener and the class of a service that names none."""

import pytest

from modelet_operator.exposure.selection import choose_listener, unnamed_class
from modelet_operator.kube.kinds import GRPC_ROUTE, HTTP_ROUTE, Key
from tests.support.expose_resources import HOST
from tests.support.gateway_api import a_gateway, a_listener

WEB = a_listener("web", "HTTP", 80)


def chosen(*listeners, kind=HTTP_ROUTE, namespace="ml", section=None):
    gateway = a_gateway(*listeners)
    found = choose_listener(gateway, kind, host=HOST, namespace=namespace, section=section)
    return found and found["name"]


@pytest.mark.parametrize(
    ("better", "worse"),
    [
        (a_listener("better"), WEB | {"hostname": HOST}),
        (a_listener("better", hostname=HOST), a_listener(hostname="*.example.com")),
        (a_listener("better", hostname="*.example.com"), a_listener(hostname="*.com")),
        (a_listener("better", hostname="*.com", port=8443), a_listener()),
        (a_listener("better"), a_listener(port=8443)),
    ],
)
def test_tls_comes_first_then_the_exactest_host_then_the_usual_port(better, worse):
    assert chosen(better, worse) == chosen(worse, better) == "better"


@pytest.mark.parametrize(
    "unfit",
    [
        a_listener(protocol="TLS"),
        a_listener(hostname="other.example.com"),
        a_listener(hostname=f"*.{HOST}"),
        a_listener(hostname="*.ample.com"),
        a_listener(allowedRoutes={"kinds": [{"kind": "GRPCRoute"}]}),
    ],
)
def test_a_listener_that_would_not_take_the_route_is_passed_over(unfit):
    assert (chosen(unfit), chosen(unfit, WEB)) == (None, "web")


def test_each_kind_of_route_gets_a_listener_of_its_own():
    for_grpc = a_listener(allowedRoutes={"kinds": [{"kind": "GRPCRoute"}]})

    assert chosen(WEB, for_grpc, kind=GRPC_ROUTE) == "https"


@pytest.mark.parametrize(
    ("allowed", "name"), [("Same", None), ("All", "https"), ("Selector", "https")]
)
def test_from_another_namespace_the_listener_must_allow_that(allowed, name):
    listener = a_listener(allowedRoutes={"namespaces": {"from": allowed}})

    assert chosen(WEB, listener, namespace="other") == name


def test_a_named_listener_is_never_swapped_for_another():
    assert [chosen(WEB, a_listener(), section=name) for name in ("web", "typo")] == ["web", None]


def classes(**defaults):
    """In order of creation."""
    return {
        Key("", name): {
            "metadata": {
                "creationTimestamp": f"202{age}",
                "annotations": {"ingressclass.kubernetes.io/is-default-class": is_default},
            }
        }
        for age, (name, is_default) in enumerate(defaults.items())
    }


@pytest.mark.parametrize(
    ("known", "present", "name"),
    [
        (classes(z="true", b="true", c="false"), None, "b"),
        (classes(a="false"), None, None),
        (classes(old="false", new="true"), "old", "old"),
        (classes(new="true"), "gone", "new"),
        (None, "old", "old"),
    ],
)
def test_an_ingress_takes_the_default_class_and_then_stays_with_it(known, present, name):
    assert unnamed_class(known, present=present) == name
