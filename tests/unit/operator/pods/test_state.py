import pytest

from modelet.spec import InferenceService
from modelet.spec.pod_api import Described, Pin
from modelet_operator.manifests.defaults import PodDefaults
from modelet_operator.manifests.pod import build_pod_template
from modelet_operator.pods.state import as_ready_pod
from tests.support.operator import pod_states
from tests.support.resources import a_service


def test_the_contract_comes_from_the_second_init_container_where_there_is_one():
    pin = Pin(digest="0" * 64, packages_digest="1" * 32, packages="packed")
    status = pod_states.ready(pin=pin)
    ended = {"exitCode": 0, "message": Described(contract="described").encode().decode()}
    status["initContainerStatuses"].append({"name": "describe", "state": {"terminated": ended}})

    pod = as_ready_pod({"metadata": {"name": "p"}, "spec": {}, "status": status})

    assert (pod.pin, pod.contract) == (pin, "described")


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
