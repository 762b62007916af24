import pytest

from modelet.activator.slices import Owner, Pod, read_slice, table_of
from modelet.spec.activator_api import ACTIVATION_ANNOTATION
from tests.support.activator.slices import PORT, activator_slice, pod_slice

M = Owner("shop", "m")
PORTS = (8080, 8081)


def table(*documents):
    return table_of(filter(None, map(read_slice, documents)))


def test_a_route_has_only_the_ready_pods_of_its_own_service():
    found = table(
        activator_slice(),
        pod_slice(["10.0.0.1"], PORTS),
        pod_slice(["10.0.0.1", "fd00::1"], PORTS, ready=None),
        pod_slice(["10.0.0.2"], (80, 81)),
        pod_slice(["10.0.1.1"], PORTS, ready=False),
        pod_slice(["10.0.1.2"], PORTS, terminating=True),
        pod_slice(["10.0.1.3"], PORTS, service="m-canary"),
        pod_slice(["10.0.1.4"], PORTS, namespace="elsewhere"),
        pod_slice(["10.0.1.5"], PORTS, name="other", service="m"),
        pod_slice(["pod.example"], PORTS),
        {**pod_slice(["10.0.1.6"], PORTS), "ports": None},
        {**pod_slice([], PORTS), "endpoints": None},
    )

    expected = (Pod("10.0.0.1", *PORTS), Pod("10.0.0.2", 80, 81), Pod("fd00::1", *PORTS))
    assert found.targets[M].pods == expected


@pytest.mark.parametrize("port", [9090, PORT + 1, 30_000])
def test_ports_that_are_not_a_pair_of_the_activators_are_not_opened(port, caplog):
    assert not table(activator_slice(port=port)).targets
    assert "shop/m-route is not served" in caplog.text


def test_a_route_that_cannot_be_read_still_keeps_others_off_its_port():
    newer = activator_slice("newer")
    newer["metadata"]["annotations"][ACTIVATION_ANNOTATION] = '{"format": 2, "timeoutSeconds": 1}'

    found = table(activator_slice(), newer, activator_slice("apart", PORT + 2))

    assert list(found.targets) == [Owner("shop", "apart")]
    assert found.disputes[PORT] == [M, Owner("shop", "newer")]


def test_of_a_services_two_routes_the_newer_is_served():
    older, newer = activator_slice(port=PORT + 2), activator_slice()
    older["metadata"]["creationTimestamp"] = "2030-01-01T00:00:00Z"
    newer["metadata"]["creationTimestamp"] = "2030-01-01T00:00:01Z"

    assert table(newer, older).targets[M].port == PORT
