"""The condition `Exposed` and the URLs, from what controllers report."""

import pytest

from modelet.spec.expose import Expose
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.ingress import NGINX, TRAEFIK
from modelet_operator.problem import Problem
from modelet_operator.status.conditions.exposure import Attachment, through_gateway, through_ingress
from tests.support.expose_resources import CLASS_ANNOTATION, EDGE, GRPC_HOST, HOST
from tests.support.gateway_api import a_listener, route_status

PARENT = Key("ml", "edge")
HTTPS = a_listener()
TLS = {"tls": True}


def by_ingress(*, controller=TRAEFIK, named="edge", address=True, visible=True, **fields):
    expose = Expose.parse({"host": HOST, "ingress": {}} | fields)
    written = {
        "metadata": {"name": "iris"},
        "spec": {"ingressClassName": named} if named else {},
        "status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.1"}]} if address else {}},
    }
    classes = {Key("", "edge"): {"spec": {"controller": controller}}} if controller else {}
    return through_ingress(
        expose, expose.ingress, [written], classes=classes if visible else None, fault=None
    )


@pytest.mark.parametrize(
    ("fields", "url", "grpc_url"),
    [
        ({}, f"http://{HOST}", None),
        ({"grpc": True}, f"http://{HOST}", f"http://{HOST}:80"),
        ({"ingress": TLS, "grpcHost": GRPC_HOST}, f"https://{HOST}", f"https://{GRPC_HOST}:443"),
        ({"ingress": TLS, "grpc": True, "port": 80}, f"https://{HOST}:80", f"https://{HOST}:80"),
    ],
)
def test_an_ingresss_urls(fields, url, grpc_url):
    exposure = by_ingress(**fields)

    assert (exposure.condition.reason, *exposure[1:]) == ("Accepted", url, grpc_url)


@pytest.mark.parametrize(
    ("fields", "doubt"),
    [
        ({"controller": NGINX}, "only with TLS"),
        ({"controller": NGINX, "ingress": TLS}, None),
        ({"controller": "example.com/other"}, "grpcAnnotations"),
        ({"controller": "example.com/other", "ingress": {"grpcAnnotations": {}}}, None),
        ({"visible": False}, "unknown"),
    ],
)
def test_grpc_is_promised_only_where_the_controller_is_known_to_pass_it_on(fields, doubt):
    exposure = by_ingress(grpc=True, **fields)

    assert (exposure.condition.reason, exposure.grpc_url is None) == ("Accepted", bool(doubt))
    assert (doubt or "and gRPC from") in exposure.condition.message


@pytest.mark.parametrize(
    ("fields", "reason", "words"),
    [
        ({"address": False}, "AwaitingController", "Ingress iris"),
        ({"named": "typo"}, "IngressClassNotFound", "one of: edge."),
        ({"named": None, "address": False}, "IngressClassNotFound", "no default"),
        ({"controller": None}, "IngressClassNotFound", "Install an ingress controller"),
        ({"named": None}, "Accepted", HOST),
        ({"named": "unseen", "visible": False}, "Accepted", HOST),
        (
            {"named": None, "address": False, "annotations": CLASS_ANNOTATION},
            "AwaitingController",
            "address",
        ),
    ],
)
def test_what_keeps_an_ingress_from_serving_is_named(fields, reason, words):
    condition = by_ingress(**fields).condition

    assert (condition[0], condition.reason) == (reason == "Accepted", reason)
    assert words in condition.message


def attached(listener=HTTPS, kind="HTTPRoute", **refusals):
    parent = EDGE | ({"sectionName": listener["name"]} if listener else {})
    route = {
        "metadata": {"name": "iris", "namespace": "ml", "generation": 2},
        "spec": {"parentRefs": [parent], "hostnames": [HOST]},
    }
    return Attachment(kind, route | {"status": route_status(route, **refusals)}, listener)


def gateways(*, whole=(), **by_listener):
    def failing(kinds):
        return [{"type": kind, "reason": "Broken", "message": "No Secret"} for kind in kinds]

    listeners = [{"name": name, "conditions": failing(each)} for name, each in by_listener.items()]
    return {PARENT: {"status": {"conditions": failing(whole), "listeners": listeners}}}


HEALTHY = gateways(https=())


def by_gateway(*attachments, known=HEALTHY, fault=None, **fields):
    expose = Expose.parse({"host": HOST, "gateway": EDGE} | fields)
    return through_gateway(expose, PARENT, attachments, gateways=known, fault=fault)


def test_a_gateways_urls_come_from_the_listener_of_each_route():
    plain = attached(a_listener("web", "HTTP", 8000), "GRPCRoute")

    assert by_gateway(attached())[1:] == (f"https://{HOST}", f"https://{HOST}:443")
    assert by_gateway(attached(), grpc=False, port=444)[1:] == (f"https://{HOST}:444", None)
    assert by_gateway(attached(), plain, grpcHost=GRPC_HOST).grpc_url == f"http://{GRPC_HOST}:8000"


@pytest.mark.parametrize(
    ("attachments", "known", "reason", "words"),
    [
        ([attached(None)], {}, "GatewayNotFound", "ml/edge"),
        ([attached(None)], HEALTHY, "NoListener", f"HTTPRoutes for {HOST}"),
        ([attached()], gateways(https=["ResolvedRefs"]), "GatewayNotReady", "Broken: No Secret."),
        ([attached()], gateways(whole=["Programmed"]), "GatewayNotReady", "Broken"),
        ([attached()], gateways(whole=["Accepted"], https=(), b=["Accepted"]), "Accepted", HOST),
        ([attached()], gateways(https=["Conflicted"]), "Accepted", HOST),
        ([attached(Accepted="NotAllowedByListeners")], HEALTHY, "RouteNotAccepted", "namespace"),
        (
            [attached(), attached(kind="GRPCRoute", ResolvedRefs="BackendNotFound")],
            HEALTHY,
            "RouteNotAccepted",
            "GRPCRoute iris: BackendNotFound",
        ),
    ],
)
def test_what_keeps_a_route_from_serving_is_named(attachments, known, reason, words):
    condition = by_gateway(*attachments, known=known).condition

    assert (condition[0], condition.reason) == (reason == "Accepted", reason)
    assert words in condition.message


@pytest.mark.parametrize(
    ("part", "change"),
    [
        ("conditions", [{"type": "Accepted", "status": "True", "observedGeneration": 1}]),
        ("parentRef", {"name": "other", "sectionName": "https"}),
        ("parentRef", {"name": "edge", "sectionName": "https", "namespace": "other"}),
        ("parentRef", {"name": "edge", "sectionName": "web"}),
    ],
)
def test_an_answer_about_an_earlier_route_or_another_parent_does_not_count(part, change):
    attachment = attached()
    attachment.route["status"]["parents"][0][part] = change

    assert by_gateway(attachment).condition.reason == "AwaitingController"


def test_no_url_is_guessed_for_a_gateway_that_cannot_be_read():
    exposure = by_gateway(attached(None), known=None)

    assert (exposure.condition.reason, *exposure[1:]) == ("Accepted", None, None)


def test_a_write_that_failed_outweighs_an_acceptance_of_what_was_there():
    assert by_gateway(attached(), fault=Problem("Forbidden", "No.")).condition.reason == "Forbidden"
