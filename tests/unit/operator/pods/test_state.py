from modelet.spec.pod_api import Described, Pin
from modelet_operator.pods.state import as_ready_pod
from tests.support.operator import pod_states


def test_the_contract_comes_from_the_second_init_container_where_there_is_one():
    pin = Pin(digest="0" * 64, packages_digest="1" * 32, packages="packed")
    status = pod_states.ready(pin=pin)
    ended = {"exitCode": 0, "message": Described(contract="described").encode().decode()}
    status["initContainerStatuses"].append({"name": "describe", "state": {"terminated": ended}})

    pod = as_ready_pod({"metadata": {"name": "p"}, "spec": {}, "status": status})

    assert (pod.pin, pod.contract) == (pin, "described")
