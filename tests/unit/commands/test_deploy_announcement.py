"""The request that `modelet deploy` prints must be one that can reach the service."""

import pytest

from modelet.cli.deploying.announcing import announce
from modelet.cli.deploying.kubectl import Kubectl
from modelet.cli.deploying.planning import Service
from modelet.spec.status import Status
from tests.support.resources import a_service

INSIDE = "http://iris.ml.svc"
TO_ZERO = {"minReplicas": 0, "maxReplicas": 1}


def announced(reason, url, pods, **spec):
    ready = {"type": "Ready", "status": "True", "reason": reason, "message": ""}
    ready |= {"observedGeneration": 1, "lastTransitionTime": ""}
    status = Status.parse({"conditions": [ready], "url": url, "readyReplicas": pods})
    return announce(Kubectl(None, None), Service(a_service(**spec), [], None), status)


@pytest.mark.parametrize("reason", ["ScaledToZero", "Waking"])
def test_at_zero_the_request_is_for_a_pod_as_no_port_can_be_forwarded(reason):
    said = announced(reason, INSIDE, 0, autoscaling=TO_ZERO)

    assert f"curl {INSIDE}/v1/models/iris:predict" in said
    assert "port-forward service/" not in said
    assert "stopped" not in said
