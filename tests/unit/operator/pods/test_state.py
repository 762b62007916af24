import pytest

from modelet.spec import InferenceService
from modelet.spec.pod_api import Pin
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.pods.state import as_ready_pod
from tests.support.operator import pod_states
from tests.support.resources import a_service


def test_the_report_has_the_contract_or_says_that_the_server_does():
    def seen(**fetched):
        status = pod_states.ready(pin=Pin(digest="0" * 64), **fetched)
        pod = as_ready_pod({"metadata": {"name": "p"}, "spec": {}, "status": status})
        return pod.contract, pod.contract_in_status

    assert seen(contract="packed") == ("packed", False)
    assert seen(contract_in_status=True) == (None, True)


@pytest.mark.parametrize(
    ("requests", "cores"), [({}, 1), ({"memory": "1Gi"}, 1), ({"cpu": "50m"}, 0.05)]
)
def test_cpu_is_measured_against_a_chosen_request_and_not_the_built_in_one(requests, cores):
    service = InferenceService.parse(a_service(resources={"requests": requests}))
    defaults = PodDefaults(cpu_image="a", cuda_image="b", tensorflow_image="c", tabular_image="d")
    pod = build_pod_template(service, "r", defaults) | {"status": pod_states.ready()}
    pod["metadata"]["name"] = "p"

    assert pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] == "50m"
    assert as_ready_pod(pod).cpu_request == cores
