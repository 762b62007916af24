import pytest

from modelet.spec import InferenceService
from modelet_operator.kube.kinds import Key
from modelet_operator.manifests.children import build_service
from tests.support.resources import a_service

PROBE = "service.beta.kubernetes.io/port_{}_health-probe_protocol"


def built(*, has_tls=True, **service):
    resource = InferenceService.parse(a_service(service=service))
    return build_service(Key("ml", "iris"), resource, has_tls=has_tls)


@pytest.mark.parametrize(
    ("service", "ports"),
    [
        ({}, [80, 8081, 443]),
        ({"httpPort": 80}, [80, 8081]),
        ({"httpPort": 443}, [443, 8081]),
        ({"grpcPort": 443}, [80, 443]),
        ({"type": "NodePort"}, [80, 8081]),
        ({"type": "LoadBalancer"}, [80, 8081]),
    ],
)
def test_tls_adds_port_443_only_where_that_can_neither_clash_nor_be_public(service, ports):
    assert [each["port"] for each in built(**service)["spec"]["ports"]] == ports


def test_azures_load_balancer_goes_on_probing_tls_ports_by_tcp_unless_the_user_says_otherwise():
    service = built(type="LoadBalancer", annotations={PROBE.format(80): "Https"})

    assert service["metadata"]["annotations"] == {
        PROBE.format(80): "Https",
        PROBE.format(8081): "Tcp",
    }
    assert "annotations" not in built(type="LoadBalancer", has_tls=False)["metadata"]
