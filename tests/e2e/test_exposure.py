"""HTTP and gRPC from outside, with TLS, through a real Traefik."""

from urllib.parse import urlsplit

import pytest

from tests.e2e.harness.edge import DOMAIN, SECRET, Edge
from tests.e2e.harness.iris import EXAMPLE, SLEEPY, calls
from tests.support.node import Node
from tests.support.waiting import eventually

HOST, GRPC_HOST = f"iris.{DOMAIN}", f"grpc.{DOMAIN}"
MODEL = {"uri": "configmap://models/iris.onnx"}
ADMIN_PATHS = ("/metrics", "/status", "/load")


@pytest.fixture(autouse=True)
def _model(namespace):
    if not isinstance(namespace.cluster, Node):
        pytest.skip("Traefik runs beside the throwaway node's own programs.")
    namespace.upload("models", {"iris.onnx": EXAMPLE.onnx})


def requests_by_status(namespace):
    """The same question over HTTP and gRPC, to nothing but the URLs in status."""

    def accepted():
        resource = namespace.get("msvc/iris")
        status = resource["status"]
        assert status["observedGeneration"] == resource["metadata"]["generation"]
        assert {each["type"]: each for each in status["conditions"]}["Exposed"]["status"] == "True"
        return status["url"], status["grpcUrl"]

    bases = eventually(accepted, timeout=60, interval=0.5)
    return [
        (base + urlsplit(url).path, body) for base, (url, body) in zip(bases, calls(), strict=True)
    ]


def assert_serves_all_but_the_admin_port(namespace, edge, expose, *, url, grpc_url, **spec):
    revision = namespace.serve("iris", model=MODEL, expose=expose, **spec)
    requests = requests_by_status(namespace)
    status = namespace.status("iris")
    assert (status["url"], status["grpcUrl"]) == (url, grpc_url)

    def answered():
        """Traefik reports on an object before it routes by it."""
        replies = edge.send(*requests)
        assert [(each.status, each.revision) for each in replies] == [(200, revision)] * 2, replies
        return replies

    for reply in eventually(answered, interval=0.5):
        EXAMPLE.assert_gave(reply)
    for reply in edge.send(*((url + path, None) for path in ADMIN_PATHS)):
        assert (reply.status, reply.text.startswith('{"error"')) == (404, True), reply


def assert_each_protocol_wakes_it(namespace, edge, expose):
    namespace.apply_service("iris", model=MODEL, expose=expose, autoscaling=SLEEPY)
    for count, request in enumerate(requests_by_status(namespace), start=1):
        namespace.wait_until_asleep("iris")
        url = namespace.status("iris")["url"]
        metrics, reply = edge.send((f"{url}/metrics", None), request)
        assert metrics.status == 404
        EXAMPLE.assert_gave(reply)
        eventually(lambda count=count: namespace.wakes("iris") == count, interval=0.5)


@pytest.mark.long
def test_through_an_ingress(namespace, tmp_path):
    edge, url = Edge(namespace, tmp_path, "127.0.1.1"), f"https://{HOST}"
    with edge.for_ingresses() as ingress:
        apart = {"host": HOST, "grpcHost": GRPC_HOST, "ingress": ingress}
        together = {"host": HOST, "grpc": True, "ingress": ingress}
        for expose, grpc_host in ((apart, GRPC_HOST), (together, HOST)):
            assert_serves_all_but_the_admin_port(
                namespace, edge, expose, url=url, grpc_url=f"https://{grpc_host}:443"
            )
        assert_each_protocol_wakes_it(namespace, edge, together)

        assert_serves_all_but_the_admin_port(
            namespace,
            edge,
            apart | {"path": "/models/iris"},
            url=f"{url}/models/iris",
            grpc_url=f"https://{GRPC_HOST}:443",
            tls={"secretName": SECRET},
        )
        pages = edge.send(*((f"{url}/models/iris/{e}", None) for e in ("docs", "openapi.json")))
        assert [each.status for each in pages] == [200, 200]


@pytest.mark.long
def test_through_a_gateway(namespace, tmp_path):
    edge, url = Edge(namespace, tmp_path, "127.0.1.2"), f"https://{HOST}:8443"
    with edge.for_routes() as gateway:
        together = {"host": HOST, "gateway": gateway}
        apart = together | {"grpcHost": GRPC_HOST}
        for expose, grpc_host in ((together, HOST), (apart, GRPC_HOST)):
            assert_serves_all_but_the_admin_port(
                namespace, edge, expose, url=url, grpc_url=f"https://{grpc_host}:8443"
            )
        (in_the_clear,) = edge.send((f"http://{HOST}/v1/models/iris", None))
        assert (in_the_clear.status, in_the_clear.text) == (404, "404 page not found\n")
        assert_each_protocol_wakes_it(namespace, edge, apart)

        edge.trust_pods_of("iris")
        assert_serves_all_but_the_admin_port(
            namespace, edge, together, url=url, grpc_url=url, tls={"secretName": SECRET}
        )
