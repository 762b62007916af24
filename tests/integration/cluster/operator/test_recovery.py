"""A change that goes wrong, or is short of room, does not cost the serving revision its pods."""

import time

from modelet_operator.status.timestamps import timestamp
from tests.support.operator import pod_states
from tests.support.operator.api import add_node
from tests.support.operator.namespace import condition_in
from tests.support.resources import a_service
from tests.support.waiting import eventually

NEXT = "https://models.invalid/next.onnx"
OUT_OF_MEMORY = pod_states.crash_looping(137, "OOMKilled")


def gpus(namespace, count):
    """A `spec.gpu` for devices that no other test has."""
    resource = f"example.com/{namespace.name}"
    add_node(namespace.api, namespace.name, offers={resource: str(count)})
    return {"resourceName": resource}


def wait_until_unschedulable(namespace, revision):
    def scheduled():
        return condition_in(namespace.pods(revision)[0]["status"], "PodScheduled")["status"]

    eventually(lambda: scheduled() == "False")


def look_again(namespace):
    """Returns once the operator has acted on all that has happened so far."""
    annotations = {"example.com/looked": str(time.monotonic())}
    namespace.patch({"spec": {"service": {"annotations": annotations}}})
    eventually(namespace.status)


def test_an_unready_candidate_gives_the_spare_gpu_to_a_scale_up(namespace):
    gpu = gpus(namespace, 2)
    old = namespace.serve(a_service(gpu=gpu))
    new = namespace.apply(a_service(gpu=gpu, uri=NEXT))
    namespace.report_next(new, pod_states.loading())

    namespace.scale(2)

    namespace.wait_for("Stalled", "True", "Yielded")
    namespace.wait_for("Scaled", "True", meanwhile=lambda: namespace.run_pods(old))
    assert len(namespace.pods(old)) == 2


def test_a_revision_that_crashes_halfway_is_refused_and_the_old_one_scales_again(namespace):
    old = namespace.serve(a_service(replicas=3))
    new = namespace.apply(a_service(replicas=3, uri=NEXT))
    namespace.report_next(new, pod_states.ready())
    namespace.wait_for_sizes({old: 2, new: 2})
    eventually(lambda: namespace.starting_pods(new))

    for pod in namespace.pods(new):
        namespace.report(pod, OUT_OF_MEMORY)

    namespace.wait_for_sizes({old: 3, new: 0})
    eventually(lambda: namespace.status()["servingRevision"] == old)
    assert f"{new} is refused" in namespace.wait_for("Stalled", "True", "OutOfMemory")


def test_a_pod_that_is_ready_only_for_a_moment_stops_no_old_one(namespace):
    old = namespace.serve(a_service())
    new = namespace.apply(a_service(uri=NEXT))
    # Dated ahead, so that the moment lasts however slowly this test runs.
    just_now = {
        "type": "Ready",
        "status": "True",
        "lastTransitionTime": timestamp(time.time() + 60),
    }

    pod = namespace.report_next(new, pod_states.ready() | {"conditions": [just_now]})
    deployment = namespace.path("deployments", f"iris-{new}")
    eventually(lambda: namespace.api.get(deployment)["status"]["readyReplicas"])
    look_again(namespace)
    namespace.report(pod, OUT_OF_MEMORY)

    namespace.wait_for_sizes({old: 1, new: 0})
    assert namespace.events().count("Promoted") == 1


def test_one_failing_pod_of_a_first_deployment_leaves_the_others_loading(namespace):
    revision = namespace.apply(a_service(replicas=3))
    eventually(lambda: len(namespace.starting_pods(revision)) == 3)

    namespace.report_next(revision, pod_states.cannot_start("ErrImagePull", "pull QPS exceeded"))

    assert "refused" not in namespace.wait_for("Stalled", "True", "ImagePullFailed")
    assert namespace.sizes() == {revision: 3}


def test_a_failed_candidate_that_preempted_the_serving_pod_is_not_retried(namespace):
    gpu = gpus(namespace, 1)
    namespace.kubectl("create", "priorityclass", "high", "--value=1000")
    old = namespace.serve(a_service(gpu=gpu))
    new = namespace.apply(a_service(gpu=gpu, uri=NEXT, pod={"priorityClassName": "high"}))
    eventually(lambda: namespace.finish_stopping() or namespace.starting_pods(new))
    wait_until_unschedulable(namespace, old)

    namespace.report_next(new, OUT_OF_MEMORY)

    assert "It is not retried" in namespace.wait_for("Stalled", "True", "OutOfMemory")
    namespace.wait_for("Available", "True", meanwhile=lambda: namespace.run_pods(old))


def test_a_rollout_under_a_quota_with_one_spare_pod_is_no_cause_for_alarm(namespace):
    namespace.kubectl("create", "quota", "pods", "--hard=pods=3")
    eventually(lambda: namespace.api.get(namespace.path("resourcequotas", "pods"))["status"])
    namespace.serve(a_service(replicas=2))
    new = namespace.apply(a_service(replicas=2, uri=NEXT))

    namespace.report_next(new, pod_states.ready())
    deployment = namespace.path("deployments", f"iris-{new}")
    eventually(lambda: condition_in(namespace.api.get(deployment)["status"], "ReplicaFailure"))
    look_again(namespace)

    namespace.roll_out(new)
    assert "QuotaExceeded" not in namespace.events()


def test_stop_change_and_start_needs_no_spare_gpu_even_while_the_old_pod_drains(namespace):
    gpu = gpus(namespace, 1)
    old = namespace.serve(a_service(gpu=gpu))
    new = namespace.apply(a_service(gpu=gpu, uri=NEXT, replicas=0))

    namespace.scale(1)
    wait_until_unschedulable(namespace, new)
    look_again(namespace)

    assert namespace.sizes() == {old: 0, new: 1}
    namespace.roll_out(new)
    assert "Unschedulable" not in namespace.events()


def test_a_change_made_while_stopped_that_hangs_starts_the_old_revision(namespace):
    old = namespace.serve(a_service())
    namespace.apply(a_service(replicas=0))
    volumes = [{"name": "token", "secret": {"secretName": "missing"}}]
    new = namespace.apply(a_service(replicas=1, pod={"volumes": volumes}))
    assert namespace.sizes() == {old: 0, new: 1}

    since = {"type": "PodScheduled", "status": "True", "lastTransitionTime": pod_states.LONG_AGO}
    namespace.report_next(new, {"conditions": [since]})

    namespace.wait_for("Stalled", "True", "PodNotStarting")
    namespace.wait_for("Available", "True", meanwhile=lambda: namespace.run_pods(old))
    eventually(lambda: namespace.revisions_with_traffic() == {old})
