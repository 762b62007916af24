"""The real operator scales on what made-up pods report, and leaves the count to others if asked."""

import time

from modelet.spec.activator_api import MANAGER, MANAGER_LABEL
from tests.support.operator.admin_port import a_document, as_json, hang_up
from tests.support.resources import a_service
from tests.support.waiting import eventually

BY_CPU = {"maxReplicas": 5, "targetCPUUtilization": 50, "scaleDownSeconds": 10}


class Pod:
    """Answers for a pod that is using `cores`. It is both its /load and its /status."""

    def __init__(self, namespace, revision, cores):
        self._fixed = a_document(revision) | {"route": f"{namespace.name}/iris"}
        self._began = time.monotonic()
        self.cores = cores

    def __call__(self):
        seconds = time.monotonic() - self._began
        if self.cores is None:
            hang_up()
        totals = {"seconds": seconds, "cpuSeconds": seconds * self.cores, "requestSeconds": 0}
        return as_json(self._fixed | totals | {"idleSeconds": 1000})


def test_it_grows_on_cpu_and_holds_the_count_through_a_restart_a_rollout_and_silence(
    namespace, operator, start_pod
):
    settings = {"autoscaling": BY_CPU, "resources": {"requests": {"cpu": "200m"}}}
    old = namespace.apply(a_service(**settings))
    pod = Pod(namespace, old, cores=0.28)
    start_pod(old, pod)

    namespace.wait_for_sizes({old: 3})
    eventually(lambda: "ScaledUp" in namespace.events())
    assert "targetCPUUtilization is 50" in namespace.status()["autoscaling"]["message"]
    assert namespace.resource()["spec"]["replicas"] == 1
    pod.cores = None

    with namespace.recording("deployments") as states:
        with operator.stopped():
            pass
        assert "removes no replica" in namespace.wait_for("PodsReachable", "False")
        namespace.roll_out(old)
        new = namespace.serve(a_service(uri="s3://models/next", **settings))

    namespace.wait_for_sizes({old: 0, new: 3})
    assert min(sum(each["spec"]["replicas"] for each in state) for state in states) == 3


def test_the_count_of_a_users_own_autoscaler_survives_the_hand_over(namespace):
    revision = namespace.serve(a_service())
    target = {"apiVersion": "serving.modelet.dev/v1", "kind": "InferenceService", "name": "iris"}
    own = {"scaleTargetRef": target, "minReplicas": 4, "maxReplicas": 6}
    path = f"/apis/autoscaling/v2/namespaces/{namespace.name}/horizontalpodautoscalers"
    namespace.api.create(path, {"metadata": {"name": "iris"}, "spec": own})
    namespace.wait_for_sizes({revision: 4})
    namespace.api.delete(f"{path}/iris")

    with namespace.recording("deployments") as states:
        namespace.apply(a_service(replicas=1, autoscaling=BY_CPU))
        assert namespace.status()["autoscaling"]["replicas"] == 4
        namespace.apply(a_service(autoscaling=BY_CPU | {"minReplicas": 5}))
        namespace.wait_for_sizes({revision: 5})

    assert min(each["spec"]["replicas"] for state in states for each in state) >= 4
    namespace.apply(a_service(replicas=2))
    namespace.wait_for_sizes({revision: 2})
    assert "autoscaling" not in namespace.status()
    assert len(namespace.list("configmaps")) == 1


def ports_of(namespace):
    path = f"/apis/discovery.k8s.io/v1/namespaces/{namespace.name}/endpointslices"
    found = namespace.api.get(path, labelSelector=f"{MANAGER_LABEL}={MANAGER}")["items"]
    return {e["metadata"]["ownerReferences"][0]["uid"]: e["ports"][0]["port"] for e in found}


def test_with_no_activator_it_keeps_its_pod_and_a_port_never_passes_to_another_service(
    namespace, operator, cluster
):
    sleepy = {"minReplicas": 0, "maxReplicas": 1, "idleSeconds": 1}

    def port_of_new(name):
        namespace.serve(a_service(name, autoscaling=sleepy))
        return eventually(lambda: ports_of(namespace)[namespace.resource()["metadata"]["uid"]])

    first = port_of_new("iris")
    namespace.wait_for("Wakeable", "False", "NoActivator")
    assert list(namespace.sizes().values()) == [1]
    with operator.stopped():
        namespace.kubectl("delete", "msvc/iris")
    second = port_of_new("iris")
    with operator.stopped():
        cluster.kubectl("delete", "configmap/modelet-operator-ports", "--namespace=system")
    third = port_of_new("other")

    assert second not in (first, third)
    assert {second, third} <= set(ports_of(namespace).values())
