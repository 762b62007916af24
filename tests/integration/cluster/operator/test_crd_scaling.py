"""The CRD's rule for changing `replicas` under `autoscaling`, on a real API server."""

import json

import pytest

from tests.support.resources import a_service
from tests.support.scaling_resources import autoscaled

AUTOSCALING = autoscaled()["spec"]["autoscaling"]


def applied(namespace, **spec):
    stored = namespace.kubectl("apply", "-f-", "-ojson", stdin=json.dumps(a_service(**spec)))
    return json.loads(stored.stdout)["spec"]


def scale(namespace, replicas):
    return namespace.kubectl("scale", "msvc/iris", f"--replicas={replicas}", check=False)


def test_the_count_cannot_be_set_until_autoscaling_is_removed(namespace):
    applied(namespace, autoscaling=AUTOSCALING)

    for replicas in (0, 3):
        refused = scale(namespace, replicas)
        assert refused.returncode != 0
        assert "Change autoscaling.minReplicas and maxReplicas" in refused.stderr

    assert applied(namespace, replicas=2)["replicas"] == 2
    assert scale(namespace, 3).returncode == 0


@pytest.mark.parametrize("first", [{}, {"replicas": 2}], ids=["by scale", "by the file too"])
def test_a_scaled_service_is_handed_over_to_autoscaling_and_can_still_be_changed(namespace, first):
    applied(namespace, **first)
    assert scale(namespace, 3).returncode == 0

    assert applied(namespace, autoscaling=AUTOSCALING)["autoscaling"] == AUTOSCALING
    more = AUTOSCALING | {"maxReplicas": 9}
    assert applied(namespace, autoscaling=more)["autoscaling"] == more


def test_the_initial_count_can_be_taken_out_of_the_file(namespace):
    applied(namespace, replicas=3, autoscaling=AUTOSCALING)

    assert applied(namespace, autoscaling=AUTOSCALING)["replicas"] == 1
