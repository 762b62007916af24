"""The request that `modelet deploy` prints must be one that can reach the service."""

import pytest

from modelet.cli.deploy.kubectl import Kubectl
from modelet.cli.deploy.plan import Service
from modelet.cli.deploy.summary import announce
from modelet.spec.status import Status
from tests.support.resources import a_service

INSIDE = "http://iris.ml.svc"
OUTSIDE = "https://iris.example.com"
TO_ZERO = {"minReplicas": 0, "maxReplicas": 1}


def announced(reason, url, pods, *, exposed=None, grpc_url=None, **spec):
    ready = {"type": "Ready", "status": "True", "reason": reason, "message": ""}
    ready |= {"observedGeneration": 1, "lastTransitionTime": ""}
    conditions = [ready]
    if exposed:
        conditions.append(ready | {"type": "Exposed", "status": exposed, "message": "The cause."})
        spec["expose"] = {"host": "iris.example.com", "gateway": {"name": "edge"}}
    urls = {"url": url, "internalUrl": INSIDE, "grpcUrl": grpc_url}
    status = Status.parse({"conditions": conditions, "readyReplicas": pods, **urls})
    return announce(Kubectl(None, None), Service(a_service(**spec), [], None), status)


@pytest.mark.parametrize("reason", ["ScaledToZero", "Waking"])
def test_at_zero_the_request_is_for_a_pod_as_no_port_can_be_forwarded(reason):
    said = announced(reason, INSIDE, 0, autoscaling=TO_ZERO)

    assert f"curl {INSIDE}/v1/models/iris:predict" in said
    assert "port-forward service/" not in said
    assert "stopped" not in said


@pytest.mark.parametrize("pods", [0, 1])
def test_an_exposed_service_is_called_from_outside_even_at_zero(pods):
    said = announced("Serving", OUTSIDE, pods, exposed="True", grpc_url=f"{OUTSIDE}:443")

    assert f"curl {OUTSIDE}/v1/models/iris:predict" in said
    assert f"gRPC is at {OUTSIDE}:443." in said
    assert "port-forward" not in said


@pytest.mark.parametrize("url", [OUTSIDE, INSIDE])
def test_a_way_in_that_no_controller_has_accepted_is_not_offered(url):
    said = announced("Serving", url, 1, exposed="False")

    assert said.startswith(f"iris is ready at {INSIDE}. It is not exposed yet: The cause.")
    assert "port-forward service/iris" in said
    assert OUTSIDE not in said


def test_a_way_in_whose_url_is_unknown_is_told_of():
    said = announced("Serving", INSIDE, 1, exposed="True")

    assert said.startswith(f"iris is ready at {INSIDE}. The cause. To try it from here")


def test_the_request_has_what_tokens_and_tls_ask_for():
    access = {"auth": {"bearerTokens": {"secretName": "tokens"}}, "tls": {"secretName": "tls"}}

    said = announced("Serving", INSIDE, 1, **access)

    flags = '-H "Authorization: Bearer $TOKEN" --cacert "$CA" --connect-to ::localhost:8080'
    assert said.count(f"curl {flags}") == said.count("curl ") == 2
    assert f"{INSIDE}/v1/models/iris:predict" in said
    assert "open " not in said
