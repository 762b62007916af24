"""The real operator, with a service at zero and a made-up activator."""

import json
import math
import threading
import time

import pytest

from modelet.spec.activator_api import MANAGER, MANAGER_LABEL
from modelet.spec.pod_api import Pin
from modelet_operator.manifests.activator_slice import activation_in, port_in
from tests.support.operator import pod_states
from tests.support.operator.admin_port import a_document, admin_port, as_json
from tests.support.operator.api import path_of
from tests.support.resources import a_service
from tests.support.waiting import eventually

SLEEPY = {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 1}
FLAGS = ("--activator-selector=app=made-up-activator",)
PINNED = {"pin": Pin(digest="old")}


class Activator:
    """It holds one request at a time, and lets go of it as the real one would."""

    def __init__(self, namespace):
        self._namespace = namespace
        self._news = threading.Event()
        self._port, self._calls, self._last_use = 0, 0, -math.inf
        self.is_holding = False

    def __call__(self):
        self._news.wait(0.5)
        self._news.clear()
        idle = 0 if self.is_holding else min(time.monotonic() - self._last_use, 1000)
        demand = {"port": self._port, "held": int(self.is_holding), "idleSeconds": idle}
        routes = {f"{self._namespace.name}/iris": demand}
        return as_json({"cursor": f"{self._port} {self._calls}", "routes": routes})

    def slice(self):
        path = f"/apis/discovery.k8s.io/v1/namespaces/{self._namespace.name}/endpointslices"
        return self._namespace.api.get(path, labelSelector=f"{MANAGER_LABEL}={MANAGER}")["items"][0]

    def listen(self):
        self._port = port_in(eventually(self.slice))

    def hold(self):
        self._failure = activation_in(self.slice()).failure
        self.is_holding, self._calls = True, self._calls + 1
        self._news.set()

    def let_go(self):
        self.is_holding, self._last_use = False, time.monotonic()

    def refusal(self):
        """The reason that the held request is refused with."""

        def told():
            failure = activation_in(self.slice()).failure
            return failure != self._failure and failure

        reason = eventually(told).reason
        self.let_go()
        return reason


@pytest.fixture
def activator(namespace, api):
    made_up = Activator(namespace)
    metadata = {"name": namespace.name, "labels": {"app": "made-up-activator"}}
    spec = {"nodeName": "cpu", "containers": [{"name": "main", "image": "main"}]}
    path = path_of("pods", "system", namespace.name)
    # The operator asks at the first address. An EndpointSlice may not have a loopback one.
    addresses = {"podIP": "::1", "podIPs": [{"ip": "::1"}, {"ip": "192.0.2.1"}]}
    ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    with admin_port(made_up, "::1"):
        api.create(path_of("pods", "system"), {"metadata": metadata, "spec": spec})
        api.patch(f"{path}/status", {"status": ready | addresses})
        yield made_up
        api.delete(path, gracePeriodSeconds=0)


def put_to_sleep(namespace, activator):
    revision = namespace.apply(a_service(autoscaling=SLEEPY))
    totals = dict.fromkeys(("seconds", "cpuSeconds", "requestSeconds"), 0)
    idle = a_document(revision) | totals | {"route": f"{namespace.name}/iris", "idleSeconds": 99}
    with admin_port(lambda: as_json(idle)) as pod:
        namespace.report_next(revision, pod_states.ready(**PINNED) | {"podIP": pod.address})
        activator.listen()
        namespace.wait_for("Available", "True", "ScaledToZero")
        eventually(lambda: namespace.finish_stopping() or not namespace.list("pods"))
    return revision


def test_a_failed_wake_refuses_its_callers_and_the_next_one_waits_out_no_back_off(
    namespace, activator, new_operator
):
    operator, _ = new_operator()
    operator.start(*FLAGS)
    old = put_to_sleep(namespace, activator)

    activator.hold()
    pod = namespace.report_next(old, pod_states.fetch_failed("ModelNotFound", "No such file."))
    assert activator.refusal() == "ModelNotFound"
    assert "No such file." not in str(activator.slice())
    assert "No such file." in namespace.wait_for("Available", "False", "ModelNotFound")
    namespace.wait_for("Ready", "False", "ModelNotFound")
    namespace.wait_for_sizes({old: 0})

    # Something else is put in the model's place, which is broken too.
    activator.hold()
    eventually(lambda: namespace.starting_pods(old)[0]["metadata"]["uid"] != pod["metadata"]["uid"])
    namespace.report_next(old, pod_states.fetch_failed("PinLost", "Other bytes."))
    new = eventually(lambda: ({namespace.status()["wantedRevision"]} - {old}).pop())
    namespace.report_next(new, pod_states.load_failed("ModelLoadFailed", "It is cut short."))
    assert activator.refusal() == "ModelLoadFailed"
    namespace.wait_for("Available", "False", "ModelLoadFailed")
    namespace.wait_for_sizes({old: 0, new: 0})

    path = namespace.path("configmaps", f"iris-{new}")
    record = json.loads(namespace.api.get(path)["data"]["revision.json"])
    record["refusal"] |= {"attempts": 9, "retryAt": record["refusal"]["retryAt"] + 290}
    namespace.api.patch(path, {"data": {"revision.json": json.dumps(record)}})
    activator.hold()
    namespace.report_next(new, pod_states.ready(**PINNED))
    namespace.roll_out(new, **PINNED)
    namespace.wait_for("Available", "True", "Serving")
    assert "ModelOverwritten" not in str(namespace.status())  # It has the first bytes again.
    assert activation_in(activator.slice()).failure is None
    assert namespace.events().count("Unavailable") == 1


def test_an_uninstall_wakes_it_and_leaves_no_route_to_the_activator_and_a_free_lease(
    cluster, namespace, activator, new_operator
):
    operator, _ = new_operator()
    operator.start(*FLAGS, "--lease-seconds=3600")
    revision = put_to_sleep(namespace, activator)
    deployment = path_of("deployments", "system", "modelet-operator")

    def assert_has_ended(*, available):
        assert hook.process.wait(60) == 0
        assert namespace.sizes() == {revision: 1}
        assert not activator.slice().get("endpoints")
        assert namespace.condition("Wakeable")["reason"] == "Uninstalled"
        assert namespace.condition("Available")["status"] == available
        lease = namespace.api.get(path_of("leases", "system", "modelet-operator"))
        assert "holderIdentity" not in lease["spec"]

    hook, _ = new_operator()
    hook.launch(*FLAGS, "--uninstall-seconds=2")
    eventually(lambda: namespace.api.get(deployment)["spec"]["replicas"] == 0, timeout=60)
    assert operator.stop() == 0  # As the kubelet then would.
    assert_has_ended(available="False")

    # Now with no operator to take over from, and time for the pod.
    hook.start(*FLAGS, "--uninstall-seconds=60")
    namespace.wait_for("Available", "True", "Waking")
    assert activator.slice()["endpoints"]
    namespace.roll_out(revision, **PINNED)
    assert_has_ended(available="True")

    operator.start(*FLAGS)  # The chart is installed again.
    namespace.wait_for("Wakeable", "True")
    cluster.kubectl("scale", "deployment/modelet-operator", "--namespace=system", "--replicas=1")
