"""Documents with `expose`, on either side of each rule."""

from tests.support.resources import a_service

HOST, GRPC_HOST = "iris.example.com", "grpc.example.com"
EDGE = {"name": "edge"}
CLASS_ANNOTATION = {"kubernetes.io/ingress.class": "gce"}


def exposed(**fields):
    return a_service(expose={"host": HOST} | fields)


def _at(host):
    return exposed(host=host, ingress={})


ACCEPTED = {
    "the default class": exposed(ingress={}),
    "a host of one label": _at("iris"),
    "a host that starts as an address does": _at("10.0.0.1.example.com"),
    "the longest host": _at(".".join(["a" * 63] * 3 + ["a" * 61])),
    "the controller's own certificate": exposed(ingress={"tls": True}, port=8443),
    "a Secret, and TLS said twice": exposed(ingress={"tls": True, "tlsSecretName": "tls"}),
    "gRPC annotations on one host": exposed(grpc=True, ingress={"grpcAnnotations": {"a": "b"}}),
    "gRPC annotations on two": exposed(grpcHost=GRPC_HOST, ingress={"grpcAnnotations": {}}),
    "a class by annotation": exposed(ingress={}, annotations=CLASS_ANNOTATION),
    "a class beside annotations": exposed(ingress={"className": "a"}, annotations={"a": "b"}),
    "a Gateway with no gRPC": exposed(gateway=EDGE, grpc=False),
    "a path": exposed(path="/models/Iris_2-b", gateway=EDGE),
    "a path, and gRPC apart": exposed(path="/iris", grpc=True, grpcHost=GRPC_HOST, ingress={}),
    "a listener elsewhere": exposed(gateway=EDGE | {"namespace": "infra", "sectionName": "https"}),
}

_ONE_WAY, _HOST_FORM = "exactly one of ingress and gateway", "must be a DNS name in lower case"
# Each is (document, words that the refusal must hold), by the API server and by pydantic alike.
REFUSED = {
    "no way in": (exposed(), _ONE_WAY),
    "both ways": (exposed(ingress={}, gateway=EDGE), _ONE_WAY),
    "no host": (a_service(expose={"ingress": {}}), "expose.host"),
    "an empty host": (_at(""), _HOST_FORM),
    "a URL": (_at(f"https://{HOST}"), _HOST_FORM),
    "a host with a port": (_at(f"{HOST}:443"), _HOST_FORM),
    "a wildcard": (_at("*.example.com"), _HOST_FORM),
    "capitals": (_at("Iris.example.com"), _HOST_FORM),
    "a final dot": (_at(f"{HOST}."), _HOST_FORM),
    "a final line break": (_at(f"{HOST}\n"), _HOST_FORM),
    "an address": (_at("192.0.2.1"), _HOST_FORM),
    "too long a host": (_at(".".join(["a" * 63] * 4)), "253"),
    **{
        f"the path {path!r}": (exposed(path=path, ingress={}), "must be like /iris")
        for path in ("", "/", "iris", "/iris/", "/a//b", "/a/../b", "/a%2Fb", "/iris\n")
    },
    "gRPC under a path": (exposed(path="/iris", grpc=True, ingress={}), "Set grpcHost"),
    "a bad gRPC host": (exposed(gateway=EDGE, grpcHost="a_b"), _HOST_FORM),
    "one host twice": (exposed(gateway=EDGE, grpcHost=HOST), "grpcHost must differ from host"),
    "a gRPC host with no gRPC": (
        exposed(gateway=EDGE, grpcHost=GRPC_HOST, grpc=False),
        "grpcHost has no effect",
    ),
    "gRPC annotations with no gRPC": (
        exposed(ingress={"grpcAnnotations": {}}),
        "grpcAnnotations has no effect",
    ),
    "a Secret with no TLS": (
        exposed(ingress={"tls": False, "tlsSecretName": "tls"}),
        "tlsSecretName has no effect",
    ),
    "two classes": (
        exposed(ingress={"className": "nginx"}, annotations=CLASS_ANNOTATION),
        "and not both",
    ),
    "port 0": (exposed(ingress={}, port=0), "expose.port"),
    "a Gateway with no name": (exposed(gateway={}), "gateway.name"),
    "a namespace in the name": (exposed(gateway={"name": "infra/edge"}), "gateway.name"),
    "TLS on a Gateway": (exposed(gateway=EDGE | {"tls": True}), "gateway.tls"),
}
